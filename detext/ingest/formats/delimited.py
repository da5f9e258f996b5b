"""Reads CSV and TSV files, and detects their separator, quoting and encoding."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from detext import storage
from detext.errors import DetextError, brief
from detext.ingest.formats.block import Block
from detext.ingest.formats.format import Format, starts_with
from detext.ingest.formats.header import LOOK_AHEAD, Numbered, find_header, table_rows
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_RECORD_BYTES, Row, lines_of
from detext.ingest.formats.tidy_lines import tidy_blocks

_START = r"(?![\s\S]{0,64}[\x00-\x08])"  # Matches any text: there is no binary byte near the start.

_SEPARATORS = ",\t;|"
_TAB_FIELD = r'(?:"[^"]*(?:""[^"]*)*"|[^"\t\r\n]*)'
_WELL_QUOTED = re.compile(rf"{_TAB_FIELD}(?:\t{_TAB_FIELD})*\r?\n?")
_LONGEST_QUOTE = 1000  # The most lines that are searched for a closing quote.
_UNDECODED = re.compile(r"\w{0,20}[\udc80-\udcff]\w{0,20}")
_NOT_WESTERN = re.compile(r"[\udc80-\udcff]{4}")
_DECIMAL_COMMA = re.compile(r"\s*[+-]?[\d.]*\d,\d+\s*")


class _Dialect(NamedTuple):
    separator: str
    is_spaced: bool
    has_decimal_commas: bool


def rows(path: str, reading: ReadContext, separator: str = "") -> Iterator[Row]:
    """Yields the rows of a delimited file. Without a `separator`, it is detected from the first lines."""
    separator, is_spaced, has_decimal_commas = _dialect(path, reading, separator)
    table = cells_of(path, separator, reading, is_spaced)
    return table_rows(table, f"{path}, line", reading, has_decimal_commas)


def blocks(path: str, reading: ReadContext, separator: str = "") -> Iterator[Block | Row]:
    """Yields the same rows: in blocks for as long as the file is tidy, and from there on one by one."""
    dialect, remaining = _dialect(path, reading, separator), rows(path, reading, separator)
    if (first := next(remaining, None)) is None:
        return
    resume_at: Any = 0  # The first line that is left to read; None if none is.
    if first.number == 2 and not dialect.is_spaced and all(type(one) is str for one in first.values.values()):
        is_quoted = not _has_bare_quotes(path, dialect.separator, reading)
        with storage.open_text(path, reading.args.encoding, newline="") as text:
            resume_at = yield from tidy_blocks(text, first, dialect.separator, is_quoted)
    if resume_at is not None:
        yield from itertools.dropwhile(
            lambda row: row.number < resume_at, itertools.chain([first], remaining)
        )


def _dialect(path: str, reading: ReadContext, separator: str) -> _Dialect:
    first = [line for line in itertools.islice(_lines(path, reading), LOOK_AHEAD) if line.strip()]
    separator = separator or max(_SEPARATORS, key=lambda one: _fitness(first, one, reading))
    cells = (cell for line in first for cell in line.split(separator))
    has_decimal_commas = separator == ";" and any(_DECIMAL_COMMA.fullmatch(c.strip('"\r\n')) for c in cells)
    is_spaced = all(line.partition(separator)[2].startswith(" ") for line in first if separator in line)
    return _Dialect(separator, is_spaced, has_decimal_commas)


def triple_rows(path: str, reading: ReadContext) -> Iterator[Row]:
    """Yields the rows of an MS MARCO triples file: query, positive and negative, with tabs and no header."""
    table = itertools.chain([(0, ["query", "positive", "negative"])], cells_of(path, "\t", reading))
    return table_rows(table, f"{path}, line", reading)


def cells_of(path: str, separator: str, reading: ReadContext, is_spaced: bool = False) -> Iterator[Numbered]:
    """Yields the line number and the cells of each row that is not blank.

    `is_spaced` skips the spaces after a separator, as in `a, b, c`.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))  # csv has only a global limit.
    quoting: Any = csv.QUOTE_NONE if _has_bare_quotes(path, separator, reading) else csv.QUOTE_MINIMAL
    lines = _lines(path, reading)
    table = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=is_spaced, strict=True)
    number = 1
    while True:
        try:
            for cells in table:
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield number, cells
                number = table.line_num + 1
            return
        except csv.Error as error:
            remedy = 'Close each quote, and write "" for one inside a quoted text.'
            problem = DetextError(f"{path}, line {number} is not valid CSV: {error}. {remedy}")
            reading.reject(problem, table.line_num + 1 - number)
            number = table.line_num + 1


def _fitness(lines: list[str], separator: str, reading: ReadContext) -> tuple[int, int]:
    """Scores a separator on a file's first lines: (known column names, rows as wide as the header)."""
    table = [[cell.strip('"\r\n') for cell in line[:100_000].split(separator)] for line in lines] or [[]]
    header, known = find_header(table, reading)
    width = len(table[header])
    return known, sum(len(cells) >= width for cells in table) * (width > 1 and header < len(table) - 1)


def _has_bare_quotes(path: str, separator: str, reading: ReadContext) -> bool:
    """Whether quotes in a TSV are only text. Its writer either quoted by CSV's rules, or not at all."""
    if separator != "\t" or not _has_quotes(path, reading):
        return False
    remaining, tabs = _lines(path, reading), 0
    for line in remaining:
        if '"' not in line:
            tabs = line.count("\t") or tabs
            continue
        record, quotes = [line], line.count('"')
        while quotes % 2 and len(record) < _LONGEST_QUOTE and (more := next(remaining, "")):
            record.append(more)
            quotes += more.count('"')
        if not _WELL_QUOTED.fullmatch("".join(record)):
            return True
        if len(record) > 1:  # Two stray quotes can pass for a pair, but then each line is a whole row.
            return all(part.count("\t") == tabs for part in record if part.strip())
    return False


def _has_quotes(path: str, reading: ReadContext) -> bool:
    with storage.open_text(path, reading.args.encoding, newline="") as text:
        return any('"' in part for part in iter(functools.partial(text.read, 1 << 20), ""))


def _lines(path: str, reading: ReadContext) -> Iterator[str]:
    """Yields the file's lines. One that cannot be decoded is read as Windows-1252 if it can be that."""
    has_warned = False
    with storage.open_text(path, reading.args.encoding, newline="") as text:
        for line in lines_of(text, path):
            if not line.isascii():
                line = line.lstrip("\ufeff")
                word = _UNDECODED.search(line) if _has_undecoded(line) else None
                if word and (western := _as_windows_1252(line)):
                    if not has_warned:
                        sample = brief(_as_windows_1252(word[0]))
                        reading.warn(
                            f"{path} is not UTF-8, and is read as Windows-1252, which gives {sample}. "
                            "If that is wrong, name its --encoding."
                        )
                    line, has_warned = western, True
            yield line


def _has_undecoded(line: str) -> bool:
    try:
        line.encode()
    except UnicodeEncodeError:
        return True
    return False


def _as_windows_1252(text: str) -> str:
    """Returns the text decoded again as Windows-1252, which Excel writes; "" if it cannot be that.

    A run of four undecoded bytes is taken for another alphabet.
    """
    try:
        return "" if _NOT_WESTERN.search(text) else text.encode(errors="surrogateescape").decode("cp1252")
    except UnicodeError:
        return ""


CSV = Format(rows, starts_with(_START), blocks)
TSV = Format(functools.partial(rows, separator="\t"), blocks=functools.partial(blocks, separator="\t"))
TRIPLES = Format(triple_rows)
