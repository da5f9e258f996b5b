"""Gathers statistics of the training data before training: word counts and a sample of dense features."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from detext.console import log
from detext.ingest.shards.source import Source
from detext.pipeline import tf_data
from detext.pipeline.batch import Inputs
from detext.pipeline.parsing import parse
from detext.pipeline.selection import select
from detext.pipeline.tokenizers.words import split_on_whitespace, split_words
from detext.spec.schema import PADDING, Schema
from detext.spec.vocabularies import Corpus

_MOST_DOCUMENTS = 2_000_000
_MOST_DENSE_VALUES = 10_000_000
_MOST_DISTINCT = 2_000_000
_DOCUMENTS_IN_CHUNK = 8192


@dataclass
class Counts:
    """The number of texts in which each word and id occurs, and a sample of the dense features."""

    words: Counter[str] = field(default_factory=Counter)
    ids: Counter[str] = field(default_factory=Counter)
    doc_words: Counter[str] = field(default_factory=Counter)
    doc_lengths: Counter[str] = field(default_factory=Counter)
    documents: int = 0
    dense: list[np.ndarray] = field(default_factory=list)

    def corpus(self, most_words: int) -> Corpus:
        """Returns the document statistics for the lexical signals, with the `most_words` commonest words."""
        lengths = {name: total / max(self.documents, 1) for name, total in self.doc_lengths.items()}
        return Corpus(self.documents, commonest(self.doc_words, most_words), lengths)


def commonest(counts: Counter[str], limit: int, at_least: int = 1) -> dict[str, int]:
    """Returns the `limit` commonest words that occur `at_least` times. Ties go in alphabetical order."""
    ranked = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))
    return {word: count for word, count in ranked[:limit] if count >= at_least}


def count(source: Source, schema: Schema, normalize: bool, seed: int) -> Counts:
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
        _add(counts, inputs, schema, normalize)
    return counts


def _without_padding(serialized: tf.Tensor, schema: Schema) -> Inputs:
    """Parses records without their padding documents, which would pull means and lengths towards zero."""
    inputs, targets = parse(serialized, schema)
    if not schema.ranks:
        return inputs
    return select(inputs, targets, schema, tf.where(targets.labels != PADDING)[:, 0])[0]


def _add(counts: Counts, inputs: Inputs, schema: Schema, normalize: bool) -> None:
    counts.documents += len(inputs.wide.lists)
    if sum(sample.size for sample in counts.dense) < _MOST_DENSE_VALUES:
        counts.dense.append(inputs.wide.dense.numpy())
    for name in schema.ids:
        counts.ids.update(_frequencies([split_on_whitespace(inputs.strings[name])]))
    for name in schema.list_text:
        counts.words.update(_frequencies([split_words(inputs.strings[name], normalize)]))
    fields = {name: split_words(inputs.strings[name], normalize) for name in schema.doc_text}
    if fields:
        frequencies = _frequencies(list(fields.values()))
        counts.words.update(frequencies)
        counts.doc_words.update(frequencies)
        counts.doc_lengths.update({name: len(words.values) for name, words in fields.items()})
    for counter in (counts.words, counts.doc_words, counts.ids):
        if len(counter) > _MOST_DISTINCT:  # Bounds memory; only words too rare to be kept lose counts.
            for word, _ in counter.most_common()[_MOST_DISTINCT // 2 :]:
                del counter[word]


def _frequencies(fields: list[tf.RaggedTensor]) -> dict[str, int]:
    """Returns for each word the number of rows that have it in any of the fields."""
    words, numbers = tf.unique(tf.concat([field.values for field in fields], 0), out_idx=tf.int64)
    rows = np.concatenate([field.value_rowids() for field in fields]).astype(np.int64)
    frequencies = np.bincount(np.unique(rows << 32 | numbers.numpy()) & 0xFFFFFFFF)
    return dict(
        zip((word.decode(errors="replace") for word in words.numpy()), frequencies.tolist(), strict=True)
    )
