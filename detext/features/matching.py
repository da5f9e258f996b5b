"""Finds the terms of queries in the fields of their documents. `pipeline.matching` defines each result.

In the shapes, there are R rows, each a query with a document of F fields. Texts have T terms.
"""

import functools
from typing import NamedTuple

import numpy as np

from detext.features.packed import Packed, segment_sums
from detext.spec.signals import BM25_B, BM25_K1, HASHES

_TERM_BITS = HASHES.bit_length() - 1
_SIEVE = 1 << 15


class Rows(NamedTuple):
    """The pairs to match, as indices of texts."""

    asked: np.ndarray  # [R]: the query.
    read: np.ndarray  # [F, R]: the document's fields.
    has_whole: bool  # Whether results have one more field, which is all the others as one text.

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Returns `values` [F, ...], followed by their sum if the whole document counts as a field."""
        return np.concatenate([values, functools.reduce(np.add, values)[None]]) if self.has_whole else values

    def of_texts(self, values: np.ndarray) -> np.ndarray:
        """Returns for each row's fields their entries in `values`."""
        return self.pooled(values.take(self.read, 0).astype(np.float32))


class Index(NamedTuple):
    """The E entries of some texts. An entry is a distinct term of a text."""

    keys: np.ndarray  # [E], ascending: the text × HASHES + the term.
    counts: Packed  # How often each occurs in its text.

    @classmethod
    def of(cls, terms: Packed) -> "Index":
        keys = np.sort(_keys(terms))
        bounds = _bounds(keys)
        counts = (bounds[1:] - bounds[:-1]).astype(np.float32)
        return cls(keys[bounds[:-1]], Packed(counts, bounds.searchsorted(terms.splits)))

    @property
    def terms(self) -> np.ndarray:
        return self.keys & (HASHES - 1)


def first_tokens(terms: Packed) -> np.ndarray:
    """Returns where each entry of the terms' `Index` first occurs among the T terms, [E]."""
    keys = _keys(terms)
    order = keys.argsort()
    return np.minimum.reduceat(order, _bounds(keys[order])[:-1])


class Matches:
    """The join of queries and documents on one kind of term. Each result is float32 [F, R].

    A hit is an entry of a row's query that one of its fields has.
    """

    def __init__(self, queries: Packed, documents: Packed, rows: Rows, idf: np.ndarray | None = None) -> None:
        """`idf` [E, F] is for the entries of the queries' `Index`. Only some results need it."""
        self._queries, self._documents, self._rows, self._idf = queries, documents, rows, idf
        # Few of the documents' terms are any query's, and a sieve spares sorting the others.
        sieve = np.zeros(_SIEVE, bool)
        sieve[queries.values & (_SIEVE - 1)] = True
        self._kept = sieve.take(documents.values & (_SIEVE - 1)).nonzero()[0]
        self._sieved = documents.at(self._kept)
        own, index = Index.of(queries), Index.of(self._sieved)
        self._entries = own.counts.with_values(np.arange(len(own.keys)))
        probes = self._entries.take(rows.asked)
        wanted = (rows.read << _TERM_BITS).repeat(probes.lengths, 1) | own.terms[probes.values]
        places = index.keys.searchsorted(wanted, "right")
        self._found = places * (_after(-1, index.keys).take(places) == wanted)  # [F, probes]
        counts = self._of_found(index.counts.values)
        self._hits = (counts > 0).ravel().nonzero()[0]
        self._fields, probed = np.divmod(self._hits, max(1, len(probes.values)))
        self._counts, self._asked = counts.take(self._hits), probes.values[probed]
        self._shape, self._cells = (
            (len(counts), len(probes)),
            self._fields * len(probes) + probes.rows[probed],
        )
        self.query_lengths = probes.lengths.astype(np.float32)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return self._rows.of_texts(self._documents.lengths)

    @functools.cached_property
    def total_idf(self) -> np.ndarray:
        return self._query_sums(power=1)

    def overlap(self) -> np.ndarray:
        return ratio(self._shared, self.query_lengths)

    def idf_overlap(self) -> np.ndarray:
        return ratio(self._shared_idf, self.total_idf)

    def coverage(self, distinct_terms: np.ndarray) -> np.ndarray:
        return ratio(self._shared, distinct_terms)

    def idf_coverage(self, summed_idf: np.ndarray) -> np.ndarray:
        return ratio(self._shared_idf, summed_idf)

    def bm25(self, mean_lengths: np.ndarray) -> np.ndarray:
        # TensorFlow folds the constants in this order.
        saturation = BM25_K1 * (1 - BM25_B + self.lengths * (BM25_B * (1 / mean_lengths)))
        saturated = self._counts / (self._counts + saturation.take(self._cells))
        return self._sums(self._weights * saturated) * (BM25_K1 + 1)

    def cosine(self, squared_norms: np.ndarray) -> np.ndarray:
        products = self._sums(np.square(self._weights) * self._counts)
        return ratio(products, np.sqrt(squared_norms * self._query_sums(power=2)))

    def first_match(self) -> np.ndarray:
        firsts = first_tokens(self._sieved)
        places = self._kept[firsts] - self._documents.splits[self._sieved.rows[firsts]] + 1
        return self._maxima(self._of_found(1 / places.astype(np.float32)).take(self._hits))

    def query_start(self) -> np.ndarray:
        return self._maxima(1 / self._query_places[self._asked])

    def query_end(self) -> np.ndarray:
        shares = self._query_places / self._queries.lengths[self._entries.rows].astype(np.float32)
        return self._maxima(shares[self._asked])

    @functools.cached_property
    def _query_places(self) -> np.ndarray:
        """The position, from 1, at which each entry first occurs in its query."""
        return (first_tokens(self._queries) - self._queries.splits[self._entries.rows] + 1).astype(np.float32)

    @functools.cached_property
    def _weights(self) -> np.ndarray:
        """The IDF of each hit's term in its field."""
        assert self._idf is not None
        return self._idf[self._asked, self._fields]

    @functools.cached_property
    def _shared(self) -> np.ndarray:
        return self._sums(np.ones_like(self._counts))

    @functools.cached_property
    def _shared_idf(self) -> np.ndarray:
        return self._sums(self._weights)

    def _query_sums(self, power: int) -> np.ndarray:
        """Returns the sum of a power of the IDFs of the query's distinct terms."""
        assert self._idf is not None
        return self._entries.with_values(self._idf**power).sums().T.take(self._rows.asked, 1)

    def _of_found(self, values: np.ndarray) -> np.ndarray:
        """Returns the value of the entry that each probe found in each field, or else 0."""
        return self._rows.pooled(_after(0, values).take(self._found))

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


def _after(first: int, values: np.ndarray) -> np.ndarray:
    return np.concatenate([np.array([first], values.dtype), values])


def _bounds(ascending: np.ndarray) -> np.ndarray:
    """Returns where each run of equal values starts, and then the end."""
    is_bound = np.ones(len(ascending) + 1, bool)
    np.not_equal(ascending[1:], ascending[:-1], out=is_bound[1:-1])
    return is_bound.nonzero()[0]
