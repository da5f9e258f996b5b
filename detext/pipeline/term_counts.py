"""Counts in how many documents each word and trigram occurs, which the lexical signals weigh them by."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from detext.pipeline.batch import Packed
from detext.pipeline.tokenizers.words import split_words
from detext.spec.model_spec import Analyzer
from detext.spec.signals import LEXICAL_WORDS, trigram_of
from detext.spec.vocabularies import Corpus

_MOST_DISTINCT = 2_000_000
_MOST_TRIGRAMS = 20_000_000  # There are few distinct ones, so this many show their frequencies well.
_PART_BYTES = 4 << 20  # Counting takes many times a text's own memory.

Spell = Callable[[Any], str]  # Writes a term of the graph as it is stored.


@dataclass
class _TermCounts:
    """The number of documents that have each term, in any column and in each, and each column's length."""

    documents: int = 0
    frequencies: Counter[str] = field(default_factory=Counter)
    by_column: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    lengths: Counter[str] = field(default_factory=Counter)

    def add(self, terms: Packed, columns: list[str], spell: Spell) -> None:
        """Adds the terms of all the documents' fields, one field after another."""
        lengths = terms.lengths.numpy().reshape(len(columns), -1)
        self.documents += lengths.shape[1]
        self.lengths.update(dict(zip(columns, lengths.sum(1).tolist(), strict=True)))
        add_bounded(self.frequencies, frequencies_of(terms.values, terms.rows % lengths.shape[1], spell))
        if len(columns) > 1:
            parts = (tf.split(whole, lengths.sum(1)) for whole in (terms.values, terms.rows))
            for name, values, rows in zip(columns, *parts, strict=True):
                add_bounded(self.by_column[name], frequencies_of(values, rows, spell))

    def corpus(self, most_terms: int) -> Corpus:
        lengths = {name: total / max(self.documents, 1) for name, total in self.lengths.items()}
        kept = commonest(self.frequencies, most_terms)
        by_column = {
            name: {term: count for term, count in counts.items() if term in kept}
            for name, counts in self.by_column.items()
        }
        return Corpus(self.documents, kept, lengths, by_column)


def count_terms(
    documents: Iterable[dict[str, Any]], analyzer: Analyzer, most_terms: int
) -> tuple[Corpus, Corpus]:
    """Returns the statistics of the commonest words and trigrams, given chunks of texts by column."""
    of_words, of_trigrams, spell = _TermCounts(), _TermCounts(), functools.cache(trigram_of)
    limit = None if analyzer.reads_all else LEXICAL_WORDS
    for chunk in (part for whole in documents for part in _parts(whole)):
        words = split_words(tf.concat(list(chunk.values()), 0), analyzer, limit).without_punctuation()
        of_words.add(words.each(words.folded), list(chunk), decoded)
        if of_trigrams.lengths.total() < _MOST_TRIGRAMS:
            of_trigrams.add(words.trigrams(), list(chunk), spell)
    return of_words.corpus(most_terms), of_trigrams.corpus(most_terms)


def _parts(chunk: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields the chunk's documents, a few megabytes of them at a time."""
    sizes = tf.add_n([tf.strings.length(texts) for texts in chunk.values()]).numpy()
    _, starts = np.unique(sizes.cumsum(dtype=np.int64) // _PART_BYTES, return_index=True)
    for start, end in itertools.pairwise([*starts, len(sizes)]):
        yield {name: texts[start:end] for name, texts in chunk.items()}


def commonest(counts: Counter[str], limit: int, at_least: int = 1) -> dict[str, int]:
    """Returns the `limit` commonest words that occur `at_least` times. Ties go in alphabetical order."""
    ranked = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))
    return {word: count for word, count in ranked[:limit] if count >= at_least}


def add_bounded(counter: Counter[str], counts: dict[str, int]) -> None:
    """Adds the counts in bounded memory. Only words too rare to be kept lose theirs."""
    counter.update(counts)
    if len(counter) > _MOST_DISTINCT:
        for word, _ in counter.most_common()[_MOST_DISTINCT // 2 :]:
            del counter[word]


def frequencies_of(
    terms: tf.Tensor, rows: tf.Tensor, spell: Spell, times: np.ndarray | None = None
) -> dict[Any, int]:
    """Returns for each of the `terms` [T], as `spell` writes it, the number of `rows` [T] that have it.

    `times` says how often each row counts.
    """
    distinct, numbers = tf.unique(terms, out_idx=tf.int64)
    pairs = np.sort(rows.numpy().astype(np.int64) << 32 | numbers.numpy())
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    frequencies = np.bincount(pairs & 0xFFFFFFFF, None if times is None else times[pairs >> 32]).astype(int)
    return dict(zip(map(spell, distinct.numpy().tolist()), frequencies.tolist(), strict=True))


def decoded(word: bytes) -> str:
    return word.decode(errors="replace")
