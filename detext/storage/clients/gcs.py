"""Google Cloud Storage."""

import shutil
from collections.abc import Iterator
from typing import Any, BinaryIO

import google.api_core.exceptions
import google.auth.exceptions
import google.cloud.storage
import requests
import smart_open.gcs

from detext.storage.clients import Entry
from detext.storage.urls import Url

_PASSING = (
    google.api_core.exceptions.ServerError,
    google.api_core.exceptions.TooManyRequests,
    google.auth.exceptions.TransportError,
    requests.RequestException,
    ConnectionError,
)


class Gcs:
    """The `Client` for one Google Cloud Storage bucket."""

    seconds_between_polls = 2.0  # An object may be written only once a second.

    def __init__(self, url: Url) -> None:
        self._api = google.cloud.storage.Client()
        self._bucket = self._api.bucket(url.authority)

    def stat(self, key: str) -> Entry | None:
        if key and (blob := self._bucket.get_blob(key)):
            return key, blob.size
        is_folder = not key or any(True for _ in self._bucket.list_blobs(prefix=f"{key}/", max_results=1))
        return (key, None) if is_folder else None

    def list(self, key: str) -> Iterator[Entry]:
        prefix = f"{key}/" if key else ""
        listing = self._bucket.list_blobs(prefix=prefix, delimiter="/")
        yield from ((blob.name[len(prefix) :], blob.size) for blob in listing)
        yield from ((folder[len(prefix) : -1], None) for folder in listing.prefixes)

    def open(self, key: str, offset: int) -> Any:
        chunked = {"chunk_size": 4 << 20}  # Many shards are open at once, and the default is ten times that.
        stream = smart_open.gcs.open(self._bucket.name, key, "rb", client=self._api, blob_open_kwargs=chunked)
        stream.seek(offset)
        return stream

    def upload(self, content: BinaryIO, key: str) -> None:
        with smart_open.gcs.open(self._bucket.name, key, "wb", client=self._api) as stream:
            shutil.copyfileobj(content, stream)

    def remove(self, key: str) -> None:
        names = [blob.name for blob in self._bucket.list_blobs(prefix=f"{key}/")]
        self._bucket.delete_blobs([*names, key], on_error=lambda absent: None)

    def is_transient(self, error: Exception) -> bool:
        return isinstance(error, _PASSING)


connect = Gcs
