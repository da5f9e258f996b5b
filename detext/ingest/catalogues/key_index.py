"""Finds the rows of keys by their hashes, so that the keys themselves may stay on disk."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detext.data.table import strings_of, taken
from detext.features.number_table import fingerprints
from detext.features.queries import query_keys
from detext.ingest.records.cells import canonical_key
from detext.ingest.records.columns import canonical_keys
from detext.ingest.records.keys import Spelling, key_text

_SLICE = 1 << 16


class _Hashes:
    """Sorted hashes, each with a row. Among a million keys, two share their 64 bits with a chance of 3e-8."""

    def __init__(self, hashes: np.ndarray, rows: np.ndarray) -> None:
        self._hashes, self._rows = np.append(hashes, np.iinfo(np.int64).max), np.append(rows, -1)

    def find(self, keys: Sequence[bytes]) -> np.ndarray:
        hashes = fingerprints(keys)
        places = self._hashes.searchsorted(hashes)
        return np.where(self._hashes[places] == hashes, self._rows[places], -1)


class KeyIndex:
    """The rows of a column of keys. An empty key names no row, and a repeated one names its first.

    A key finds the row that spells it alike. Failing that, it finds the one row, if there is only one, that
    has its form: "13.0" has that of "13", and `Spelling` says when "007" has that of "7".
    """

    def __init__(self, keys: pa.Array, are_queries: bool = False) -> None:
        """With `are_queries` the keys are texts, and their form is their `query_key`."""
        self._keys, self._are_queries = keys.cast(pa.large_binary()), are_queries
        rows = np.flatnonzero(pc.binary_length(self._keys))
        hashes, firsts, places = np.unique(_hashes(self._keys)[rows], return_index=True, return_inverse=True)
        self._exact, self.first_rows = _Hashes(hashes, rows[firsts]), np.sort(rows[firsts])
        is_repeat = firsts[places] != np.arange(len(rows))
        self.repeats, self.repeated = rows[is_repeat], rows[firsts[places[is_repeat]]]  # [R] each.
        self.lookalikes: list[str] = []  # Two keys that differ only as 13 and 13.0 do, if any do.
        self._spelling = Spelling()
        if not are_queries:
            self._by_form = self._canonical()

    def rows_of(self, keys: Sequence[Any]) -> np.ndarray:
        """Returns the row of each text or number, int64 [n], and -1 where there is none."""
        return self._rows([key_text(key).strip().encode(errors="surrogatepass") for key in keys])

    def find(self, keys: pa.Array) -> np.ndarray:
        """Does the same for a column of strings, however long."""
        encoded = keys.dictionary_encode()
        return self._rows(_items(encoded.dictionary))[np.asarray(encoded.indices)]

    def _rows(self, keys: list[bytes]) -> np.ndarray:
        rows = self._exact.find(keys)
        if others := np.flatnonzero(rows < 0).tolist():
            rows[others] = self._by_form.find(self._forms([keys[other] for other in others]))
        return rows

    def _forms(self, keys: list[bytes]) -> list[bytes]:
        if self._are_queries:
            return list(map(str.encode, query_keys(keys)))
        return [self._spelling.of(canonical_key(key.decode(errors="replace"))).encode() for key in keys]

    def _canonical(self) -> _Hashes:
        """Learns the spelling, and indexes the keys by their canonical forms."""
        keys = taken(self._keys, self.first_rows)
        forms = canonical_keys(keys)
        for part in _slices(forms.view(pa.large_string())):
            self._spelling.update(part)
        if forms.equals(keys):
            return self._exact
        counts = pc.value_counts(forms)
        if shared := counts.field("values").filter(pc.greater(counts.field("counts"), 1))[:1]:
            spellings = keys.filter(pc.equal(forms, shared[0])).to_pylist()
            self.lookalikes = sorted(map(bytes.decode, spellings))[:2]
        return self._unambiguous(forms)

    @functools.cached_property
    def _by_form(self) -> _Hashes:
        """For queries it is made only when one is not found as it is spelled, since that is slow."""
        return self._unambiguous(strings_of(self._forms(_items(taken(self._keys, self.first_rows)))))

    def _unambiguous(self, forms: pa.Array) -> _Hashes:
        hashes, firsts, counts = np.unique(_hashes(forms), return_index=True, return_counts=True)
        return _Hashes(hashes, np.where(counts == 1, self.first_rows[firsts], -1))


def _items(column: pa.Array) -> list[Any]:
    return list(column.to_numpy(zero_copy_only=False))


def _slices(column: pa.Array) -> Iterator[list[Any]]:
    return (_items(column[start : start + _SLICE]) for start in range(0, len(column), _SLICE))


def _hashes(keys: pa.Array) -> np.ndarray:
    return np.concatenate([fingerprints([]), *map(fingerprints, _slices(keys))])
