"""Reads the ids in a column, looks them up, and marks the common categories."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from detext.data.packed import Packed, integers
from detext.data.table import Table
from detext.features.number_table import NumberTable, fingerprints
from detext.features.splitting import AT_SPACES, in_batches, split
from detext.spec.ids import MAX_IDS, canonical_id, canonical_ids, spaced_ids


class Ids(NamedTuple):
    """The ids in a column's n values, of which V are distinct."""

    texts: Packed  # Each id's index among the distinct ones.
    written: list[str]  # [V]
    canonical: list[str]  # [V]: in their one spelling, if the model respells them.
    keys: np.ndarray  # [2, V]: the fingerprints of both.

    @classmethod
    def of(cls, values: Iterable[bytes], kind: str | None, respells: bool) -> "Ids":
        cells = (cell for batch in in_batches(values) if batch for cell in spaced_ids(batch, respells, kind))
        texts, written = split(map(bytes.decode, cells), AT_SPACES)
        canonical, keys = canonical_ids(written) if respells else written, fingerprints(written)
        respelled = keys if canonical is written else fingerprints(canonical)
        return cls(texts, written, canonical, np.stack([keys, respelled]))

    def each(self, values: np.ndarray) -> Packed:
        """Returns the n values with each id replaced by its entry in `values` [V]."""
        return self.texts.with_values(values[self.texts.values])


def ids_of(table: Table, column: str, kind: str | None, respells: bool) -> Ids:
    """Returns the ids in a table's column. They are read once, whatever the model."""
    key = Ids, column, kind, respells
    return table.cached(key, lambda: Ids.of(table.values(column), kind, respells))


class IdLookup:
    """Maps ids to their rows in a table. With `respells`, the canonical spelling finds a row too."""

    def __init__(self, vocabulary: list[str], unknown: str, respells: bool) -> None:
        rows = dict(zip(vocabulary, itertools.count()))
        if respells:
            rows = dict(zip(map(canonical_id, rows), rows.values(), strict=True)) | rows
        self._places, self._rows = NumberTable(fingerprints(rows)), integers([rows[unknown], *rows.values()])

    def __call__(self, ids: Ids) -> Packed:
        places = self._places(ids.keys[0])
        places[places == 0] = self._places(ids.keys[1, places == 0])
        return ids.each(self._rows[places].astype(np.int32)).take(np.arange(len(ids.texts)), MAX_IDS)


class CommonCategories:
    """Marks which of a column's commonest categories each value has."""

    def __init__(self, common: list[str]) -> None:
        self._places, self._count = NumberTable(fingerprints(common)), len(common)

    def __call__(self, ids: Ids) -> np.ndarray:
        """Returns 1 for each category that a value has and else 0, [n, categories]."""
        marks = np.zeros((len(ids.texts), 1 + self._count), bool)
        marks[ids.texts.rows, ids.each(self._places(ids.keys[1])).values] = 1
        return marks[:, 1:].copy()  # Of a view, `take` would copy all the rows each time.
