"""Reads tables in memory: pandas, Polars, Arrow, or any iterable of dicts."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from detext.errors import DetextError
from detext.ingest.formats.parquet import dicts_of
from detext.ingest.formats.reading import Reading
from detext.ingest.formats.row import Row

_SLICE = 2048


def rows(table: Any, name: str, reading: Reading) -> Iterator[Row]:
    place = f"{name}, record"
    for index, values in enumerate(_dicts(table, reading)):
        if not isinstance(values, Mapping):
            raise DetextError(
                f"{place} {index} is a {type(values).__name__}. Give a table, a list of dicts, or a path."
            )
        yield Row(values, place, index)


def _dicts(table: Any, reading: Reading) -> Iterator[Any]:
    if hasattr(table, "iloc"):
        yield from _pandas_dicts(table, reading)
    elif hasattr(table, "__arrow_c_stream__"):
        for batch in pa.RecordBatchReader.from_stream(table):
            for start in range(0, len(batch), _SLICE):
                yield from dicts_of(batch.slice(start, _SLICE), reading)
    else:
        yield from table


def _pandas_dicts(frame: Any, reading: Reading) -> Iterator[dict[str, Any]]:
    """Yields a DataFrame's rows as dicts. It avoids Arrow, which refuses a column that mixes types."""
    keys = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(keys) if keys else frame
    names = reading.spelled(map(str, frame.columns))
    for start in range(0, len(frame), _SLICE):
        part = frame.iloc[start : start + _SLICE]
        for row in part.astype(object).where(part.notna(), None).itertuples(index=False, name=None):
            yield dict(zip(names, row, strict=True))
