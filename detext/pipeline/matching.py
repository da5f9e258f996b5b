"""Finds the terms of queries in the fields of their documents.

Each distinct text is indexed once, and a pair then costs only a look-up for each of its query's terms. So a
long document that many lists share is hardly dearer than a short one.

In the shapes, there are n texts with T terms, and R rows, each a query with a document of F fields.
"""

import functools
from typing import NamedTuple

import tensorflow as tf

from detext.pipeline.batch import Packed
from detext.pipeline.ragged import sort_order
from detext.spec.signals import BM25_B, BM25_K1, HASHES


class Rows(NamedTuple):
    """The pairs to match, as indices of texts."""

    asked: tf.Tensor  # [R]: the query.
    read: tf.Tensor  # [F, R]: the document's fields.
    fields: tf.Tensor  # [n]: the field that each text is in; any for a query.
    has_whole: bool  # Whether results have one more field, which is all the others as one text.

    def pooled(self, values: tf.Tensor) -> tf.Tensor:
        """Returns `values` [F, ...], followed by their sum if the whole document counts as a field."""
        return tf.concat([values, tf.reduce_sum(values, 0, keepdims=True)], 0) if self.has_whole else values

    def of_texts(self, values: tf.Tensor) -> tf.Tensor:
        """Returns for each row's fields their entries in `values` [n]."""
        return self.pooled(tf.gather(tf.cast(values, tf.float32), self.read))


class Matches:
    """The join of queries and documents on one kind of term. Each result is [F, R].

    An entry is a distinct term of a text. A hit is an entry of a row's query that one of its fields has.
    """

    def __init__(self, terms: Packed, rows: Rows, idf: tuple[tf.Tensor, tf.Tensor] | None = None) -> None:
        """`idf` is a table [V, F] with the row in it of each of the terms, [T]. Only some results need it."""
        self._terms, self._rows = terms, rows
        keys, self._entries, self._firsts = _index(terms)
        probes = self._entries.with_values(tf.range(tf.size(keys))).take(rows.asked)
        wanted = tf.cast(_columns(rows.read, probes.rows), tf.int64) * HASHES
        wanted += tf.gather(keys, probes.values) % HASHES
        self._found = _search(wanted, keys)  # [F, probes]
        counts = rows.pooled(self._of_found(self._entries.values))
        hits = tf.where(counts > 0)
        self._fields, probed = tf.unstack(tf.cast(hits, tf.int32), axis=1)
        self._hits, self._counts = hits, tf.gather_nd(counts, hits)
        self._asked = tf.gather(probes.values, probed)
        self._shape = (counts.shape[0], probes.nrows)
        self._cells = self._fields * probes.nrows + tf.gather(probes.rows, probed)
        self._idf = idf and (idf[0], tf.gather(idf[1], self._firsts))

    @functools.cached_property
    def lengths(self) -> tf.Tensor:
        """The number of terms in each field."""
        return self._rows.of_texts(self._terms.lengths)

    @functools.cached_property
    def query_lengths(self) -> tf.Tensor:
        """The number of distinct terms in the query, [R]."""
        return tf.gather(tf.cast(self._entries.lengths, tf.float32), self._rows.asked)

    @functools.cached_property
    def total_idf(self) -> tf.Tensor:
        """The sum of the IDFs of the query's distinct terms."""
        return self._query_sums(power=1)

    def overlap(self) -> tf.Tensor:
        """The share of the query's distinct terms that the field has."""
        return tf.math.divide_no_nan(self._shared, self.query_lengths)

    def idf_overlap(self) -> tf.Tensor:
        """The same share, with each term weighted by its IDF."""
        return tf.math.divide_no_nan(self._sums(self._weights), self.total_idf)

    def coverage(self) -> tf.Tensor:
        """The share of the field's distinct terms that the query has."""
        return tf.math.divide_no_nan(self._shared, self._rows.of_texts(self._entries.lengths))

    def idf_coverage(self) -> tf.Tensor:
        """The same share, with each term weighted by its IDF."""
        totals = self._rows.of_texts(self._entries.with_values(self._own_weights).sums())
        return tf.math.divide_no_nan(self._sums(self._weights), totals)

    def bm25(self, mean_lengths: tf.Tensor) -> tf.Tensor:
        """BM25, given each field's mean length [F, 1]."""
        saturation = BM25_K1 * (1 - BM25_B + BM25_B * self.lengths / mean_lengths)
        saturated = self._counts / (self._counts + tf.gather(tf.reshape(saturation, [-1]), self._cells))
        return self._sums(self._weights * saturated) * (BM25_K1 + 1)

    def cosine(self) -> tf.Tensor:
        """The cosine of the TF-IDF vectors, with each of the query's terms counted once."""
        entries, own = self._entries, self._own_weights
        norms = self._rows.of_texts(entries.with_values(tf.square(entries.values * own)).sums())
        products = self._sums(tf.square(self._weights) * self._counts)
        return tf.math.divide_no_nan(products, tf.sqrt(norms * self._query_sums(power=2)))

    def first_match(self) -> tf.Tensor:
        """1 / the position, from 1, of the field's first matching term; 0 without one."""
        return self._maxima(tf.gather_nd(self._rows.pooled(self._of_found(1 / self._places)), self._hits))

    def query_start(self) -> tf.Tensor:
        """1 / the position, from 1, of the query's first matching term; 0 without one."""
        return self._maxima(1 / tf.gather(self._places, self._asked))

    def query_end(self) -> tf.Tensor:
        """The share of the query that reaches up to its last matching term."""
        shares = self._places / tf.cast(tf.gather(self._terms.lengths, self._entries.rows), tf.float32)
        return self._maxima(tf.gather(shares, self._asked))

    @functools.cached_property
    def _places(self) -> tf.Tensor:
        """The position, from 1, at which each entry first occurs in its text."""
        return tf.cast(tf.gather(self._terms.positions, self._firsts) + 1, tf.float32)

    @functools.cached_property
    def _own_weights(self) -> tf.Tensor:
        """The IDF of each entry in its own text's field."""
        texts = self._entries.rows
        return self._idf_in(tf.gather(self._rows.fields, texts), tf.range(tf.size(texts)))

    @functools.cached_property
    def _shared(self) -> tf.Tensor:
        return self._sums(tf.ones_like(self._counts))

    @functools.cached_property
    def _weights(self) -> tf.Tensor:
        """The IDF of each hit's term in its field."""
        return self._idf_in(self._fields, self._asked)

    def _idf_in(self, fields: tf.Tensor, entries: tf.Tensor) -> tf.Tensor:
        assert self._idf
        table, places = self._idf
        return tf.gather(tf.reshape(table, [-1]), tf.gather(places, entries) * table.shape[1] + fields)

    def _query_sums(self, power: int) -> tf.Tensor:
        """Returns the sum of a power of the IDFs of the query's distinct terms, once for each query."""
        assert self._idf
        table, places = self._idf
        queries, rows = self._queries
        terms = self._entries.with_values(places).take(queries)
        return tf.transpose(
            tf.gather(terms.with_values(tf.gather(table, terms.values) ** power).sums(), rows)
        )

    @functools.cached_property
    def _queries(self) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.unique(self._rows.asked)

    def _of_found(self, values: tf.Tensor) -> tf.Tensor:
        """Returns the value of the entry that each probe found in each field, or else 0."""
        return tf.gather(tf.pad(values, [[1, 0]]), self._found)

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
    keys, entries, _ = _index(terms)
    return entries.with_values(keys % HASHES)


def _index(terms: Packed) -> tuple[tf.Tensor, Packed, tf.Tensor]:
    """Returns the entries' ascending keys, their counts text by text, and the first token of each."""
    keys = tf.cast(terms.rows, tf.int64) * HASHES + terms.values
    order = sort_order(keys)
    keys = tf.gather(keys, order)
    is_bound = tf.pad(keys, [[0, 1]], constant_values=-1) - tf.pad(keys, [[1, 0]], constant_values=-2)
    bounds = tf.cast(tf.where(is_bound)[:, 0], tf.int32)
    starts, counts = bounds[:-1], tf.cast(bounds[1:] - bounds[:-1], tf.float32)
    entries = Packed(counts, tf.gather(terms.rows, starts), tf.searchsorted(starts, terms.splits))
    return tf.gather(keys, starts), entries, tf.gather(order, starts)


def _columns(matrix: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Returns these columns, in a fraction of the time that tf.gather takes along the last axis."""
    return tf.transpose(tf.gather(tf.transpose(matrix), indices))


def _search(wanted: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Returns 1 + the index of each of `wanted` among the ascending `keys`, or else 0."""
    places = tf.reshape(tf.searchsorted(keys, tf.reshape(wanted, [-1]), "right"), tf.shape(wanted))
    return places * tf.cast(tf.gather(tf.pad(keys, [[1, 0]]), places) == wanted, tf.int32)
