"""What a file format has to provide."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from detext import storage
from detext.ingest.formats.block import Block
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row


class Format(NamedTuple):
    """A file format: a reader of its rows, and a test that recognises a file's first bytes.

    A format without the test is used only when --input_format names it. One that can be read by columns also
    has `blocks`, which gives the same rows, with as many as it can in a `Block`.
    """

    rows: Callable[[str, ReadContext], Iterator[Row]]
    recognises: Callable[[bytes], object] = lambda head: False
    blocks: Callable[[str, ReadContext], Iterator[Block | Row]] | None = None


def starts_with(pattern: str) -> Callable[[bytes], object]:
    """Returns a test of whether a file's text starts with a match of the regular expression."""
    return lambda head: re.match(pattern, storage.decoded(head))
