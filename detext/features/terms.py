"""Turns words into the terms that are matched. In the shapes, a table has n rows of F texts and V words."""

import operator
import sys
from typing import NamedTuple

import numpy as np

from detext.data.packed import Packed, integers
from detext.features.number_table import NumberTable, fingerprints
from detext.features.words import Words
from detext.spec.model_spec import Analyzer, ModelSpec
from detext.spec.signals import (
    HASHES,
    LEXICAL_WORDS,
    RUN_FACTOR,
    STEM_CHARACTERS,
    TRIGRAM_HASHES,
    term_statistics,
    trigram_number,
)
from detext.spec.vocabularies import Corpus

_STEM = operator.itemgetter(slice(STEM_CHARACTERS))


class Weights(NamedTuple):
    """A model's statistics of its words or of its trigrams, in G fields."""

    rows: NumberTable  # Finds a word's fingerprint, or a trigram's hash.
    idf: np.ndarray  # [1 + terms, G]
    mean_lengths: np.ndarray  # [G]


class Terms(NamedTuple):
    """The words of some texts, from which each kind of term is made when it is needed."""

    words: Words
    hashes: np.ndarray  # [3, V]: of each word as it is spelled, folded, and cut to its stem.
    idf_rows: np.ndarray  # [V]. Every form of a word weighs as the folded word.

    def folded(self) -> Packed:
        return self.words.each(self.hashes[1])

    def trigrams(self) -> Packed:
        return self.words.trigrams(as_terms=True)

    def by_kind(self) -> dict[str, Packed]:
        folded = self.folded()
        return {
            "words": folded,
            "trigrams": self.trigrams(),
            "spellings": self.words.each(self.hashes[0]),
            "stems": self.words.each(self.hashes[2]),
            "bigrams": _runs(folded, 2),
            "triples": _runs(folded, 3),
        }


class TermStatistics:
    """What one model matches of a text, and how it weighs that."""

    def __init__(self, spec: ModelSpec) -> None:
        known, columns, self._version = spec.vocabularies, spec.schema.matched, spec.feature_version
        self._limit = sys.maxsize if Analyzer.of(spec.network, self._version).reads_all else LEXICAL_WORDS
        rows, idf, means = term_statistics(known.corpus, columns, self._version)
        self.words = Weights(NumberTable(fingerprints(rows)), idf, means.ravel())
        trigrams = known.trigrams or Corpus(mean_lengths=known.corpus.mean_lengths)
        rows, idf, means = term_statistics(trigrams, columns, self._version)
        hashes = integers(map(trigram_number, rows)) % TRIGRAM_HASHES
        self.trigrams = Weights(NumberTable(hashes), idf, means.ravel())

    def terms(self, words: Words) -> Terms:
        hashes = np.vstack([words.keys, fingerprints(map(_STEM, words.folded))]) & (HASHES - 1)
        return Terms(words, hashes, self.words.rows(words.keys[1]))

    def matched(self, terms: Terms, texts: np.ndarray) -> Terms:
        """Returns these texts, with only the words that the model matches."""
        words = terms.words.first(self._limit, texts)
        return Terms(words.without_punctuation() if self._version > 1 else words, *terms[1:])


def _runs(words: Packed, length: int) -> Packed:
    """Returns a hash of each run of `length` adjacent words in each text."""
    runs = words.values
    for shift in range(1, length):
        runs = (runs[:-1] * RUN_FACTOR + words.values[shift:]) & (HASHES - 1)
    return Packed.ranges(runs, words.splits[:-1], np.maximum(words.lengths - (length - 1), 0))
