"""S3, and servers that speak its protocol (name those in AWS_ENDPOINT_URL)."""

import itertools
import shutil
from collections.abc import Iterator
from typing import Any, BinaryIO

import boto3
import botocore.config
import botocore.exceptions
import smart_open.s3
import urllib3

from detext.storage.clients import Entry
from detext.storage.urls import Url

_PASSING = (
    botocore.exceptions.ConnectionError,
    botocore.exceptions.HTTPClientError,
    botocore.exceptions.IncompleteReadError,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)
_PART_BYTES = 16 << 20


class S3:
    """The `Client` for one S3 bucket."""

    seconds_between_polls = 1.0

    def __init__(self, url: Url) -> None:
        self._bucket = url.authority
        config = botocore.config.Config(retries={"total_max_attempts": 1})  # RemoteStore retries.
        self._api = boto3.Session().client("s3", config=config, **url.credentials)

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

    def upload(self, content: BinaryIO, key: str) -> None:
        is_large = len(content.read(_PART_BYTES + 1)) > _PART_BYTES
        content.seek(0)
        options: dict[str, Any] = {
            "client": self._api,
            "multipart_upload": is_large,
            "min_part_size": _PART_BYTES,
        }
        with smart_open.s3.open(self._bucket, key, "wb", **options) as stream:
            shutil.copyfileobj(content, stream)

    def remove(self, key: str) -> None:
        below = (one["Key"] for page in self._pages(Prefix=_prefix(key)) for one in page.get("Contents", []))
        keys = iter([*below, key])
        while batch := [{"Key": one} for one in itertools.islice(keys, 1000)]:
            for refusal in self._api.delete_objects(Bucket=self._bucket, Delete={"Objects": batch}).get(
                "Errors", []
            ):
                raise PermissionError(f"{refusal['Key']}: {refusal['Code']}")

    def is_transient(self, error: Exception) -> bool:
        cause: BaseException | None = error
        while cause is not None:  # smart-open wraps botocore's errors in its own.
            if isinstance(cause, botocore.exceptions.ClientError):
                return _status(cause) in (408, 429) or _status(cause) >= 500
            if isinstance(cause, _PASSING):
                return True
            cause = cause.__cause__ or cause.__context__
        return False

    def _pages(self, **query: str) -> Any:
        return self._api.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, **query)


def _prefix(key: str) -> str:
    return f"{key}/" if key else ""


def _status(error: botocore.exceptions.ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


connect = S3
