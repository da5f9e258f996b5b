"""The match signals of `pipeline.lexical`. In the shapes, a batch has N documents of F fields."""

import functools
from collections.abc import Callable

import numpy as np

from detext.features.matching import Index, Matches, Rows, first_tokens, ratio
from detext.features.packed import Packed
from detext.features.terms import FOLDED, IDF_ROW, SPELLED, STEM, Terms, TermStatistics
from detext.spec.signals import HASHES, RUN_FACTOR, TRIGRAM_GAIN, signal_names

_SIGNALS: dict[str, Callable[["Lexical"], np.ndarray]] = {
    "overlap": lambda on: on.words.overlap(),
    "idf_overlap": lambda on: on.words.idf_overlap(),
    "stem_overlap": lambda on: on.matches_of(STEM).idf_overlap(),
    "bigram_overlap": lambda on: on.bigrams.overlap(),
    "bm25": lambda on: np.log1p(on.bm25),
    "relative_bm25": lambda on: ratio(on.bm25, on.words.total_idf),
    "first_match": lambda on: on.words.first_match(),
    "length": lambda on: np.log((on.words.lengths + 1) * (1 / (on.known.mean_words + 1))),
    "exact_overlap": lambda on: on.matches_of(SPELLED).idf_overlap(),
    "trigram_overlap": lambda on: on.trigrams.idf_overlap(),
    "trigram_bm25": lambda on: TRIGRAM_GAIN * ratio(on.trigram_bm25, on.trigrams.total_idf),
    "coverage": lambda on: on.words.coverage(on.word_totals[0]),
    "idf_coverage": lambda on: on.words.idf_coverage(on.word_totals[1]),
    "cosine": lambda on: on.words.cosine(on.word_totals[2]),
    "trigram_coverage": lambda on: on.trigrams.coverage(on.trigram_totals[0]),
    "trigram_cosine": lambda on: on.trigrams.cosine(on.trigram_totals[2]),
    "phrase": lambda on: on.phrase,
    "equal": lambda on: on.phrase * np.floor(on.words.coverage(on.word_totals[0])),
    "query_start": lambda on: on.words.query_start(),
    "query_end": lambda on: on.words.query_end(),
    "query_idf": lambda on: np.log1p(on.words.total_idf) / 4,
}


class Lexical:
    """The matches of each kind of term in a batch. Each is made when a signal first asks for it."""

    known: TermStatistics
    words: Matches
    bigrams: Matches
    bm25: np.ndarray
    word_totals: np.ndarray  # [3, F, N]: those of `Terms`, for each field.
    trigram_totals: np.ndarray

    def __init__(
        self, known: TermStatistics, queries: Terms, documents: Terms, asked: np.ndarray, read: np.ndarray
    ) -> None:
        """`asked` [query and user fields, N] and `read` [F, N] are indices of texts in the two `Terms`."""
        self.known, self._queries, self._documents, self._askers = known, queries, documents, len(asked)
        self._rows = Rows(asked.ravel(), np.tile(read, len(asked)), known.word_idf.shape[1] > len(read))
        totals = self._rows.of_texts(documents.totals)
        self.word_totals, self.trigram_totals = totals.transpose(2, 3, 0, 1)
        self.words, self.bigrams = self.matches_of(FOLDED), self._runs(2)
        self.bm25 = self.words.bm25(known.mean_words)

    def signals(self) -> np.ndarray:
        """Returns [N, query fields × document fields × signals]."""
        signals = np.stack([_SIGNALS[name](self) for name in signal_names(self.known.version)])
        by_document = signals.reshape(*signals.shape[:2], self._askers, -1).T
        return by_document.reshape(len(by_document), -1)

    def matches_of(self, form: int) -> Matches:
        """Matches one form of the words. It weighs as the query's first word that has it."""
        asked, read = (_column(side.words, form) for side in (self._queries, self._documents))
        rows = self._queries.words.values[first_tokens(asked), IDF_ROW]
        return Matches(asked, read, self._rows, self.known.word_idf[rows])

    @functools.cached_property
    def trigrams(self) -> Matches:
        asked = self._queries.trigrams
        idf = self.known.trigram_idf[self.known.trigram_rows(Index.of(asked).terms)]
        return Matches(asked, self._documents.trigrams, self._rows, idf)

    @functools.cached_property
    def trigram_bm25(self) -> np.ndarray:
        return self.trigrams.bm25(self.known.mean_trigrams)

    @functools.cached_property
    def phrase(self) -> np.ndarray:
        runs = (self.bigrams, self._runs(3))
        has_all = (np.where(one.query_lengths > 0, np.floor(one.overlap()), 1) for one in runs)
        return functools.reduce(np.multiply, has_all, np.floor(self.words.overlap()))

    def _runs(self, length: int) -> Matches:
        asked, read = (
            _runs(_column(side.words, FOLDED), length) for side in (self._queries, self._documents)
        )
        return Matches(asked, read, self._rows)


def _column(words: Packed, column: int) -> Packed:
    return words.with_values(words.values[:, column])


def _runs(words: Packed, length: int) -> Packed:
    """Returns a hash of each run of `length` adjacent words in each text."""
    runs = words.values
    for shift in range(1, length):
        runs = (runs[:-1] * RUN_FACTOR + words.values[shift:]) & (HASHES - 1)
    return Packed.ranges(runs, words.splits[:-1], np.maximum(words.lengths - (length - 1), 0))
