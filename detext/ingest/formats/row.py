"""One unchecked record, with its origin, and the limits on its size."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from detext.errors import DetextError

MAX_RECORD_BYTES = 256 << 20
MAX_TEXT_BYTES = 16 << 20
MAX_LIST_SIZE = 100_000
MAX_COLUMNS = 20_000
LOOK_AHEAD = 200  # The first rows, which decide how a file is laid out.
ROWS_FOR_LAYOUT = 100  # Those which show the columns that an input has, and what a row holds.


class Row(NamedTuple):
    """One unchecked record of an input: its values by column name, and where it came from."""

    values: Mapping[str, Any]
    place: str  # Such as "train.jsonl, line".
    number: int | None = None
    is_example: bool = False  # From a tf.train.Example: every value is a flat list, and label -1 is padding.
    has_decimal_commas: bool = False
    ordinal: int | None = None  # Its index in the input; set only where bad rows may leave gaps.

    @property
    def where(self) -> str:
        """The row's location for messages, such as "train.jsonl, line 7"."""
        return self.place if self.number is None else f"{self.place} {self.number}"

    def error(self, column: str, problem: str) -> DetextError:
        return DetextError(f"{self.where}, column {column!r}: {problem}")


def too_large(where: str) -> DetextError:
    """Returns the error for a record of more than MAX_RECORD_BYTES."""
    return DetextError(f"{where} is larger than the limit of {MAX_RECORD_BYTES >> 20} MB. Split the list.")


def too_long(where: str) -> DetextError:
    """Returns the error for a list of more than MAX_LIST_SIZE documents."""
    return DetextError(
        f"{where}: the list passes the limit of {MAX_LIST_SIZE:,} documents. Split it, or check its key."
    )
