"""What a file format has to provide."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from detext import storage
from detext.ingest.formats.reading import Reading
from detext.ingest.formats.row import Row


class Format(NamedTuple):
    """A reader of files, and a test of a file's first bytes. Without the test, only a flag chooses it."""

    rows: Callable[[str, Reading], Iterator[Row]]
    recognises: Callable[[bytes], object] = lambda head: False


def starts_with(pattern: str) -> Callable[[bytes], object]:
    """Returns a test of whether a file's text starts with a match of the regular expression."""
    return lambda head: re.match(pattern, storage.decoded(head))
