"""The cells of a delimited file or a spreadsheet, before a header has made columns of them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from detext.errors import DetextError
from detext.ingest.formats.column import Column, column_of, is_text, values_of
from detext.ingest.formats.read_context import ReadContext

Cells = Sequence[Any]
Numbered = tuple[int, Cells]  # A row's number in its file, and its cells.

_FIRST_ROWS, _MOST_ROWS, _MOST_BYTES = 256, 16_384, 4 << 20


class BadRow(NamedTuple):
    """A row that could not be cut into cells, and how many lines were lost with it."""

    error: DetextError
    lines: int = 1


class Grid(NamedTuple):
    """R consecutive rows of any widths. Row r is `cells[starts[r] : starts[r] + widths[r]]`."""

    cells: Column
    starts: np.ndarray
    widths: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, cells: Column, widths: np.ndarray, numbers: np.ndarray) -> "Grid":
        """Returns the rows that are not blank. Each has at least one cell."""
        grid = cls(cells, np.cumsum(widths) - widths, widths, numbers)
        blank = [index for index in grid.may_start_with("") if is_blank(grid.row(index))]
        return grid.take(np.delete(np.arange(grid.size), blank))

    @property
    def size(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray | slice) -> "Grid":
        return Grid(self.cells, self.starts[rows], self.widths[rows], self.numbers[rows])

    def row(self, index: int) -> Cells:
        return values_of(self.cells[self.starts[index] : self.starts[index] + self.widths[index]])

    def column(self, index: int) -> Column:
        """Returns a column that every row reaches."""
        return self.cells.take(self.starts + index)

    def may_start_with(self, cell: Any) -> np.ndarray:
        """Returns the rows whose first cell may be this one, but for spaces. Only those need a look."""
        if not (is_text(self.cells) and is_text(wanted := column_of([str(cell or "").strip()]))):
            return np.arange(self.size)
        return np.flatnonzero(pc.equal(pc.utf8_trim_whitespace(self.column(0)), wanted[0]).fill_null(True))


def is_blank(cells: Cells) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def grids_of(rows: Iterator[Numbered | BadRow], context: ReadContext) -> Iterator[Grid]:
    """Gathers rows that are not empty. A bad one ends its grid, and is rejected after that."""
    count = _FIRST_ROWS
    while True:
        cells: list[Any] = []
        widths, numbers, row = [], [], None
        for row in itertools.islice(rows, count):
            if isinstance(row, BadRow):
                break
            numbers.append(row[0])
            widths.append(len(row[1]))
            cells += row[1]
        if numbers:
            yield (grid := Grid.of(column_of(cells), np.array(widths), np.array(numbers)))
            count = min(4 * count, _MOST_ROWS, 1 + _MOST_BYTES * len(numbers) // (1 + grid.cells.nbytes))
        if row is None:
            return
        if isinstance(row, BadRow):
            context.reject(*row)
