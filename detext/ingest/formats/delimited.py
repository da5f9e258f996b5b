"""Reads CSV and TSV files, and detects their separator and quoting."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from detext.errors import DetextError
from detext.ingest import names
from detext.ingest.formats.block import Block
from detext.ingest.formats.column import column_of, is_text
from detext.ingest.formats.format import Format, starts_with
from detext.ingest.formats.grid import BadRow, Cells, Grid, Numbered, grids_of, is_blank
from detext.ingest.formats.header import Header, find_header, first_rows, read_header, table_blocks
from detext.ingest.formats.lines import lines_in, read_chunks, read_lines
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import LOOK_AHEAD, MAX_RECORD_BYTES

_START = r"(?![\s\S]{0,64}[\x00-\x08])"  # Matches any text: there is no binary byte near the start.

_SEPARATORS = ",\t;|"
_TAB_FIELD = r'(?:"[^"]*(?:""[^"]*)*"|[^"\t\n]*)'
_WELL_QUOTED = re.compile(rf"{_TAB_FIELD}(?:\t{_TAB_FIELD})*\n?")
_LONGEST_QUOTE = 1000  # The most lines that are searched for a closing quote.
_DECIMAL_COMMA = re.compile(r"\s*[+-]?[\d.]*\d,\d+\s*")
_KEY_NAMES = f"_?id|doc_?id|docno|pid|qid|query_id|uid|query|{names.KEY_WORDS}|{names.DOC_KEYS}"


def read(path: str, context: ReadContext, separator: str = "") -> Iterator[Block]:
    """Yields the rows of a delimited file. Without a `separator`, it is detected from the first lines."""
    lines = [line for line in itertools.islice(read_lines(path, context), LOOK_AHEAD) if line.strip()]
    separator = separator or max(_SEPARATORS, key=lambda one: _fitness(lines, one, context))
    cells = (cell.strip('"\n') for line in lines for cell in line.split(separator))
    has_decimal_commas = separator == ";" and any(map(_DECIMAL_COMMA.fullmatch, cells))
    is_spaced = all(line.partition(separator)[2].startswith(" ") for line in lines if separator in line)
    file = _File(path, context, separator, is_spaced)
    header = read_header(file.first_rows(), file.place, context)
    yield from table_blocks(file.grids(context), header, file.place, context, has_decimal_commas)


def read_triples(path: str, context: ReadContext) -> Iterator[Block]:
    """Yields the rows of an MS MARCO triples file: query, positive and negative, with tabs and no header."""
    file = _File(path, context, "\t")
    return table_blocks(file.grids(context), Header(["query", "positive", "negative"]), file.place, context)


def keyed_texts(path: str, context: ReadContext) -> Iterator[Block] | None:
    """Returns the rows of `key TAB [title TAB] text`, as MS MARCO has them; None if the file has a header.

    Most of the first lines set the width, so that a stray tab does not turn a text into a title.
    """
    file = _File(path, context, "\t")
    if not _lacks_header([row for _, row in file.first_rows(2)], context.args.doc_key_column_name):
        return None
    first = [row for _, row in file.first_rows()]
    widths = dict.fromkeys(len(row) for row in first if len(row) > 1)
    width = max(widths, key=lambda width: sum(len(row) >= width and is_blank(row[width:]) for row in first))
    header = Header(["_id", *[""] * (width - 3), *["title"] * (width > 2), "text"])
    return table_blocks(file.grids(context), header, file.place, context)


def _lacks_header(first: list[Cells], key: str | None) -> bool:
    """Whether a file that starts with these rows has tabs and no header. Its first line may lack its tab."""
    for row in first:
        cells = row if len(row) > 1 else re.split('[,;|"]', row[0])
        if len(row) > 3 or any(_names_keys(cell, key) for cell in cells):
            return False
        if len(row) > 1:
            return True
    return False


def _names_keys(cell: str, key: str | None) -> bool:
    return bool(
        names.fits(_KEY_NAMES, cell) or (key and cell == key) or re.fullmatch("[A-Za-z]*[a-z]I[dD]", cell)
    )


def _fitness(lines: list[str], separator: str, context: ReadContext) -> tuple[int, int]:
    """Scores a separator on a file's first lines: (known column names, rows as wide as the header)."""
    table = [[cell.strip('"\n') for cell in line[:100_000].split(separator)] for line in lines] or [[]]
    header, known = find_header(table, context)
    width = len(table[header])
    return known, sum(len(cells) >= width for cells in table) * (width > 1 and header < len(table) - 1)


class _File:
    """Cuts a file's lines into cells. With `is_spaced`, it skips the spaces after a separator: `a, b, c`."""

    def __init__(self, path: str, context: ReadContext, separator: str, is_spaced: bool = False) -> None:
        self._path, self._context, self._separator, self._is_spaced = path, context, separator, is_spaced
        self.place = f"{path}, line"

    def first_rows(self, count: int = LOOK_AHEAD) -> list[Numbered]:
        return first_rows(self.grids(self._context.new_pass()), count)

    def grids(self, context: ReadContext) -> Iterator[Grid]:
        """Yields the rows. Up to the first quote there is nothing to parse, and Arrow only splits them."""
        chunks = read_chunks(self._path, context, newline="")
        for number, text in chunks:
            whole = column_of([text.replace("\r\n", "\n").replace("\r", "\n")])
            if self._is_spaced or not is_text(whole) or ('"' in text and not self._has_bare_quotes):
                rest = lines_in(itertools.chain([(number, text)], chunks))
                yield from grids_of(self._parsed(rest, number), context)
                return
            rows = pc.split_pattern(pc.split_pattern(whole, "\n").flatten(), self._separator)
            yield Grid.of(rows.flatten(), rows.value_lengths().to_numpy(), number + np.arange(len(rows)))

    def _parsed(self, lines: Iterator[str], first_number: int) -> Iterator[Numbered | BadRow]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))  # csv has only a global limit.
        quoting: Any = csv.QUOTE_NONE if self._has_bare_quotes else csv.QUOTE_MINIMAL
        table = csv.reader(
            lines, delimiter=self._separator, quoting=quoting, skipinitialspace=self._is_spaced, strict=True
        )
        number = first_number
        while True:
            try:
                for cells in table:
                    yield number, cells or [""]
                    number = first_number + table.line_num
                return
            except csv.Error as error:
                remedy = 'Close each quote, and write "" for one inside a quoted text.'
                problem = DetextError(f"{self.place} {number} is not valid CSV: {error}. {remedy}")
                yield BadRow(problem, first_number + table.line_num - number)
                number = first_number + table.line_num

    @functools.cached_property
    def _has_bare_quotes(self) -> bool:
        """Whether quotes in a TSV are only text. Its writer either quoted by CSV's rules, or not at all."""
        remaining, tabs = read_lines(self._path, self._context), 0
        for line in remaining if self._separator == "\t" else ():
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


CSV = Format(read, starts_with(_START))
TSV = Format(functools.partial(read, separator="\t"))
TRIPLES = Format(read_triples)
