"""Reads tables in memory: pandas, Polars, Arrow, NumPy's structured arrays, or any iterable of dicts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from detext.errors import DetextError
from detext.ingest.formats.block import Block, rows_of
from detext.ingest.formats.column import without_views
from detext.ingest.formats.python_cells import column_items, plain_row
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row

_SLICE = 2048


def read(table: Any, name: str, context: ReadContext) -> Iterator[Block | Row]:
    is_arrow = isinstance(table, pa.Table | pa.RecordBatch | pa.RecordBatchReader)
    return _arrow_blocks(table, name, context) if is_arrow else _rows(table, name, context)


def _rows(table: Any, name: str, context: ReadContext) -> Iterator[Row]:
    place = f"{name}, record"
    for index, item in enumerate(items(table, name, context)):
        values = cells_of(item)
        if values is None:
            raise DetextError(
                f"{place} {index} is a {type(item).__name__}. Give a table, a list of dicts, or a path."
            )
        yield Row(values, place, index)


def items(table: Any, name: str, context: ReadContext) -> Iterable[Any]:
    """Returns a table's rows as dicts, or the items of a single column or any other iterable."""
    if isinstance(table, np.ndarray):
        fields = table.dtype.names if table.ndim == 1 else None
        return _named(table, context.checked_names(fields, name)) if fields else table
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return _pandas_dicts(table, name, context)
    table = column_items(table)
    if not hasattr(table, "__arrow_c_stream__"):
        return table
    if hasattr(table, "iter_rows"):  # Through Arrow, Polars would give a Python object's address as bytes.
        return _named(table.iter_rows(), context.checked_names(table.columns, name))
    return (row.values for row in rows_of(_arrow_blocks(table, name, context)))


def cells_of(item: Any) -> Mapping[str, Any] | None:
    """Returns the cells of a dict, a named tuple or Spark's Row, by name; None for what has no names."""
    if isinstance(item, dict | Mapping):
        return plain_row(item)
    names = getattr(item, "_fields", None) or getattr(item, "__fields__", None)
    return plain_row(dict(zip(names, item, strict=True))) if names and isinstance(item, tuple) else None


def _named(rows: Iterable[Any], names: list[str]) -> Iterator[dict[str, Any]]:
    return (dict(zip(names, row, strict=True)) for row in rows)


def _arrow_blocks(table: Any, name: str, context: ReadContext) -> Iterator[Block]:
    try:
        batches, number = pa.RecordBatchReader.from_stream(table), 0
        names = context.checked_names(batches.schema.names, name)
        for part in (batch[at : at + _SLICE] for batch in batches for at in range(0, len(batch), _SLICE)):
            columns = dict(zip(names, map(without_views, part.columns), strict=True))
            yield Block(columns, f"{name}, record", number + np.arange(len(part)))
            number += len(part)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise DetextError(f"Cannot read {name} ({error}). Give its columns as texts and numbers.") from error


def _pandas_dicts(frame: Any, name: str, context: ReadContext) -> Iterator[dict[str, Any]]:
    """Yields a DataFrame's rows as dicts. It avoids Arrow, which refuses a column that mixes types."""
    levels = [level for level, key in enumerate(frame.index.names) if key and key not in frame.columns]
    names = context.checked_names([*(frame.index.names[level] for level in levels), *frame.columns], name)
    frame = frame.reset_index(levels) if levels else frame
    for start in range(0, len(frame), _SLICE):
        part = frame.iloc[start : start + _SLICE]
        yield from _named(part.astype(object).where(part.notna(), None).to_numpy().tolist(), names)
