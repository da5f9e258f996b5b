"""Decides how much of an input is read up front: all of it, or a sample of large TFRecord input."""

from collections.abc import Iterator
from typing import BinaryIO

from detext import storage
from detext.ingest.formats import tfrecord
from detext.ingest.formats.block import Block, blocks_of
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input

FULL_SCAN_BYTES = 64 << 20
SAMPLE_BYTES = 32 << 20
_SAMPLE_FILES = 16


def sample_files(files: list[storage.File]) -> list[storage.File]:
    """Returns up to 16 non-empty files, spread evenly over the input."""
    filled = [file for file in files if file.size]
    return filled[:: -(-len(filled) // _SAMPLE_FILES) or 1]


def is_tfrecord(data: Input) -> bool:
    """Whether all non-empty files are TFRecords of tf.train.Example.

    For large input only a sample is checked, because opening each file of a remote store is slow.
    """
    files = sample_files(data.files) if is_large(data.files) else data.files
    return set(map(data.format_of, files)) - {None} == {"tfrecord"}


def is_large(files: list[storage.File]) -> bool:
    return sum(file.size for file in files) > FULL_SCAN_BYTES


class Sample:
    """The first records of a few TFRecord files. Once iterated, it can estimate the count in all files."""

    def __init__(self, files: list[storage.File]) -> None:
        self._total_bytes = sum(file.size for file in files)
        self.files = sample_files(files)
        self._records = self._bytes = 0.0

    def __iter__(self) -> Iterator[Row]:
        for file in self.files:
            with storage.open_read(file.path) as stream, storage.decompressed(stream, file.path) as content:
                yield from self._first_rows(tfrecord.rows_in(content, file.path), stream, file.size)

    def _first_rows(self, rows: Iterator[Row], stream: BinaryIO, size: int) -> Iterator[Row]:
        """Yields rows until this file's share of SAMPLE_BYTES is read, and extrapolates its record count."""
        count = position = 0
        for row in rows:
            # A decompressor reads ahead. Only when it asks for more has it used up what it had.
            if SAMPLE_BYTES / len(self.files) < position < stream.tell():
                break
            count, position = count + 1, stream.tell()
            yield row
        else:
            position = size
        self._records += count * size / position
        self._bytes += size

    def estimated_records(self) -> int:
        return round(self._records * self._total_bytes / self._bytes)


def is_sampled(data: Input) -> bool:
    """Whether only a sample of the input is read up front, as it is for large TFRecord input."""
    return is_large(data.files) and is_tfrecord(data)


def rows_to_inspect(data: Input) -> Iterator[Row]:
    """Yields the rows that are read up front: a sample of large TFRecord input, or else all."""
    yield from Sample(data.files) if is_sampled(data) else data.rows()


def blocks_to_inspect(data: Input) -> Iterator[Block]:
    """Returns the same rows in blocks."""
    context = data.context()
    return blocks_of(Sample(data.files), context) if is_sampled(data) else data.blocks(context)[0]
