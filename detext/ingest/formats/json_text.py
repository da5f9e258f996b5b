"""Reads JSON Lines, and a JSON array of objects, one object at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from detext import storage
from detext.errors import DetextError
from detext.ingest.formats.format import Format, starts_with
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_RECORD_BYTES, Row, lines_of, too_large

_LINES_START = r"[\s\ufeff]*(\{|$)"
_ARRAY_START = r"\s*\[\s*([{\]]|\[|$)"

_SPACE = re.compile(r"[ \t\r\n]*")
_BLOCK = 1 << 20
_LONGEST_TOKEN = 16  # An error this near the end of a block may only mean that the block cut a value.


def line_rows(path: str, reading: ReadContext) -> Iterator[Row]:
    place = f"{path}, line"
    with storage.open_text(path, reading.args.encoding) as text:
        for number, line in enumerate(lines_of(text, path), start=1):
            line = line.lstrip("\ufeff")  # Files joined with cat keep their byte-order marks.
            try:
                if line.strip():
                    yield Row(_parse(line, f"{place} {number}"), place, number)
            except DetextError as error:
                reading.reject(error)


def array_rows(path: str, reading: ReadContext) -> Iterator[Row]:
    place = f"{path}, record"
    with storage.open_text(path, reading.args.encoding) as text:
        for number, values in enumerate(_Array(text, place), start=1):
            if isinstance(values, dict):
                yield Row(values, place, number)
            else:
                reading.reject(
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


def _parse(line: str, where: str) -> dict[str, Any]:
    remedy = "Write one whole JSON object on each line."
    try:
        values = _DECODER.decode(line)
    except json.JSONDecodeError as error:
        raise DetextError(f"{where} is not JSON: {error.msg} (character {error.pos + 1}). {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise DetextError(f"{where} cannot be read: {_cause(error)}. {remedy}") from None
    if not isinstance(values, dict):
        raise DetextError(f"{where} is not a JSON object. {remedy}")
    return values


LINES = Format(line_rows, starts_with(_LINES_START))
ARRAY = Format(array_rows, starts_with(_ARRAY_START))
