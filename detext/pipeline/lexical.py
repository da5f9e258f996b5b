"""The `lexical` interaction: match signals between a query or user field and a document field.

They need no training to be useful, which is what lets a small data set beat BM25. Words are compared
as strings, so a word that training never saw matches like any other.

In the shapes, a batch has B lists and N documents.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from detext.pipeline.batch import Packed
from detext.pipeline.lookup import lookup_table
from detext.pipeline.matching import Matches, Rows, hashed
from detext.pipeline.ragged import sort_order
from detext.pipeline.tokenizers.words import Words
from detext.spec.signals import (
    HASHES,
    RUN_FACTOR,
    STEM_CHARACTERS,
    TRIGRAM_GAIN,
    TRIGRAM_HASHES,
    signal_names,
    term_statistics,
    trigram_number,
)
from detext.spec.vocabularies import Corpus, Vocabularies

# The formula of each of `signal_names`. `Matches` defines most of them.
_SIGNALS: dict[str, Callable[["_Joins"], tf.Tensor]] = {
    "overlap": lambda on: on.words.overlap(),
    "idf_overlap": lambda on: on.words.idf_overlap(),
    "stem_overlap": lambda on: on.stems.idf_overlap(),
    "bigram_overlap": lambda on: on.bigrams.overlap(),
    "bm25": lambda on: tf.math.log1p(on.bm25),
    "relative_bm25": lambda on: tf.math.divide_no_nan(on.bm25, on.words.total_idf),
    "first_match": lambda on: on.words.first_match(),
    "length": lambda on: tf.math.log((on.words.lengths + 1) / (on.mean_words + 1)),
    "exact_overlap": lambda on: on.spellings.idf_overlap(),
    "trigram_overlap": lambda on: on.trigrams.idf_overlap(),
    "trigram_bm25": lambda on: TRIGRAM_GAIN * tf.math.divide_no_nan(on.trigram_bm25, on.trigrams.total_idf),
    "coverage": lambda on: on.words.coverage(),
    "idf_coverage": lambda on: on.words.idf_coverage(),
    "cosine": lambda on: on.words.cosine(),
    "trigram_coverage": lambda on: on.trigrams.coverage(),
    "trigram_cosine": lambda on: on.trigrams.cosine(),
    "phrase": lambda on: on.phrase,
    "equal": lambda on: on.phrase * tf.floor(on.words.coverage()),
    "query_start": lambda on: on.words.query_start(),
    "query_end": lambda on: on.words.query_end(),
    "query_idf": lambda on: tf.math.log1p(on.words.total_idf) / 4,
}


class TermWeights(tf.Module):
    """The IDFs and mean lengths of one kind of term, in each of F fields."""

    def __init__(self, corpus: Corpus, columns: list[str], key: Callable[[str], Any], version: int) -> None:
        super().__init__()
        rows, idf, self.mean_lengths = term_statistics(corpus, columns, version)
        self.idf = tf.constant(idf)
        self.rows = lookup_table(list(map(key, rows)), tf.range(1, len(rows) + 1), 0, absent=key("   "))


class Lexical(tf.Module):
    """Computes the signals for each pair of a query or user field and a document field."""

    def __init__(self, vocabularies: Vocabularies, columns: list[str], feature_version: int) -> None:
        super().__init__()
        words, trigrams = vocabularies.corpus, vocabularies.trigrams
        self._words = TermWeights(words, columns, str, feature_version)
        self._trigrams = trigrams and TermWeights(trigrams, columns, trigram_number, feature_version)
        self._version = feature_version

    def __call__(self, words: Words, asked: tf.Tensor, read: tf.Tensor, lists: tf.Tensor) -> tf.Tensor:
        """Returns the signals, each of the order of 1: [N, query fields × document fields × signals].

        `asked` [query and user fields, B] and `read` [document fields, N] are indices of the texts in
        `words`, where no text is in two document fields. `lists` [N] is each document's list.
        """
        askers, columns, fields = asked.shape[0], read.shape[0], self._words.idf.shape[1]
        owners = tf.broadcast_to(tf.range(columns)[:, None], tf.shape(read))
        # Taken in the order of their texts, rows find their terms in the processor's cache.
        order = sort_order(read[0])
        rows = Rows(
            asked=tf.reshape(tf.gather(asked, tf.gather(lists, order), axis=1), [-1]),
            read=tf.tile(tf.gather(read, order, axis=1), [1, askers]),
            fields=tf.maximum(tf.math.unsorted_segment_max(owners, read, words.texts.nrows), 0),
            has_whole=fields > columns,
        )
        words = words.without_punctuation() if self._version > 2 else words
        joins = _Joins(words, rows, self._words, self._trigrams)
        signals = [_SIGNALS[name](joins) for name in signal_names(self._version)]
        stacked = tf.reshape(tf.stack(signals), [len(signals), fields, askers, -1])
        by_row = tf.reshape(tf.transpose(stacked), [-1, askers * fields * len(signals)])
        return tf.gather(by_row, tf.math.invert_permutation(order))


class _Joins:
    """The matches of each kind of term. Each is made when a signal first asks for it."""

    words: Matches
    stems: Matches
    bigrams: Matches
    bm25: tf.Tensor
    mean_words: np.ndarray

    def __init__(self, words: Words, rows: Rows, of_words: TermWeights, of_trigrams: Any) -> None:
        self._words, self._rows, self._of_trigrams = words, rows, of_trigrams
        self._idf = of_words.idf, words.each(of_words.rows.lookup(words.folded)).values
        self._hashes = words.each(hashed(words.folded))
        self.words, self.mean_words = Matches(self._hashes, rows, self._idf), of_words.mean_lengths
        self.bm25 = self.words.bm25(self.mean_words)
        self.bigrams = Matches(_runs(self._hashes, 2), rows)
        # A stem is the first characters of a word, and weighs as the query's first word that has it.
        stems = tf.strings.substr(words.folded, 0, STEM_CHARACTERS, unit="UTF8_CHAR")
        self.stems = Matches(words.each(hashed(stems)), rows, self._idf)

    @functools.cached_property
    def spellings(self) -> Matches:
        """The matches of words with their marks."""
        return Matches(self._words.each(hashed(self._words.spelled)), self._rows, self._idf)

    @functools.cached_property
    def trigrams(self) -> Matches:
        terms, known = self._words.trigrams(), self._of_trigrams
        hashes = terms.with_values(terms.values % TRIGRAM_HASHES)
        return Matches(hashes, self._rows, (known.idf, known.rows.lookup(terms.values)))

    @functools.cached_property
    def trigram_bm25(self) -> tf.Tensor:
        return self.trigrams.bm25(self._of_trigrams.mean_lengths)

    @functools.cached_property
    def phrase(self) -> tf.Tensor:
        """1 where the field has every word of the query, and every run of two and of three of them."""
        runs = (self.bigrams, Matches(_runs(self._hashes, 3), self._rows))
        has_all = (tf.where(one.query_lengths > 0, tf.floor(one.overlap()), 1.0) for one in runs)
        return functools.reduce(tf.multiply, has_all, tf.floor(self.words.overlap()))


def _runs(hashes: Packed, length: int) -> Packed:
    """Returns a hash of each run of `length` adjacent words in each text."""
    starts, ends, runs = hashes.splits[:-1], hashes.splits[1:], hashes.values
    for shift in range(1, length):
        runs = (runs[:-1] * RUN_FACTOR + hashes.values[shift:]) % HASHES
    return Packed.ranges(runs, starts, tf.maximum(ends - (length - 1), starts))
