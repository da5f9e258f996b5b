"""Finds the terms of queries in the fields of their documents, for one kind of term.

A document is put into a hash table once, and each of its queries then costs a look-up for each term of the
shorter of the two. In the shapes, P pairs have D distinct documents of F fields. Results have G fields:
those F and, from feature version 3 on, all of them as one text.
"""

import functools
from typing import NamedTuple

import numpy as np

from detext.compiled import compiled, helper
from detext.data.packed import Packed
from detext.spec.signals import BM25_B, BM25_K1, HASHES

TERM_BITS = HASHES.bit_length() - 1

# What `_match` gathers over the terms that a query shares with a field: four sums, then three maxima.
_SHARED, _IDF, _BM25, _PRODUCT, _NEARNESS, _QUERY_NEARNESS, _QUERY_PLACE = range(7)
_SIEVE = 1 << 16
_FEW_TERMS = 256  # So many of a query's are always looked up.
_ONE = np.float32(1)


class QueryTerms:
    """The E distinct terms of Q queries. A query's are ascending, which is the order of every sum."""

    def __init__(self, terms: Packed, rows: np.ndarray, idf: np.ndarray) -> None:
        """`rows` has each term's row in `idf` [V, G]. A repeated term weighs as its first."""
        keys, firsts = np.unique(terms.rows << TERM_BITS | terms.values, return_index=True)
        owners = keys >> TERM_BITS
        self.terms = Packed(keys & (HASHES - 1), owners.searchsorted(np.arange(len(terms.splits))))
        self.places = (firsts - terms.splits[owners] + 1).astype(np.float32)  # [E]: in the query, from 1.
        self.idf = idf.take(rows[firsts], 0)  # [E, G]
        self.lengths = terms.lengths  # [Q], with repeats.
        self.sieve = np.zeros(_SIEVE, bool)  # Most terms of a document are in no query, and stop here.
        self.sieve[_scrambled(self.terms.values) & (_SIEVE - 1)] = True

    @functools.cached_property
    def total_idf(self) -> np.ndarray:
        return self.terms.with_values(self.idf).sums()

    @functools.cached_property
    def squared_norms(self) -> np.ndarray:
        return self.terms.with_values(np.square(self.idf)).sums()


class Matches:
    """The join of queries and documents. Each result is float32 [P, G]."""

    def __init__(
        self,
        queries: QueryTerms,
        fields: Packed,
        pairs: Packed,
        mean_lengths: np.ndarray,
        totals: np.ndarray | None = None,
    ) -> None:
        """`fields` has the terms of one document's fields after another's, and `pairs` each one's queries.

        `mean_lengths` [G] are the fields', and `totals` [D, F, 3] are the documents' `field_totals`.
        """
        self._queries, self._pairs, self._totals, self.mean_lengths = queries, pairs, totals, mean_lengths
        self._lengths = self._with_whole(fields.lengths.reshape(len(pairs), -1).astype(np.float32))
        # TensorFlow folds the constants in this order.
        saturation = BM25_K1 * (1 - BM25_B + self._lengths * (BM25_B * (1 / mean_lengths)))
        self._results = _match(
            fields.values,
            fields.splits,
            pairs.values,
            pairs.splits,
            (queries.terms.values, queries.terms.splits, queries.places, queries.idf, queries.sieve),
            saturation,
        )

    @property
    def lengths(self) -> np.ndarray:
        """The number of terms in the field."""
        return self._of_documents(self._lengths)

    @functools.cached_property
    def total_idf(self) -> np.ndarray:
        """Σ idf over the query's distinct terms."""
        return self._of_queries(self._queries.total_idf)

    @functools.cached_property
    def overlap(self) -> np.ndarray:
        """The share of the query's distinct terms that the field has."""
        return ratio(self._results[_SHARED], self._query_counts)

    @property
    def has_all(self) -> np.ndarray:
        """Whether the field has every term of the query, which may have none."""
        return self._results[_SHARED] == self._query_counts

    @property
    def idf_overlap(self) -> np.ndarray:
        """`overlap`, with each term weighted by its IDF."""
        return ratio(self._results[_IDF], self.total_idf)

    @functools.cached_property
    def coverage(self) -> np.ndarray:
        """The share of the field's distinct terms that the query has."""
        return ratio(self._results[_SHARED], self._field_totals.distinct)

    @property
    def idf_coverage(self) -> np.ndarray:
        """`coverage`, with each term weighted by its IDF."""
        return ratio(self._results[_IDF], self._field_totals.idf)

    @functools.cached_property
    def bm25(self) -> np.ndarray:
        """Σ idf · tf · (k1 + 1) / (tf + k1 · (1 − b + b · length / mean length))."""
        return self._results[_BM25] * (BM25_K1 + 1)

    @property
    def cosine(self) -> np.ndarray:
        """The cosine of the TF-IDF vectors, with each of the query's terms counted once."""
        squared_norms = self._field_totals.squared_norm * self._of_queries(self._queries.squared_norms)
        return ratio(self._results[_PRODUCT], np.sqrt(squared_norms))

    @property
    def first_match(self) -> np.ndarray:
        """1 / the position, from 1, of the field's first matching term; 0 without one."""
        return self._results[_NEARNESS]

    @property
    def query_start(self) -> np.ndarray:
        """1 / the position, from 1, of the query's first matching term; 0 without one."""
        return self._results[_QUERY_NEARNESS]

    @property
    def query_end(self) -> np.ndarray:
        """The share of the query that reaches up to its last matching term."""
        lengths = self._of_queries(self._queries.lengths).astype(np.float32)[:, None]
        return ratio(self._results[_QUERY_PLACE], lengths)

    @functools.cached_property
    def _query_counts(self) -> np.ndarray:
        return self._of_queries(self._queries.terms.lengths).astype(np.float32)[:, None]

    @functools.cached_property
    def _field_totals(self) -> "_Totals":
        assert self._totals is not None
        return _Totals(*self._with_whole(self._totals).transpose(2, 0, 1).take(self._pairs.rows, 1))

    def _with_whole(self, values: np.ndarray) -> np.ndarray:
        """Returns `values` [D, F, ...] as [D, G, ...]. The whole document has the sum of its fields'."""
        if values.shape[1] == len(self.mean_lengths):
            return values
        return np.concatenate([values, values.cumsum(1)[:, -1:]], 1)

    def _of_queries(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._pairs.values, 0)

    def _of_documents(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._pairs.rows, 0)


class _Totals(NamedTuple):
    distinct: np.ndarray
    idf: np.ndarray
    squared_norm: np.ndarray


def ratio(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """Returns the quotients, and 0 where the divisor is."""
    return values / np.where(divisors == 0, np.inf, divisors)


@compiled
def field_totals(keys: np.ndarray, rows: np.ndarray, idf: np.ndarray, totals: np.ndarray) -> None:
    """Adds to `totals` [D, F, 3] each field's number of distinct terms, Σ idf over those, and Σ (tf · idf)².

    `keys` are ascending, each (document · F + field) · HASHES + a term. `rows` are the terms' in `idf`.
    """
    end = 0
    for document in range(totals.shape[0]):
        for field in range(totals.shape[1]):
            while end < len(keys) and keys[end] >> TERM_BITS == document * totals.shape[1] + field:
                start = end
                while end < len(keys) and keys[end] == keys[start]:
                    end += 1
                weight = idf[rows[start], field]
                product = np.float32(end - start) * weight
                totals[document, field, 0] += _ONE
                totals[document, field, 1] += weight
                totals[document, field, 2] += product * product


@compiled
def _match(
    terms: np.ndarray,
    splits: np.ndarray,
    pairs: np.ndarray,
    pair_splits: np.ndarray,
    queries: tuple[np.ndarray, ...],
    saturation: np.ndarray,
) -> np.ndarray:
    """Returns the sums and maxima, [7, P, G]. The arguments are the arrays that `Matches` describes."""
    query_terms, query_splits, places, idf, sieve = queries
    documents, width = saturation.shape
    fields, longest = (len(splits) - 1) // documents, 1
    for document in range(documents):
        longest = max(longest, splits[(document + 1) * fields] - splits[document * fields])
    results = np.zeros((7, len(pairs), width), np.float32)
    # A row for each of a document's distinct terms, from 1 on, which `slots` finds. Row 0 stays empty.
    slots, own, entries = (
        np.empty(4 * longest, np.int64),
        np.empty(longest + 1, np.int64),
        np.empty(longest, np.int64),
    )
    counts, nearness = np.empty((longest + 1, width), np.float32), np.empty((longest + 1, width), np.float32)
    for document in range(documents):
        size, distinct = 1, 0
        while size < 2 * (splits[(document + 1) * fields] - splits[document * fields]):
            size *= 2
        for slot in range(size):
            slots[slot] = 0
        for field in range(fields):
            start = splits[document * fields + field]
            for index in range(start, splits[document * fields + field + 1]):
                if not sieve[_scrambled(terms[index]) & (_SIEVE - 1)]:
                    continue
                slot = _slot_of(terms[index], slots, size, own)
                if slots[slot] == 0:
                    slots[slot] = distinct = distinct + 1
                    own[distinct] = terms[index]
                    for other in range(width):
                        counts[distinct, other] = nearness[distinct, other] = 0
                row = slots[slot]
                near = _ONE / np.float32(index - start + 1) if counts[row, field] == 0 else _ONE - _ONE
                counts[row, field] += _ONE
                nearness[row, field] += near
                if width > fields:
                    counts[row, fields] += _ONE
                    nearness[row, fields] += near
        for pair in range(pair_splits[document], pair_splits[document + 1]):
            first, end = query_splits[pairs[pair]], query_splits[pairs[pair] + 1]
            is_long = end - first > max(8 * distinct, _FEW_TERMS)
            for step in range(
                _shared(own, distinct, query_terms, first, end, entries) if is_long else end - first
            ):
                entry = entries[step] if is_long else first + step
                row = slots[_slot_of(query_terms[entry], slots, size, own)]
                for field in range(width if row else 0):
                    count, weight = counts[row, field], idf[entry, field]
                    if count > 0:
                        results[_SHARED, pair, field] += _ONE
                        results[_IDF, pair, field] += weight
                        results[_BM25, pair, field] += weight * (
                            count / (count + saturation[document, field])
                        )
                        results[_PRODUCT, pair, field] += weight * weight * count
                        results[_NEARNESS, pair, field] = max(
                            results[_NEARNESS, pair, field], nearness[row, field]
                        )
                        results[_QUERY_NEARNESS, pair, field] = max(
                            results[_QUERY_NEARNESS, pair, field], _ONE / places[entry]
                        )
                        results[_QUERY_PLACE, pair, field] = max(
                            results[_QUERY_PLACE, pair, field], places[entry]
                        )
    return results


@helper
def _scrambled(term: np.ndarray) -> np.ndarray:
    """Mixes a term's high bits into its low ones, in which a trigram's middle letter has no part."""
    return (term ^ term >> 13) * 6_700_417 >> 19


@helper
def _slot_of(term: int, slots: np.ndarray, size: int, own: np.ndarray) -> int:
    """Returns the slot that has the term's row, or else the empty one where it belongs."""
    slot = _scrambled(term) & (size - 1)
    while slots[slot] and own[slots[slot]] != term:
        slot = (slot + 1) & (size - 1)
    return slot


@helper
def _shared(
    own: np.ndarray, distinct: int, terms: np.ndarray, first: int, end: int, entries: np.ndarray
) -> int:
    """Puts into `entries`, ascending, the indices in terms[first:end] of a document's. Returns how many.

    It is a binary search and a Shell sort. numba takes seconds to compile NumPy's.
    """
    count = 0
    for row in range(1, distinct + 1):
        low, high = first, end - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if terms[middle] < own[row] else (low, middle)
        entries[count] = low
        count += terms[low] == own[row]
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for index in range(gap, count):
            while index >= gap and entries[index - gap] > entries[index]:
                entries[index - gap], entries[index] = entries[index], entries[index - gap]
                index -= gap
    return count
