"""Finds the header of a delimited file or a spreadsheet, even below a title, and reads the rows under it."""

import ast
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from detext.errors import DetextError, brief
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_COLUMNS, Row

Cells = Sequence[Any]
Numbered = tuple[int, Cells]  # A row's number in its file, and its cells.

LOOK_AHEAD = 200
_TITLE_ROWS = 20
TOTAL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)
_LIST_TOKEN = re.compile(
    r"""[bu]?'[^'\\]*(?:\\.[^'\\]*)*'|[bu]?"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,\[\]]+|[\[\]]"""
)


def is_blank(cells: Cells) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def find_header(first: Sequence[Cells], reading: ReadContext) -> tuple[int, int]:
    """Returns the index of the header among a table's `first` rows, and how many of its names are known.

    The header is the row with the most known names or, with none, the first that is about as wide as the
    table.
    """
    names = [[str(cell) for cell in cells if not is_blank([cell])] for cells in first[:_TITLE_ROWS]]
    width = Counter(map(len, names)).most_common(1)[0][0]
    wide = [index for index, row in enumerate(names) if 2 * len(row) > width]
    known = {index: sum(map(reading.knows, names[index])) for index in wide}
    header = max(wide, key=known.__getitem__, default=0)
    return header, known.get(header, 0)


def table_rows(
    table: Iterable[Numbered], place: str, reading: ReadContext, has_decimal_commas: bool = False
) -> Iterator[Row]:
    """Yields a Row for each row below the header. `table` gives the non-blank rows with their numbers."""
    remaining = iter(table)
    first = list(itertools.islice(remaining, LOOK_AHEAD))
    if not first:
        return
    index, _ = find_header([cells for _, cells in first], reading)
    (number, header), body = first[index], first[index + 1 :]
    if index:
        reading.warn(f"{place} {number} is taken for the header, and the text above it for a title.")
    names = _names(header, f"{place} {number}", reading)
    listing = [name for column, name in enumerate(names) if name and _holds_lists(column, body)]
    for number, cells in _without_totals(itertools.chain(body, remaining), len(names), place, reading):
        if len(cells) != len(names) and not _fits(cells, names, header):
            problem = f"has {len(cells)} cells, and the header has {len(names)}"
            reading.reject(DetextError(f"{place} {number} {problem}. Quote text that holds the separator."))
        elif cells != header:  # Files joined with cat keep their headers.
            values = dict(zip(names, cells, strict=False))
            for name in listing:
                values[name] = _as_list(values[name])
            yield Row(values, place, number, False, has_decimal_commas)


def _without_totals(
    table: Iterable[Numbered], width: int, place: str, reading: ReadContext
) -> Iterator[Numbered]:
    """Yields the rows, except a last one such as `Total,,12`, whose sums would be read as a label."""
    held = None
    for number, cells in table:
        if held:
            yield held
        is_total = TOTAL.fullmatch(str(cells[0]).strip()) and any(is_blank([one]) for one in cells[1:width])
        held = (number, cells) if is_total else None
        if not held:
            yield number, cells
    if held:
        reading.warn(f"{place} {held[0]} looks like a row of totals, and is left out.")


def _fits(cells: Cells, names: list[str], header: Cells) -> bool:
    """Whether a row and the header differ in length only by blank cells, with which spreadsheets pad."""
    return is_blank(cells[len(names) :]) and is_blank(header[len(cells) :])


def _names(header: Cells, where: str, reading: ReadContext) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise DetextError(f"{where} passes the limit of {MAX_COLUMNS:,} columns. Check the file's separator.")
    names = reading.spelled("" if cell is None else str(cell) for cell in header)
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise DetextError(f"{where}: the header has {brief(name)} twice. Rename one.")
    return names


def _holds_lists(column: int, body: list[Numbered]) -> bool:
    """Whether the column's cells are lists that were saved as text, as pandas saves them."""
    cells = (cells[column] for _, cells in body if not is_blank(cells[column : column + 1]))
    return isinstance(_as_list(next(cells, None)), list) and all(
        isinstance(_as_list(one), list) for one in cells
    )


def _as_list(cell: Any) -> Any:
    """Parses a list in JSON, Python or NumPy notation. Other cells stay, but empty ones become None."""
    if not (isinstance(cell, str) and cell.startswith("[")):
        return cell or None
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    # NumPy writes no commas between items, and Python would join two texts that have none.
    source = "".join(token if token == "[" else f"{token}," for token in _LIST_TOKEN.findall(cell))
    try:
        items = ast.parse(source.removesuffix(","), mode="eval").body  # Only parsed: nothing in it runs.
        return _literal(items) if isinstance(items, ast.List) else cell
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return cell


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.List):
        return [_literal(item) for item in node.elts]
    return None if isinstance(node, ast.Name) and node.id == "nan" else ast.literal_eval(node)
