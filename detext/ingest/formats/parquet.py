"""Reads Parquet files, and the partition columns that Spark keeps in the names of their folders."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from detext import storage
from detext.errors import DetextError
from detext.ingest.formats.block import Block
from detext.ingest.formats.column import without_views
from detext.ingest.formats.format import Format
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_RECORD_BYTES, too_large

# Texts that recur are stored once, so a row may be far larger than the file tells. Hence the few rows.
_BATCH_BYTES, _BATCH_ROWS = 8 << 20, 4096
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def recognises(head: bytes) -> bool:
    return head.startswith(b"PAR1")


def read(path: str, context: ReadContext) -> Iterator[Block]:
    number, partition = 1, _partition(path, context)
    with storage.open_seekable(path) as stream, _unless_damaged(path):
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        for batch in filter(len, _batches(file, path, context)):
            batch.validate(full=True)  # Its texts may not be UTF-8.
            columns = {name: pa.repeat(value, len(batch)) for name, value in partition.items()}
            stored = map(without_views, batch.columns)
            columns |= zip(context.spelled(batch.schema.names), stored, strict=True)
            yield Block(columns, f"{path}, row", number + np.arange(len(batch)))
            number += len(batch)


@contextlib.contextmanager
def _unless_damaged(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DetextError(f"{path} is cut short or damaged ({error}). Copy or write it again.") from error


def _batches(file: pq.ParquetFile, path: str, context: ReadContext) -> Iterator[pa.RecordBatch]:
    stored = file.schema_arrow.names
    context.checked_names(filter(context.needs, stored), path)
    columns = [name for name in stored if context.needs(name)] or stored
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
        if row_bytes > MAX_RECORD_BYTES:
            raise too_large(f"{path}: a row of row group {index + 1}")
        size = max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes))
        yield from file.iter_batches(size, row_groups=[index], columns=columns, use_threads=False)


def _partition(path: str, context: ReadContext) -> dict[str, Any]:
    """Returns the columns that the path's `name=value` folders give to every row of the file."""
    pairs = re.findall(r"(?:^|/)(\w+)=([^/]*)(?=/)", path)
    values = (None if value == _NULL_PARTITION else unquote(value) for _, value in pairs)
    return dict(zip(context.spelled(name for name, _ in pairs), values, strict=True))


PARQUET = Format(read, recognises)
