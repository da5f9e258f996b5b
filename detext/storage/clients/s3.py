"""S3, and servers that speak its protocol (name those in AWS_ENDPOINT_URL)."""

import base64
import contextlib
import functools
import hashlib
import io
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import boto3
import botocore.awsrequest
import botocore.config
import botocore.exceptions
import smart_open.s3
import urllib3

from detext.storage.clients import Entry, Step
from detext.storage.retries import timeout_seconds
from detext.storage.urls import Url

_PASSING = (
    botocore.exceptions.ConnectionError,
    botocore.exceptions.HTTPClientError,
    botocore.exceptions.IncompleteReadError,
    botocore.exceptions.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)
# The errors that botocore or S3's manual says to retry, and whose status does not show it.
_PASSING_CODES = (
    *("RequestTimeout", "RequestTimeoutException", "PriorRequestNotComplete", "OperationAborted"),
    *("SlowDown", "RequestThrottled", "RequestThrottledException", "RequestLimitExceeded"),
    *("Throttling", "ThrottlingException", "ThrottledException", "TooManyRequestsException"),
    *("BandwidthLimitExceeded", "LimitExceededException", "ProvisionedThroughputExceededException"),
    *("TransactionInProgressException", "EC2ThrottledException"),
    *("InternalError", "BadDigest", "IncompleteBody"),
)
_PART_BYTES, _MOST_PARTS = 16 << 20, 10_000


class S3:
    """The `Client` for one S3 bucket."""

    seconds_between_polls = 1.0

    def __init__(self, url: Url) -> None:
        self._bucket = url.authority
        # botocore's own checksum is CRC32, which older servers do not know. Every server knows Content-MD5,
        # and some require it. The exception is a directory bucket of AWS.
        is_directory = self._bucket.endswith("--x-s3")
        config = botocore.config.Config(
            connect_timeout=timeout_seconds(),
            read_timeout=timeout_seconds(),
            retries={"total_max_attempts": 1},  # RemoteStore retries each request, and each part.
            request_checksum_calculation="when_supported" if is_directory else "when_required",
        )
        self._api = boto3.Session().client("s3", config=config, **url.credentials)
        for operation in () if is_directory else ("PutObject", "UploadPart", "DeleteObjects"):
            self._api.meta.events.register(f"before-sign.s3.{operation}", _add_md5)

    def stat(self, key: str) -> Entry | None:
        try:
            if key:
                return key, self._api.head_object(Bucket=self._bucket, Key=key)["ContentLength"]
        except botocore.exceptions.ClientError as error:
            if _status(error) != 404:
                raise
        below = self._api.list_objects_v2(Bucket=self._bucket, Prefix=_prefix(key), MaxKeys=1)
        return (key, None) if below.get("Contents") or not key else None

    def list(self, key: str) -> Iterator[Entry]:
        prefix = _prefix(key)
        for page in self._pages(Prefix=prefix, Delimiter="/"):
            yield from ((one["Prefix"][len(prefix) : -1], None) for one in page.get("CommonPrefixes", []))
            yield from ((one["Key"][len(prefix) :], one["Size"]) for one in page.get("Contents", []))

    def open(self, key: str, offset: int) -> Any:
        stream = smart_open.s3.open(self._bucket, key, "rb", client=self._api, defer_seek=True)
        stream.seek(offset)
        return stream

    def upload(self, content: BinaryIO, key: str, step: Step) -> None:
        target = {"Bucket": self._bucket, "Key": key}
        size = content.seek(0, io.SEEK_END)
        content.seek(0)
        if size <= _PART_BYTES:
            self._api.put_object(Body=content.read(), **target)
            return
        target["UploadId"] = self._api.create_multipart_upload(**target)["UploadId"]
        part_bytes = max(_PART_BYTES, size // _MOST_PARTS + 1)
        try:
            parts = [
                step(functools.partial(self._upload_part, target, number, part))
                for number, part in enumerate(iter(lambda: content.read(part_bytes), b""), start=1)
            ]
            if not step(lambda: self._complete(target, parts)):
                raise ConnectionError("the upload vanished before it was completed")
        except BaseException:
            with contextlib.suppress(Exception):  # Parts that are left are billed.
                self._api.abort_multipart_upload(**target)
            raise

    def remove(self, key: str) -> None:
        below = (one["Key"] for page in self._pages(Prefix=_prefix(key)) for one in page.get("Contents", []))
        keys = iter([*below, key])
        while batch := [{"Key": one} for one in itertools.islice(keys, 1000)]:
            for refusal in self._api.delete_objects(Bucket=self._bucket, Delete={"Objects": batch}).get(
                "Errors", []
            ):
                kind = ConnectionError if refusal["Code"] in _PASSING_CODES else PermissionError
                raise kind(f"{refusal['Key']}: {refusal['Code']}")

    def is_transient(self, error: Exception) -> bool:
        cause: BaseException | None = error
        while cause is not None:  # smart-open wraps botocore's errors in its own.
            if isinstance(cause, botocore.exceptions.ClientError):
                status = _status(cause)
                return status in (408, 429) or status >= 500 or _code(cause) in _PASSING_CODES
            if isinstance(cause, _PASSING):
                return True
            cause = cause.__cause__ or cause.__context__
        return "failed to read" in str(error)  # smart-open's own few attempts are used up.

    def _upload_part(self, target: dict[str, str], number: int, part: bytes) -> dict[str, Any]:
        answer = self._api.upload_part(PartNumber=number, Body=part, **target)
        return {"PartNumber": number, "ETag": answer["ETag"]}

    def _complete(self, target: dict[str, str], parts: Sequence[dict[str, Any]]) -> bool:
        """Joins the parts. False if they are gone, as after an attempt whose answer was lost."""
        try:
            self._api.complete_multipart_upload(MultipartUpload={"Parts": parts}, **target)
        except botocore.exceptions.ClientError as error:
            if _code(error) != "NoSuchUpload":
                raise
            return False
        return True

    def _pages(self, **query: str) -> Any:
        return self._api.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, **query)


def _add_md5(request: botocore.awsrequest.AWSRequest, **_: Any) -> None:
    body = request.data.getvalue() if isinstance(request.data, io.BytesIO) else request.data
    digest = hashlib.md5(body, usedforsecurity=False).digest()
    del request.headers["Content-MD5"]  # A redirected request is signed again.
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()


def _prefix(key: str) -> str:
    return f"{key}/" if key else ""


def _status(error: botocore.exceptions.ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _code(error: botocore.exceptions.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


connect = S3
