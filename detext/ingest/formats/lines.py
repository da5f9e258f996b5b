"""Reads a text file in chunks of whole lines, which are numbered and of bounded size."""

import io
import re
from collections.abc import Iterable, Iterator

from detext import storage
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_RECORD_BYTES, too_large

Chunk = tuple[int, str]  # The number of the first line, and the lines.

_FIRST_CHARACTERS, _MOST_CHARACTERS = 64 << 10, 4 << 20  # Many passes want only the first rows.
_MARKS = re.compile("(?<![^\r\n])\ufeff+")  # Files joined with cat keep their byte-order marks.


def read_chunks(path: str, context: ReadContext, newline: str | None = None) -> Iterator[Chunk]:
    """Yields the file's text. A line over MAX_RECORD_BYTES is refused before the rest of it is read."""
    number, size = 1, _FIRST_CHARACTERS
    with storage.open_text(path, context.args.encoding, newline, context.warn) as stream:
        while start := stream.read(size):
            end = stream.readline(MAX_RECORD_BYTES + 1)
            if len(end) > MAX_RECORD_BYTES:
                raise too_large(f"{path}, line {number + _count_breaks(start)}")
            text = start + end
            yield number, _MARKS.sub("", text) if "\ufeff" in text else text
            number, size = number + _count_breaks(text), min(4 * size, _MOST_CHARACTERS)


def lines_in(chunks: Iterable[Chunk]) -> Iterator[str]:
    for _, text in chunks:
        yield from io.StringIO(text, newline="")


def read_lines(path: str, context: ReadContext) -> Iterator[str]:
    return lines_in(read_chunks(path, context))


def _count_breaks(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
