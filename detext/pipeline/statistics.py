"""Gathers statistics of the training data before training: word counts and a sample of dense features."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from detext.console import log
from detext.ingest.shards.source import Source
from detext.pipeline import tf_data
from detext.pipeline.batch import Inputs, Packed
from detext.pipeline.ids import canonical_ids, split_ids
from detext.pipeline.lexical import LEXICAL_WORDS
from detext.pipeline.parsing import parse
from detext.pipeline.selection import select
from detext.pipeline.tokenizers.words import Words, fold, split_words, trigram_of
from detext.spec.model_spec import Analyzer
from detext.spec.schema import PADDING, Schema
from detext.spec.vocabularies import Corpus

_MOST_DOCUMENTS = 2_000_000
_MOST_DENSE_VALUES = 10_000_000
_MOST_DISTINCT = 2_000_000
_MOST_TRIGRAMS = 10_000_000  # There are few distinct ones, so this many show their frequencies well.
_DOCUMENTS_IN_CHUNK = 8192


@dataclass
class TermCounts:
    """The number of documents that have each term in any field, and the total length of each field."""

    documents: int = 0
    frequencies: Counter[str] = field(default_factory=Counter)
    lengths: Counter[str] = field(default_factory=Counter)

    def add(self, terms: Packed, columns: list[str], spell: Callable[[Any], str]) -> dict[str, int]:
        """Adds the terms of all the documents' fields, one field after another. Returns their frequencies."""
        lengths = terms.lengths.numpy().reshape(len(columns), -1)
        self.documents += lengths.shape[1]
        self.lengths.update(dict(zip(columns, lengths.sum(1).tolist(), strict=True)))
        frequencies = _frequencies(terms.values, terms.rows % lengths.shape[1], spell)
        self.frequencies.update(frequencies)
        return frequencies

    def corpus(self, most_terms: int) -> Corpus:
        """Returns the statistics for the lexical signals, with the `most_terms` commonest terms."""
        lengths = {name: total / max(self.documents, 1) for name, total in self.lengths.items()}
        return Corpus(self.documents, commonest(self.frequencies, most_terms), lengths)


@dataclass
class Counts:
    """The number of texts in which each word and id occurs, and a sample of the dense features."""

    words: Counter[str] = field(default_factory=Counter)  # Folded.
    marked: Counter[str] = field(default_factory=Counter)  # The spellings that differ from their folded form.
    ids: Counter[str] = field(default_factory=Counter)
    doc_words: TermCounts = field(default_factory=TermCounts)
    doc_trigrams: TermCounts = field(default_factory=TermCounts)
    dense: list[np.ndarray] = field(default_factory=list)

    def tokens(self) -> Counter[str]:
        """Returns the counts of the words that deserve an embedding each.

        The folded form stands for a word's commonest spelling, so it is trained even if no text has it. The
        other spellings may be other words, as bán is beside bàn, and are tokens of their own.
        """
        spellings = commonest(self.marked, len(self.marked))
        folded = list(map(_decoded, fold(tf.constant(list(spellings), tf.string)).numpy()))
        unmarked, own = self.words.copy(), Counter[str]()
        for word, count in zip(folded, spellings.values(), strict=True):
            unmarked[word] -= count
        taken: set[str] = set()
        for word, (spelling, count) in zip(folded, spellings.items(), strict=True):
            if unmarked[word] > 0 or word in taken:
                own[spelling] = count
            taken.add(word)
        return self.words + own


def commonest(counts: Counter[str], limit: int, at_least: int = 1) -> dict[str, int]:
    """Returns the `limit` commonest words that occur `at_least` times. Ties go in alphabetical order."""
    ranked = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))
    return {word: count for word, count in ranked[:limit] if count >= at_least}


def count(
    source: Source, schema: Schema, analyzer: Analyzer, seed: int, with_trigrams: bool = True
) -> Counts:
    """Returns the `Counts` of the training data or, if it is large, of a shuffled sample. It reads once."""
    list_size = source.census.documents / source.census.records
    lists = max(1, int(_MOST_DOCUMENTS / list_size))
    records = tf_data.in_order(source)
    if source.count > lists or source.count * list_size * sum(schema.dense.values()) > _MOST_DENSE_VALUES:
        records = tf_data.shuffled(source, seed, 0).take(lists)
    if source.count > lists:
        log.info(f"Vocabulary and statistics come from a sample of {lists:,} {schema.unit}.")
    chunks = records.batch(max(1, int(_DOCUMENTS_IN_CHUNK / list_size)))
    counts = Counts()
    parsed = tf_data.decoded(chunks, source, lambda chunk: _without_padding(chunk, schema))
    for inputs in tf_data.iterate(parsed, source):
        _add(counts, inputs, schema)
        _add_texts(counts, inputs.strings, schema, analyzer, with_trigrams)
        for counter in (counts.words, counts.marked, counts.doc_words.frequencies, counts.ids):
            if len(counter) > _MOST_DISTINCT:  # Bounds memory; only words too rare to be kept lose counts.
                for word, _ in counter.most_common()[_MOST_DISTINCT // 2 :]:
                    del counter[word]
    return counts


def _without_padding(serialized: tf.Tensor, schema: Schema) -> Inputs:
    """Parses records without their padding documents, which would pull means and lengths towards zero."""
    inputs, targets = parse(serialized, schema)
    if not schema.ranks:
        return inputs
    return select(inputs, targets, schema, tf.where(targets.labels != PADDING)[:, 0])[0]


def _add(counts: Counts, inputs: Inputs, schema: Schema) -> None:
    if sum(sample.size for sample in counts.dense) < _MOST_DENSE_VALUES:
        counts.dense.append(inputs.wide.dense.numpy())
    if schema.ids:
        ids = Packed.of(split_ids(tf.concat([inputs.strings[name] for name in schema.ids], 0)))
        counts.ids.update(_frequencies(canonical_ids(ids.values), ids.rows, _decoded))


def _add_texts(
    counts: Counts, strings: dict[str, tf.Tensor], schema: Schema, analyzer: Analyzer, with_trigrams: bool
) -> None:
    def words_of(columns: list[str]) -> Words:
        return split_words(tf.concat([strings[name] for name in columns], 0), analyzer)

    if schema.list_text:
        words = words_of(schema.list_text)
        counts.words.update(_frequencies(words.each(words.folded).values, words.texts.rows, _decoded))
        counts.marked.update(_marked(words, words.texts.rows))
    if schema.doc_text:
        words = words_of(schema.doc_text)
        counts.words.update(counts.doc_words.add(words.each(words.folded), schema.doc_text, _decoded))
        counts.marked.update(_marked(words, words.texts.rows % len(strings[schema.doc_text[0]])))
        if with_trigrams and counts.doc_trigrams.lengths.total() < _MOST_TRIGRAMS:
            counts.doc_trigrams.add(words.first(LEXICAL_WORDS).trigrams(), schema.doc_text, trigram_of)


def _marked(words: Words, rows: tf.Tensor) -> dict[str, int]:
    """Returns the frequencies of the spellings that have marks. `rows` has each word's row."""
    has_marks = words.each(words.spelled != words.folded).values
    return _frequencies(tf.gather(words.spelled, words.texts.values[has_marks]), rows[has_marks], _decoded)


def _frequencies(terms: tf.Tensor, rows: tf.Tensor, spell: Callable[[Any], str]) -> dict[str, int]:
    """Returns for each of the `terms` [T], as `spell` writes it, the number of `rows` [T] that have it."""
    distinct, numbers = tf.unique(terms, out_idx=tf.int64)
    pairs, _ = tf.unique(tf.cast(rows, tf.int64) * 2**32 + numbers)
    frequencies = np.bincount(pairs.numpy() & 0xFFFFFFFF)
    return dict(zip(map(spell, distinct.numpy().tolist()), frequencies.tolist(), strict=True))


def _decoded(word: bytes) -> str:
    return word.decode(errors="replace")
