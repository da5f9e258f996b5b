"""Turns words into the terms that are matched, and measures each text by itself.

In the shapes, n texts have T words, and a document has F fields.
"""

import operator
from typing import NamedTuple

import numpy as np

from detext.features.matching import Index, first_tokens
from detext.features.number_table import NumberTable
from detext.features.packed import Packed, integers, looked_up
from detext.features.words import Words, hashed
from detext.spec.signals import STEM_CHARACTERS, TRIGRAM_HASHES, term_statistics, trigram_number
from detext.spec.vocabularies import Corpus, Vocabularies

FOLDED, STEM, SPELLED, IDF_ROW = range(4)  # The columns of `Terms.words`. The first three are hashes.
_STEM = operator.itemgetter(slice(STEM_CHARACTERS))


class Terms(NamedTuple):
    """The terms of n texts."""

    words: Packed  # [T, 4]
    trigrams: Packed  # Their hashes.
    # [n, 2, 3], for words and for trigrams: the number of distinct ones, the sum of their IDFs, and the
    # square of the length of the text's TF-IDF vector.
    totals: np.ndarray


class TermStatistics:
    """The IDFs [1 + terms, F] and the mean lengths [F, 1] of a model's words and trigrams."""

    def __init__(self, vocabularies: Vocabularies, columns: list[str], feature_version: int) -> None:
        self.version = feature_version
        trigrams = vocabularies.trigrams or Corpus(mean_lengths=vocabularies.corpus.mean_lengths)
        self._word_rows, self.word_idf, self.mean_words = term_statistics(
            vocabularies.corpus, columns, feature_version
        )
        rows, self.trigram_idf, self.mean_trigrams = term_statistics(trigrams, columns, feature_version)
        self.trigram_rows = NumberTable(integers(map(trigram_number, rows)) % TRIGRAM_HASHES)

    def terms(self, words: Words, fields: np.ndarray) -> Terms:
        """Returns the terms of texts that are in these `fields` [n]."""
        words = words.without_punctuation() if self.version > 2 else words
        stems, spelled = hashed(map(_STEM, words.folded)), hashed(words.spelled)
        rows = looked_up(self._word_rows, words.folded, 0)
        numbers = words.trigrams()
        # NumPy's % is far slower.
        trigrams = numbers.with_values(numbers.values - numbers.values // TRIGRAM_HASHES * TRIGRAM_HASHES)
        hashes, of_trigrams = words.each(words.hashes), Index.of(trigrams)
        totals = [
            _totals(Index.of(hashes), self.word_idf, rows[words.texts.values[first_tokens(hashes)]], fields),
            _totals(of_trigrams, self.trigram_idf, self.trigram_rows(of_trigrams.terms), fields),
        ]
        forms = np.stack([words.hashes, stems, spelled, rows], 1)
        return Terms(words.each(forms), trigrams, np.stack(totals, 1))


def _totals(index: Index, idf: np.ndarray, rows: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """Returns `Terms.totals` of one kind of term, [n, 3]. `rows` are those of the entries in `idf`."""
    counts = index.counts
    weights = idf.ravel().take(rows * idf.shape[1] + fields.repeat(counts.lengths))
    sums = (counts.with_values(values).sums() for values in (weights, np.square(counts.values * weights)))
    return np.stack([counts.lengths.astype(np.float32), *sums], 1)
