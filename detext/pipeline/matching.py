"""Finds the terms of queries in the fields of their documents.

Each distinct text is indexed once, and a pair then costs only a look-up for each term of the shorter one. So
a long document that many lists share is hardly dearer than a short one, and neither is a long query.

In the shapes, there are n texts with T terms, and R rows, each a query with a document of F fields.
"""

import functools
from typing import Any, NamedTuple

import tensorflow as tf

from detext.pipeline.batch import Packed
from detext.pipeline.ragged import sort_order
from detext.spec.signals import BM25_B, BM25_K1, HASHES

_FEW_TERMS = 256  # So many of a query's are always looked up.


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

    def find(self, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the places in `keys` of those that an entry has, and these entries."""
        nearest = tf.maximum(tf.searchsorted(self.keys, keys, "right") - 1, 0)
        found = tf.where(tf.gather(self.keys, nearest) == keys)[:, 0]
        return found, tf.gather(nearest, found)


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
        self._index, self._rows, count = index, rows, tf.size(rows.asked)
        probing, probes = _probes(index, rows)
        wanted = _columns(tf.cast(rows.read, tf.int64) * HASHES, probing)
        wanted += tf.gather(index.keys, probes) % HASHES
        # The places in [F, probes] where a field has the term, and the entries that it has there.
        self._found, self._entries = index.find(tf.reshape(wanted, [-1]))
        self._grid = tf.shape(wanted)
        counts = self._spread(tf.gather(index.counts.values, self._entries))
        self._hits = tf.where(counts)
        self._fields, probed = tf.unstack(tf.cast(self._hits, tf.int32), axis=1)
        self._counts, self._asked = tf.gather_nd(counts, self._hits), tf.gather(probes, probed)
        self._shape = (rows.read.shape[0] + rows.has_whole, count)
        self._cells = self._fields * count + tf.gather(probing, probed)
        # The number of distinct terms in the query, [R].
        self.query_lengths = tf.cast(tf.gather(index.counts.lengths, rows.asked), tf.float32)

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


def _probes(index: Index, rows: Rows) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the rows and the query's entries to look up: all, or of a long query its document's."""
    starts, lengths = index.counts.splits, index.counts.lengths
    asked, read = tf.gather(lengths, rows.asked), tf.gather(lengths, rows.read)
    is_long = tf.cast(asked > tf.maximum(tf.reduce_sum(read, 0), _FEW_TERMS), tf.int32)
    usual = Packed.counting(tf.gather(starts, rows.asked), asked * (1 - is_long))
    held = Packed.counting(tf.gather(starts, tf.reshape(rows.read, [-1])), tf.reshape(read * is_long, [-1]))
    holding = held.rows % tf.size(rows.asked)
    queries = tf.cast(tf.gather(rows.asked, holding), tf.int64)
    found, entries = index.find(queries * HASHES + tf.gather(index.keys, held.values) % HASHES)
    # Several fields of a document may have one term.
    pairs = tf.unique(tf.bitcast(tf.stack([tf.gather(holding, found), entries], 1), tf.int64)).y
    holding, entries = tf.unstack(tf.bitcast(pairs, tf.int32), axis=1)
    return tf.concat([usual.rows, holding], 0), tf.concat([usual.values, entries], 0)


def hashed(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, HASHES)


def distinct_terms(terms: Packed) -> Packed:
    """Returns each text's terms without their repeats."""
    index = Index(terms)
    return index.counts.with_values(index.keys % HASHES)


def _columns(matrix: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Returns these columns, in a fraction of the time that tf.gather takes along the last axis."""
    return tf.transpose(tf.gather(tf.transpose(matrix), indices))
