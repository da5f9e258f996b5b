"""Turns words into the terms that are matched. In the shapes, n texts have V distinct words."""

import operator
import sys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from detext.compiled import compiled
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

WORDS, SPELLINGS, STEMS, BIGRAMS, TRIPLES, TRIGRAMS = KINDS = range(6)  # Of term.

_STEM = operator.itemgetter(slice(STEM_CHARACTERS))
_IDF_ROW, _IS_MATCHED = 3, 4


class Terms(NamedTuple):
    """The words of a table, from which each kind of term is made when it is needed."""

    words: Words
    # [V, 5]: a word's terms of the first three kinds, its row in the IDFs, and 1 if it is matched at all.
    # Every form of a word weighs as the folded word.
    forms: np.ndarray


class TermStatistics:
    """What one model matches of a text, and how it weighs that in G fields."""

    idf: np.ndarray  # [rows, G]: of the words, and then of the trigrams.
    mean_lengths: np.ndarray  # [kinds, 1, G]

    def __init__(self, spec: ModelSpec) -> None:
        known, columns, version = spec.vocabularies, spec.schema.matched, spec.feature_version
        self._limit = sys.maxsize if Analyzer.of(spec.network, version).reads_all else LEXICAL_WORDS
        self._matches_punctuation = version == 1
        words, word_idf, mean_words = term_statistics(known.corpus, columns, version)
        corpus = known.trigrams or Corpus(mean_lengths=known.corpus.mean_lengths)
        trigrams, trigram_idf, mean_trigrams = term_statistics(corpus, columns, version)
        self._word_rows, self._first_trigram = NumberTable(fingerprints(words)), len(word_idf)
        self._stems = _stems(["", *words])  # By the IDF's row.
        self._trigram_rows = NumberTable(integers(map(trigram_number, trigrams)) % TRIGRAM_HASHES)
        self.idf = np.concatenate([word_idf, trigram_idf])
        self.mean_lengths = np.stack(
            [(mean_trigrams if kind == TRIGRAMS else mean_words).T for kind in KINDS]
        )

    def terms(self, words: Words) -> Terms:
        forms = np.empty((len(words.folded), 5), np.int64)
        forms[:, SPELLINGS], forms[:, WORDS] = words.keys & (HASHES - 1)
        forms[:, _IDF_ROW] = rows = self._word_rows(words.keys[1])
        forms[:, STEMS], unknown = self._stems.take(rows), (rows == 0).nonzero()[0]
        forms[unknown, STEMS] = _stems(map(words.folded.__getitem__, unknown.tolist()))
        forms[:, _IS_MATCHED] = words.is_word | self._matches_punctuation
        return Terms(words, forms)

    def of_texts(self, terms: Terms, texts: np.ndarray) -> tuple[Packed, np.ndarray]:
        """Returns the terms of n texts, one kind after another, and the IDF's row for each of the WORDS."""
        words = terms.words.first(self._limit, texts)
        forms, trigrams = terms.forms.take(words.texts.values, 0), words.trigrams(as_terms=True)
        values = np.empty(TRIGRAMS * len(forms) + len(trigrams.values) + 1, np.int64)
        splits, rows = np.empty(len(KINDS) * len(texts) + 1, np.int64), np.empty(len(forms), np.int64)
        count = _fill_word_kinds(values, splits, rows, forms, words.texts.splits)
        values[count : count + len(trigrams.values)] = trigrams.values
        splits[TRIGRAMS * len(texts) :] = count + trigrams.splits
        return Packed(values[: splits[-1]], splits), rows[: splits[len(texts)]]

    def trigram_rows(self, trigrams: np.ndarray) -> np.ndarray:
        rows = self._trigram_rows(trigrams)
        rows += self._first_trigram
        return rows


def _stems(words: Iterable[str]) -> np.ndarray:
    return fingerprints(map(_STEM, words)) & (HASHES - 1)


@compiled
def _fill_word_kinds(
    terms: np.ndarray, splits: np.ndarray, rows: np.ndarray, forms: np.ndarray, bounds: np.ndarray
) -> int:
    """Writes the results of `of_texts` but for the trigrams, and returns the number of terms.

    `forms` [T, 5] are those of each word of the texts, and `bounds` [n + 1] their splits.
    """
    texts = len(bounds) - 1
    splits[0] = count = 0
    for kind in range(BIGRAMS):
        for text in range(texts):
            for index in range(bounds[text], bounds[text + 1]):
                terms[count] = forms[index, kind]
                if kind == WORDS:
                    rows[count] = forms[index, _IDF_ROW]
                count += forms[index, _IS_MATCHED]
            splits[kind * texts + text + 1] = count
    for kind in range(BIGRAMS, TRIGRAMS):  # A run of adjacent words is a shorter one and the next word.
        shorter = WORDS if kind == BIGRAMS else BIGRAMS
        for text in range(texts):
            before = splits[shorter * texts + text]
            for index in range(splits[text] + kind - STEMS, splits[text + 1]):
                terms[count] = (terms[before] * RUN_FACTOR + terms[index]) & (HASHES - 1)
                count, before = count + 1, before + 1
            splits[kind * texts + text + 1] = count
    return count
