"""Consecutive rows that are held by columns, so that no Python code has to run for each of them."""

import dataclasses
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from detext.errors import DetextError
from detext.ingest.formats.column import Column, column_of, values_of
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row

_BLOCK_WEIGHT = 1 << 19  # Of gathered rows: their cells, characters and list items.


@dataclasses.dataclass(frozen=True)
class Block:
    """At least one unchecked row, as columns by name, and where the rows came from."""

    columns: Mapping[str, Column]
    place: str  # Such as "train.csv, line".
    numbers: np.ndarray  # Of each row within `place`, [size].
    is_example: bool = False
    has_decimal_commas: bool = False
    # Gives a row's values, in a format whose rows may omit a name. A column has a null for that.
    values_at: Callable[[int], Mapping[str, Any]] | None = None
    ordinals: Any = None  # Each row's index in the whole input, [size]. `blocks_of` sets it.

    @property
    def size(self) -> int:
        return len(self.numbers)

    def row(self, index: int) -> Row:
        return next(self.rows(index, index + 1))

    def rows(self, start: int = 0, stop: int | None = None) -> Iterator[Row]:
        span = slice(start, stop)
        ordinals = itertools.repeat(None) if self.ordinals is None else self.ordinals[span].tolist()
        rows = zip(self._values(span), self.numbers[span].tolist(), ordinals, strict=False)
        for values, number, ordinal in rows:
            yield Row(values, self.place, number, self.is_example, self.has_decimal_commas, ordinal)

    def _values(self, span: slice) -> Iterator[Mapping[str, Any]]:
        if self.values_at:
            return map(self.values_at, range(self.size)[span])
        columns = []
        for name, column in self.columns.items():
            try:
                columns.append(values_of(column[span]))
            except (pa.ArrowException, ValueError, OverflowError) as error:  # Such as a date after 9999.
                where = f"{self.place} {self.numbers[span][0]} or later, column {name!r}"
                raise DetextError(f"{where}: {error}. Give it as texts or numbers.") from error
        return (dict(zip(self.columns, cells, strict=True)) for cells in zip(*columns, strict=True))


class Transposed(Mapping[str, Column]):
    """The columns of rows. Each is made on first use, since rows may have thousands of rare names."""

    def __init__(self, rows: list[Mapping[str, Any]]) -> None:
        self._rows = rows
        self._columns: dict[str, Column | None] = dict.fromkeys(itertools.chain.from_iterable(rows))

    def __getitem__(self, name: str) -> Column:
        if self._columns[name] is None:
            self._columns[name] = column_of([row.get(name) for row in self._rows])
        return self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def rows_of(items: Iterable[Block | Row]) -> Iterator[Row]:
    for item in items:
        yield from item.rows() if isinstance(item, Block) else (item,)


def blocks_of(
    items: Iterable[Block | Row], context: ReadContext, most_rows: int = sys.maxsize
) -> Iterator[Block]:
    """Yields a whole input as blocks that have their `ordinals`. Loose rows are gathered."""
    rows: dict[int, Row] = {}
    place, weight = "", 0
    for ordinal, item in _counted(items, context):
        is_full = weight > _BLOCK_WEIGHT or len(rows) >= most_rows
        if rows and (is_full or isinstance(item, Block) or item.place != place):
            yield _gathered(rows)
            rows, weight = {}, 0
        if isinstance(item, Block):
            yield dataclasses.replace(item, ordinals=ordinal + np.arange(item.size))
        else:
            rows[ordinal], place = item, item.place
            weight += _weight(item)
    if rows:
        yield _gathered(rows)


def _weight(row: Row) -> int:
    """Counts a row's cells, characters and list items, with those of the texts and vectors in its lists."""
    cells = row.values.values()
    lists = [cell for cell in cells if type(cell) is list and cell and type(cell[0]) not in (int, float)]
    return 1 + len(cells) + sum(map(operator.length_hint, itertools.chain(cells, *lists)))


def _counted(items: Iterable[Block | Row], context: ReadContext) -> Iterator[tuple[int, Block | Row]]:
    """Yields each item after its index. Skipped bad lines count too, so that predictions join back."""
    ordinal, bad_rows = 0, context.bad_rows
    for item in items:
        ordinal += context.bad_rows - bad_rows
        yield ordinal, item
        ordinal, bad_rows = ordinal + (item.size if isinstance(item, Block) else 1), context.bad_rows


def _gathered(rows: dict[int, Row]) -> Block:
    """Returns the block of some rows of one file, given by their ordinals."""
    first, values = next(iter(rows.values())), [row.values for row in rows.values()]
    numbers = np.array([row.number for row in rows.values()])
    layout = first.is_example, first.has_decimal_commas
    return Block(Transposed(values), first.place, numbers, *layout, values.__getitem__, np.array(list(rows)))
