"""The match signals between each query or user field and each document field.

In the shapes, a batch has B lists and N documents, and its n texts have K kinds of terms.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from detext.export.saved_model.featurizer.lookup import Array, Lookup, lower_bounds
from detext.export.saved_model.featurizer.matching import Index, Matches, Terms, hashed, match
from detext.export.saved_model.featurizer.words import Words
from detext.pipeline.ragged import sort_order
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
from detext.spec.vocabularies import Vocabularies

_LOOKUPS_IN_PART = 1 << 16  # Of a query's word in a field. Its other terms take about ten times as many.


class Lexical(tf.Module):
    """Computes the signals that `signal_names` lists, for each pair of fields."""

    def __init__(self, vocabularies: Vocabularies, columns: list[str], feature_version: int) -> None:
        super().__init__()
        words, idf, lengths = term_statistics(vocabularies.corpus, columns, feature_version)
        self._words, self._trigrams = Lookup.numbering(list(words), 1), None
        mean_lengths = [lengths] * 5  # For each kind of term that is made of words.
        if vocabularies.trigrams:
            trigrams, more_idf, lengths = term_statistics(vocabularies.trigrams, columns, feature_version)
            numbers = np.fromiter(map(trigram_number, trigrams), np.int64)
            self._trigrams, idf = Lookup.numbering(numbers, len(idf) + 1), np.vstack([idf, more_idf])
            mean_lengths.append(lengths)
        # Were they constants, TensorFlow would multiply by their inverses. A text of just the mean length
        # would then get a `length` slightly below 0, on the other side of a threshold that trees often have.
        self._mean_lengths = Array(np.hstack(mean_lengths).T)
        self._idf, self._version = Array(idf), feature_version

    def __call__(self, words: Words, queries: tf.Tensor, documents: tf.Tensor, lists: tf.Tensor) -> tf.Tensor:
        """Returns the signals, each of the order of 1: [N, query fields × document fields × signals].

        `queries` [query and user fields, B] and `documents` [columns, N] are indices of the texts in
        `words`, where no text is in two columns. `lists` [N] is each document's list.
        """
        words = words.without_punctuation() if self._version > 1 else words
        mean_lengths, names = self._mean_lengths(), signal_names(self._version)
        kinds, fields = mean_lengths.shape
        query_fields, columns, texts = queries.shape[0], documents.shape[0], words.texts.nrows
        queries, documents = tf.gather(tf.transpose(queries), lists), tf.transpose(documents)
        column_of = tf.broadcast_to(np.arange(columns, dtype=np.int32), tf.shape(documents))
        column_of = tf.math.unsorted_segment_max(column_of, documents, texts)  # Negative for a query.
        index = Index(self._terms(words, texts, column_of < 0), tf.tile(column_of, [kinds]), self._idf())
        first_bags, width = np.arange(kinds, dtype=np.int32) * texts, query_fields * fields * len(names)

        def signals_of(part: slice) -> tf.Tensor:
            query_bags = tf.reshape(queries[part], [-1, 1]) + first_bags
            field_texts = tf.reshape(tf.tile(documents[part], [1, query_fields]), [-1, 1, columns])
            field_bags = field_texts + tf.expand_dims(first_bags, 1)
            signals = _signals(match(index, query_bags, field_bags, mean_lengths))
            return tf.reshape(tf.stack([signals[name] for name in names], 2), [-1, width])

        lookups = tf.reduce_sum(tf.cast(tf.gather(words.texts.lengths, queries), tf.int64))
        parts = tf.cast(lookups * columns // _LOOKUPS_IN_PART, tf.int32) + 1
        return _in_parts(signals_of, tf.size(lists), parts, width)

    def _terms(self, words: Words, texts: tf.Tensor, is_query: tf.Tensor) -> Terms:
        """Returns the words, stems, exact spellings, runs of two words and of three, and any trigrams."""
        rows, positions = words.texts.rows, words.texts.positions + 1
        # A stem is the first characters of a word, and weighs as the query's first word that has it.
        stems = tf.strings.substr(words.folded, 0, STEM_CHARACTERS, unit="UTF8_CHAR")
        hashes = [words.each(hashed(one)).values for one in (words.folded, stems, words.spelled)]
        runs, idf_rows = hashes[0], words.each(self._words(words.folded)).values
        for length in (2, 3):  # A run stands in the place of its last word, and -1 where none ends.
            runs = (tf.roll(runs, 1, 0) * RUN_FACTOR + hashes[0]) % HASHES
            hashes.append(tf.where(positions >= length, runs, -1))
        # No signal asks how many of the other four kinds a document has, so only the queries' are indexed.
        others = tf.stack(hashes[1:])
        kinds, places = _shared_with_queries(others, tf.gather(is_query, rows))
        bags = tf.gather(rows, places) + (kinds + 1) * texts
        of_others = tf.gather_nd(others, tf.stack([kinds, places], 1))
        terms = [
            Terms(rows, hashes[0], idf_rows, positions),
            Terms(bags, of_others, tf.gather(idf_rows, places), tf.gather(positions, places)),
        ]
        if self._trigrams:
            numbers, rows, _ = words.trigrams()
            bags = rows + len(hashes) * texts
            terms.append(Terms(bags, numbers % TRIGRAM_HASHES, self._trigrams(numbers), tf.ones_like(rows)))
        return Terms(*(tf.concat(list(parts), 0) for parts in zip(*terms, strict=True)))


def _shared_with_queries(hashes: tf.Tensor, is_query: tf.Tensor) -> list[tf.Tensor]:
    """Returns the rows and columns of the `hashes` [kinds, T] that also occur where `is_query` [T] holds."""
    known = tf.reshape(tf.gather(hashes, tf.squeeze(tf.where(is_query), 1), axis=1), [-1])
    known = tf.pad(tf.gather(known, sort_order(known)), [[0, 1]], constant_values=HASHES)
    nearest = tf.reshape(tf.gather(known, lower_bounds(known, tf.reshape(hashes, [-1]))), tf.shape(hashes))
    return list(tf.unstack(tf.cast(tf.where((nearest == hashes) & (hashes >= 0)), tf.int32), axis=1))


def _signals(matches: Matches) -> dict[str, tf.Tensor]:
    """Returns the signals by name, each [pairs, fields]."""
    by_kind = zip(*(tf.unstack(one, axis=1) for one in matches), strict=True)
    words, stems, spellings, bigrams, triples, *trigrams = map(Matches._make, by_kind)
    # 1 where the field has every word of the query, and every run of two and of three of them.
    phrase = tf.floor(words.overlap)
    for runs in (bigrams, triples):
        phrase *= tf.where(runs.query_terms > 0, tf.floor(runs.overlap), 1.0)
    signals = words._asdict() | {
        "stem_overlap": stems.idf_overlap,
        "bigram_overlap": bigrams.overlap,
        "bm25": tf.math.log1p(words.bm25),
        "length": tf.math.log(words.length),
        "exact_overlap": spellings.idf_overlap,
        "phrase": phrase,
        "equal": phrase * tf.floor(words.coverage),
        "query_idf": tf.math.log1p(words.query_idf) / 4,
    }
    for one in trigrams:
        signals |= {
            "trigram_overlap": one.idf_overlap,
            "trigram_bm25": TRIGRAM_GAIN * one.relative_bm25,
            "trigram_coverage": one.coverage,
            "trigram_cosine": one.cosine,
        }
    return signals


def _in_parts(
    compute: Callable[[slice], tf.Tensor], count: tf.Tensor, parts: tf.Tensor, width: int
) -> tf.Tensor:
    """Returns [count, width] from the results of `compute` for so many `parts`, which bounds the memory."""
    size = -(-count // parts)

    def add(part: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        return part + 1, results.write(part, compute(slice(part * size, (part + 1) * size)))

    start = 0, tf.TensorArray(tf.float32, parts, infer_shape=False, element_shape=[None, width])
    return tf.while_loop(lambda part, _: part < parts, add, start, parallel_iterations=2)[1].concat()
