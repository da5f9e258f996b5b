"""Google Cloud Storage."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import google.api_core.exceptions
import google.auth.exceptions
import google.cloud.storage
import google.cloud.storage.retry
import requests
import smart_open.gcs
import urllib3

from detext.storage.clients import Entry, Step
from detext.storage.retries import retry_seconds, timeout_seconds
from detext.storage.urls import Url

_PASSING = (
    google.auth.exceptions.TransportError,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)
_PART_BYTES = 8 << 20  # The library sends a file up to this size in one request.


class Gcs:
    """The `Client` for one Google Cloud Storage bucket."""

    seconds_between_polls = 2.0  # An object may be written only once a second.

    def __init__(self, url: Url) -> None:
        self._api = google.cloud.storage.Client(project=None)  # Only to make or list buckets takes one.
        self._bucket = self._api.bucket(url.authority)
        self._once: dict[str, Any] = {"timeout": timeout_seconds(), "retry": None}

    def stat(self, key: str) -> Entry | None:
        if key and (blob := self._bucket.get_blob(key, **self._once)):
            return key, blob.size
        is_folder = not key or any(True for _ in self._blobs(prefix=f"{key}/", max_results=1))
        return (key, None) if is_folder else None

    def list(self, key: str) -> Iterator[Entry]:
        prefix = f"{key}/" if key else ""
        listing = self._blobs(prefix=prefix, delimiter="/")
        yield from ((blob.name[len(prefix) :], blob.size) for blob in listing)
        yield from ((folder[len(prefix) : -1], None) for folder in listing.prefixes)

    def open(self, key: str, offset: int) -> Any:
        chunked = {"chunk_size": 4 << 20}  # Many shards are open at once, and the default is ten times that.
        options: dict[str, Any] = {"get_blob_kwargs": self._once, "blob_open_kwargs": chunked | self._once}
        stream = smart_open.gcs.open(self._bucket.name, key, "rb", client=self._api, **options)
        stream.seek(offset)
        return stream

    def upload(self, content: BinaryIO, key: str, step: Step) -> None:
        size = content.seek(0, io.SEEK_END)
        # Only the library can retry one part of a large file.
        retry = google.cloud.storage.retry.DEFAULT_RETRY.with_timeout(retry_seconds())
        options = self._once | ({"retry": retry} if size > _PART_BYTES else {})
        blob = self._bucket.blob(key, chunk_size=2 * _PART_BYTES)
        blob.upload_from_file(content, rewind=True, size=size, **options)

    def remove(self, key: str) -> None:
        names = [blob.name for blob in self._blobs(prefix=f"{key}/")]
        self._bucket.delete_blobs([*names, key], on_error=lambda absent: None, **self._once)

    def is_transient(self, error: Exception) -> bool:
        if isinstance(error, google.api_core.exceptions.GoogleAPICallError):
            return error.code in (408, 429) or (error.code or 0) >= 500
        return isinstance(error, _PASSING)

    def _blobs(self, **query: Any) -> Any:
        return self._bucket.list_blobs(**query, **self._once)


connect = Gcs
