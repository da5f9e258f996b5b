"""Gathers statistics of the training data before training: word counts and a sample of dense features."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from detext.args.column_roles import CATEGORY_KINDS
from detext.console import log
from detext.ingest.shards.source import Source
from detext.pipeline import tf_data
from detext.pipeline.batch import Inputs, Packed
from detext.pipeline.ids import canonical_ids, id_strings, split_ids
from detext.pipeline.parsing import parse
from detext.pipeline.selection import Parsed, select
from detext.pipeline.term_counts import add_bounded, commonest, decoded, frequencies_of
from detext.pipeline.tokenizers.words import fold, split_words
from detext.spec.model_spec import Analyzer
from detext.spec.schema import PADDING, Schema

_MOST_DOCUMENTS = 2_000_000
_MOST_DENSE_VALUES = 10_000_000
_DOCUMENTS_IN_CHUNK = 8192
_MOST_WAITING = 100_000
_COMMON_SHARE, _MOST_COMMON = 0.01, 64
# Rarer words and ids share the rows for unknown ones, so that training teaches those rows too.
FEWEST_TEXTS = 2


@dataclass
class Counts:
    """The number of texts in which each word and id occurs, and a sample of the dense features.

    A document that is in many lists counts for its words only FEWEST_TEXTS times.
    """

    words: Counter[str] = field(default_factory=Counter)  # Folded.
    marked: Counter[str] = field(default_factory=Counter)  # The spellings that differ from their folded form.
    by_id_column: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    rows: Counter[str] = field(default_factory=Counter)  # The values that each id column had.
    # The values of each id column that are yet to be split into ids. Most recur, and splitting is slow.
    waiting: dict[str, Counter[bytes]] = field(default_factory=lambda: defaultdict(Counter))
    dense: list[np.ndarray] = field(default_factory=list)

    @property
    def ids(self) -> Counter[str]:
        return sum(self.by_id_column.values(), Counter())

    def common_categories(self, schema: Schema) -> dict[str, list[str]]:
        """Returns each column's categories that at least 1% of its rows have, up to 64 in all."""
        shares = sorted(
            (-count / self.rows[name], name, one)
            for name in schema.of_kinds(*CATEGORY_KINDS)
            for one, count in self.by_id_column[name].items()
            if count >= max(FEWEST_TEXTS, _COMMON_SHARE * self.rows[name])
        )
        found = defaultdict(list)
        for _, name, one in shares[:_MOST_COMMON]:
            found[name].append(one)
        return dict(found)

    def tokens(self) -> Counter[str]:
        """Returns the counts of the words that deserve an embedding each.

        The folded form stands for a word's commonest spelling, so it is trained even if no text has it. The
        other spellings may be other words, as bán is beside bàn, and are tokens of their own.
        """
        spellings = commonest(self.marked, len(self.marked))
        folded = list(map(decoded, fold(tf.constant(list(spellings), tf.string)).numpy()))
        unmarked, own = self.words.copy(), Counter[str]()
        for word, count in zip(folded, spellings.values(), strict=True):
            unmarked[word] -= count
        taken: set[str] = set()
        for word, (spelling, count) in zip(folded, spellings.items(), strict=True):
            if unmarked[word] > 0 or word in taken:
                own[spelling] = count
            taken.add(word)
        return self.words + own


def count(source: Source, schema: Schema, analyzer: Analyzer, seed: int) -> Counts:
    """Returns the `Counts` of the training data or, if it is large, of a shuffled sample. It reads once."""
    if source.count > (lists := _lists_sampled(source)):
        log.info(f"Vocabulary and statistics come from a sample of {lists:,} {schema.unit}.")
    counts, seen = Counts(), Counter[int]()
    for inputs, _ in sampled_chunks(source, schema, seed):
        if sum(sample.size for sample in counts.dense) < _MOST_DENSE_VALUES:
            counts.dense.append(inputs.wide.dense.numpy())
        if schema.ids:
            _add_ids(counts, {name: inputs.strings[name] for name in schema.ids}, schema)
        for name in schema.list_text:
            _add_words(counts, [inputs.strings[name]], analyzer)
        if texts := _unseen(inputs, schema.doc_text, seen, FEWEST_TEXTS):
            _add_words(counts, list(texts.values()), analyzer)
    for name in schema.ids:
        _split_waiting(counts, name, schema)
    return counts


def distinct_documents(source: Source, schema: Schema, seed: int) -> Iterator[dict[str, tf.Tensor]]:
    """Yields the matched columns of the same sample's documents, each document once."""
    seen = Counter[int]()
    return filter(
        None, (_unseen(inputs, schema.matched, seen, 1) for inputs, _ in sampled_chunks(source, schema, seed))
    )


def _lists_sampled(source: Source) -> int:
    return max(1, _MOST_DOCUMENTS * source.counts.records // source.counts.documents)


def sampled_chunks(source: Source, schema: Schema, seed: int) -> Iterator[Parsed]:
    """Yields the training data or its sample, parsed and without padding."""
    list_size, lists = source.counts.documents / source.counts.records, _lists_sampled(source)
    records = tf_data.in_order(source)
    if source.count > lists or source.count * list_size * sum(schema.dense.values()) > _MOST_DENSE_VALUES:
        records = tf_data.shuffled(source, seed, 0).take(lists)
    chunks = records.batch(max(1, int(_DOCUMENTS_IN_CHUNK / list_size)))
    return tf_data.iterate(
        tf_data.decoded(chunks, source, lambda chunk: _without_padding(chunk, schema)), source
    )


def _without_padding(serialized: tf.Tensor, schema: Schema) -> Parsed:
    """Parses records without their padding documents, which would pull means and lengths towards zero."""
    inputs, targets = parse(serialized, schema)
    if not schema.ranks:
        return inputs, targets
    return select(inputs, targets, schema, tf.where(targets.labels != PADDING)[:, 0])


def _unseen(inputs: Inputs, columns: list[str], seen: Counter[int], times: int) -> dict[str, tf.Tensor]:
    """Returns the columns of the documents that have come no more than `times` so far; {} if none has."""
    if not columns:
        return {}
    hashes = tf.fingerprint(tf.stack([inputs.strings[name] for name in columns], 1))
    docs = []
    for doc, key in enumerate(tf.bitcast(hashes, tf.int64).numpy().tolist()):
        if seen[key] < times:
            seen[key] += 1
            docs.append(doc)
    return {name: tf.gather(inputs.strings[name], np.array(docs)) for name in columns} if docs else {}


def _add_ids(counts: Counts, columns: dict[str, tf.Tensor], schema: Schema) -> None:
    for name, values in columns.items():
        distinct, _, times = tf.unique_with_counts(values)
        counts.rows[name] += len(values)
        waiting = counts.waiting[name]
        waiting.update(dict(zip(distinct.numpy().tolist(), times.numpy().tolist(), strict=True)))
        if len(waiting) > _MOST_WAITING:
            _split_waiting(counts, name, schema)


def _split_waiting(counts: Counts, name: str, schema: Schema) -> None:
    """Counts the ids in the distinct values that a column has had since the last call."""
    if waiting := counts.waiting.pop(name, None):
        texts, _, _ = id_strings({name: tf.constant(list(waiting))}, schema)
        ids = Packed.of(split_ids(texts))
        found = frequencies_of(canonical_ids(ids.values), ids.rows, decoded, np.array(list(waiting.values())))
        add_bounded(counts.by_id_column[name], found)


def _add_words(counts: Counts, fields: list[tf.Tensor], analyzer: Analyzer) -> None:
    """Counts each word once for each row that has it in any of the fields."""
    words = split_words(tf.concat(fields, 0), analyzer)
    rows, has_marks = words.texts.rows % len(fields[0]), words.each(words.spelled != words.folded).values
    add_bounded(counts.words, frequencies_of(words.each(words.folded).values, rows, decoded))
    spellings = tf.gather(words.spelled, words.texts.values[has_marks])
    add_bounded(counts.marked, frequencies_of(spellings, rows[has_marks], decoded))
