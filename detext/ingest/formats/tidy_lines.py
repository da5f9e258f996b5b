"""Parses the tidy part of a CSV or TSV file with Arrow, by columns.

A line is tidy if it holds one whole row of data, in Unicode, with its quotes in order. Only `delimited` knows
what to make of the others, and how to name their faults.
"""

from collections.abc import Generator
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from detext.ingest.formats.block import Block
from detext.ingest.formats.header import TOTAL
from detext.ingest.formats.row import Row

_BLOCK_CHARACTERS = 4 << 20


def tidy_blocks(
    text: TextIO, first: Row, separator: str, is_quoted: bool
) -> Generator[Block, None, int | None]:
    """Yields the rows from the `first` on, which is line 2. Returns the line where it gave up, if any."""
    names, number = list(first.values), 2
    header = _parsed(text.readline(_BLOCK_CHARACTERS), names, separator, is_quoted)
    while part := text.read(_BLOCK_CHARACTERS):
        rest = text.readline(_BLOCK_CHARACTERS)
        part = part if rest else part.rstrip("\r\n")  # A file often ends in blank lines.
        columns = _parsed(part + rest, names, separator, is_quoted) if len(rest) < _BLOCK_CHARACTERS else None
        if not (header and columns and _are_data(columns[0], header[0][0])):
            return number
        yield Block(dict(zip(names, columns, strict=True)), first.place, number, first.has_decimal_commas)
        number += len(columns[0])
    return None


def _parsed(lines: str, names: list[str], separator: str, is_quoted: bool) -> list[pa.Array] | None:
    """Returns the cells by column, as texts; None unless each line is a row of this width."""
    cell = rf'"([^"\r\n]|"")*"|[^"{separator}\r\n][^{separator}\r\n]*|'
    cells, has_quotes = rf"^(({cell})([{separator}\r\n]|$))*$", is_quoted and '"' in lines
    try:
        content = lines.encode()
        if "\ufeff" in lines or "\0" in lines:  # Python 3.10's csv refuses a NUL.
            return None
        if has_quotes and not pc.match_substring_regex(content, cells).as_py():
            return None
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=is_quoted and '"', ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (UnicodeError, pa.ArrowInvalid):
        return None
    return [column.combine_chunks() for column in table.columns]


def _are_data(first_cells: pa.Array, first_name: pa.Scalar) -> bool:
    """Whether the rows' first cells rule out a blank row, a repeated header, and totals at the end."""
    is_odd = pc.or_(pc.equal(pc.utf8_trim_whitespace(first_cells), ""), pc.equal(first_cells, first_name))
    return not (pc.any(is_odd).as_py() or TOTAL.fullmatch(first_cells[-1].as_py().strip()))
