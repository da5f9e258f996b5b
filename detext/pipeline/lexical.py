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
from detext.pipeline.matching import Index, Matches, Rows, Texts, WeightedIndex, hashed
from detext.pipeline.placement import on_the_cpu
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

_LOOKUPS_IN_PART = 1 << 16  # Of a query's word in a field. Its trigrams take about six times as many.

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
        self._version, self._columns = feature_version, len(columns)

    def traced(self, askers: int) -> Any:
        """Returns `__call__` as a graph on the CPU, for so many query and user fields."""
        numbers, strings = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.string)
        asked, read = (tf.TensorSpec([count, None], tf.int32) for count in (askers, self._columns))
        specs = Words(Packed(numbers, numbers, numbers), strings, strings), asked, read, numbers
        return tf.function(on_the_cpu()(self.__call__), specs, autograph=False).get_concrete_function()

    def __call__(self, words: Words, asked: tf.Tensor, read: tf.Tensor, lists: tf.Tensor) -> tf.Tensor:
        """Returns the signals, each of the order of 1: [N, query fields × document fields × signals].

        `asked` [query and user fields, B] and `read` [document fields, N] are indices of the texts in
        `words`, where no text is in two document fields. `lists` [N] is each document's list.
        """
        askers, columns, fields = asked.shape[0], read.shape[0], self._words.idf.shape[1]
        owners = tf.broadcast_to(tf.range(columns)[:, None], tf.shape(read))
        texts = Texts(
            queries=tf.maximum(tf.reduce_max(asked) + 1, 0),
            fields=tf.maximum(tf.math.unsorted_segment_max(owners, read, words.texts.nrows), 0),
        )
        words = words.without_punctuation() if self._version > 2 else words
        indices, names = self._indices(words, texts), signal_names(self._version)
        width = askers * fields * len(names)

        def signals_of(docs: tf.Tensor) -> tf.Tensor:
            rows = Rows(
                asked=tf.reshape(tf.gather(asked, tf.gather(lists, docs), axis=1), [-1]),
                read=tf.tile(tf.gather(read, docs, axis=1), [1, askers]),
                has_whole=fields > columns,
            )
            joins = _Joins(indices, rows, self._words, self._trigrams)
            stacked = tf.stack([_SIGNALS[name](joins) for name in names])
            return tf.reshape(
                tf.transpose(tf.reshape(stacked, [len(names), fields, askers, -1])), [-1, width]
            )

        # Taken in the order of their texts, a part at a time, rows find their terms in the processor's cache.
        order = sort_order(read[0])
        lookups = tf.reduce_sum(
            tf.cast(tf.gather(words.texts.lengths, tf.gather(asked, lists, axis=1)), tf.int64)
        )
        parts = tf.cast(lookups * columns // _LOOKUPS_IN_PART, tf.int32) + 1
        return tf.gather(_in_parts(signals_of, order, parts, width), tf.math.invert_permutation(order))

    def _indices(self, words: Words, texts: Texts) -> dict[str, Index]:
        """Returns an index of each kind of term. The graph drops those that no signal reads."""
        hashes = words.each(hashed(words.folded))
        idf = self._words.idf, words.each(self._words.rows.lookup(words.folded)).values
        # A stem is the first characters of a word, and weighs as the query's first word that has it.
        stems = tf.strings.substr(words.folded, 0, STEM_CHARACTERS, unit="UTF8_CHAR")
        found = {
            "words": WeightedIndex(hashes, texts, *idf),
            "stems": WeightedIndex(words.each(hashed(stems)), texts, *idf),
            "spellings": WeightedIndex(words.each(hashed(words.spelled)), texts, *idf),  # With their marks.
            "bigrams": Index(_runs(hashes, 2)),
            "triples": Index(_runs(hashes, 3)),
        }
        if known := self._trigrams:
            terms = words.trigrams()
            hashes = terms.with_values(terms.values % TRIGRAM_HASHES)
            found["trigrams"] = WeightedIndex(hashes, texts, known.idf, known.rows.lookup(terms.values))
        return found


class _Joins:
    """The matches of each kind of term, as attributes. Each is made when a signal first asks for it."""

    mean_words: np.ndarray

    def __init__(
        self, indices: dict[str, Index], rows: Rows, of_words: TermWeights, of_trigrams: Any
    ) -> None:
        self._matches = functools.cache(lambda kind: Matches(indices[kind], rows))
        self.mean_words, self._of_trigrams = of_words.mean_lengths, of_trigrams

    def __getattr__(self, kind: str) -> Matches:
        return self._matches(kind)

    @functools.cached_property
    def bm25(self) -> tf.Tensor:
        return self.words.bm25(self.mean_words)

    @functools.cached_property
    def trigram_bm25(self) -> tf.Tensor:
        return self.trigrams.bm25(self._of_trigrams.mean_lengths)

    @functools.cached_property
    def phrase(self) -> tf.Tensor:
        """1 where the field has every word of the query, and every run of two and of three of them."""
        runs = (self.bigrams, self.triples)
        has_all = (tf.where(one.query_lengths > 0, tf.floor(one.overlap()), 1.0) for one in runs)
        return functools.reduce(tf.multiply, has_all, tf.floor(self.words.overlap()))


def _in_parts(
    compute: Callable[[tf.Tensor], tf.Tensor], items: tf.Tensor, parts: tf.Tensor, width: int
) -> tf.Tensor:
    """Returns `compute(items)`, [N, width], from its results for so many parts of the `items` [N]."""
    size = -(-tf.size(items) // parts)

    def add(part: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        return part + 1, results.write(part, compute(items[part * size : (part + 1) * size]))

    start = 0, tf.TensorArray(tf.float32, parts, infer_shape=False, element_shape=[None, width])
    return tf.while_loop(lambda part, _: part < parts, add, start, parallel_iterations=2)[1].concat()


def _runs(hashes: Packed, length: int) -> Packed:
    """Returns a hash of each run of `length` adjacent words in each text."""
    starts, ends, runs = hashes.splits[:-1], hashes.splits[1:], hashes.values
    for shift in range(1, length):
        runs = (runs[:-1] * RUN_FACTOR + hashes.values[shift:]) % HASHES
    return Packed.ranges(runs, starts, tf.maximum(ends - (length - 1), starts))
