"""A bounded local copy of the remote shards that training reads again in every epoch."""

import contextlib
import io
import os
import tempfile
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

from detext.errors import DetextError
from detext.storage.files import open_read
from detext.storage.store import File


def cache_bytes() -> int:
    """Returns how many bytes a cache on this machine may hold, from DETEXT_CACHE_MB."""
    try:
        return int(float(os.environ.get("DETEXT_CACHE_MB") or 4096) * 2**20)
    except (ValueError, OverflowError):
        raise DetextError("DETEXT_CACHE_MB must be a number of megabytes.") from None


class ShardCache:
    """Local copies of remote shards, each made as the shard is read, while there is room.

    None is evicted: every epoch reads every shard, so a new copy would save no more than the one it replaced.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._room = cache_bytes()
        self._copies: dict[File, str] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def open(self, file: File) -> Iterator[BinaryIO]:
        """Opens the local copy if there is one. Otherwise it opens the shard, and copies it if it fits."""
        if file in self._copies or not self._reserve(file.size):
            with open_read(self._copies.get(file, file.path)) as stream:
                yield stream
            return
        descriptor, path = tempfile.mkstemp(dir=self._folder)
        try:
            with open(descriptor, "wb") as copy, open_read(file.path) as stream:
                yield io.BufferedReader(_Tee(stream, copy))
            if os.path.getsize(path) == file.size:
                self._copies.setdefault(file, path)
        finally:
            if self._copies.get(file) != path:
                self._reserve(-file.size)
                with contextlib.suppress(FileNotFoundError):
                    os.remove(path)

    def _reserve(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._room
            self._room -= size * fits
            return fits


class _Tee(io.RawIOBase):
    """A stream that writes all that is read from `source` to `copy`."""

    def __init__(self, source: BinaryIO, copy: BinaryIO) -> None:
        self._source, self._copy = source, copy

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._source.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return self._copy.write(chunk)
