"""Warns of documents that a list of judgments gives more than once. A click log does so for good reason."""

from collections.abc import Callable, Iterable

from detext.errors import brief
from detext.ingest import names
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.records.cells import canonical_key
from detext.ingest.records.record import Record
from detext.spec.schema import PADDING, Schema

_SHOWN = 5

Where = Callable[[int], str]  # Gives the place in the input of a list's document, by its index.


class Repeats:
    """Counts the documents whose key occurs earlier in their list, and keeps the places of the first few."""

    def __init__(self, schema: Schema, is_labelled: bool, columns: Iterable[str]) -> None:
        """`columns` are the names in the input, whether they have a role or not."""
        self._label, self._is_labelled = schema.label, is_labelled
        self._is_known_log = bool(schema.position or schema.propensity) or names.fits(
            names.CLICKS, schema.label
        )
        self._has_log_columns = any(names.is_of_log(str(name)) for name in columns)
        self._is_binary = True
        self._repeats = self._conflicts = 0
        self._lists = self._documents = 0  # The lists that have a repeat, and their documents.
        self._examples: dict[bool, list[str]] = {True: [], False: []}  # By whether the labels differ.

    def add(self, record: Record, where: Where) -> None:
        if self._is_known_log or not record.doc_keys:
            return
        keys = list(map(str, record.doc_keys))
        keys = list(map(canonical_key if ".0" in "".join(keys) else str.strip, keys))  # The latter is faster.
        labels = record.columns[self._label].tolist()
        self._is_binary = self._is_binary and {0, 1, PADDING}.issuperset(labels)
        if len(set(keys)) == len(keys):
            return
        first_of: dict[str, int] = {}
        before = self._repeats
        for doc, key in enumerate(keys):
            if key and labels[doc] != PADDING and (first := first_of.setdefault(key, doc)) != doc:
                differs = labels[first] != labels[doc]
                self._repeats += 1
                self._conflicts += differs
                if len(self._examples[differs]) < _SHOWN:
                    grades = f", with labels {labels[first]:g} and {labels[doc]:g}" * differs
                    self._examples[differs].append(f"{brief(key)} at {where(first)} and {where(doc)}{grades}")
        if self._repeats > before:
            self._lists += 1
            self._documents += record.size

    def add_row(self, record: Record, row: Row) -> None:
        """Adds a list that came as one row."""
        self.add(record, lambda doc: f"{row.where}, document {doc + 1}")

    def report(self, origin: str, reading: ReadContext) -> None:
        if not self._repeats or self._looks_like_log():
            return
        count = f"{self._repeats:,} documents repeat" if self._repeats > 1 else "1 document repeats"
        conflicts = f", {self._conflicts:,} with another label" * bool(self._conflicts)
        heading = (
            f"{origin}: {count} an earlier one of the same list{conflicts}. All stay in their lists. Remove "
            "the repeats or, if this is a click log, name its --position_column_name. The first:"
        )
        reading.warn("\n  ".join([heading, *(self._examples[True] + self._examples[False])[:_SHOWN]]))

    def _looks_like_log(self) -> bool:
        """Whether two of three signs hold: labels of 0 and 1, a log's columns, and whole pages that recur.

        Judgments that were appended to themselves recur too, but only once, and their labels agree.
        """
        recur = self._repeats >= 2 * self._lists and 3 * self._repeats > self._documents
        may_be_copy = self._is_labelled and not self._conflicts and 2 * self._repeats <= self._documents
        return self._is_binary + self._has_log_columns + (recur and not may_be_copy) >= 2
