"""Turns words into the terms that are matched, and measures each text by itself.

In the shapes, n texts have T words, and a document has F fields.
"""

import operator
from typing import NamedTuple

import numpy as np

from detext.data.packed import Packed, integers
from detext.features.matching import Index, first_tokens
from detext.features.number_table import NumberTable, fingerprints
from detext.features.words import Words
from detext.spec.signals import HASHES, STEM_CHARACTERS, TRIGRAM_HASHES, term_statistics, trigram_number
from detext.spec.vocabularies import Corpus, Vocabularies

FOLDED, STEM, SPELLED, IDF_ROW = range(4)  # The columns of `Terms.words`. The first three are hashes.
_STEM = operator.itemgetter(slice(STEM_CHARACTERS))


class Terms(NamedTuple):
    """The terms of n texts."""

    words: Packed  # [T, 4]
    trigrams: Packed  # Their hashes.


class TermStatistics:
    """The IDFs [1 + terms, F] and the mean lengths [F, 1] of a model's words and trigrams."""

    def __init__(self, vocabularies: Vocabularies, columns: list[str], feature_version: int) -> None:
        self.version = feature_version
        trigrams = vocabularies.trigrams or Corpus(mean_lengths=vocabularies.corpus.mean_lengths)
        rows, self.word_idf, self.mean_words = term_statistics(vocabularies.corpus, columns, feature_version)
        self._word_rows = NumberTable(fingerprints(rows))
        rows, self.trigram_idf, self.mean_trigrams = term_statistics(trigrams, columns, feature_version)
        self.trigram_rows = NumberTable(integers(map(trigram_number, rows)) % TRIGRAM_HASHES)

    def terms(self, words: Words) -> Terms:
        words = words.without_punctuation() if self.version > 2 else words
        spelled, folded, stems = np.vstack([words.keys, fingerprints(map(_STEM, words.folded))]) & (
            HASHES - 1
        )
        forms = np.stack([folded, stems, spelled, self._word_rows(words.keys[1])], 1)
        numbers = words.trigrams()
        hashes = numbers.values - numbers.values // TRIGRAM_HASHES * TRIGRAM_HASHES  # NumPy's % is slower.
        return Terms(words.each(forms), numbers.with_values(hashes))

    def totals(self, terms: Terms, fields: np.ndarray) -> np.ndarray:
        """Returns three figures of the words and of the trigrams of texts in these `fields` [n]: [n, 2, 3].

        They are the number of distinct ones, the sum of their IDFs, and the TF-IDF vector's squared length.
        """
        words, trigrams = terms.words.column(FOLDED), Index.of(terms.trigrams)
        of_words = _totals(
            Index.of(words), self.word_idf, terms.words.values[first_tokens(words), IDF_ROW], fields
        )
        return np.stack(
            [of_words, _totals(trigrams, self.trigram_idf, self.trigram_rows(trigrams.terms), fields)], 1
        )


def _totals(index: Index, idf: np.ndarray, rows: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """Returns the totals of one kind of term, [n, 3]. `rows` are those of the entries in `idf`."""
    counts = index.counts
    weights = idf.ravel().take(rows * idf.shape[1] + fields.repeat(counts.lengths))
    sums = (counts.with_values(values).sums() for values in (weights, np.square(counts.values * weights)))
    return np.stack([counts.lengths.astype(np.float32), *sums], 1)
