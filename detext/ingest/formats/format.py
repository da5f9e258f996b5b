"""What a file format has to provide."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from detext import storage
from detext.ingest.formats.block import Block
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row


class Format(NamedTuple):
    """A file format: its reader, and a test that recognises a file's first bytes.

    The reader yields blocks, or the rows that it had to parse one by one, which `blocks_of` gathers. It
    rejects a bad row only after all the rows above it. A format without the test is used only when
    --input_format names it.
    """

    read: Callable[[str, ReadContext], Iterator[Block | Row]]
    recognises: Callable[[bytes], object] = lambda head: False


def starts_with(pattern: str) -> Callable[[bytes], object]:
    """Returns a test of whether a file's text starts with a match of the regular expression."""
    return lambda head: re.match(pattern, storage.decoded(head))
