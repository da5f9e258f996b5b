"""Warns of documents that a list of judgments gives more than once. A click log does so for good reason."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow.compute as pc

from detext.data.lists import DOCUMENT_KEY, Lists
from detext.data.table import numbered_rows, taken
from detext.errors import brief
from detext.ingest import names
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.records.columns import canonical_keys
from detext.spec.schema import PADDING, Schema

_SHOWN = 5

Where = Callable[[int], str]  # Gives the place in the input of a document, by its index among all the lists'.


class Repeats:
    """Counts the documents whose key occurs earlier in their list, and keeps the places of the first few."""

    def __init__(self, schema: Schema, is_labelled: bool, columns: Iterable[str]) -> None:
        """`columns` are the names in the input, whether they have a role or not."""
        self._label, self._is_labelled = schema.label, is_labelled
        has_positions = bool(schema.position or schema.propensity)
        self._is_known_log = has_positions or names.fits(names.CLICKS, schema.label)
        self._has_log_columns = any(names.is_of_log(str(name)) for name in columns)
        self._is_binary = True
        self._repeats = self._conflicts = 0
        self._lists = self._documents = 0  # The lists that have a repeat, and their documents.
        self._examples: dict[bool, list[str]] = {True: [], False: []}  # By whether the labels differ.

    def add(self, lists: Lists, where: Where) -> None:
        if self._is_known_log or DOCUMENT_KEY not in lists.of_pairs:
            return
        keys, labels = canonical_keys(lists.of_pairs[DOCUMENT_KEY]), lists.of_pairs[self._label]
        self._is_binary &= bool(np.isin(labels, (0, 1, PADDING)).all())
        docs = np.flatnonzero((np.asarray(pc.binary_length(keys)) > 0) & (labels != PADDING))
        firsts, numbers = numbered_rows([lists.owners[docs], taken(keys, docs)])
        pairs = np.stack([docs[firsts[numbers]], docs], 1)  # [n, 2]: the first with its key, and a document.
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        are_conflicts = labels[pairs[:, 0]] != labels[pairs[:, 1]]
        owners = np.unique(lists.owners[pairs[:, 1]])
        self._repeats += len(pairs)
        self._conflicts += int(are_conflicts.sum())
        self._lists += len(owners)
        self._documents += int(lists.sizes[owners].sum())
        for differs, examples in self._examples.items():
            for first, doc in pairs[are_conflicts == differs][: _SHOWN - len(examples)].tolist():
                grades = f", with labels {labels[first]:g} and {labels[doc]:g}" * differs
                key = brief(keys[doc].as_py().decode())
                examples.append(f"{key} at {where(first)} and {where(doc)}{grades}")

    def report(self, origin: str, context: ReadContext) -> None:
        if not self._repeats or self._looks_like_log():
            return
        count = f"{self._repeats:,} documents repeat" if self._repeats > 1 else "1 document repeats"
        conflicts = f", {self._conflicts:,} with another label" * bool(self._conflicts)
        heading = (
            f"{origin}: {count} an earlier one of the same list{conflicts}. All stay in their lists. Remove "
            "the repeats or, if this is a click log, name its --position_column_name. The first:"
        )
        context.warn("\n  ".join([heading, *(self._examples[True] + self._examples[False])[:_SHOWN]]))

    def _looks_like_log(self) -> bool:
        """Whether two of three signs hold: labels of 0 and 1, a log's columns, and whole pages that recur.

        Judgments that were appended to themselves recur too, but only once, and their labels agree.
        """
        recur = self._repeats >= 2 * self._lists and 3 * self._repeats > self._documents
        may_be_copy = self._is_labelled and not self._conflicts and 2 * self._repeats <= self._documents
        return self._is_binary + self._has_log_columns + (recur and not may_be_copy) >= 2
