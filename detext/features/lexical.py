"""The match signals of `pipeline.lexical`. In the shapes, a batch has B lists and N documents."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from detext.features.matching import Index, Matches, Rows, first_tokens, ratio
from detext.features.number_table import NumberTable
from detext.features.packed import Packed, integers, looked_up
from detext.features.words import Words, hashed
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

_SIGNALS: dict[str, Callable[["_Joins"], np.ndarray]] = {
    "overlap": lambda on: on.words.overlap(),
    "idf_overlap": lambda on: on.words.idf_overlap(),
    "stem_overlap": lambda on: on.stems.idf_overlap(),
    "bigram_overlap": lambda on: on.bigrams.overlap(),
    "bm25": lambda on: np.log1p(on.bm25),
    "relative_bm25": lambda on: ratio(on.bm25, on.words.total_idf),
    "first_match": lambda on: on.words.first_match(on.places),
    "length": lambda on: np.log((on.words.lengths + 1) / (on.known.mean_words + 1)),
    "exact_overlap": lambda on: on.spellings.idf_overlap(),
    "trigram_overlap": lambda on: on.trigrams.idf_overlap(),
    "trigram_bm25": lambda on: TRIGRAM_GAIN * ratio(on.trigram_bm25, on.trigrams.total_idf),
    "coverage": lambda on: on.words.coverage(),
    "idf_coverage": lambda on: on.words.idf_coverage(),
    "cosine": lambda on: on.words.cosine(),
    "trigram_coverage": lambda on: on.trigrams.coverage(),
    "trigram_cosine": lambda on: on.trigrams.cosine(),
    "phrase": lambda on: on.phrase,
    "equal": lambda on: on.phrase * np.floor(on.words.coverage()),
    "query_start": lambda on: on.words.query_start(on.places),
    "query_end": lambda on: on.words.query_end(on.places),
    "query_idf": lambda on: np.log1p(on.words.total_idf) / 4,
}
_STEM = operator.itemgetter(slice(STEM_CHARACTERS))


class Lexical:
    """Computes the signals for each pair of a query or user field and a document field."""

    def __init__(self, vocabularies: Vocabularies, columns: list[str], feature_version: int) -> None:
        self._version = feature_version
        self.word_rows, self.word_idf, self.mean_words = term_statistics(
            vocabularies.corpus, columns, feature_version
        )
        if vocabularies.trigrams:
            rows, self.trigram_idf, self.mean_trigrams = term_statistics(
                vocabularies.trigrams, columns, feature_version
            )
            self.trigram_rows = NumberTable(integers(map(trigram_number, rows)) % TRIGRAM_HASHES)

    def __call__(self, words: Words, asked: np.ndarray, read: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """Returns the signals, [N, query fields × document fields × signals].

        `asked` [query and user fields, B] and `read` [document fields, N] are indices of the texts in
        `words`, where no text is in two document fields. `lists` [N] is each document's list.
        """
        fields = np.zeros(len(words.texts), np.int64)
        fields[read] = np.arange(len(read))[:, None]
        queries, places = np.unique(asked[:, lists].ravel(), return_inverse=True)
        rows = Rows(queries, places, np.tile(read, len(asked)), fields, self.word_idf.shape[1] > len(read))
        joins = _Joins(words.without_punctuation() if self._version > 2 else words, rows, self)
        signals = np.stack([_SIGNALS[name](joins) for name in signal_names(self._version)])
        return signals.reshape(*signals.shape[:2], len(asked), -1).T.reshape(len(lists), -1)


class _Joins:
    """The matches of each kind of term. Each is made when a signal first asks for it."""

    def __init__(self, words: Words, rows: Rows, known: Lexical) -> None:
        self._words, self._rows, self.known = words, rows, known
        self._idf_rows, self._hashes = looked_up(known.word_rows, words.folded, 0), words.each(words.hashes)
        index, firsts = Index.of(self._hashes), first_tokens(self._hashes)
        self.places = (firsts - words.texts.splits[index.counts.rows] + 1).astype(np.float32)
        self.words = Matches(index, rows, (known.word_idf, self._idf_rows[words.texts.values[firsts]]))
        self.bm25 = self.words.bm25(known.mean_words)

    @functools.cached_property
    def stems(self) -> Matches:
        return self._weighted_as_words(hashed(map(_STEM, self._words.folded)))

    @functools.cached_property
    def spellings(self) -> Matches:
        return self._weighted_as_words(hashed(self._words.spelled))

    @functools.cached_property
    def bigrams(self) -> Matches:
        return self._runs(2)

    @functools.cached_property
    def trigrams(self) -> Matches:
        terms = self._words.trigrams()
        hashes = terms.values - terms.values // TRIGRAM_HASHES * TRIGRAM_HASHES  # NumPy's % is far slower.
        index = Index.of(terms.with_values(hashes))
        return Matches(index, self._rows, (self.known.trigram_idf, self.known.trigram_rows(index.terms)))

    @functools.cached_property
    def trigram_bm25(self) -> np.ndarray:
        return self.trigrams.bm25(self.known.mean_trigrams)

    @functools.cached_property
    def phrase(self) -> np.ndarray:
        runs = (self.bigrams, self._runs(3))
        has_all = (np.where(one.query_lengths > 0, np.floor(one.overlap()), 1) for one in runs)
        return functools.reduce(np.multiply, has_all, np.floor(self.words.overlap()))

    def _weighted_as_words(self, hashes: np.ndarray) -> Matches:
        """Matches another form of each distinct word [V]. It weighs as the query's first word that has it."""
        words = self._words.texts
        words = words.where(self._is_asked(words.with_values(hashes[words.values])))
        terms = words.with_values(hashes[words.values])
        places = self._idf_rows[words.values[first_tokens(terms)]]
        return Matches(Index.of(terms), self._rows, (self.known.word_idf, places))

    def _runs(self, length: int) -> Matches:
        """Matches the runs of `length` adjacent words."""
        words = self._hashes
        runs = words.values
        for shift in range(1, length):
            runs = runs[:-1] * RUN_FACTOR + words.values[shift:] & HASHES - 1
        terms = Packed.ranges(runs, words.splits[:-1], np.maximum(words.lengths - (length - 1), 0))
        return Matches(Index.of(terms.where(self._is_asked(terms))), self._rows)

    def _is_asked(self, terms: Packed) -> np.ndarray:
        """Returns False for most terms that no query has, [T]. An overlap is the same without them."""
        is_asked = np.zeros(1 << 14, bool)
        is_asked[terms.take(self._rows.queries).values & len(is_asked) - 1] = True
        return is_asked[terms.values & len(is_asked) - 1]
