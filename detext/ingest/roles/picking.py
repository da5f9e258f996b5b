"""Picks a few thousand rows from any number of blocks. No Python object is made of the other rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from detext.data.table import taken
from detext.ingest.formats.block import Block, Transposed
from detext.ingest.formats.column import values_of
from detext.ingest.formats.row import Row


class Picker:
    """Keeps evenly spaced runs of rows, and each row that first shows a column, or a second value of it."""

    def __init__(self, most: int, run: int) -> None:
        """Between half of `most` rows and all of them are kept in runs, each of `run` rows."""
        self.seen, self._most, self._run, self._stride = 0, most, run, 1
        self._runs: dict[int, Row] = {}  # By their place in the input, as are the others.
        self._others: dict[int, Row] = {}
        self._spellings: dict[str, set[str]] = {}

    def add(self, block: Block, wanted: Sequence[int] = ()) -> None:
        """Picks from the next block. Its rows at the indices `wanted` are kept in any case."""
        places = self.seen + np.arange(block.size)
        while places[-1] // self._stride >= self._most:
            self._stride *= 2
        self._runs = {place: row for place, row in self._runs.items() if self._is_in_run(place)}
        self._runs |= self._rows(block, np.flatnonzero(self._is_in_run(places)).tolist())
        self._others |= self._rows(block, sorted({*wanted, *self._novel(block)}))
        self.seen += block.size

    @property
    def runs(self) -> list[Row]:
        return list(self._runs.values())

    @property
    def others(self) -> list[Row]:
        return [row for place, row in self._others.items() if place not in self._runs]

    def _is_in_run(self, place: Any) -> Any:
        return place // self._run % self._stride == 0

    def _rows(self, block: Block, indices: list[int]) -> dict[int, Row]:
        return dict(zip((self.seen + index for index in indices), rows_at(block, indices), strict=True))

    def _novel(self, block: Block) -> list[int]:
        indices = []
        for name in block.columns:
            known = self._spellings.setdefault(name, {"None"} if self.seen else set())
            for index, spelling in enumerate(map(repr, cells_of(block, name)) if len(known) < 2 else ()):
                if spelling not in known:
                    known.add(spelling)
                    indices.append(index)
                    if len(known) == 2:
                        break
        return indices


def cells_of(block: Block, name: str) -> list[Any]:
    """Returns a column's values. A block that lacks the column has None for each."""
    return values_of(block.columns[name]) if name in block.columns else [None] * block.size


def rows_at(block: Block, indices: list[int], with_lists: bool = True) -> list[Row]:
    """Returns some rows of a block. Without `with_lists`, they may lack the columns of lists."""
    if isinstance(block.columns, Transposed) or not indices:
        return list(map(block.row, indices))
    rows = np.array(indices)
    columns = {
        name: taken(column, rows)
        for name, column in block.columns.items()
        if with_lists or not isinstance(column, pa.ListArray)
    }
    part = Block(columns, block.place, block.numbers[rows], block.is_example, block.has_decimal_commas)
    return list(part.rows())
