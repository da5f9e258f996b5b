"""Counts the rows whose keys a catalogue lacks. Catalogues drift, so a few are left out; many are a fault."""

import dataclasses

from detext.errors import DetextError, brief
from detext.ingest.formats.reading import Reading

_MOST_SHARE = 0.05
_SHOWN = 5


@dataclasses.dataclass
class MissingKeys:
    """The rows of an input that were looked up in the file `origin`, and those that were not found."""

    origin: str
    column: str
    rows: int = 0
    missing: int = 0
    examples: dict[str, None] = dataclasses.field(default_factory=dict)
    first_place: str = ""

    def add(self, key: object, rows: int, place: str) -> None:
        self.missing += rows
        self.first_place = self.first_place or place
        if len(self.examples) < _SHOWN:
            self.examples[brief(key)] = None

    def report(self, reading: Reading) -> None:
        """Warns of the rows that were left out. Raises if they are more than drift explains."""
        if not self.missing:
            return
        first, *others = self.examples
        nor = f", nor {'are' if others[1:] else 'is'} {', '.join(others)}" * bool(others)
        found = (
            f"{self.first_place}, column {self.column!r}: {first} is not in {self.origin}{nor}. "
            f"That affects {self.missing:,} of {self.rows:,} rows ({self.missing / self.rows:.1%})."
        )
        if self.missing > _MOST_SHARE * self.rows:
            remedy = "Check that both files have the same keys, or allow that many with --max_bad_rows."
            reading.reject(DetextError(f"{found} {remedy}"), self.missing)
        else:
            reading.warn(f"{found} They are left out.")
