"""Counts the rows whose keys a catalogue lacks. Catalogues drift, so a few are usual; many are a fault."""

import dataclasses

import pyarrow as pa

from detext.errors import DetextError, brief
from detext.ingest.formats.read_context import Purpose, ReadContext
from detext.ingest.records.cells import canonical_key

_MOST_SHARE = 0.05
_SHOWN = 5
_LAST = "a document that has nothing but its key ranks last"


@dataclasses.dataclass
class MissingKeys:
    """The rows of an input that were looked up in the file `origin`, and those that were not found."""

    origin: str
    column: str
    rows: int = 0
    missing: int = 0
    examples: dict[str, None] = dataclasses.field(default_factory=dict)
    first_place: str = ""
    first_key: str | None = None

    def add(self, key: object, place: str) -> None:
        self.missing += 1
        self.first_place = self.first_place or place
        if len(self.examples) < _SHOWN:
            self.examples[brief(key)] = None

    def add_all(self, keys: pa.Array, place: str) -> None:
        """Adds a row for each of these strings."""
        shown = [canonical_key(key.decode()) for key in keys.unique()[:_SHOWN].to_pylist()]
        self.first_key = keys[0].as_py().decode() if self.first_key is None else self.first_key
        self.missing += len(keys) - len(shown)
        for key in shown:
            self.add(key, place)

    def report(self, context: ReadContext) -> None:
        """Warns of the rows. Raises if they are more than drift explains or, for predictions, if all are."""
        if not self.missing:
            return
        first, *others = self.examples
        nor = f", nor {'are' if others[1:] else 'is'} {', '.join(others)}" * bool(others)
        problem = (
            f"{self.first_place}, column {self.column!r}: {first} is not in {self.origin}{nor}. "
            f"That affects {self.missing:,} of {self.rows:,} rows ({self.missing / self.rows:.1%})."
        )
        check = "Check that both files have the same keys"
        if context.purpose is Purpose.PREDICT:
            if self.missing == self.rows > context.args.max_bad_rows:
                raise DetextError(f"{problem} {check}.")
            context.warn(f"{problem} They are marked as unknown_key, and {_LAST}.")
            return
        if self.missing > max(_MOST_SHARE * self.rows, context.keeps_unknown * context.args.max_bad_rows):
            remedy = f"{check}, or allow that many with --max_bad_rows."
            context.reject(DetextError(f"{problem} {remedy}"), self.missing)
        elif context.keeps_unknown:
            context.warn(f"{problem} They count as they are served: {_LAST}.")
        else:
            context.warn(f"{problem} They are left out.")
