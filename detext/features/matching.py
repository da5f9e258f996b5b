"""How well the fields of documents match queries, on each of K kinds of term.

In the shapes, P pairs have D distinct documents of F fields. Results have G fields: those F and, from feature
version 3 on, all of them as one text.
"""

from typing import Any, NamedTuple

import numpy as np

from detext.data.packed import Packed
from detext.features.kernel import Shared, match, sieve_of
from detext.features.terms import KINDS, TRIGRAMS, WORDS, Terms, TermStatistics
from detext.spec.signals import BM25_B, BM25_K1, HASHES

_TERM_BITS = HASHES.bit_length() - 1
_KINDS = np.array(KINDS)[:, None]
TOTALLED = WORDS, TRIGRAMS  # The kinds whose `kernel.sum_fields` a signal needs.


class QueryIndex:
    """The E distinct terms of each kind in Q queries. A query's ascend, which is the order of every sum."""

    def __init__(self, known: TermStatistics, of_table: Terms, texts: np.ndarray) -> None:
        terms, word_rows = known.of_texts(of_table, texts)
        first_trigram = terms.splits[TRIGRAMS * len(texts)]
        # Runs thus get the weights of other words, but no signal weighs runs.
        of_words = np.tile(word_rows, TRIGRAMS)[:first_trigram]
        rows = np.concatenate([of_words, known.trigram_rows(terms.values[first_trigram:])])
        keys = keys_of(terms)
        order = keys.argsort(kind="stable")
        firsts = order[starts_of_runs(keys[order])]  # A repeated term weighs as its first.
        owners, rows = terms.rows[firsts], rows[firsts]
        splits = owners.searchsorted(np.arange(len(terms) + 1))
        positions = (firsts - terms.splits[owners] + 1).astype(np.float32)  # [E]: in the query, from 1.
        self.arrays = terms.values[firsts], splits, positions, rows, known.idf, sieve_of(terms.values)
        idf = known.idf.take(rows, 0)
        sums = Packed(np.stack([idf, np.square(idf)], 1), splits).sums()
        self.sums = sums.reshape(len(KINDS), len(texts), 2, -1).transpose(2, 0, 1, 3).copy()  # [2, K, Q, G]
        counts = np.stack([splits[1:] - splits[:-1], terms.lengths]).astype(np.float32)
        self.counts = counts.reshape(2, len(KINDS), len(texts), 1)  # Without repeats, and with them.
        self.mean_lengths = known.mean_lengths


def matches_of(
    queries: QueryIndex, terms: np.ndarray, bounds: np.ndarray, pairs: Packed, totals: np.ndarray
) -> list["Matches"]:
    """Returns the matches of each kind.

    `bounds` [D, K, F + 1] are the fields' in `terms`, and `pairs` each document's queries. `totals`
    [D, 2, G, 3] are those of the TOTALLED kinds.
    """
    means, kinds, count = queries.mean_lengths, len(KINDS), len(pairs.values)
    bounds = bounds.swapaxes(0, 1).copy()
    lengths = bounds[..., 1:] - bounds[..., :-1]
    if lengths.shape[2] < means.shape[2]:
        lengths = np.concatenate([lengths, bounds[..., -1:] - bounds[..., :1]], 2)
    lengths = lengths.astype(np.float32)
    saturation = BM25_K1 * (1 - BM25_B + lengths * (BM25_B * (1 / means)))  # As TensorFlow folds them.
    owners = (pairs.values + queries.counts.shape[2] * _KINDS).ravel()
    splits = np.append(0, pairs.splits[1:] + count * _KINDS)
    bounds, saturation = (one.reshape(kinds * len(pairs), -1) for one in (bounds, saturation))
    shared = match(terms, bounds, owners, splits, queries.arrays, saturation)
    of_fields = totals.transpose(1, 3, 0, 2).take(pairs.rows, 2)
    by_kind = zip(
        map(Shared._make, shared.reshape(len(shared), kinds, count, -1).swapaxes(0, 1)),
        *queries.counts.take(pairs.values, 2),
        *queries.sums.take(pairs.values, 2),
        ((lengths + 1) / (means + 1)).take(pairs.rows, 1),
        map(dict(zip(TOTALLED, of_fields, strict=True)).get, KINDS),
        strict=True,
    )
    return list(map(Matches._make, by_kind))


class Matches(NamedTuple):
    """The join of queries and documents on one kind of term. Each result is float32 [P, G]."""

    shared: Shared
    query_terms: np.ndarray  # [P, 1]: the number of the query's distinct terms.
    query_length: np.ndarray  # [P, 1]: their number with repeats.
    total_idf: np.ndarray  # Σ idf over the query's distinct terms.
    query_squares: np.ndarray  # Σ idf² over those.
    relative_length: np.ndarray  # (The number of terms in the field + 1) / (its mean + 1).
    totals: Any  # [3, P, G]: the field's `kernel.sum_fields`, for the TOTALLED kinds.

    def has_all(self) -> np.ndarray:
        """Whether the field has every term of the query, which may have none."""
        return self.shared.terms == self.query_terms

    def overlap(self) -> np.ndarray:
        """The share of the query's distinct terms that the field has."""
        return _ratio(self.shared.terms, self.query_terms)

    def idf_overlap(self) -> np.ndarray:
        """The same share, with each term weighted by its IDF."""
        return _ratio(self.shared.idf, self.total_idf)

    def coverage(self) -> np.ndarray:
        """The share of the field's distinct terms that the query has."""
        return _ratio(self.shared.terms, self.totals[0])

    def idf_coverage(self) -> np.ndarray:
        """The same share, with each term weighted by its IDF."""
        return _ratio(self.shared.idf, self.totals[1])

    def bm25(self) -> np.ndarray:
        """Σ idf · tf · (k1 + 1) / (tf + k1 · (1 − b + b · length / mean length))."""
        return self.shared.saturated * (BM25_K1 + 1)

    def relative_bm25(self) -> np.ndarray:
        """BM25 / Σ idf over the query's distinct terms."""
        return _ratio(self.bm25(), self.total_idf)

    def cosine(self) -> np.ndarray:
        """The cosine of the TF-IDF vectors, with each of the query's terms counted once."""
        norms = np.sqrt(self.totals[2] * self.query_squares)
        return _ratio(self.shared.product, norms)

    def first_match(self) -> np.ndarray:
        """1 / the position, from 1, of the field's first matching term; 0 without one."""
        return self.shared.nearness

    def query_start(self) -> np.ndarray:
        """1 / the position, from 1, of the query's first matching term; 0 without one."""
        return self.shared.query_nearness

    def query_end(self) -> np.ndarray:
        """The share of the query that reaches up to its last matching term."""
        return _ratio(self.shared.query_position, self.query_length)


def keys_of(terms: Packed) -> np.ndarray:
    """Returns numbers that sort by text, and then by term."""
    keys = (np.arange(len(terms)) << _TERM_BITS).repeat(terms.lengths)
    keys |= terms.values
    return keys


def starts_of_runs(values: np.ndarray) -> np.ndarray:
    """Returns whether each value differs from the one before it."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


def _ratio(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """Returns the quotients, and 0 where the divisor is."""
    return values / np.where(divisors == 0, np.inf, divisors)
