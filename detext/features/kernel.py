"""The compiled loops of the match signals.

A document is put into a hash table once. Each of its queries then costs a look-up for each term of the
shorter of the two. In the shapes, P pairs have D distinct documents of F fields. Results have G fields:
those F and, from feature version 3 on, all of them as one text. To `match`, each kind of term has
documents, queries and pairs of its own.
"""

from typing import Any, NamedTuple

import numpy as np

from detext.compiled import compiled, helper

_SIEVE = 1 << 16
_FEW_TERMS = 256  # So many of a query's are always looked up.
_ZERO, _ONE = np.float32(0), np.float32(1)


class Shared(NamedTuple):
    """What `match` gathers over the distinct terms that a query shares with a field, each float32 [P, G]."""

    terms: np.ndarray  # Σ 1
    idf: np.ndarray  # Σ idf
    saturated: np.ndarray  # Σ idf · tf / (tf + the field's saturation)
    product: np.ndarray  # Σ idf² · tf
    nearness: np.ndarray  # max 1 / the position in the field. The whole document sums its fields' first.
    query_nearness: np.ndarray  # max 1 / the position in the query
    query_position: np.ndarray  # max position in the query


def sieve_of(terms: np.ndarray) -> np.ndarray:
    """Returns a filter that all these terms pass. Most terms of a document are in no query, and fail it."""
    sieve = np.zeros(_SIEVE, bool)
    sieve[_scrambled(terms) & (_SIEVE - 1)] = True
    return sieve


@compiled
def match(
    terms: np.ndarray,
    bounds: np.ndarray,
    pairs: np.ndarray,
    pair_splits: np.ndarray,
    queries: tuple[np.ndarray, ...],
    saturation: np.ndarray,
) -> np.ndarray:
    """Returns the arrays of `Shared`, [7, P, G].

    `terms` and `bounds` [D, F + 1] are the documents' fields. `pairs` [P] and `pair_splits` [D + 1] are each
    document's queries, as indices in `QueryIndex.arrays`. `saturation` [D, G] is that of BM25.
    """
    query_terms, query_splits, positions, idf_rows, idf, sieve = queries
    documents, width = saturation.shape
    most = 1
    for document in range(documents):
        most = max(most, bounds[document, -1] - bounds[document, 0] + 1)
    results = np.zeros((7, len(pairs), width), np.float32)
    # A document has a row for each distinct term, from 1 on, which `slots` finds. A hit is a shared term.
    slots, own = np.empty(4 * most, np.int32), np.empty(most, np.int64)
    counts, nearness = np.empty((most, width), np.float32), np.empty((most, width), np.float32)
    hit_entries, hit_rows = np.empty(most, np.int64), np.empty(most, np.int64)
    for document in range(documents):
        size, distinct = _index(terms, bounds[document], sieve, slots, own, counts, nearness)
        for pair in range(pair_splits[document], pair_splits[document + 1] if distinct else 0):
            first, end = query_splits[pairs[pair]], query_splits[pairs[pair] + 1]
            probes, hits = end - first, 0
            is_long = probes > max(8 * distinct, _FEW_TERMS)
            if is_long:
                probes = _shared_entries(own, distinct, query_terms, first, end, hit_entries)
            for probe in range(probes):
                entry = hit_entries[hits] = hit_entries[probe] if is_long else first + probe
                hit_rows[hits] = slots[_slot_of(query_terms[entry], slots, size, own)]
                hits += hit_rows[hits] > 0
            for field in range(width if hits else 0):
                shared = total = saturated = product = nearest = query_nearest = furthest = _ZERO
                for hit in range(hits):
                    row, entry = hit_rows[hit], hit_entries[hit]
                    count, weight = counts[row, field], idf[idf_rows[entry], field]
                    has = min(count, _ONE)  # A factor, since a branch would be mispredicted half the time.
                    shared += has
                    total += has * weight
                    saturated += weight * (count / (count + saturation[document, field]))
                    product += weight * weight * count
                    nearest = max(nearest, nearness[row, field])
                    query_nearest = max(query_nearest, has / positions[entry])
                    furthest = max(furthest, has * positions[entry])
                values = shared, total, saturated, product, nearest, query_nearest, furthest
                for number, value in enumerate(values):
                    results[number, pair, field] = value
    return results


@compiled
def sum_fields(
    keys: np.ndarray, splits: np.ndarray, rows: np.ndarray, idf: np.ndarray, totals: np.ndarray, kind: int
) -> None:
    """Fills `totals[:, kind]` [D, G, 3]: a field's number of distinct terms, their Σ idf, and Σ (tf · idf)².

    `keys` ascend within each field, whose `splits` are [D · F + 1]. `rows` are the terms' in `idf`.
    """
    fields = (len(splits) - 1) // len(totals)
    for text in range(len(splits) - 1):
        document, field = divmod(text, fields)
        distinct = total = squares = count = _ZERO
        last = splits[text + 1] - 1
        for index in range(splits[text], last + 1):
            is_last = np.float32((index == last) | (keys[index] != keys[min(index + 1, last)]))
            weight, count = is_last * idf[rows[index], field], count + _ONE
            product = count * weight
            distinct, total, squares = distinct + is_last, total + weight, squares + product * product
            count *= _ONE - is_last
        for number, value in enumerate((distinct, total, squares)):
            totals[document, kind, field, number] = value
            if totals.shape[2] > fields:  # The whole document has the sum of its fields'.
                before = totals[document, kind, fields, number] if field else _ZERO
                totals[document, kind, fields, number] = before + value


@helper
def _index(
    terms: np.ndarray,
    bounds: np.ndarray,
    sieve: np.ndarray,
    slots: np.ndarray,
    own: np.ndarray,
    counts: np.ndarray,
    nearness: np.ndarray,
) -> tuple[int, int]:
    """Fills the last four arrays for one document. Returns the number of slots and of rows that it uses."""
    size, distinct, fields = 1, 0, len(bounds) - 1
    while size < 2 * (bounds[fields] - bounds[0]):
        size *= 2
    for slot in range(size):
        slots[slot] = 0
    for field in range(fields):
        for index in range(bounds[field], bounds[field + 1]):
            if not sieve[_scrambled(terms[index]) & (_SIEVE - 1)]:
                continue
            slot = _slot_of(terms[index], slots, size, own)
            if slots[slot] == 0:
                slots[slot] = distinct = distinct + 1
                own[distinct] = terms[index]
                for other in range(counts.shape[1]):
                    counts[distinct, other] = nearness[distinct, other] = _ZERO
            row = slots[slot]
            near = _ZERO if counts[row, field] else _ONE / np.float32(index - bounds[field] + 1)
            counts[row, field] += _ONE
            nearness[row, field] += near
            if counts.shape[1] > fields:
                counts[row, fields] += _ONE
                nearness[row, fields] += near
    return size, distinct


@helper
def _scrambled(term: Any) -> Any:
    """Mixes a term's high bits into its low ones, in which a trigram's middle letter has no part."""
    return (term ^ term >> 13) * 6_700_417 >> 19


@helper
def _slot_of(term: int, slots: np.ndarray, size: int, own: np.ndarray) -> int:
    """Returns the slot that has the term's row, or else the empty one where it belongs."""
    slot: int = _scrambled(term) & (size - 1)
    while slots[slot] and own[slots[slot]] != term:
        slot = (slot + 1) & (size - 1)
    return slot


@helper
def _shared_entries(
    own: np.ndarray, distinct: int, terms: np.ndarray, first: int, end: int, entries: np.ndarray
) -> int:
    """Puts into `entries`, ascending, where terms[first:end] has a document's `own`. Returns their number.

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
