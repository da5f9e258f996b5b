"""The match signals between a query or user field and a document field.

They need no training to be useful, which is what lets a small data set beat BM25. Words are compared as
strings, so a word that training never saw matches like any other. In the shapes, there are N pairs, and a
table has n documents of F fields, which signals count as G: see `matching`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detext.cores import on_all_cores
from detext.data.lists import Lists
from detext.data.packed import Packed, spans
from detext.data.table import Table
from detext.features.matching import TERM_BITS, Matches, QueryTerms, field_totals, ratio
from detext.features.terms import Terms, TermStatistics
from detext.features.words import WordSplitter
from detext.spec.model_spec import ModelSpec
from detext.spec.signals import HASHES, TRIGRAM_GAIN, signal_names

# The formula of each of `signal_names`. `Matches` defines most of them.
_SIGNALS: dict[str, Callable[["_Joins"], np.ndarray]] = {
    "overlap": lambda of: of.words.overlap,
    "idf_overlap": lambda of: of.words.idf_overlap,
    "stem_overlap": lambda of: of.stems.idf_overlap,
    "bigram_overlap": lambda of: of.bigrams.overlap,
    "bm25": lambda of: np.log1p(of.words.bm25),
    "relative_bm25": lambda of: ratio(of.words.bm25, of.words.total_idf),
    "first_match": lambda of: of.words.first_match,
    "length": lambda of: np.log((of.words.lengths + 1) / (of.words.mean_lengths + 1)),
    "exact_overlap": lambda of: of.spellings.idf_overlap,
    "trigram_overlap": lambda of: of.trigrams.idf_overlap,
    "trigram_bm25": lambda of: TRIGRAM_GAIN * ratio(of.trigrams.bm25, of.trigrams.total_idf),
    "coverage": lambda of: of.words.coverage,
    "idf_coverage": lambda of: of.words.idf_coverage,
    "cosine": lambda of: of.words.cosine,
    "trigram_coverage": lambda of: of.trigrams.coverage,
    "trigram_cosine": lambda of: of.trigrams.cosine,
    "phrase": lambda of: _phrase(of),
    "equal": lambda of: _phrase(of) * np.floor(of.words.coverage),
    "query_start": lambda of: of.words.query_start,
    "query_end": lambda of: of.words.query_end,
    "query_idf": lambda of: np.log1p(of.words.total_idf) / 4,
}
_KINDS: dict[str, Callable[[Terms], Packed]] = {
    "words": Terms.folded,
    "trigrams": Terms.trigrams,
    "stems": Terms.stems,
    "spellings": Terms.spellings,
    "bigrams": lambda terms: terms.runs(2),
    "triples": lambda terms: terms.runs(3),
}

# Work is cut into parts, which bound its memory and fit the processor's cache. A part of the documents has so
# many words, of which a pair counts as some.
_PART_WORDS, _PAIR_WORDS = 1 << 16, 24
_QUERY_WORDS = 1 << 17  # Of the queries that are indexed together.


class _Documents(NamedTuple):
    """All that is kept of a table. Trigrams would take ten times the room, and are quickly made again."""

    terms: Terms
    sizes: np.ndarray  # [n]: the number of words, and of fields.
    totals: dict[str, np.ndarray]  # The `field_totals` of the words and of the trigrams, each [n, F, 3].


class _Joins(NamedTuple):
    """The matches of each of the `_KINDS` of term."""

    words: Matches
    trigrams: Matches
    stems: Matches
    spellings: Matches
    bigrams: Matches
    triples: Matches


class Lexical:
    """Computes a model's match signals."""

    def __init__(self, spec: ModelSpec, splitter: WordSplitter) -> None:
        self._known, self._splitter = TermStatistics(spec), splitter
        self._query_columns, self._columns = spec.schema.list_text, spec.schema.matched
        self._formulas = [_SIGNALS[name] for name in signal_names(spec.feature_version)]

    def analyze(self, table: Table) -> _Documents:
        return table.cached(_Documents, lambda: self._analysis(table), self)

    def fill(self, lists: Lists, signals: np.ndarray) -> None:
        """Writes the `signals`, [N, query fields × G × signals]."""
        documents, table, columns = self.analyze(lists.documents), lists.queries, self._query_columns
        terms = table.cached(Terms, lambda: self._known.terms(self._splitter.of_table(table, columns)), self)
        for column, own in enumerate(np.split(signals, len(columns), 1)):
            texts = column * table.size + lists.query_rows
            for span in spans(terms.words.texts.lengths[texts] + 1, _QUERY_WORDS):
                pairs = slice(*lists.document_rows.splits[[span.start, span.stop]])
                rows, owners = lists.document_rows.values[pairs], lists.owners[pairs] - span.start
                self._fill(self._indexed(terms.take(texts[span])), owners, documents, rows, own[pairs])

    def _fill(
        self,
        queries: dict[str, QueryTerms],
        owners: np.ndarray,
        documents: _Documents,
        rows: np.ndarray,
        signals: np.ndarray,
    ) -> None:
        """Takes the pairs in the order of their documents' `rows`, so that each of those is read once."""
        order = rows.argsort()
        rows, owners = rows[order], owners[order]
        is_first = np.diff(rows, prepend=-1) > 0

        def fill_part(span: slice) -> None:
            bounds = np.flatnonzero(np.diff(rows[span], prepend=-1, append=-1))
            joins = self._joins(queries, Packed(owners[span], bounds), documents, rows[span][bounds[:-1]])
            values = np.stack([formula(joins) for formula in self._formulas], 2)
            signals[order[span]] = values.reshape(len(values), -1)

        on_all_cores(fill_part, spans(_PAIR_WORDS + is_first * documents.sizes[rows], _PART_WORDS))

    def _joins(
        self, queries: dict[str, QueryTerms], pairs: Packed, documents: _Documents, rows: np.ndarray
    ) -> _Joins:
        terms, known, joins = self._of_rows(documents.terms, rows), self._known, {}
        for kind, make in _KINDS.items():
            means = (known.trigrams if kind == "trigrams" else known.words).mean_lengths
            totals = documents.totals[kind].take(rows, 0) if kind in documents.totals else None
            joins[kind] = Matches(queries[kind], make(terms), pairs, means, totals)
        return _Joins(**joins)

    def _indexed(self, queries: Terms) -> dict[str, QueryTerms]:
        known, indexed, word_rows = self._known, {}, queries.words.each(queries.idf_rows).values
        for kind, make in _KINDS.items():
            terms = make(queries)
            if kind == "trigrams":
                indexed[kind] = QueryTerms(terms, known.trigrams.rows(terms.values), known.trigrams.idf)
            else:  # Runs get the weights of other words, but no signal weighs runs.
                indexed[kind] = QueryTerms(terms, word_rows, known.words.idf)
        return indexed

    def _analysis(self, table: Table) -> _Documents:
        known, shape = self._known, (table.size, len(self._columns), 3)
        terms = known.terms(self._splitter.of_table(table, self._columns))
        sizes = np.diff(terms.words.texts.splits).reshape(shape[1], shape[0]).sum(0) + shape[1]
        totals = {"words": np.zeros(shape, np.float32), "trigrams": np.zeros(shape, np.float32)}

        def add_totals(span: slice) -> None:
            own = self._of_rows(terms, np.arange(span.start, span.stop))
            keys = _keys(own.folded())
            order = keys.argsort()
            rows = own.words.each(own.idf_rows).values[order]
            field_totals(keys[order], rows, known.words.idf, totals["words"][span])
            keys = np.sort(_keys(own.trigrams()))
            rows = known.trigrams.rows(keys & (HASHES - 1))
            field_totals(keys, rows, known.trigrams.idf, totals["trigrams"][span])

        on_all_cores(add_totals, spans(sizes, _PART_WORDS))
        return _Documents(terms, sizes, totals)

    def _of_rows(self, terms: Terms, rows: np.ndarray) -> Terms:
        """Returns the fields of one document after another."""
        fields = len(self._columns)
        return terms.take((rows[:, None] + len(terms.words.texts) // fields * np.arange(fields)).ravel())


def _phrase(of: _Joins) -> np.ndarray:
    """1 where the field has every word of the query, and every run of two and of three of them."""
    return np.floor(of.words.overlap) * (of.bigrams.has_all & of.triples.has_all)


def _keys(terms: Packed) -> np.ndarray:
    return terms.rows << TERM_BITS | terms.values
