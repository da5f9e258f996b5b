"""Writes serialized records as a folder of TFRecord files."""

import contextlib
import os
from collections.abc import Iterable
from typing import BinaryIO

from detext import storage
from detext.ingest.formats import tfrecord

_SHARD_BYTES = 16 << 20


class ShardWriter:
    """A writer of TFRecord files in a local folder. It starts a new file after `shard_bytes` bytes."""

    def __init__(self, folder: str, shard_bytes: int) -> None:
        self._folder, self._shard_bytes = folder, shard_bytes
        self._file: BinaryIO | None = None
        self._shards = self._room = 0

    def write(self, record: bytes) -> None:
        if self._file is None or self._room <= 0:
            self.close()
            path = os.path.join(self._folder, f"part-{self._shards:05}.tfrecord")
            self._file = open(path, "wb", buffering=1 << 20)  # noqa: SIM115
            self._shards, self._room = self._shards + 1, self._shard_bytes
        self._room -= self._file.write(tfrecord.framed(record))

    def close(self) -> None:
        if self._file:
            self._file.close()


def write_shards(records: Iterable[bytes], folder: str) -> list[storage.File]:
    """Writes serialized records into `folder` as shards of about 16 MB, and returns the files."""
    writer = ShardWriter(folder, _SHARD_BYTES)
    with storage.explained("write converted data in", folder), contextlib.closing(writer):
        for record in records:
            writer.write(record)
    return storage.children(folder)
