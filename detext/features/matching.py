"""Finds the terms of queries in the fields of their documents. `pipeline.matching` defines each result.

In the shapes, there are R rows, each a query with a document of F fields. Texts have T terms of one
of K kinds, such as words or trigrams.
"""

import functools
from typing import NamedTuple

import numpy as np

from detext.data.packed import Packed
from detext.spec.signals import BM25_B, BM25_K1, HASHES

_TERM_BITS = HASHES.bit_length() - 1
_SIEVE = 1 << 15
_FEW_TERMS = 256  # So many of a query's are always looked up.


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


class Kind(NamedTuple):
    """One kind of term in the queries and in the documents."""

    queries: Packed
    documents: Packed
    idf: np.ndarray  # [T, F]: of each term of the queries. A repeated one weighs as its first.


class Matches:
    """The join of queries and documents, on all kinds of term at once. Each result is float32 [K, F, R].

    A hit is an entry of a row's query that one of its fields has. Each kind has its own texts and rows.
    """

    def __init__(self, kinds: list[Kind], rows: Rows) -> None:
        self._rows, self._kinds, numbers = rows, kinds, np.arange(len(kinds))[:, None]
        self._queries = queries = Packed.concat([kind.queries for kind in kinds])
        sieved = list(map(_sieved, kinds))
        self._terms, self._positions = (Packed.concat(list(part)) for part in zip(*sieved, strict=True))
        own, index, self._firsts = Index.of(queries), Index.of(self._terms), first_tokens(queries)
        self._idf = np.concatenate([kind.idf for kind in kinds])[self._firsts]
        self._entries = own.counts.with_values(np.arange(len(own.keys)))
        self._asking = (rows.asked + numbers * len(kinds[0].queries)).ravel()
        read = (rows.read[:, None] + numbers * len(kinds[0].documents)).reshape(len(rows.read), -1)
        probes = _probes(own, index, self._asking, read)
        wanted = (read << _TERM_BITS).repeat(probes.lengths, 1) | own.terms[probes.values]
        places = index.keys.searchsorted(wanted, "right")
        self._found = places * (_after(-1, index.keys).take(places) == wanted)  # [F, probes]
        counts = self._of_found(index.counts.values)
        self._hits = (counts > 0).ravel().nonzero()[0]
        fields, probed = np.divmod(self._hits, max(1, len(probes.values)))
        self._counts, self._asked = counts.take(self._hits), probes.values[probed]
        self._weights = self._idf[self._asked, fields]
        self._shape, self._cells = (
            (len(counts), len(kinds), len(rows.asked)),
            fields * len(probes) + probes.rows[probed],
        )

        self.query_lengths = own.counts.lengths[self._asking].astype(np.float32).reshape(len(kinds), 1, -1)
        self.shared, self.shared_idf = self._sums(np.ones_like(self._counts)), self._sums(self._weights)
        self.total_idf = self._query_sums(self._idf)
        self.overlap = ratio(self.shared, self.query_lengths)
        self.idf_overlap = ratio(self.shared_idf, self.total_idf)
        lengths = np.stack([kind.documents.lengths for kind in kinds], 1)
        self.lengths = rows.of_texts(lengths).transpose(2, 0, 1)

    def bm25(self, mean_lengths: np.ndarray) -> np.ndarray:
        """BM25, given each field's mean length [K, F, 1]."""
        # TensorFlow folds the constants in this order.
        saturation = BM25_K1 * (1 - BM25_B + self.lengths * (BM25_B * (1 / mean_lengths)))
        saturated = self._counts / (self._counts + saturation.swapaxes(0, 1).take(self._cells))
        return self._sums(self._weights * saturated) * (BM25_K1 + 1)

    def cosine(self, kind: int, squared_norms: np.ndarray) -> np.ndarray:
        """The cosines for one kind, [F, R], given the squared lengths of the fields' TF-IDF vectors."""
        products, own_norms = self._products
        return ratio(products[kind], np.sqrt(squared_norms * own_norms[kind]))

    def first_match(self) -> np.ndarray:
        places = self._positions.values[first_tokens(self._terms)].astype(np.float32) + 1
        return self._maxima(self._of_found(1 / places).take(self._hits))

    def query_start(self) -> np.ndarray:
        return self._maxima(1 / self._query_places[self._asked])

    def query_end(self) -> np.ndarray:
        shares = self._query_places / self._queries.lengths[self._entries.rows].astype(np.float32)
        return self._maxima(shares[self._asked])

    @functools.cached_property
    def _products(self) -> tuple[np.ndarray, np.ndarray]:
        return self._sums(np.square(self._weights) * self._counts), self._query_sums(np.square(self._idf))

    @functools.cached_property
    def _query_places(self) -> np.ndarray:
        """The position, from 1, at which each entry first occurs in its query."""
        return (self._firsts - self._queries.splits[self._entries.rows] + 1).astype(np.float32)

    def _query_sums(self, values: np.ndarray) -> np.ndarray:
        """Sums the `values` [E, F] of each query's entries."""
        sums = self._entries.with_values(values).sums().take(self._asking, 0)
        return sums.reshape(len(self._kinds), len(self._rows.asked), -1).swapaxes(1, 2)

    def _of_found(self, values: np.ndarray) -> np.ndarray:
        """Returns the value of the entry that each probe found in each field, or else 0."""
        return self._rows.pooled(_after(0, values).take(self._found))

    def _maxima(self, values: np.ndarray) -> np.ndarray:
        return self._over_hits(np.maximum, values)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return self._over_hits(np.add, values)

    def _over_hits(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Combines a value of each hit over each row and field, one after another, starting at 0."""
        results = np.zeros(self._shape, np.float32)
        function.at(results.ravel(), self._cells, values)
        return results.swapaxes(0, 1)


def probe_counts(query_lengths: np.ndarray, document_lengths: np.ndarray) -> np.ndarray:
    """Returns the most terms that each row looks up in a field. It is bounded by the shorter text's."""
    return np.minimum(query_lengths, np.maximum(document_lengths, _FEW_TERMS))


def _probes(queries: Index, documents: Index, asked: np.ndarray, read: np.ndarray) -> Packed:
    """Returns for each row the entries of its query to look up: all, or of a long one its document's."""
    starts, lengths = queries.counts.splits[asked], queries.counts.lengths[asked]
    is_long = probe_counts(lengths, documents.counts.lengths[read].sum(0)) < lengths
    count = len(queries.keys)
    probes = Packed.ranges(np.arange(count), starts, lengths * ~is_long)
    if not is_long.any():
        return probes
    terms = documents.counts.with_values(documents.terms).take(read[:, is_long].ravel())
    rows = np.tile(is_long.nonzero()[0], len(read))[terms.rows]
    wanted = asked[rows] << _TERM_BITS | terms.values
    entries = queries.keys.searchsorted(wanted).clip(max=count - 1)
    shared = (rows * count + entries)[queries.keys[entries] == wanted]
    pairs = np.union1d(probes.rows * count + probes.values, shared)
    return Packed(pairs % count, pairs.searchsorted(np.arange(len(asked) + 1) * count))


def _sieved(kind: Kind) -> tuple[Packed, Packed]:
    """Returns the documents' terms without most that no query has, and the position of each in its text."""
    sieve = np.zeros(_SIEVE, bool)
    sieve[kind.queries.values & (_SIEVE - 1)] = True
    kept = sieve.take(kind.documents.values & (_SIEVE - 1)).nonzero()[0]
    terms = kind.documents.at(kept)
    return terms, terms.with_values(kept - kind.documents.splits[:-1].repeat(terms.lengths))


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
