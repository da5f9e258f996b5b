"""A file that grows while others read it."""

import os
import threading

from detext.errors import DetextError
from detext.storage import files
from detext.storage.urls import is_remote

_POLLS_BETWEEN_UPLOADS = 5


class Appender:
    """Appends to a local file, without buffering."""

    def __init__(self, path: str) -> None:
        self._path = path
        with files.explained("write", path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._file = open(path, "ab", buffering=0)  # noqa: SIM115

    def write(self, content: bytes) -> None:
        with files.explained("write", self._path):
            self._file.write(content)

    def flush(self) -> None:
        """Does nothing, because every write has reached the file already."""

    def close(self) -> None:
        self._file.close()


class RemoteAppender(Appender):
    """Appends to a remote file. Object stores cannot, so a thread uploads it whole every few seconds."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._content = bytearray(files.read_bytes(path) if files.exists(path) else b"")
        self._uploaded = len(self._content) or -1
        self._uploading = threading.Lock()
        self._failure: DetextError | None = None
        self._is_closed = threading.Event()
        threading.Thread(target=self._upload_regularly, daemon=True).start()

    def write(self, content: bytes) -> None:
        self._content += content
        if self._failure and threading.current_thread() is threading.main_thread():
            failure, self._failure = self._failure, None
            raise failure

    def flush(self) -> None:
        with self._uploading:
            content = bytes(self._content)
            if len(content) != self._uploaded:
                files.write_bytes(self._path, content)
                self._uploaded = len(content)

    def close(self) -> None:
        self._is_closed.set()
        self.flush()

    def _upload_regularly(self) -> None:
        while not self._is_closed.wait(_POLLS_BETWEEN_UPLOADS * files.seconds_between_polls(self._path)):
            try:
                self.flush()
            except DetextError as error:
                self._failure = error


def open_append(path: str) -> Appender:
    return RemoteAppender(path) if is_remote(path) else Appender(path)
