"""Finds the terms of queries in the fields of their documents.

Each distinct text is indexed once, and a pair then costs only a look-up for each of its query's terms. So a
long document that many lists share is hardly dearer than a short one.

In the shapes, there are n texts with T terms, and R rows, each a query with a document of F fields.
"""

import functools
from typing import Any, NamedTuple

import tensorflow as tf

from detext.pipeline.batch import Packed
from detext.pipeline.ragged import sort_order
from detext.spec.signals import BM25_B, BM25_K1, HASHES


class Texts(NamedTuple):
    """The part that each text plays. The queries come first."""

    queries: tf.Tensor  # How many they are.
    fields: tf.Tensor  # [n]: the field that each text is in; any for a query.


class Rows(NamedTuple):
    """The pairs to match, as indices of texts."""

    asked: tf.Tensor  # [R]: the query.
    read: tf.Tensor  # [F, R]: the document's fields.
    has_whole: bool  # Whether results have one more field, which is all the others as one text.

    def pooled(self, values: tf.Tensor) -> tf.Tensor:
        """Returns `values` [F, ...], followed by their sum if the whole document counts as a field."""
        return tf.concat([values, tf.reduce_sum(values, 0, keepdims=True)], 0) if self.has_whole else values

    def of_texts(self, values: tf.Tensor) -> tf.Tensor:
        """Returns for each row's fields their entries in `values` [n]."""
        return self.pooled(tf.cast(tf.gather(values, self.read), tf.float32))


class Index:
    """The E entries of the texts, for one kind of term. An entry is a distinct term of a text."""

    def __init__(self, terms: Packed) -> None:
        keys = tf.cast(terms.rows, tf.int64) * HASHES + terms.values
        order = sort_order(keys)
        keys = tf.gather(keys, order)
        is_bound = tf.pad(keys, [[0, 1]], constant_values=-1) - tf.pad(keys, [[1, 0]], constant_values=-2)
        bounds = tf.cast(tf.where(is_bound)[:, 0], tf.int32)
        starts, counts = bounds[:-1], tf.cast(bounds[1:] - bounds[:-1], tf.float32)
        self.lengths = terms.lengths  # [n]
        self.keys = tf.gather(keys, starts)  # [E], ascending: the text × HASHES + the term.
        self.counts = Packed(counts, tf.gather(terms.rows, starts), tf.searchsorted(starts, terms.splits))
        self.firsts = tf.gather(order, starts)  # [E]: where each first occurs among the T terms.


class WeightedIndex(Index):
    """An index with the IDFs of its entries, and their sums over each text."""

    def __init__(self, terms: Packed, texts: Texts, idf: tf.Tensor, rows: tf.Tensor) -> None:
        """`idf` is a table [V, F], and `rows` [T] has each term's row in it."""
        super().__init__(terms)
        entries, self._idf, self._rows = self.counts, idf, tf.gather(rows, self.firsts)
        # [E]: the position, from 1, at which each entry first occurs in its text.
        self.places = tf.cast(self.firsts - tf.gather(terms.splits, entries.rows) + 1, tf.float32)
        own = self._weights(tf.gather(texts.fields, entries.rows), self._rows)
        self.total_idf = entries.with_values(own).sums()  # [n]
        self.squared_norms = entries.with_values(tf.square(entries.values * own)).sums()  # [n]: of TF-IDF.
        asked = entries.with_values(self._rows).take(tf.range(texts.queries))
        # [queries, F] each: the sum of a query's IDFs in each field, and that of their squares.
        self.query_sums = [
            asked.with_values(tf.gather(idf, asked.values) ** power).sums() for power in (1, 2)
        ]

    def idf_in(self, fields: tf.Tensor, entries: tf.Tensor) -> tf.Tensor:
        return self._weights(fields, tf.gather(self._rows, entries))

    def _weights(self, fields: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.reshape(self._idf, [-1]), rows * self._idf.shape[1] + fields)


class Matches:
    """The join of queries and documents on one kind of term. Each result is [F, R].

    A hit is an entry of a row's query that one of its fields has. Most results need a `WeightedIndex`.
    """

    def __init__(self, index: Any, rows: Rows) -> None:
        self._index, self._rows, splits = index, rows, index.counts.splits
        probes = Packed.of(tf.ragged.range(*(tf.gather(splits, rows.asked + end) for end in (0, 1))))
        wanted = _columns(tf.cast(rows.read, tf.int64) * HASHES, probes.rows)
        wanted += tf.gather(index.keys, probes.values) % HASHES
        nearest = tf.maximum(tf.searchsorted(index.keys, tf.reshape(wanted, [-1]), "right") - 1, 0)
        # The places in [F, probes] where a field has the term, and the entries that it has there.
        self._found = tf.where(tf.gather(index.keys, nearest) == tf.reshape(wanted, [-1]))[:, 0]
        self._entries, self._grid = tf.gather(nearest, self._found), tf.shape(wanted)
        counts = self._spread(tf.gather(index.counts.values, self._entries))
        self._hits = tf.where(counts)
        self._fields, probed = tf.unstack(tf.cast(self._hits, tf.int32), axis=1)
        self._counts, self._asked = tf.gather_nd(counts, self._hits), tf.gather(probes.values, probed)
        self._shape = (rows.read.shape[0] + rows.has_whole, probes.nrows)
        self._cells = self._fields * probes.nrows + tf.gather(probes.rows, probed)
        # The number of distinct terms in the query, [R].
        self.query_lengths = tf.cast(probes.lengths, tf.float32)

    @functools.cached_property
    def lengths(self) -> tf.Tensor:
        """The number of terms in each field."""
        return self._rows.of_texts(self._index.lengths)

    @functools.cached_property
    def total_idf(self) -> tf.Tensor:
        """The sum of the IDFs of the query's distinct terms."""
        return self._query_sums(power=1)

    def overlap(self) -> tf.Tensor:
        """The share of the query's distinct terms that the field has."""
        return tf.math.divide_no_nan(self._shared, self.query_lengths)

    def idf_overlap(self) -> tf.Tensor:
        """The same share, with each term weighted by its IDF."""
        return tf.math.divide_no_nan(self._shared_idf, self.total_idf)

    def coverage(self) -> tf.Tensor:
        """The share of the field's distinct terms that the query has."""
        return tf.math.divide_no_nan(self._shared, self._rows.of_texts(self._index.counts.lengths))

    def idf_coverage(self) -> tf.Tensor:
        """The same share, with each term weighted by its IDF."""
        return tf.math.divide_no_nan(self._shared_idf, self._rows.of_texts(self._index.total_idf))

    def bm25(self, mean_lengths: tf.Tensor) -> tf.Tensor:
        """BM25, given each field's mean length [F, 1]."""
        saturation = BM25_K1 * (1 - BM25_B + BM25_B * self.lengths / mean_lengths)
        saturated = self._counts / (self._counts + tf.gather(tf.reshape(saturation, [-1]), self._cells))
        return self._sums(self._weights * saturated) * (BM25_K1 + 1)

    def cosine(self) -> tf.Tensor:
        """The cosine of the TF-IDF vectors, with each of the query's terms counted once."""
        norms = self._rows.of_texts(self._index.squared_norms)
        products = self._sums(tf.square(self._weights) * self._counts)
        return tf.math.divide_no_nan(products, tf.sqrt(norms * self._query_sums(power=2)))

    def first_match(self) -> tf.Tensor:
        """1 / the position, from 1, of the field's first matching term; 0 without one."""
        nearness = self._spread(1 / tf.gather(self._index.places, self._entries))
        return self._maxima(tf.gather_nd(nearness, self._hits))

    def query_start(self) -> tf.Tensor:
        """1 / the position, from 1, of the query's first matching term; 0 without one."""
        return self._maxima(1 / tf.gather(self._index.places, self._asked))

    def query_end(self) -> tf.Tensor:
        """The share of the query that reaches up to its last matching term."""
        lengths = tf.cast(tf.gather(self._index.lengths, self._rows.asked), tf.float32)
        return tf.math.divide_no_nan(self._maxima(tf.gather(self._index.places, self._asked)), lengths)

    @functools.cached_property
    def _shared(self) -> tf.Tensor:
        return self._sums(tf.ones_like(self._counts))

    @functools.cached_property
    def _shared_idf(self) -> tf.Tensor:
        return self._sums(self._weights)

    @functools.cached_property
    def _weights(self) -> tf.Tensor:
        """The IDF of each hit's term in its field."""
        return self._index.idf_in(self._fields, self._asked)

    def _query_sums(self, power: int) -> tf.Tensor:
        return tf.transpose(tf.gather(self._index.query_sums[power - 1], self._rows.asked))

    def _spread(self, values: tf.Tensor) -> tf.Tensor:
        """Lays out a value for each entry that was found as [F, probes], with 0 where none was."""
        flat = tf.math.unsorted_segment_sum(values, self._found, tf.reduce_prod(self._grid))
        return self._rows.pooled(tf.reshape(flat, self._grid))

    def _maxima(self, values: tf.Tensor) -> tf.Tensor:
        """Returns the highest value of a hit in each row and field, or else 0."""
        best = tf.math.unsorted_segment_max(values, self._cells, self._shape[0] * self._shape[1])
        return tf.maximum(tf.reshape(best, self._shape), 0.0)

    def _sums(self, values: tf.Tensor) -> tf.Tensor:
        """Sums a value of each hit over each row and field."""
        sums = tf.math.unsorted_segment_sum(values, self._cells, self._shape[0] * self._shape[1])
        return tf.reshape(sums, self._shape)


def hashed(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, HASHES)


def distinct_terms(terms: Packed) -> Packed:
    """Returns each text's terms without their repeats."""
    index = Index(terms)
    return index.counts.with_values(index.keys % HASHES)


def _columns(matrix: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Returns these columns, in a fraction of the time that tf.gather takes along the last axis."""
    return tf.transpose(tf.gather(tf.transpose(matrix), indices))
