"""The match signals of `pipeline.lexical`. In the shapes, a batch has N documents of F fields."""

from collections.abc import Callable

import numpy as np

from detext.data.packed import Packed
from detext.features.matching import Kind, Matches, Rows, ratio
from detext.features.terms import FOLDED, IDF_ROW, SPELLED, STEM, Terms, TermStatistics
from detext.spec.signals import HASHES, RUN_FACTOR, TRIGRAM_GAIN, signal_names

_WORDS, _TRIGRAMS, _STEMS, _SPELLINGS, _BIGRAMS, _RUNS_OF_THREE = range(6)  # The kinds of term.
_DISTINCT, _SUMMED_IDF, _SQUARED_NORM = range(3)  # The totals of a field.

_SIGNALS: dict[str, Callable[["Lexical", Matches], np.ndarray]] = {
    "overlap": lambda on, found: found.overlap[_WORDS],
    "idf_overlap": lambda on, found: found.idf_overlap[_WORDS],
    "stem_overlap": lambda on, found: found.idf_overlap[_STEMS],
    "bigram_overlap": lambda on, found: found.overlap[_BIGRAMS],
    "bm25": lambda on, found: np.log1p(on.bm25[_WORDS]),
    "relative_bm25": lambda on, found: ratio(on.bm25[_WORDS], found.total_idf[_WORDS]),
    "first_match": lambda on, found: found.first_match()[_WORDS],
    "length": lambda on, found: np.log((found.lengths[_WORDS] + 1) / (on.known.mean_words + 1)),
    "exact_overlap": lambda on, found: found.idf_overlap[_SPELLINGS],
    "trigram_overlap": lambda on, found: found.idf_overlap[_TRIGRAMS],
    "trigram_bm25": lambda on, found: TRIGRAM_GAIN * ratio(on.bm25[_TRIGRAMS], found.total_idf[_TRIGRAMS]),
    "coverage": lambda on, found: on.coverage(_WORDS),
    "idf_coverage": lambda on, found: ratio(found.shared_idf[_WORDS], on.totals[_WORDS, _SUMMED_IDF]),
    "cosine": lambda on, found: found.cosine(_WORDS, on.totals[_WORDS, _SQUARED_NORM]),
    "trigram_coverage": lambda on, found: on.coverage(_TRIGRAMS),
    "trigram_cosine": lambda on, found: found.cosine(_TRIGRAMS, on.totals[_TRIGRAMS, _SQUARED_NORM]),
    "phrase": lambda on, found: on.phrase,
    "equal": lambda on, found: on.phrase * np.floor(on.coverage(_WORDS)),
    "query_start": lambda on, found: found.query_start()[_WORDS],
    "query_end": lambda on, found: found.query_end()[_WORDS],
    "query_idf": lambda on, found: np.log1p(found.total_idf[_WORDS]) / 4,
}


class Lexical:
    """The matches of a batch."""

    known: TermStatistics
    totals: np.ndarray
    bm25: np.ndarray
    phrase: np.ndarray

    def __init__(
        self,
        known: TermStatistics,
        queries: Terms,
        documents: Terms,
        totals: np.ndarray,
        asked: np.ndarray,
        read: np.ndarray,
    ) -> None:
        """`asked` [query and user fields, N] and `read` [F, N] are indices of texts in the two `Terms`."""
        rows = Rows(asked.ravel(), np.tile(read, len(asked)), known.word_idf.shape[1] > len(read))
        self.known, self._askers, self.totals = known, len(asked), rows.of_texts(totals).transpose(2, 3, 0, 1)
        kinds = _kinds(known, queries, documents)
        self._found = found = Matches(kinds, rows)
        means = [known.mean_trigrams if kind == _TRIGRAMS else known.mean_words for kind in range(len(kinds))]
        self.bm25 = found.bm25(np.stack(means))
        has_runs = np.where(found.query_lengths[_BIGRAMS:] > 0, np.floor(found.overlap[_BIGRAMS:]), 1)
        self.phrase = np.floor(found.overlap[_WORDS]) * has_runs.prod(0)

    def signals(self) -> np.ndarray:
        """Returns [N, query fields × document fields × signals]."""
        signals = np.stack([_SIGNALS[name](self, self._found) for name in signal_names(self.known.version)])
        by_document = signals.reshape(*signals.shape[:2], self._askers, -1).T
        return by_document.reshape(len(by_document), -1)

    def coverage(self, kind: int) -> np.ndarray:
        return ratio(self._found.shared[kind], self.totals[kind, _DISTINCT])


def _kinds(known: TermStatistics, queries: Terms, documents: Terms) -> list[Kind]:
    """Returns each kind of term, in the order of their numbers. Every form of a word weighs as the word."""
    idf = known.word_idf[queries.words.values[:, IDF_ROW]]
    words, stems, spellings = (
        Kind(queries.words.column(form), documents.words.column(form), idf)
        for form in (FOLDED, STEM, SPELLED)
    )
    trigram_idf = known.trigram_idf[known.trigram_rows(queries.trigrams.values)]
    trigrams = Kind(queries.trigrams, documents.trigrams, trigram_idf)
    return [words, trigrams, stems, spellings, _in_runs(words, 2), _in_runs(words, 3)]


def _in_runs(words: Kind, length: int) -> Kind:
    asked = _runs(words.queries, length)
    # Most queries are too short to have any.
    read = _runs(words.documents, length) if len(asked.values) else words.documents.at(asked.values)
    return Kind(asked, read, words.idf[: len(asked.values)])  # No signal weighs runs.


def _runs(words: Packed, length: int) -> Packed:
    """Returns a hash of each run of `length` adjacent words in each text."""
    runs = words.values
    for shift in range(1, length):
        runs = (runs[:-1] * RUN_FACTOR + words.values[shift:]) & (HASHES - 1)
    return Packed.ranges(runs, words.splits[:-1], np.maximum(words.lengths - (length - 1), 0))
