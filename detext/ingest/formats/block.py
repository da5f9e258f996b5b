"""Consecutive rows that are held by columns, so that no Python code has to run for each of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from detext.ingest.formats.row import Row


class Block(NamedTuple):
    """Unchecked rows as Arrow columns, by name, and where the first came from."""

    columns: dict[str, pa.Array]
    place: str
    first_number: int
    has_decimal_commas: bool = False

    @property
    def size(self) -> int:
        return len(next(iter(self.columns.values())))

    def rows(self) -> Iterator[Row]:
        cells = zip(*map(values_of, self.columns.values()), strict=True)
        for number, row in enumerate(cells, self.first_number):
            yield Row(
                dict(zip(self.columns, row, strict=True)), self.place, number, False, self.has_decimal_commas
            )


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_number(column: pa.Array) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def values_of(column: pa.Array) -> list[Any]:
    """Returns a column's cells as Python objects."""
    # NumPy is several times quicker, but would turn whole numbers beside a null into floats.
    is_quick = is_text(column) or (is_number(column) and not column.null_count)
    return list(column.to_numpy(zero_copy_only=False).tolist() if is_quick else column.to_pylist())
