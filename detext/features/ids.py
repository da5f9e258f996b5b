"""Reads the ids in a column, looks them up, and marks the common categories."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from detext.compiled import compiled
from detext.data.packed import Packed, integers
from detext.data.table import Table, strings_in
from detext.features.number_table import NumberTable, fingerprints
from detext.features.splitting import AT_SPACES, in_batches, split
from detext.spec.ids import BOOLEANS, CELL_END, MAX_IDS, canonical_id, canonical_ids, spaced_ids


class Ids(NamedTuple):
    """The ids in a column's n values, of which V are distinct."""

    texts: Packed  # Each id's index among the distinct ones.
    written: list[str]  # [V]
    canonical: list[str]  # [V]: in their one spelling, if the model respells them.
    keys: np.ndarray  # [2, V]: the fingerprints of both.

    @classmethod
    def of(cls, column: pa.Array, kind: str | None, respells: bool) -> "Ids":
        texts, written = split(map(_cells, _lines(column, kind, respells)), AT_SPACES)
        canonical, keys = canonical_ids(written) if respells else written, fingerprints(written)
        respelled = keys if canonical is written else fingerprints(canonical)
        return cls(texts, written, canonical, np.stack([keys, respelled]))

    def each(self, values: np.ndarray) -> Packed:
        """Returns the n values with each id replaced by its entry in `values` [V]."""
        return self.texts.with_values(values[self.texts.values])


def ids_of(table: Table, column: str, kind: str | None, respells: bool) -> Ids:
    """Returns the ids in a table's column. They are read once, whatever the model."""
    key = Ids, column, kind, respells
    return table.cached(key, lambda: Ids.of(table.strings[column], kind, respells))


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
    """Marks which of a column's commonest categories each value has. The many others need no numbers."""

    def __init__(self, common: list[str], kind: str | None) -> None:
        places = dict(zip(common, itertools.count(1)))
        places |= {one: places.get(canonical_id(one), 0) for one in BOOLEANS}
        self._spellings = Packed.of([one.encode() for one, place in places.items() if place])
        self._places = integers(filter(None, places.values())) - 1
        self._count, self._kind = len(common), kind

    def __call__(self, column: pa.Array) -> np.ndarray:
        """Returns whether each of n values has each category, [n, categories]."""
        return np.concatenate(list(map(self._of_line, _lines(column, self._kind, respells=True))))

    def _of_line(self, line: bytes) -> np.ndarray:
        if b".0" in line:
            written = line.split()
            respelled = {one: canonical_id(one.decode()).encode() for one in set(written) - {CELL_END}}
            line = b" ".join([*map(respelled.get, written, written), b""])
        marks, spellings = np.zeros((line.count(CELL_END), self._count), bool), self._spellings
        _mark(np.frombuffer(line, np.uint8), spellings.values, spellings.splits, self._places, marks)
        return marks


@compiled
def _mark(
    line: np.ndarray, letters: np.ndarray, splits: np.ndarray, places: np.ndarray, marks: np.ndarray
) -> None:
    """Sets marks[cell, places[i]] where a cell of `spaced_ids` has letters[splits[i] : splits[i + 1]]."""
    cell = start = 0
    for end in range(len(line)):
        if line[end] == 255:  # CELL_END, which is no id.
            cell, start = cell + 1, end + 1
        elif line[end] == 32 or 9 <= line[end] <= 13:  # ASCII whitespace.
            for index in range(len(places) if end > start else 0):
                same, first = 0, splits[index]
                if splits[index + 1] - first == end - start:
                    while start + same < end and letters[first + same] == line[start + same]:
                        same += 1
                    marks[cell, places[index]] |= start + same == end
            start = end + 1


def _lines(column: pa.Array, kind: str | None, respells: bool) -> Iterator[bytes]:
    return (spaced_ids(strings_in(batch).to_pylist(), respells, kind) for batch in in_batches([column]))


def _cells(line: bytes) -> Packed:
    """Returns the bytes of each cell in a line of `spaced_ids`."""
    ends = np.flatnonzero(np.frombuffer(line, np.uint8) == ord(CELL_END))
    return Packed(np.frombuffer(line.replace(CELL_END, b" "), np.uint8), np.append(0, ends))
