"""Reads JSON Lines, and a JSON array of objects."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from detext import storage
from detext.errors import DetextError
from detext.ingest.formats.block import Block
from detext.ingest.formats.column import type_of
from detext.ingest.formats.format import Format, starts_with
from detext.ingest.formats.lines import read_chunks
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_RECORD_BYTES, Row, too_large

_LINES_START = r'[\s\ufeff]*(\{|$)|((#|//|```).*\n+)+\{"'  # So that a comment is named as no JSON.
_ARRAY_START = r"\s*\[\s*([{\]]|\[|$)"

_SPACE = re.compile(r"[ \t\r\n]*")
_BLOCK = 1 << 20
_LONGEST_TOKEN = 16  # An error this near the end of a block may only mean that the block cut a value.


def read_lines(path: str, context: ReadContext) -> Iterator[Block | Row]:
    """Yields the objects. Python's parser decides what a line means, and words the errors.

    Arrow is quicker, but would guess types: a text that looks like a date would become one. So it gets only
    the chunks that fit the types which Python has seen in earlier ones.
    """
    place, kind = f"{path}, line", None
    for first_number, text in read_chunks(path, context):
        if kind and (block := _typed_block(text.rstrip("\n"), kind, place, first_number)):
            yield block
            continue
        objects = []
        for number, line in enumerate(text.split("\n"), first_number):
            try:
                if line.strip():
                    objects.append(_parse(line, place, number))
                    yield Row(objects[-1], place, number)
            except DetextError as error:
                context.reject(error)
        kind = type_of(objects, kind) if objects else kind


def _typed_block(text: str, kind: pa.StructType, place: str, first_number: int) -> Block | None:
    """Returns the lines as columns; None unless each is an object of this type, with its values unchanged."""
    try:
        content = text.encode()
        table = pyarrow.json.read_json(
            pa.py_buffer(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(explicit_schema=pa.schema(kind), unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (UnicodeError, pa.ArrowException):
        return None
    columns = dict(zip(table.column_names, (one.combine_chunks() for one in table.columns), strict=True))
    lines = text.split("\n")
    # Arrow also takes an object over several lines, or several objects on one.
    if not len(table) == len(lines) == text.count("\n{") + 1 or any(map(_may_be_rounded, columns.values())):
        return None
    numbers = first_number + np.arange(len(lines))
    return Block(columns, place, numbers, values_at=lambda at: _parse(lines[at], place, first_number + at))


def _may_be_rounded(column: pa.Array) -> bool:
    """Whether a float is so large that it may have been an integer with more digits than a float has."""
    if pa.types.is_struct(column.type):
        return any(map(_may_be_rounded, column.flatten()))
    if pa.types.is_list(column.type):
        return _may_be_rounded(column.flatten())
    return pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53


def read_array(path: str, context: ReadContext) -> Iterator[Row]:
    place = f"{path}, record"
    with storage.open_text(path, context.args.encoding, warn=context.warn) as text:
        for number, values in enumerate(_Array(text, place), start=1):
            if isinstance(values, dict):
                yield Row(values, place, number)
            else:
                context.reject(
                    DetextError(f"{place} {number} is not a JSON object. Write an array of objects.")
                )


class _Array:
    """A streaming parser of a JSON array. Its window of text holds at least the item being read."""

    def __init__(self, text: TextIO, place: str) -> None:
        self._text, self._place = text, place
        self._window, self._start, self._number = "", 0, 1

    def __iter__(self) -> Iterator[Any]:
        self._take("[")
        while self._next_character() != "]":
            if self._number > 1:
                self._take(",")
            yield self._item()
            self._number += 1
        self._take("]")
        if self._next_character():
            raise self._error("there is text after the array")

    def _next_character(self) -> str:
        while True:
            space = _SPACE.match(self._window, self._start)
            self._start = space.end() if space else self._start
            if self._start < len(self._window) or not self._widen():
                return self._window[self._start : self._start + 1]

    def _take(self, character: str) -> None:
        if self._next_character() != character:
            raise self._error(f"expected {character!r}")
        self._start += 1

    def _item(self) -> Any:
        self._next_character()
        while True:
            try:
                item, self._start = _DECODER.raw_decode(self._window, self._start)
                return item
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._window) - _LONGEST_TOKEN or "Unterminated" in error.msg
                if not (is_cut and self._widen()):
                    raise self._error(error.msg) from None
            except (ValueError, RecursionError) as error:
                raise self._error(_cause(error)) from None

    def _widen(self) -> bool:
        """Drops the parsed text from the window and reads more. Returns whether there was more."""
        rest = self._window[self._start :]
        if len(rest) > MAX_RECORD_BYTES:
            raise too_large(f"{self._place} {self._number}")
        more = self._text.read(min(max(_BLOCK, 3 * len(rest)), MAX_RECORD_BYTES + 1 - len(rest)))
        self._window, self._start = rest + more, 0
        return bool(more)

    def _error(self, problem: str) -> DetextError:
        return DetextError(f"{self._place} {self._number} is not JSON: {problem}. Write an array of objects.")


def _cause(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice")
    return values


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)


def _parse(line: str, place: str, number: int) -> dict[str, Any]:
    remedy = "Write one whole JSON object on each line."
    try:
        values = _DECODER.decode(line)
    except json.JSONDecodeError as error:
        problem = f"{error.msg} (character {error.pos + 1})"
        raise DetextError(f"{place} {number} is not JSON: {problem}. {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise DetextError(f"{place} {number} cannot be read: {_cause(error)}. {remedy}") from None
    if not isinstance(values, dict):
        raise DetextError(f"{place} {number} is not a JSON object. {remedy}")
    return values


LINES = Format(read_lines, starts_with(_LINES_START))
ARRAY = Format(read_array, starts_with(_ARRAY_START))
