"""How well the fields of documents match queries, on one kind of term.

In the shapes, P pairs have D distinct documents of F fields. Results have G fields: those F and, from feature
version 3 on, all of them as one text.
"""

import functools

import numpy as np

from detext.data.packed import Packed
from detext.features.kernel import TERM_BITS, Shared, match, sieve_of
from detext.features.terms import Weights
from detext.spec.signals import BM25_B, BM25_K1


class QueryTerms:
    """The E distinct terms of Q queries. A query's are ascending, which is the order of every sum."""

    def __init__(self, terms: Packed, rows: np.ndarray, weights: Weights) -> None:
        """`rows` has each term's row in the `weights`. A repeated term weighs as its first."""
        keys = keys_of(terms)
        order = keys.argsort(kind="stable")
        firsts = order[starts_of_runs(keys[order])]
        self.lengths, self.mean_lengths = terms.lengths, weights.mean_lengths
        owners = terms.rows[firsts]
        self.idf = Packed(weights.idf.take(rows[firsts], 0), owners.searchsorted(np.arange(len(terms) + 1)))
        positions = (firsts - terms.splits[owners] + 1).astype(np.float32)  # [E]: in the query, from 1.
        self.arrays = (
            terms.values[firsts],
            self.idf.splits,
            positions,
            self.idf.values,
            sieve_of(terms.values),
        )

    @functools.cached_property
    def total_idf(self) -> np.ndarray:
        return self.idf.sums()

    @functools.cached_property
    def squared_norms(self) -> np.ndarray:
        return self.idf.with_values(np.square(self.idf.values)).sums()


class Matches:
    """The join of queries and documents. Each result is float32 [P, G]."""

    def __init__(self, queries: QueryTerms, fields: Packed, pairs: Packed, totals: np.ndarray | None) -> None:
        """`fields` has the terms of one document's fields after another's, and `pairs` each one's queries.

        `totals` [D, F, 3] are those of `kernel.sum_fields`, where a signal needs them.
        """
        self._queries, self._pairs, means = queries, pairs, queries.mean_lengths
        self._lengths = self._with_whole(fields.lengths.reshape(len(pairs), -1).astype(np.float32))
        # TensorFlow folds the constants in this order.
        saturation = BM25_K1 * (1 - BM25_B + self._lengths * (BM25_B * (1 / means)))
        self._shared = Shared(
            *match(fields.values, fields.splits, pairs.values, pairs.splits, queries.arrays, saturation)
        )
        self._query_terms = self._of_queries(queries.idf.lengths).astype(np.float32)[:, None]
        if totals is not None:
            of_pairs = self._with_whole(totals).transpose(2, 0, 1).take(pairs.rows, 1)
            self._field_terms, self._field_idf, self._squared_norms = of_pairs

    def total_idf(self) -> np.ndarray:
        """Σ idf over the query's distinct terms."""
        return self._of_queries(self._queries.total_idf)

    def relative_length(self) -> np.ndarray:
        """(The number of terms in the field + 1) / (its mean + 1)."""
        return ((self._lengths + 1) / (self._queries.mean_lengths + 1)).take(self._pairs.rows, 0)

    def has_all(self) -> np.ndarray:
        """Whether the field has every term of the query, which may have none."""
        return self._shared.terms == self._query_terms

    def overlap(self) -> np.ndarray:
        """The share of the query's distinct terms that the field has."""
        return _ratio(self._shared.terms, self._query_terms)

    def idf_overlap(self) -> np.ndarray:
        """The same share, with each term weighted by its IDF."""
        return _ratio(self._shared.idf, self.total_idf())

    def coverage(self) -> np.ndarray:
        """The share of the field's distinct terms that the query has."""
        return _ratio(self._shared.terms, self._field_terms)

    def idf_coverage(self) -> np.ndarray:
        """The same share, with each term weighted by its IDF."""
        return _ratio(self._shared.idf, self._field_idf)

    def bm25(self) -> np.ndarray:
        """Σ idf · tf · (k1 + 1) / (tf + k1 · (1 − b + b · length / mean length))."""
        return self._shared.saturated * (BM25_K1 + 1)

    def relative_bm25(self) -> np.ndarray:
        """BM25 / Σ idf over the query's distinct terms."""
        return _ratio(self.bm25(), self.total_idf())

    def cosine(self) -> np.ndarray:
        """The cosine of the TF-IDF vectors, with each of the query's terms counted once."""
        norms = np.sqrt(self._squared_norms * self._of_queries(self._queries.squared_norms))
        return _ratio(self._shared.product, norms)

    def first_match(self) -> np.ndarray:
        """1 / the position, from 1, of the field's first matching term; 0 without one."""
        return self._shared.nearness

    def query_start(self) -> np.ndarray:
        """1 / the position, from 1, of the query's first matching term; 0 without one."""
        return self._shared.query_nearness

    def query_end(self) -> np.ndarray:
        """The share of the query that reaches up to its last matching term."""
        lengths = self._of_queries(self._queries.lengths).astype(np.float32)[:, None]
        return _ratio(self._shared.query_position, lengths)

    def _with_whole(self, values: np.ndarray) -> np.ndarray:
        """Returns `values` [D, F, ...] as [D, G, ...]. The whole document has the sum of its fields'."""
        if values.shape[1] == len(self._queries.mean_lengths):
            return values
        return np.concatenate([values, np.add.accumulate(values, 1)[:, -1:]], 1)  # `sum` may reorder them.

    def _of_queries(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._pairs.values, 0)


def keys_of(terms: Packed) -> np.ndarray:
    """Returns numbers that sort by text, and then by term."""
    return terms.rows << TERM_BITS | terms.values


def starts_of_runs(values: np.ndarray) -> np.ndarray:
    """Returns whether each value differs from the one before it."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


def _ratio(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """Returns the quotients, and 0 where the divisor is."""
    return values / np.where(divisors == 0, np.inf, divisors)
