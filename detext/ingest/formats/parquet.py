"""Reads Parquet files, and the partition columns that Spark keeps in the names of their folders."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from detext import storage
from detext.errors import DetextError, brief
from detext.ingest.formats.format import Format
from detext.ingest.formats.reading import Reading
from detext.ingest.formats.row import MAX_RECORD_BYTES, Row, too_large

_BATCH_BYTES, _BATCH_ROWS = 8 << 20, 2048
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def recognises(head: bytes) -> bool:
    return head.startswith(b"PAR1")


def rows(path: str, reading: Reading) -> Iterator[Row]:
    place, number, partition = f"{path}, row", 0, _partition(path, reading)
    with storage.open_seekable(path) as stream:
        try:
            for batch in _batches(
                pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False), path, reading
            ):
                for values in dicts_of(batch, reading):
                    number += 1
                    yield Row(partition | values if partition else values, place, number)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DetextError(f"{path} is cut short or damaged ({error}). Copy or write it again.") from error


def dicts_of(batch: pa.RecordBatch, reading: Reading) -> Iterator[dict[str, Any]]:
    """Returns the batch's rows as dicts, with the column names spelled as the flags spell them."""
    names = reading.spelled(batch.schema.names)
    return (dict(zip(names, row, strict=True)) for row in zip(*map(_values, batch.columns), strict=True))


def _values(column: pa.Array) -> list[Any]:
    is_flat = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    # NumPy is several times quicker, but would turn whole numbers beside a null into floats.
    is_quick = is_flat or (is_number and not column.null_count)
    return list(column.to_numpy(zero_copy_only=False).tolist() if is_quick else column.to_pylist())


def _batches(file: pq.ParquetFile, path: str, reading: Reading) -> Iterator[pa.RecordBatch]:
    stored = file.schema_arrow.names
    for name, count in Counter(filter(None, map(str.strip, stored))).items():
        if count > 1 and reading.needs(name):
            raise DetextError(f"{path} has the column {brief(name)} twice. Rename one.")
    columns = [name for name in stored if reading.needs(name)] or stored
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
        if row_bytes > MAX_RECORD_BYTES:
            raise too_large(f"{path}: a row of row group {index + 1}")
        size = max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes))
        yield from file.iter_batches(size, row_groups=[index], columns=columns, use_threads=False)


def _partition(path: str, reading: Reading) -> dict[str, Any]:
    """Returns the columns that the path's `name=value` folders give to every row of the file."""
    pairs = re.findall(r"(?:^|/)(\w+)=([^/]*)(?=/)", path)
    values = (None if value == _NULL_PARTITION else unquote(value) for _, value in pairs)
    return dict(zip(reading.spelled(name for name, _ in pairs), values, strict=True))


PARQUET = Format(rows, recognises)
