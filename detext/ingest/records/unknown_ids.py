"""Warns of an id column whose values a model mostly does not know, and so cannot use."""

import functools
from collections import Counter

import numpy as np

from detext.console import log
from detext.data.lists import Lists
from detext.errors import brief
from detext.features.ids import ids_of
from detext.features.number_table import NumberTable, fingerprints
from detext.features.term_counts import document_frequencies
from detext.spec.ids import MAX_IDS, canonical_id
from detext.spec.model_spec import ModelSpec

_MOST_UNKNOWN = 0.5
_RISE = 0.25  # Over the share in training, where the ids that occurred once were unknown too.
_MOST_MISSPELLED = 0.05  # Of the ids that would be known in another case or type.


class UnknownIds:
    """A check of lists against a model's ids. It warns once for each input and column."""

    def __init__(self, spec: ModelSpec) -> None:
        self._vocabulary, self._respells = spec.vocabularies.ids, spec.feature_version > 1
        self._columns = list(dict.fromkeys(spec.schema.ids)) if self._vocabulary else []
        self._kinds, self._usual = spec.schema.kinds, spec.profile.unknown if spec.profile else {}
        self._warned: set[tuple[str, str]] = set()

    def check(self, lists: Lists, origin: str) -> None:
        """Warns of the columns of these lists."""
        for name in self._columns:
            if (origin, name) not in self._warned and (problem := self._problem(lists, name)):
                self._warned.add((origin, name))
                log.warning(f"{origin}, column {name!r}: {problem}")

    def unknown_share(self, lists: Lists, column: str) -> float:
        """Returns the share of the ids in a column that the model does not know."""
        total, unknown = self._counted(lists, column)
        return unknown.total() / max(1, total)

    def _counted(self, lists: Lists, column: str) -> tuple[int, Counter[str]]:
        """Returns the number of all the ids in a column, and the counts of the unknown ones."""
        table, listed = lists.rows_of(column)
        ids = ids_of(table, column, self._kinds.get(column), self._respells)
        rows, times = np.unique(listed, return_counts=True)
        texts = ids.texts.take(rows, MAX_IDS)
        used, indices = np.unique(texts.values, return_inverse=True)
        counts = document_frequencies(texts.with_values(indices), len(used), times)[-1]
        is_unknown = self._known(ids.keys[0, used]) + self._known(ids.keys[1, used]) == 0
        unknown = map(ids.written.__getitem__, used[is_unknown].tolist())
        return int(counts.sum()), Counter(dict(zip(unknown, counts[is_unknown].tolist(), strict=True)))

    def _problem(self, lists: Lists, column: str) -> str:
        (total, unknown), usual = self._counted(lists, column), self._usual.get(column)
        if unknown.total() <= _MOST_MISSPELLED * total:
            return ""
        alike = Counter({one: count for one, count in unknown.items() if _loosely(one) in self._loose})
        most = max(_MOST_UNKNOWN, (usual or 0) + _RISE)
        if unknown.total() <= most * total and alike.total() <= _MOST_MISSPELLED * total:
            return ""
        [(example, _)] = (alike or unknown).most_common(1)
        share = f"{unknown.total() / total:.0%} of its ids ({unknown.total():,} of {total:,})"
        remedy = (
            f"Training had {brief(self._loose[_loosely(example)])}. Write them as it did."
            if alike
            else "Check that they are written as in training. An id that it saw once or never is unknown."
        )
        before = "" if usual is None else f" In training, {usual:.0%} were."
        return (
            f"{share} are unknown to the model, such as {brief(example)}, and count as one.{before} {remedy}"
        )

    @functools.cached_property
    def _known(self) -> NumberTable:
        respelled = map(canonical_id, self._vocabulary if self._respells else [])
        return NumberTable(fingerprints({*self._vocabulary, *respelled}))

    @functools.cached_property
    def _loose(self) -> dict[str, str]:
        return {_loosely(known): known for known in self._vocabulary}


def _loosely(written: str) -> str:
    """Returns what is left of an id without its case, its type and the zeros that spreadsheets drop."""
    return canonical_id(written).casefold().lstrip("0")
