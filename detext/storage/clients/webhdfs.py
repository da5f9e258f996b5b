"""HDFS through the name node's REST API."""

import errno
import getpass
import os
import shutil
from collections.abc import Iterator
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode

import requests
import smart_open.webhdfs
import urllib3

from detext.storage.clients import Entry, skipped
from detext.storage.store import PARTIAL
from detext.storage.urls import Url

_TIMEOUT_SECONDS = 60
# Hadoop answers 403 for a lack of permission, and also for all of these.
_PASSING_WORDS = ("SafeMode", "Retriable", "Standby", "RecoveryInProgress", "AlreadyBeingCreated", "datanode")


class WebHdfs:
    """The `Client` for one name node's WebHDFS API."""

    seconds_between_polls = 1.0

    def __init__(self, address: str, credentials: dict[str, str]) -> None:
        self._address = address
        self._identity = credentials or {"user.name": os.environ.get("HADOOP_USER_NAME") or getpass.getuser()}

    def stat(self, key: str) -> Entry | None:
        answer = self._call("GET", key, op="GETFILESTATUS")
        return (key, _size(answer["FileStatus"])) if answer else None

    def list(self, key: str) -> Iterator[Entry]:
        after: dict[str, str] = {}
        while answer := self._call("GET", key, op="LISTSTATUS_BATCH", **after):
            listing = answer["DirectoryListing"]
            statuses = listing["partialListing"]["FileStatuses"]["FileStatus"]
            yield from ((status["pathSuffix"], _size(status)) for status in statuses)
            if not listing["remainingEntries"]:
                return
            after = {"startAfter": statuses[-1]["pathSuffix"]}

    def open(self, key: str, offset: int) -> Any:
        try:
            return skipped(smart_open.webhdfs.open(self._uri(key), "rb"), offset)
        except smart_open.webhdfs.WebHdfsException as error:
            if "FileNotFoundException" in error.msg:
                raise FileNotFoundError(errno.ENOENT, "No such file") from error
            raise

    def upload(self, content: BinaryIO, key: str) -> None:
        with smart_open.webhdfs.open(self._uri(key + PARTIAL), "wb") as stream:
            shutil.copyfileobj(content, stream)
        if (
            self._call("PUT", key + PARTIAL, op="RENAME", destination=f"/{key}", renameoptions="OVERWRITE")
            is None
        ):
            raise ConnectionError("the upload vanished before it was renamed")

    def remove(self, key: str) -> None:
        self._call("DELETE", key, op="DELETE", recursive="true")

    def is_transient(self, error: Exception) -> bool:
        if isinstance(error, smart_open.webhdfs.WebHdfsException):
            return (error.status_code or 0) >= 500 or any(word in error.msg for word in _PASSING_WORDS)
        return isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError | ConnectionError)

    def _uri(self, key: str) -> str:
        return f"http://{self._address}/webhdfs/v1/{quote(key)}?{urlencode(self._identity)}"

    def _call(self, method: str, key: str, **query: str) -> Any:
        """Sends one request, and returns the answer's JSON, or None if there is no such file."""
        response = requests.request(method, self._uri(key), params=query, timeout=_TIMEOUT_SECONDS)
        if response.status_code == 404 and "FileNotFoundException" in response.text:
            return None
        if not response.ok:
            raise smart_open.webhdfs.WebHdfsException.from_response(response)
        return response.json() if response.content else {}


def _size(status: dict[str, Any]) -> int | None:
    return None if status["type"] == "DIRECTORY" else int(status["length"])


def connect(url: Url) -> WebHdfs:
    return WebHdfs(url.authority, url.credentials)
