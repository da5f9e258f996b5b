"""Finds the terms of queries in the fields of their documents. `pipeline.matching` defines each result.

In the shapes, there are n texts with T terms, and R rows, each a query with a document of F fields.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detext.features.packed import Packed, segment_sums
from detext.spec.signals import BM25_B, BM25_K1, HASHES

_TERM_BITS = HASHES.bit_length() - 1


class Rows(NamedTuple):
    """The pairs to match, as indices of texts."""

    queries: np.ndarray  # [Q]: the distinct queries.
    asked: np.ndarray  # [R]: each row's index among those.
    read: np.ndarray  # [F, R]: the document's fields.
    fields: np.ndarray  # [n]: the field that each text is in; any for a query.
    has_whole: bool  # Whether results have one more field, which is all the others as one text.

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Returns `values` [F, ...], followed by their sum if the whole document counts as a field."""
        return np.concatenate([values, values.sum(0, keepdims=True)]) if self.has_whole else values

    def of_texts(self, values: np.ndarray) -> np.ndarray:
        """Returns for each row's fields their entries in `values` [n]."""
        return self.pooled(values[self.read].astype(np.float32))


class Index(NamedTuple):
    """The E entries of n texts. An entry is a distinct term of a text."""

    keys: np.ndarray  # [E], ascending: the text × HASHES + the term.
    counts: Packed  # How often each occurs in its text.
    lengths: np.ndarray  # [n]: the number of terms in each text.

    @classmethod
    def of(cls, terms: Packed) -> "Index":
        keys = np.sort(_keys(terms))
        bounds = _bounds(keys)
        counts = (bounds[1:] - bounds[:-1]).astype(np.float32)
        return cls(keys[bounds[:-1]], Packed(counts, bounds.searchsorted(terms.splits)), terms.lengths)

    @property
    def terms(self) -> np.ndarray:
        return self.keys & HASHES - 1


def first_tokens(terms: Packed) -> np.ndarray:
    """Returns where each entry of the terms' `Index` first occurs among the T terms, [E]."""
    keys = _keys(terms)
    order = keys.argsort()
    return np.minimum.reduceat(order, _bounds(keys[order])[:-1])


class Matches:
    """The join of queries and documents on one kind of term. Each result is float32 [F, R].

    A hit is an entry of a row's query that one of its fields has.
    """

    def __init__(self, index: Index, rows: Rows, idf: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        """`idf` is a table [V, F] with the row in it of each entry, [E]. Only some results need it."""
        self._index, self._rows, self._idf = index, rows, idf
        self._own = index.counts.with_values(np.arange(len(index.keys))).take(rows.queries)
        probes = self._own.take(rows.asked)
        wanted = rows.read[:, probes.rows] << _TERM_BITS | index.keys[probes.values] & HASHES - 1
        places = index.keys.searchsorted(wanted, "right") - 1
        self._found, self._is_found = places, index.keys[places] == wanted  # [F, probes]
        counts = rows.pooled(self._of_found(index.counts.values))
        self._hits = fields, probed = counts.nonzero()
        self._counts, self._asked = counts[self._hits], probes.values[probed]
        self._shape, self._cells = (len(counts), len(probes)), fields * len(probes) + probes.rows[probed]
        self.query_lengths = probes.lengths.astype(np.float32)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return self._rows.of_texts(self._index.lengths)

    @functools.cached_property
    def total_idf(self) -> np.ndarray:
        return self._query_sums(np.positive)

    def overlap(self) -> np.ndarray:
        return ratio(self._shared, self.query_lengths)

    def idf_overlap(self) -> np.ndarray:
        return ratio(self._shared_idf, self.total_idf)

    def coverage(self) -> np.ndarray:
        return ratio(self._shared, self._rows.of_texts(self._index.counts.lengths))

    def idf_coverage(self) -> np.ndarray:
        totals = self._index.counts.with_values(self._own_weights).sums()
        return ratio(self._shared_idf, self._rows.of_texts(totals))

    def bm25(self, mean_lengths: np.ndarray) -> np.ndarray:
        saturation = BM25_K1 * (1 - BM25_B + BM25_B * self.lengths / mean_lengths)
        saturated = self._counts / (self._counts + saturation.ravel()[self._cells])
        return self._sums(self._weights * saturated) * (BM25_K1 + 1)

    def cosine(self) -> np.ndarray:
        entries = self._index.counts
        norms = self._rows.of_texts(entries.with_values(np.square(entries.values * self._own_weights)).sums())
        products = self._sums(np.square(self._weights) * self._counts)
        return ratio(products, np.sqrt(norms * self._query_sums(np.square)))

    def first_match(self, places: np.ndarray) -> np.ndarray:
        """`places` [E] is the position, from 1, at which each entry first occurs in its text."""
        return self._maxima(self._rows.pooled(self._of_found(1 / places))[self._hits])

    def query_start(self, places: np.ndarray) -> np.ndarray:
        return self._maxima(1 / places[self._asked])

    def query_end(self, places: np.ndarray) -> np.ndarray:
        lengths = self._index.lengths[self._index.keys[self._asked] >> _TERM_BITS]
        return self._maxima(places[self._asked] / lengths.astype(np.float32))

    @functools.cached_property
    def _own_weights(self) -> np.ndarray:
        """The IDF of each entry in its own text's field."""
        assert self._idf
        table, places = self._idf
        return table.ravel()[places * table.shape[1] + self._rows.fields[self._index.counts.rows]]

    @functools.cached_property
    def _weights(self) -> np.ndarray:
        """The IDF of each hit's term in its field."""
        assert self._idf
        table, places = self._idf
        return table[places[self._asked], self._hits[0]]

    @functools.cached_property
    def _shared(self) -> np.ndarray:
        return self._sums(np.ones_like(self._counts))

    @functools.cached_property
    def _shared_idf(self) -> np.ndarray:
        return self._sums(self._weights)

    def _query_sums(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Returns the sum of a function of the IDFs of the query's distinct terms."""
        assert self._idf
        table, places = self._idf
        return self._own.with_values(function(table[places[self._own.values]])).sums()[self._rows.asked].T

    def _of_found(self, values: np.ndarray) -> np.ndarray:
        """Returns the value of the entry that each probe found in each field, or else 0."""
        return values[self._found] * self._is_found

    def _maxima(self, values: np.ndarray) -> np.ndarray:
        best = np.zeros(self._shape, np.float32)
        np.maximum.at(best.ravel(), self._cells, values)
        return best

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return segment_sums(values, self._cells, self._shape[0] * self._shape[1]).reshape(self._shape)


def ratio(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """Returns the quotients, and 0 where the divisor is."""
    return values / np.where(divisors == 0, np.inf, divisors)


def _keys(terms: Packed) -> np.ndarray:
    return terms.rows << _TERM_BITS | terms.values


def _bounds(ascending: np.ndarray) -> np.ndarray:
    """Returns where each run of equal values starts, and then the end."""
    is_bound = np.ones(len(ascending) + 1, bool)
    np.not_equal(ascending[1:], ascending[:-1], out=is_bound[1:-1])
    return np.flatnonzero(is_bound)
