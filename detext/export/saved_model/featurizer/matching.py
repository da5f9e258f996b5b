"""Finds the terms of queries in the fields of their documents.

Each distinct text is indexed once, and a pair then costs only a look-up for each term of the shorter one. So
a long document that many lists share is hardly dearer than a short one, and neither is a long query.

In the shapes, n texts have T terms of K kinds, and there are R pairs of a query and a document of F fields.
"""

from typing import NamedTuple

import tensorflow as tf

from detext.export.saved_model.featurizer.lookup import lower_bounds
from detext.pipeline.batch import Packed
from detext.pipeline.ragged import sort_order
from detext.spec.signals import BM25_B, BM25_K1, HASHES

_FEW_TERMS = 256  # So many of a query's are always looked up.
_LAST_KEY = 2**63 - 1


class Terms(NamedTuple):
    """The terms of bags, [T] each. Bag k·n + i has text i's terms of kind k."""

    bags: tf.Tensor
    hashes: tf.Tensor  # Below HASHES.
    idf_rows: tf.Tensor
    positions: tf.Tensor  # In the text, from 1.


class Index:
    """The E entries of the bags. An entry is a distinct term of a bag."""

    def __init__(self, terms: Terms, fields: tf.Tensor, idf: tf.Tensor) -> None:
        """`fields` [K·n] is each bag's field, negative for a query's. `idf` is a table [V, F]."""
        keys, bag_count = tf.cast(terms.bags, tf.int64) * HASHES + terms.hashes, tf.size(fields)
        order = sort_order(keys)
        keys = tf.pad(tf.gather(keys, order), [[0, 1]], constant_values=_LAST_KEY)
        is_new = tf.concat([[True], keys[1:] != keys[:-1]], 0)
        bounds = tf.cast(tf.squeeze(tf.where(is_new), 1), tf.int32)
        starts = bounds[:-1]
        # [E + 1], ascending: the bag × HASHES + the term. The last one ends every search.
        self.keys, self.counts = tf.gather(keys, bounds), tf.cast(bounds[1:] - starts, tf.float32)
        self._firsts, self._positions = tf.gather(order, starts), terms.positions
        bags, self._idf_rows = tf.gather(terms.bags, self._firsts), tf.gather(terms.idf_rows, self._firsts)
        self._width, self._flat_idf = idf.shape[1], tf.reshape(idf, [-1])
        splits = lower_bounds(bags, tf.range(bag_count + 1))
        self.starts = splits[:-1]  # [bags]: each one's first entry, and then their number.
        self.sizes = splits[1:] - self.starts

        own_fields = tf.gather(fields, bags)
        weights = self._weights(tf.maximum(own_fields, 0), self._idf_rows)
        summed = self.counts, weights, tf.square(self.counts * weights)
        sums = [tf.math.unsorted_segment_sum(values, bags, bag_count) for values in summed]
        # [bags, 4]: the distinct terms, all terms, the sum of the IDFs, and the squared norm of TF-IDF.
        self.sums = tf.stack([tf.cast(self.sizes, tf.float32), *sums], 1)
        of_queries = tf.squeeze(tf.where(own_fields < 0), 1)
        by_field = tf.gather(idf, tf.gather(self._idf_rows, of_queries))
        # [bags, 2, F]: the sum of a query's IDFs in each field, and that of their squares.
        self.query_sums = tf.math.unsorted_segment_sum(
            tf.stack([by_field, tf.square(by_field)], 1), tf.gather(bags, of_queries), bag_count
        )

    def find(self, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the places in `keys` of those that an entry has, and these entries."""
        nearest = lower_bounds(self.keys, keys)
        places = tf.squeeze(tf.where(tf.gather(self.keys, nearest) == keys), 1)
        return places, tf.gather(nearest, places)

    def hashes(self, entries: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.keys, entries) % HASHES

    def positions(self, entries: tf.Tensor) -> tf.Tensor:
        """Returns where each entry first occurs in its text."""
        return tf.cast(tf.gather(self._positions, tf.gather(self._firsts, entries)), tf.float32)

    def idf(self, fields: tf.Tensor, entries: tf.Tensor) -> tf.Tensor:
        """Returns the IDF of each entry's term in a field."""
        return self._weights(fields, tf.gather(self._idf_rows, entries))

    def _weights(self, fields: tf.Tensor, idf_rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._flat_idf, idf_rows * self._width + fields)


class Matches(NamedTuple):
    """How well the pairs match. Each is [R, K, F], or broadcasts to that."""

    query_terms: tf.Tensor  # The number of the query's distinct terms.
    query_idf: tf.Tensor  # The sum of their IDFs.
    length: tf.Tensor  # (The field's terms + 1) / (their mean + 1).
    overlap: tf.Tensor  # The share of the query's distinct terms that the field has.
    idf_overlap: tf.Tensor  # The same, with each term weighted by its IDF.
    coverage: tf.Tensor  # The share of the field's distinct terms that the query has.
    idf_coverage: tf.Tensor
    bm25: tf.Tensor
    relative_bm25: tf.Tensor  # BM25 / query_idf
    cosine: tf.Tensor  # Of the TF-IDF vectors, with each of the query's terms counted once.
    first_match: tf.Tensor  # 1 / the position of the field's first matching term; 0 without one.
    query_start: tf.Tensor  # 1 / the position of the query's first matching term; 0 without one.
    query_end: tf.Tensor  # The share of the query that reaches up to its last matching term.


def match(index: Index, queries: tf.Tensor, documents: tf.Tensor, mean_lengths: tf.Tensor) -> Matches:
    """Joins the bags `queries` [R, K] with the bags `documents` [R, K, columns].

    `mean_lengths` is [K, F]. If F is more than the columns, the last field is all of them as one text.
    """
    (kinds, fields), columns = mean_lengths.shape, documents.shape[2]

    def with_whole(values: tf.Tensor, axis: int) -> tf.Tensor:
        return tf.concat([values, tf.reduce_sum(values, axis, True)], axis) if fields > columns else values

    terms, lengths, total_idf, norms = tf.unstack(with_whole(tf.gather(index.sums, documents), 2), axis=3)
    query_terms, query_length, _, _ = tf.split(tf.gather(index.sums, queries), 4, 2)
    query_idf, query_norms = tf.unstack(tf.gather(index.query_sums, queries), axis=2)

    # A probe is an entry of a query, and a hit is a probe with a field that has its term.
    queries, documents = tf.reshape(queries, [-1]), tf.reshape(documents, [-1, columns])
    owners, probes = _probes(index, queries, documents)
    keys = tf.gather(tf.cast(documents, tf.int64) * HASHES, owners) + tf.expand_dims(index.hashes(probes), 1)
    places, entries = index.find(tf.reshape(keys, [-1]))

    def by_field(values: tf.Tensor) -> tf.Tensor:
        grid = tf.reshape(tf.math.unsorted_segment_sum(values, places, tf.size(keys)), [-1, columns])
        return tf.reshape(with_whole(grid, 1), [-1])

    counts = by_field(tf.gather(index.counts, entries))
    hits = tf.cast(tf.squeeze(tf.where(counts), 1), tf.int32)
    hit_probes, hit_fields = hits // fields, hits % fields
    cells, cell_count = tf.gather(owners, hit_probes) * fields + hit_fields, tf.size(lengths)
    counts, query_entries = tf.gather(counts, hits), tf.gather(probes, hit_probes)
    weights, positions = index.idf(hit_fields, query_entries), index.positions(query_entries)
    nearness = tf.gather(by_field(1 / index.positions(entries)), hits)
    saturation = tf.gather(tf.reshape(BM25_K1 * (1 - BM25_B + BM25_B * lengths / mean_lengths), [-1]), cells)

    def by_pair(values: tf.Tensor) -> list[tf.Tensor]:
        return list(tf.unstack(tf.reshape(values, [-1, kinds, fields, values.shape[1]]), axis=3))

    saturated, products = weights * (counts / (counts + saturation)), tf.square(weights) * counts
    summed = tf.stack([tf.ones_like(counts), weights, saturated, products], 1)
    shared, shared_idf, bm25, dot = by_pair(tf.math.unsorted_segment_sum(summed, cells, cell_count))
    maxima = tf.math.unsorted_segment_max(
        tf.stack([nearness, 1 / positions, positions], 1), cells, cell_count
    )
    first_match, query_start, last_position = by_pair(tf.nn.relu(maxima))
    share, bm25 = tf.math.divide_no_nan, bm25 * (BM25_K1 + 1)
    return Matches(
        query_terms=query_terms,
        query_idf=query_idf,
        length=(lengths + 1) / (mean_lengths + 1),
        overlap=share(shared, query_terms),
        idf_overlap=share(shared_idf, query_idf),
        coverage=share(shared, terms),
        idf_coverage=share(shared_idf, total_idf),
        bm25=bm25,
        relative_bm25=share(bm25, query_idf),
        cosine=share(dot, tf.sqrt(norms * query_norms)),
        first_match=first_match,
        query_start=query_start,
        query_end=share(last_position, query_length),
    )


def _probes(index: Index, queries: tf.Tensor, documents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the query's entries to look up, after their rows: all, or of a long query its document's."""
    query_sizes, field_sizes = tf.gather(index.sizes, queries), tf.gather(index.sizes, documents)
    is_long = tf.cast(query_sizes > tf.maximum(tf.reduce_sum(field_sizes, 1), _FEW_TERMS), tf.int32)
    usual = Packed.counting(tf.gather(index.starts, queries), query_sizes * (1 - is_long))
    field_sizes = tf.reshape(field_sizes * tf.expand_dims(is_long, 1), [-1])
    of_fields = Packed.counting(tf.gather(index.starts, tf.reshape(documents, [-1])), field_sizes)
    rows = of_fields.rows // documents.shape[1]
    keys = tf.cast(tf.gather(queries, rows), tf.int64) * HASHES + index.hashes(of_fields.values)
    places, entries = index.find(keys)
    # Several fields of a document may have one term.
    pairs = tf.unique(tf.bitcast(tf.stack([tf.gather(rows, places), entries], 1), tf.int64)).y
    rows, entries = tf.unstack(tf.bitcast(pairs, tf.int32), axis=1)
    return tf.concat([usual.rows, rows], 0), tf.concat([usual.values, entries], 0)


def hashed(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, HASHES)
