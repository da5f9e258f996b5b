"""Reads Excel's .xlsx files. Formulas are never computed: their saved values are read."""

import contextlib
import functools
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from detext import storage
from detext.errors import DetextError
from detext.ingest.formats.block import Block
from detext.ingest.formats.format import Format
from detext.ingest.formats.grid import BadRow, Numbered, grids_of, is_blank
from detext.ingest.formats.header import find_header, first_rows, read_header, table_blocks
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import LOOK_AHEAD

MAX_UNZIPPED_BYTES = 1 << 30


def recognises(head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04")


def read(path: str, context: ReadContext) -> Iterator[Block]:
    with storage.open_seekable(path) as stream, _explained(path):
        _check_archive(stream, path)
        values, formulas = _workbook(stream, data_only=True), _workbook(stream, data_only=False)
        name = _sheet_name(values, path, context)
        place = f"{path}, row"
        rows = functools.partial(_cells, values[name], formulas[name], place)
        header = read_header(first_rows(grids_of(rows(), context.new_pass())), place, context)
        yield from table_blocks(grids_of(rows(), context), header, place, context)


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    """Turns any error from reading the spreadsheet into a DetextError."""
    try:
        yield
    except DetextError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise DetextError(f"{path} is a damaged spreadsheet ({error!r}). Save it again.") from error


def _check_archive(stream: BinaryIO, path: str) -> None:
    members = zipfile.ZipFile(stream).infolist()
    if not any(member.filename.startswith("xl/") for member in members):
        raise DetextError(
            f"{path} is a zip archive, and no .xlsx spreadsheet. Unpack it, or save it as .xlsx."
        )
    if sum(member.file_size for member in members) > MAX_UNZIPPED_BYTES:
        raise DetextError(f"{path} unzips to more than the limit of 1 GB. Save it as CSV.")


def _workbook(stream: BinaryIO, data_only: bool) -> Any:
    import openpyxl  # Slow to import, and only this format needs it.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns about styles, which we do not read.
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=data_only)
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    return workbook


def _sheet_name(workbook: Any, path: str, context: ReadContext) -> str:
    """Returns the name of the sheet whose header has the most known column names."""
    known = {}
    for sheet in workbook.worksheets:
        if first := [row for row in itertools.islice(sheet.values, LOOK_AHEAD) if not is_blank(row)]:
            known[sheet.title] = find_header(first, context)[1]
    name = str(max(known, key=known.__getitem__, default=workbook.sheetnames[0]))
    if others := [other for other in known if other != name]:
        context.warn(f"{path}: the sheet {name!r} is read, and not {others}. Save each as a file of its own.")
    return name


def _cells(values: Any, formulas: Any, place: str) -> Iterator[Numbered | BadRow]:
    """Yields each non-blank row's number and cells. A row with a formula that has no saved value is bad."""
    width = 0
    for number, (row, written) in enumerate(zip(values.rows, formulas.rows, strict=True), start=1):
        pairs = zip(row, written, strict=True)
        unsaved = [
            f for cell, f in pairs if f.data_type == "f" and cell.value is None and cell.data_type == "n"
        ]
        cells = [_value(cell) for cell in row]
        if unsaved:
            problem = f"the formula in {unsaved[0].coordinate} has no saved value"
            yield BadRow(DetextError(f"{place} {number}: {problem}. Open and save the file in Excel."))
        elif not is_blank(cells):
            width = max(width, len(cells))  # Empty cells at a row's end are not stored.
            yield number, cells + [None] * (width - len(cells))


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return re.sub(r"_x(00[01][0-9A-F])_", lambda escape: chr(int(escape[1], 16)), value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):  # Keep the zeros that Excel shows.
        return str(value).zfill(len(cell.number_format))
    return value


XLSX = Format(read, recognises)
