"""The `lexical` interaction: exact-match signals between a query or user field and a document field.

They need no training to be useful, which is what lets a small data set beat BM25. Words are compared
as strings, so a word that training never saw matches like any other.

In the shapes, a batch has B lists and N documents.
"""

import itertools
from typing import NamedTuple

import tensorflow as tf

from detext.pipeline.batch import Packed
from detext.pipeline.tokenizers.words import lookup_table
from detext.spec.vocabularies import Corpus

# The signals of one pair of fields, in the order of their columns.
SIGNALS = (
    "overlap",  # The share of the query's distinct words that the document has.
    "idf_overlap",  # The same share, with each word weighted by its IDF.
    "stem_overlap",  # The IDF-weighted share of stems, which are the first characters of words.
    "bigram_overlap",  # The share of the query's distinct pairs of adjacent words.
    "bm25",  # log(1 + BM25)
    "relative_bm25",  # BM25 / the sum of the IDFs of the query's distinct words.
    "first_match",  # 1 / the position, from 1, of the document's first matching word; 0 without one.
    "length",  # log((the document's words + 1) / (the field's mean length + 1))
)

_HASHES = 1 << 40
_STEM_CHARACTERS = 4
_BM25_K1, _BM25_B = 1.2, 0.75


class Terms(NamedTuple):
    """A field's words in the three forms that are matched, as hashes."""

    words: Packed
    stems: Packed
    bigrams: Packed  # Only `values` and `rows` are valid: `splits` is that of the words.

    @classmethod
    def of(cls, words: Packed) -> "Terms":
        hashes = tf.strings.to_hash_bucket_fast(words.values, _HASHES)
        stems = tf.strings.substr(words.values, 0, _STEM_CHARACTERS, unit="UTF8_CHAR")
        within_text = words.rows[1:] == words.rows[:-1]
        bigrams = (hashes[:-1] * 1_000_003 + hashes[1:]) % _HASHES
        return cls(
            words.with_values(hashes),
            words.with_values(tf.strings.to_hash_bucket_fast(stems, _HASHES)),
            Packed(bigrams[within_text], words.rows[1:][within_text], words.splits),
        )


class _Matches:
    """Joins the terms of B queries with those of their N documents, in time linear in the tokens."""

    def __init__(self, query: Packed, docs: Packed, lists: tf.Tensor) -> None:
        def keys(terms: Packed, owners: tf.Tensor) -> tf.Tensor:
            return tf.cast(owners, tf.int64) * _HASHES + terms.values

        # tf.unique numbers keys as they first appear, so a query's terms get the lowest numbers.
        query_keys = keys(query, query.rows)
        _, numbers = tf.unique(tf.concat([query_keys, keys(docs, tf.gather(lists, docs.rows))], 0))
        in_query, in_docs = tf.split(numbers, [tf.size(query_keys), -1])
        terms = tf.reduce_max(tf.concat([[0], in_query + 1], 0))
        self._term_tokens = tf.math.unsorted_segment_min(tf.range(tf.size(in_query)), in_query, terms)
        self.doc_tokens = tf.where(in_docs < terms)[:, 0]  # The document tokens that match.
        stride = tf.cast(terms + 1, tf.int64)
        owners = tf.cast(tf.gather(docs.rows, self.doc_tokens), tf.int64)
        pairs, _, counts = tf.unique_with_counts(
            owners * stride + tf.cast(tf.gather(in_docs, self.doc_tokens), tf.int64)
        )
        # One entry for each term that a document shares with its query.
        self.docs, self._terms, self.counts = pairs // stride, pairs % stride, tf.cast(counts, tf.float32)
        self._query, self._lists = query, lists

    def sums(self, weights: tf.Tensor, factors: tf.Tensor | float = 1.0) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns two sums of `weights`, which has a value for each query token. Both are [N].

        The first is over the query's distinct terms that the document has, each times its entry in
        `factors`. The second is over all the query's distinct terms.
        """
        weights = tf.gather(weights, self._term_tokens)
        found = tf.math.unsorted_segment_sum(
            tf.gather(weights, self._terms) * factors, self.docs, tf.size(self._lists)
        )
        total = tf.math.unsorted_segment_sum(
            weights, tf.gather(self._query.rows, self._term_tokens), self._query.nrows
        )
        return found, tf.gather(total, self._lists)

    def share(self, weights: tf.Tensor | None = None) -> tf.Tensor:
        """Returns the share of its query's distinct terms that each document has, [N], by `weights`."""
        return tf.math.divide_no_nan(
            *self.sums(tf.ones(tf.shape(self._query.rows)) if weights is None else weights)
        )


class Lexical(tf.Module):
    """Computes the `SIGNALS` for each pair of a query or user field and a document field."""

    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        idf = tf.constant([corpus.idf(frequency) for frequency in corpus.frequencies.values()], tf.float32)
        self._idf = lookup_table(list(corpus.frequencies), idf, corpus.idf(0))
        self._mean_length = corpus.mean_lengths.__getitem__

    def __call__(self, queries: list[Packed], docs: dict[str, Packed], lists: tf.Tensor) -> tf.Tensor:
        """Returns the signals, [N, pairs of fields × len(SIGNALS)].

        `queries` has the words of each query or user field, B texts each, and `docs` those of each document
        field, N texts each. `lists` [N] is each document's list.
        """
        # Every pair of fields goes through one join, as if it were more lists. With a join for each pair,
        # TensorFlow takes tens of seconds to optimise the graph.
        pairs = list(itertools.product(range(len(queries)), docs))
        asked, read = Packed.concat(queries), Packed.concat([docs[name] for _, name in pairs])
        owners = tf.concat([lists + index * queries[0].nrows for index, _ in pairs], 0)
        means = tf.constant([max(self._mean_length(name), 1.0) for _, name in pairs], tf.float32)
        mean_lengths = tf.reshape(means[:, None] + tf.zeros_like(lists, tf.float32), [-1])
        signals = _signals(
            Terms.of(asked), self._idf.lookup(asked.values), Terms.of(read), mean_lengths, owners
        )
        by_pair = tf.reshape(tf.stack(signals, 1), [len(pairs), -1, len(SIGNALS)])
        return tf.reshape(tf.transpose(by_pair, [1, 0, 2]), [-1, len(pairs) * len(SIGNALS)])


def _signals(
    query: Terms, idf: tf.Tensor, doc: Terms, mean_length: tf.Tensor, lists: tf.Tensor
) -> list[tf.Tensor]:
    """Returns the `SIGNALS`, each [N] and of the order of 1.

    `idf` has a value for each query token. `mean_length` [N] is the mean length of each text's field.
    """
    words = _Matches(query.words, doc.words, lists)
    length = tf.cast(doc.words.lengths, tf.float32)
    saturation = _BM25_K1 * (1 - _BM25_B + _BM25_B * tf.gather(length / mean_length, words.docs))
    bm25, total_idf = words.sums(idf, words.counts * (_BM25_K1 + 1) / (words.counts + saturation))
    earliness = 1 / tf.cast(tf.gather(doc.words.positions, words.doc_tokens) + 1, tf.float32)
    first_match = tf.math.unsorted_segment_max(
        earliness, tf.gather(doc.words.rows, words.doc_tokens), tf.size(lists)
    )
    return [
        words.share(),
        words.share(idf),
        _Matches(query.stems, doc.stems, lists).share(idf),
        _Matches(query.bigrams, doc.bigrams, lists).share(),
        tf.math.log1p(bm25),
        tf.math.divide_no_nan(bm25, total_idf),
        tf.maximum(first_match, 0.0),
        tf.math.log((length + 1) / (mean_length + 1)),
    ]
