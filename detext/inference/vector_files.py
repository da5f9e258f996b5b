"""The Parquet file of `detext embed`: a tag that names the model, and a row for each document.

Each row has its own checksum, so a file stays valid when other tools filter it or join it with another.
"""

import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from detext import storage
from detext.errors import DetextError
from detext.migrations import stamped, upgrade
from detext.spec.schema import Schema

_TAG = b"detext"
_CHECKSUM = "detext_checksum"  # The first release's files lack this column.
_TEXT, _VECTOR = pa.string(), pa.list_(pa.float32())
_VECTOR_NAME = re.compile(r"doc_ftrs|doc_token_ftrs_\d+")
_UNREADABLE = (pa.ArrowException, OSError, KeyError, TypeError, ValueError)
_ROWS_AT_ONCE = 4096


def layout_of(texts: Sequence[str], vectors: Iterable[str]) -> pa.Schema:
    """Returns the layout of a table with these text columns and vector columns."""
    return pa.schema([*((name, _TEXT) for name in texts), *((name, _VECTOR) for name in vectors)])


def text_columns(schema: Schema) -> list[str]:
    """Returns the name of a file's key column, and then those of the documents' texts and ids."""
    return ["_doc_id" if "doc_id" in schema.doc_strings else "doc_id", *dict.fromkeys(schema.doc_strings)]


def write(path: str, model: str, layout: pa.Schema, tables: Iterable[pa.Table]) -> int:
    """Writes each table as a row group, and returns the number of rows. `model` is its fingerprint."""
    stored = layout.append(pa.field(_CHECKSUM, pa.int64()))
    stored = stored.with_metadata({_TAG: json.dumps(stamped({"model": model}))})
    count = 0
    with storage.writing(path) as stream, pq.ParquetWriter(stream, stored) as file:
        for table in tables:
            file.write_table(pa.table([*table.columns, _checksums(table)], schema=stored))
            count += len(table)
    return count


def read(path: str, model: str, texts: Sequence[str], widths: Mapping[str, int]) -> pa.Table:
    """Returns the checked columns of `texts`, and those of vectors, whose widths are given by name."""
    with storage.open_seekable(path) as stream:
        try:
            file = pq.ParquetFile(stream)
            tag = upgrade("vectors", json.loads(file.schema_arrow.metadata[_TAG]), path)
            if tag["model"] != model:
                raise DetextError(f"{path} holds another model's vectors. Run detext embed with this model.")
            stored = file.read()
            stored.validate(full=True)
            if len(stored) != file.metadata.num_rows:
                raise _damaged(path, "rows are missing")
            # The checksums also cover the vectors of a network that has no share in the score.
            layout = layout_of(texts, widths or filter(_VECTOR_NAME.fullmatch, stored.column_names))
            table = pa.table([_column(stored, field, path) for field in layout], schema=layout)
            _check_widths(table, widths, path)
            if _CHECKSUM in stored.column_names and stored[_CHECKSUM].to_pylist() != _checksums(table):
                raise _damaged(path, "its content does not match its checksums")
            return table
        except _UNREADABLE as error:
            raise _damaged(path, "it cannot be read") from error


def is_from_embed(path: str) -> bool:
    """Whether `detext embed` wrote this file, with any model, and nobody has added other data to it."""
    try:
        with storage.open_seekable(path) as stream:
            layout = pq.read_schema(stream)
        return set(layout.metadata or {}) == {_TAG} and all(
            field.name == _CHECKSUM or field.type in (_TEXT, _VECTOR) for field in layout
        )
    except (DetextError, *_UNREADABLE):
        return False


def _column(stored: pa.Table, field: pa.Field, path: str) -> pa.ChunkedArray:
    """Returns a column in the type of `field`. Other tools may have stored it in a wider type of its kind."""
    if field.name not in stored.column_names:
        raise _damaged(path, f"the column {field.name!r} is missing")
    column = stored[field.name]
    if _kind(column.type) != _kind(field.type):
        raise _damaged(path, f"the column {field.name!r} has the type {column.type}, not {field.type}")
    column = column.cast(field.type)
    if column.null_count or (
        field.type == _VECTOR and any(one.flatten().null_count for one in column.chunks)
    ):
        raise _damaged(path, f"the column {field.name!r} has nulls")
    return column


def _kind(stored: pa.DataType) -> pa.DataType | None:
    """Returns the type that `detext embed` gives to such values, or None."""
    if pa.types.is_dictionary(stored):
        return _kind(stored.value_type)
    if hasattr(stored, "value_type"):
        return _VECTOR if pa.types.is_floating(stored.value_type) else None
    return _TEXT if stored in (_TEXT, pa.large_string(), pa.binary(), pa.large_binary()) else None


def _check_widths(table: pa.Table, widths: Mapping[str, int], path: str) -> None:
    for name, width in widths.items():
        lengths = np.array([len(row) for row in table[name].to_numpy()], int)
        # A document has a vector for each of its tokens, but as many other vectors as every document.
        is_uneven = "_token_" not in name and (len(set(lengths)) > 1 or not lengths.all())
        if is_uneven or (lengths % width).any():
            raise _damaged(path, f"the column {name!r} has vectors of the wrong length")


def _checksums(table: pa.Table) -> list[int]:
    """Returns the CRC-32 of each row: of each cell's length in bytes, followed by its bytes."""
    checksums = []
    for batch in table.to_batches(_ROWS_AT_ONCE):
        columns = [
            one.cast(pa.binary()).to_pylist()
            if one.type == _TEXT
            else [row.tobytes() for row in one.to_numpy(zero_copy_only=False)]
            for one in batch.columns
        ]
        for row in zip(*columns, strict=True):
            checksums.append(zlib.crc32(b"".join(b"%d:%b" % (len(cell), cell) for cell in row)))
    return checksums


def _damaged(path: str, problem: str) -> DetextError:
    return DetextError(
        f"{path} is damaged, or is not from detext embed: {problem}. Remove it, and run detext embed again."
    )
