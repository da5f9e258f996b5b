"""Finds the header of a delimited file or a spreadsheet, even below a title, and reads the rows under it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from detext.errors import DetextError, brief
from detext.ingest.formats.block import Block
from detext.ingest.formats.column import objects, values_of
from detext.ingest.formats.grid import Cells, Grid, Numbered, is_blank
from detext.ingest.formats.list_cells import as_list
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import LOOK_AHEAD, MAX_COLUMNS

_TITLE_ROWS = 20
_TOTAL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)


class Header(NamedTuple):
    """The names of a table's columns. A table whose format implies them needs nothing more."""

    names: list[str]
    cells: Cells = ()  # As written, with any blank ones at the end.
    number: int = 0
    lists: Sequence[str] = ()  # The columns whose cells are lists that were saved as text.


def first_rows(grids: Iterable[Grid], count: int = LOOK_AHEAD) -> list[Numbered]:
    rows = ((int(grid.numbers[index]), grid.row(index)) for grid in grids for index in range(grid.size))
    return list(itertools.islice(rows, count))


def find_header(first: Sequence[Cells], context: ReadContext) -> tuple[int, int]:
    """Returns the index of the header among a table's `first` rows, and how many of its names are known.

    The header is the row with the most known names or, with none, the first that is about as wide as the
    table.
    """
    names = [[str(cell) for cell in cells if not is_blank([cell])] for cells in first[:_TITLE_ROWS]]
    width = Counter(map(len, names)).most_common(1)[0][0]
    wide = [index for index, row in enumerate(names) if 2 * len(row) > width]
    known = {index: sum(map(context.knows, names[index])) for index in wide}
    header = max(wide, key=known.__getitem__, default=0)
    return header, known.get(header, 0)


def read_header(first: list[Numbered], place: str, context: ReadContext) -> Header:
    if not first:
        return Header([])
    index, _ = find_header([cells for _, cells in first], context)
    (number, cells), body = first[index], [row for _, row in first[index + 1 :]]
    if index:
        context.warn(f"{place} {number} is taken for the header, and the text above it for a title.")
    if len(cells) > MAX_COLUMNS:
        problem = f"passes the limit of {MAX_COLUMNS:,} columns"
        raise DetextError(f"{place} {number} {problem}. Check the file's separator.")
    names = context.spelled("" if cell is None else str(cell) for cell in cells)
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise DetextError(f"{place} {number}: the header has {brief(name)} twice. Rename one.")
    while not names[-1]:  # Spreadsheets pad their rows.
        names.pop()
    return Header(names, cells, number, [name for at, name in enumerate(names) if _holds_lists(at, body)])


def _holds_lists(column: int, body: list[Cells]) -> bool:
    cells = (row[column] for row in body if not is_blank(row[column : column + 1]))
    are_lists = (isinstance(as_list(cell), list) for cell in cells)
    return next(are_lists, False) and all(are_lists)


def table_blocks(
    grids: Iterable[Grid], header: Header, place: str, context: ReadContext, has_decimal_commas: bool = False
) -> Iterator[Block]:
    """Yields the rows of data below the header."""
    grids = (grid.take(grid.numbers > header.number) for grid in grids)
    for grid in _without_totals(grids, len(header.cells), place, context):
        for part in _data_rows(grid, header, place, context):
            if part.size:
                columns = {name: part.column(index) for index, name in enumerate(header.names)}
                columns |= {name: objects([*map(as_list, values_of(columns[name]))]) for name in header.lists}
                yield Block(columns, place, part.numbers, has_decimal_commas=has_decimal_commas)


def _without_totals(grids: Iterable[Grid], width: int, place: str, context: ReadContext) -> Iterator[Grid]:
    """Yields the rows, except a last one such as `Total,,12`, whose sums would be read as a label."""
    held = None
    for grid in (grid for grid in grids if grid.size):
        if held:
            yield held
        first, *others = grid.row(-1)[: width or 1]
        is_total = _TOTAL.fullmatch(str(first).strip()) and any(is_blank([cell]) for cell in others)
        held = grid.take(slice(-1, None)) if is_total else None
        yield grid.take(slice(-1)) if is_total else grid
    if held:
        context.warn(f"{place} {held.numbers[0]} looks like a row of totals, and is left out.")


def _data_rows(grid: Grid, header: Header, place: str, context: ReadContext) -> Iterator[Grid]:
    """Yields the runs between rows of a wrong width, and the headers that files joined with cat keep."""
    width, start = len(header.cells or header.names), 0
    repeats = grid.may_start_with(header.cells[0]) if header.cells else np.empty(0, int)
    for index in np.union1d(np.flatnonzero(grid.widths != width), repeats).tolist():
        cells = grid.row(index)
        fits = len(cells) >= len(header.names) and is_blank(cells[width:])
        if cells == header.cells or not fits:
            yield grid.take(slice(start, index))
            start = index + 1
        if not fits:
            problem = (
                f"the header has {width}. Quote text that holds the separator."
                if header.cells
                else f"other lines have {width}. Give all lines the same tabs."
            )
            where = f"{place} {grid.numbers[index]}"
            context.reject(DetextError(f"{where} has {len(cells)} cells, and {problem}"))
    yield grid.take(slice(start, None))
