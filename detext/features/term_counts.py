"""Counts in how many documents each word and trigram occurs, which the lexical signals weigh them by.

In the shapes, n rows have C columns of text, with V distinct terms.
"""

import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from detext.compiled import compiled
from detext.data.hashes import row_hashes
from detext.data.packed import Packed, distinct, spans
from detext.data.table import Table
from detext.features.words import Words, words_of
from detext.spec.model_spec import Analyzer
from detext.spec.signals import LEXICAL_WORDS, trigram_of
from detext.spec.vocabularies import Corpus

_MOST_DISTINCT = 2_000_000
_MOST_TRIGRAMS = 20_000_000  # There are few distinct ones, so this many show their frequencies well.
_WORDS_IN_PART = 1 << 18  # Their trigrams take many times their own memory.


def count_terms(
    documents: Iterable[tuple[Table, np.ndarray]], columns: list[str], analyzer: Analyzer, most_terms: int
) -> tuple[Corpus, Corpus]:
    """Returns the statistics of the commonest words and trigrams in these rows of each table.

    Rows may repeat. Documents with the same texts count once.
    """
    of_words, of_trigrams, copies = _TermCounts(columns), _TermCounts(columns), Copies(columns, 1)
    limit, spell = sys.maxsize if analyzer.reads_all else LEXICAL_WORDS, functools.cache(trigram_of)
    for table, rows in documents:
        words, rows = words_of(table, columns, analyzer), copies.counted(table, rows).nonzero()[0]
        texts = texts_of(table, len(columns), rows)
        of_words.add(*folded_terms(words.first(limit, texts.ravel()).without_punctuation()))
        for part in in_parts(words, texts, limit):
            if of_trigrams.lengths.total() >= _MOST_TRIGRAMS:
                break
            trigrams = part.trigrams()
            numbers, terms = _numbered(trigrams.values)
            of_trigrams.add(list(map(spell, numbers.tolist())), trigrams.with_values(terms))
    return of_words.corpus(most_terms), of_trigrams.corpus(most_terms)


@dataclass
class Copies:
    """Lets the documents that have the same `columns` count at `most` so many times, in whichever table."""

    columns: list[str]
    most: int
    _counts: dict[int, int] = field(default_factory=dict)

    def counted(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """Returns how often each row of the table counts, [n], given that these `rows` have come."""
        times = np.bincount(rows, minlength=table.size)
        used, allowed = times.nonzero()[0], []
        keys = row_hashes(table, self.columns)[used]
        for key, count in zip(keys.tolist(), times[used].tolist(), strict=True):
            before = self._counts.get(key, 0)
            self._counts[key] = min(before + count, self.most)
            allowed.append(self._counts[key] - before)
        times[used] = allowed
        return times


@dataclass
class _TermCounts:
    """The number of documents that have each term, in any column and in each, and each column's length."""

    columns: list[str]
    documents: int = 0
    frequencies: Counter[str] = field(default_factory=Counter)
    by_column: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    lengths: Counter[str] = field(default_factory=Counter)

    def add(self, terms: list[str], texts: Packed) -> None:
        """Adds C × n texts, one column after another, whose values index `terms`."""
        lengths = texts.lengths.reshape(len(self.columns), -1)
        self.documents += lengths.shape[1]
        self.lengths.update(dict(zip(self.columns, lengths.sum(1).tolist(), strict=True)))
        once = np.ones(lengths.shape[1], np.int64)
        *in_each, in_any = document_frequencies(texts, len(terms), once, len(self.columns))
        add_counts(self.frequencies, terms, in_any)
        for name, frequencies in zip(self.columns, in_each, strict=True) if len(in_each) > 1 else ():
            add_counts(self.by_column[name], terms, frequencies)

    def corpus(self, most_terms: int) -> Corpus:
        lengths = {name: total / max(self.documents, 1) for name, total in self.lengths.items()}
        kept = commonest(self.frequencies, most_terms)
        by_column = {
            name: {term: count for term, count in counts.items() if term in kept}
            for name, counts in self.by_column.items()
        }
        return Corpus(self.documents, kept, lengths, by_column)


def texts_of(table: Table, columns: int, rows: np.ndarray) -> np.ndarray:
    """Returns the indices in `words_of` of these rows' texts in the first so many columns, [C, n]."""
    return rows + table.size * np.arange(columns)[:, None]


def in_parts(words: Words, texts: np.ndarray, limit: int = sys.maxsize) -> Iterator[Words]:
    """Yields the first `limit` words of the `texts` [C, n], some rows at a time."""
    for rows in spans(words.texts.lengths[texts].sum(0), _WORDS_IN_PART):
        yield words.first(limit, texts[:, rows].ravel())


def folded_terms(words: Words) -> tuple[list[str], Packed]:
    """Returns the distinct folded words, and the texts as indices of those."""
    terms, numbers = distinct(words.folded)
    return terms, words.each(numbers.astype(np.int32))


def _numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct int64 values and each one's index among them, far sooner than `np.unique`."""
    encoded = pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(values)]).dictionary_encode()
    return np.from_dlpack(encoded.dictionary), np.from_dlpack(encoded.indices)


def document_frequencies(texts: Packed, terms: int, times: np.ndarray, columns: int = 1) -> np.ndarray:
    """Returns the number of rows that have each term in each column, and then in any: [C + 1, V].

    The C × n `texts` lie one column after another, and each row counts so many `times` [n].
    """
    frequencies = np.zeros((columns + 1, terms), np.int64)
    _count_rows(np.require(texts.values, np.int32, ["C", "W"]), texts.splits, times, frequencies)
    return frequencies


@compiled
def _count_rows(terms: np.ndarray, splits: np.ndarray, times: np.ndarray, frequencies: np.ndarray) -> None:
    columns = len(frequencies) - 1
    last_fields = np.full(frequencies.shape[1], -1)  # Where each term was last, as row × C + column.
    for row in range(len(times)):
        for column in range(columns if times[row] else 0):
            text, current = column * len(times) + row, row * columns + column
            for term in terms[splits[text] : splits[text + 1]]:
                frequencies[column, term] += times[row] * (last_fields[term] < current)
                frequencies[columns, term] += times[row] * (last_fields[term] < row * columns)
                last_fields[term] = current


def add_counts(counter: Counter[str], terms: Sequence[str], counts: np.ndarray) -> None:
    """Adds the `counts` [V] of distinct terms in bounded memory. Only the rarest lose theirs."""
    present = counts.nonzero()[0]
    counter.update(dict(zip(map(terms.__getitem__, present.tolist()), counts[present].tolist(), strict=True)))
    if len(counter) > _MOST_DISTINCT:
        for term, _ in counter.most_common()[_MOST_DISTINCT // 2 :]:
            del counter[term]


def commonest(counts: Counter[str], limit: int, at_least: int = 1) -> dict[str, int]:
    """Returns the `limit` commonest words that occur `at_least` times. Ties go in alphabetical order."""
    words = sorted(word for word, count in counts.items() if count >= at_least)
    return {word: counts[word] for word in sorted(words, key=counts.__getitem__, reverse=True)[:limit]}
