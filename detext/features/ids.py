"""Looks ids up, and marks the common categories, as `pipeline.ids` and `pipeline.relations` do."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detext.features.packed import Packed, distinct, integers, looked_up, splits_of
from detext.text.ids import MAX_IDS, canonical_id, written_ids


class Ids(NamedTuple):
    """The ids in a column's n values, of which V are distinct."""

    values: Packed  # Each id's index among the distinct ones.
    written: list[str]  # [V]

    @classmethod
    def of(cls, values: Sequence[bytes], kind: str | None, respells: bool) -> "Ids":
        found = [written_ids(value, respells, kind) for value in values]
        written, indices = distinct(itertools.chain.from_iterable(found))
        return cls(Packed(indices, splits_of(integers(map(len, found)))), written)


class IdLookup:
    """Maps ids to their rows in a table. With `respells`, the canonical spelling finds a row too."""

    def __init__(self, vocabulary: list[str], unknown: str, respells: bool) -> None:
        rows = dict(zip(vocabulary, itertools.count()))
        if respells:
            rows = dict(zip(map(canonical_id, rows), rows.values(), strict=True)) | rows
        self._rows, self._unknown, self._respells = rows, rows[unknown], respells

    def __call__(self, ids: Ids) -> Packed:
        rows = looked_up(self._rows, ids.written, -1)
        if self._respells:
            lacking = np.flatnonzero(rows < 0)
            rows[lacking] = looked_up(
                self._rows, (canonical_id(ids.written[i]) for i in lacking.tolist()), -1
            )
        kept = ids.values.take(np.arange(len(ids.values)), MAX_IDS)
        return kept.with_values(np.where(rows < 0, self._unknown, rows)[kept.values])


def category_marks(ids: Ids, common: list[str]) -> np.ndarray:
    """Returns 1 for each of the `common` categories that a value has and else 0, [n, categories]."""
    slots = looked_up(dict(zip(common, itertools.count())), map(canonical_id, ids.written), -1)
    marks = np.zeros((len(ids.values), len(common) + 1), np.float32)
    marks[ids.values.rows, slots[ids.values.values]] = 1
    return marks[:, :-1]
