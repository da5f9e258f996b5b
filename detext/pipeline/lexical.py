"""The `lexical` interaction: exact-match signals between a query or user field and a document field.

They need no training to be useful, which is what lets a small data set beat BM25. Words are compared
as strings, so a word that training never saw matches like any other.

In the shapes, a batch has B lists and N documents.
"""

import numpy as np
import tensorflow as tf

from detext.pipeline.batch import Packed
from detext.pipeline.lookup import lookup_table
from detext.pipeline.tokenizers.words import Words, trigram_number
from detext.spec.vocabularies import Corpus, Vocabularies

LEXICAL_WORDS = 1024  # This many words of a text are read, whatever max_len is.
# The signals of one pair of fields, in the order of their columns. They compare folded words.
_WORD_SIGNALS = (
    "overlap",  # The share of the query's distinct words that the document has.
    "idf_overlap",  # The same share, with each word weighted by its IDF.
    "stem_overlap",  # The IDF-weighted share of stems, which are the first characters of words.
    "bigram_overlap",  # The share of the query's distinct pairs of adjacent words.
    "bm25",  # log(1 + BM25)
    "relative_bm25",  # BM25 / the sum of the IDFs of the query's distinct words.
    "first_match",  # 1 / the position, from 1, of the document's first matching word; 0 without one.
    "length",  # log((the document's words + 1) / (the field's mean length + 1))
)

# The signals that follow those, from feature version 2 on.
_SPELLING_SIGNALS = (
    "exact_overlap",  # The IDF-weighted share of the words that the document has with the same marks.
    "trigram_overlap",  # The IDF-weighted share of the query's character trigrams.
    "trigram_bm25",  # BM25 over those trigrams / the sum of their IDFs, times _TRIGRAM_GAIN.
)
# Every text shares some trigrams with a query and few share most, so the signal varies little. Without a
# gain, its weight would still be too small when a small data set has been learned by heart.
_TRIGRAM_GAIN = 4
_HASHES = 1 << 40
_TRIGRAM_HASHES = 1_000_000_000_039  # A prime below _HASHES, and far from any power of two.
_STEM_CHARACTERS = 4
_BM25_K1, _BM25_B = 1.2, 0.75


def signal_names(vocabularies: Vocabularies) -> tuple[str, ...]:
    """Returns the signals that a model with these statistics has for each pair of fields."""
    return _WORD_SIGNALS + _SPELLING_SIGNALS if vocabularies.trigrams else _WORD_SIGNALS


class _Matches:
    """Joins the terms of B queries with those of their N documents, in time linear in the tokens."""

    def __init__(self, query: Packed, docs: Packed, lists: tf.Tensor) -> None:
        def keys(terms: Packed, owners: tf.Tensor) -> tf.Tensor:
            return tf.cast(owners, tf.int64) * _HASHES + terms.values

        query_keys, doc_keys = keys(query, query.rows), keys(docs, tf.gather(lists, docs.rows))
        candidates = _possibly_among(doc_keys, query_keys)
        # tf.unique numbers keys as they first appear, so a query's terms get the lowest numbers.
        _, numbers = tf.unique(tf.concat([query_keys, tf.gather(doc_keys, candidates)], 0))
        in_query, in_docs = tf.split(numbers, [tf.size(query_keys), -1])
        terms = tf.reduce_max(tf.concat([[0], in_query + 1], 0))
        self._term_tokens = tf.math.unsorted_segment_min(tf.range(tf.size(in_query)), in_query, terms)
        found = tf.where(in_docs < terms)[:, 0]
        self.doc_tokens = tf.gather(candidates, found)  # The document tokens that match.
        stride = tf.cast(terms + 1, tf.int64)
        owners = tf.cast(tf.gather(docs.rows, self.doc_tokens), tf.int64)
        pairs, _, counts = tf.unique_with_counts(
            owners * stride + tf.cast(tf.gather(in_docs, found), tf.int64)
        )
        # One entry for each term that a document shares with its query.
        self.docs, self._terms, self.counts = pairs // stride, pairs % stride, tf.cast(counts, tf.float32)
        self._query, self._lists, self._lengths = query, lists, tf.cast(docs.lengths, tf.float32)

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

    def bm25(self, idf: tf.Tensor, mean_lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each document's BM25, and the sum of its query's IDFs. All but `idf` are [N]."""
        saturation = _BM25_K1 * (1 - _BM25_B + _BM25_B * tf.gather(self._lengths / mean_lengths, self.docs))
        return self.sums(idf, self.counts * (_BM25_K1 + 1) / (self.counts + saturation))


class _Pairs:
    """Every pair of a query's field and a document's, as if each pair of fields were more lists.

    So they all go through one join. With a join for each, TensorFlow takes minutes to optimise the graph.
    """

    def __init__(self, asked: tf.Tensor, read: tf.Tensor, lists: tf.Tensor) -> None:
        """Takes the index of each text: `asked` [query fields, B] and `read` [document fields, N]."""
        self._shape = tf.concat([tf.shape(asked)[:1], tf.shape(read)], 0)
        self.asked, self.read = tf.reshape(asked, [-1]), self.for_each(read)
        self.lists = self.for_each(tf.range(asked.shape[0])[:, None, None] * tf.shape(asked)[1] + lists)

    def for_each(self, values: tf.Tensor) -> tf.Tensor:
        """Returns a value for each pair, from ones that broadcast to [query fields, document fields, N]."""
        return tf.reshape(tf.broadcast_to(values, self._shape), [-1])

    def matches(self, terms: Packed) -> _Matches:
        """Joins the two sides, given the hashed terms of all the texts."""
        return _Matches(terms.take(self.asked), terms.take(self.read), self.lists)


class Lexical(tf.Module):
    """Computes the signals for each pair of a query or user field and a document field."""

    def __init__(self, vocabularies: Vocabularies, doc_columns: list[str]) -> None:
        super().__init__()
        corpus, trigrams = vocabularies.corpus, vocabularies.trigrams
        self._idf = lookup_table(list(corpus.frequencies), _idfs(corpus), corpus.idf(0))
        self._mean_words = _mean_lengths(corpus, doc_columns)
        self._trigram_idf = None
        if trigrams:
            numbers = [trigram_number(trigram) for trigram in trigrams.frequencies]
            self._trigram_idf = lookup_table(numbers, _idfs(trigrams), trigrams.idf(0), absent=-1)
            self._mean_trigrams = _mean_lengths(trigrams, doc_columns)

    def __call__(self, words: Words, asked: tf.Tensor, read: tf.Tensor, lists: tf.Tensor) -> tf.Tensor:
        """Returns the signals, each of the order of 1: [N, pairs of fields × signals].

        `asked` [query and user fields, B] and `read` [document fields, N] are indices of the texts in
        `words`. `lists` [N] is each document's list.
        """
        pairs, fields = _Pairs(asked, read, lists), asked.shape[0] * read.shape[0]
        idf = words.each(self._idf.lookup(words.folded)).take(pairs.asked).values
        signals = _word_signals(words, pairs, idf, pairs.for_each(self._mean_words))
        if self._trigram_idf is not None:
            signals.append(pairs.matches(words.each(_hashed(words.spelled))).share(idf))
            trigrams = words.trigrams()
            idf = self._trigram_idf.lookup(trigrams.take(pairs.asked).values)
            matches = pairs.matches(trigrams.with_values(trigrams.values % _TRIGRAM_HASHES))
            bm25 = matches.bm25(idf, pairs.for_each(self._mean_trigrams))
            signals += [matches.share(idf), _TRIGRAM_GAIN * tf.math.divide_no_nan(*bm25)]
        by_pair = tf.reshape(tf.stack(signals, 1), [fields, -1, len(signals)])
        return tf.reshape(tf.transpose(by_pair, [1, 0, 2]), [-1, fields * len(signals)])


def _word_signals(words: Words, pairs: _Pairs, idf: tf.Tensor, mean_length: tf.Tensor) -> list[tf.Tensor]:
    """Returns the `_WORD_SIGNALS`, each with a value for each pair. `idf` has one for each query token."""
    hashes = words.each(_hashed(words.folded))
    query, doc = hashes.take(pairs.asked), hashes.take(pairs.read)
    stems = words.each(_hashed(tf.strings.substr(words.folded, 0, _STEM_CHARACTERS, unit="UTF8_CHAR")))
    matches = _Matches(query, doc, pairs.lists)
    bm25, total_idf = matches.bm25(idf, mean_length)
    earliness = 1 / tf.cast(tf.gather(doc.positions, matches.doc_tokens) + 1, tf.float32)
    first_match = tf.math.unsorted_segment_max(earliness, tf.gather(doc.rows, matches.doc_tokens), doc.nrows)
    return [
        matches.share(),
        matches.share(idf),
        pairs.matches(stems).share(idf),
        pairs.matches(_bigrams(hashes)).share(),
        tf.math.log1p(bm25),
        tf.math.divide_no_nan(bm25, total_idf),
        tf.maximum(first_match, 0.0),
        tf.math.log((tf.cast(doc.lengths, tf.float32) + 1) / (mean_length + 1)),
    ]


def _possibly_among(keys: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
    """Returns the indices of the `keys` that are `wanted`, and of a few others.

    This Bloom filter costs a fraction of tf.unique, which it spares most of the documents' terms.
    """
    slots = 32 * tf.size(wanted, tf.int64) + 1
    is_wanted = tf.scatter_nd(wanted[:, None] % slots, tf.ones_like(wanted, tf.float32), slots[None]) > 0
    return tf.where(tf.gather(is_wanted, keys % slots))[:, 0]


def _hashed(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, _HASHES)


def _bigrams(hashes: Packed) -> Packed:
    """Returns a hash of each pair of adjacent words in each text."""
    starts, ends = hashes.splits[:-1], hashes.splits[1:]
    bigrams = (hashes.values[:-1] * 1_000_003 + hashes.values[1:]) % _HASHES
    return Packed.ranges(bigrams, starts, tf.maximum(ends - 1, starts))


def _idfs(corpus: Corpus) -> tf.Tensor:
    return tf.constant([corpus.idf(frequency) for frequency in corpus.frequencies.values()], tf.float32)


def _mean_lengths(corpus: Corpus, columns: list[str]) -> np.ndarray:
    """Returns the mean length of each document field, [fields, 1]."""
    return np.array([[max(corpus.mean_lengths[name], 1.0)] for name in columns], np.float32)
