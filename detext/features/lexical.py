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
from detext.features.kernel import sum_fields
from detext.features.matching import Matches, QueryTerms, keys_of, starts_of_runs
from detext.features.terms import Terms, TermStatistics
from detext.features.words import WordSplitter
from detext.spec.model_spec import ModelSpec
from detext.spec.signals import HASHES, TRIGRAM_GAIN, signal_names

# The formula of each of `signal_names`. `Matches` defines most of them.
_SIGNALS: dict[str, Callable[["_Joins"], np.ndarray]] = {
    "overlap": lambda joins: joins.words.overlap(),
    "idf_overlap": lambda joins: joins.words.idf_overlap(),
    "stem_overlap": lambda joins: joins.stems.idf_overlap(),
    "bigram_overlap": lambda joins: joins.bigrams.overlap(),
    "bm25": lambda joins: np.log1p(joins.words.bm25()),
    "relative_bm25": lambda joins: joins.words.relative_bm25(),
    "first_match": lambda joins: joins.words.first_match(),
    "length": lambda joins: np.log(joins.words.relative_length()),
    "exact_overlap": lambda joins: joins.spellings.idf_overlap(),
    "trigram_overlap": lambda joins: joins.trigrams.idf_overlap(),
    "trigram_bm25": lambda joins: TRIGRAM_GAIN * joins.trigrams.relative_bm25(),
    "coverage": lambda joins: joins.words.coverage(),
    "idf_coverage": lambda joins: joins.words.idf_coverage(),
    "cosine": lambda joins: joins.words.cosine(),
    "trigram_coverage": lambda joins: joins.trigrams.coverage(),
    "trigram_cosine": lambda joins: joins.trigrams.cosine(),
    "phrase": lambda joins: joins.phrase(),
    "equal": lambda joins: joins.phrase() * np.floor(joins.words.coverage()),
    "query_start": lambda joins: joins.words.query_start(),
    "query_end": lambda joins: joins.words.query_end(),
    "query_idf": lambda joins: np.log1p(joins.words.total_idf()) / 4,
}

# Work is cut into parts, which bound its memory and fit the processor's cache. A part of the documents has so
# many words, of which a pair counts as some.
_PART_WORDS, _PAIR_WORDS = 1 << 16, 24
_QUERY_WORDS = 1 << 17  # Of the queries that are indexed together.


class _Documents(NamedTuple):
    """All that is kept of a table. Trigrams would take ten times the room, and are quickly made again."""

    terms: Terms
    sizes: np.ndarray  # [n]: the number of words, and of fields.
    totals: dict[str, np.ndarray]  # `kernel.sum_fields` of the words and of the trigrams, each [n, F, 3].


class _Joins(NamedTuple):
    """The matches of each kind of term."""

    words: Matches
    trigrams: Matches
    stems: Matches
    spellings: Matches
    bigrams: Matches
    triples: Matches

    def phrase(self) -> np.ndarray:
        """1 where the field has every word of the query, and every run of two and of three of them."""
        return np.floor(self.words.overlap()) * (self.bigrams.has_all() & self.triples.has_all())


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

        def fill_part(span: slice) -> None:
            firsts = starts_of_runs(rows[span]).nonzero()[0]
            pairs, own = Packed(owners[span], np.append(firsts, span.stop - span.start)), rows[span][firsts]
            totals = {kind: of_table.take(own, 0) for kind, of_table in documents.totals.items()}
            kinds = self._fields_of(documents.terms, own).by_kind()
            joins = _Joins(
                **{kind: Matches(queries[kind], kinds[kind], pairs, totals.get(kind)) for kind in kinds}
            )
            values = np.stack([formula(joins) for formula in self._formulas], 2)
            signals[order[span]] = values.reshape(len(values), -1)

        on_all_cores(
            fill_part, spans(_PAIR_WORDS + starts_of_runs(rows) * documents.sizes[rows], _PART_WORDS)
        )

    def _indexed(self, queries: Terms) -> dict[str, QueryTerms]:
        kinds, known = queries.by_kind(), self._known
        trigrams, rows = kinds.pop("trigrams"), queries.words.each(queries.idf_rows).values
        # Runs thus get the weights of other words, but no signal weighs runs.
        indexed = {kind: QueryTerms(terms, rows, known.words) for kind, terms in kinds.items()}
        return indexed | {
            "trigrams": QueryTerms(trigrams, known.trigrams.rows(trigrams.values), known.trigrams)
        }

    def _analysis(self, table: Table) -> _Documents:
        known, shape = self._known, (table.size, len(self._columns), 3)
        terms = known.terms(self._splitter.of_table(table, self._columns))
        sizes = np.diff(terms.words.texts.splits).reshape(shape[1], shape[0]).sum(0) + shape[1]
        totals = {"words": np.empty(shape, np.float32), "trigrams": np.empty(shape, np.float32)}

        def sum_part(span: slice) -> None:
            own = self._fields_of(terms, np.arange(span.start, span.stop))
            keys = keys_of(own.folded())
            order = keys.argsort()
            rows = own.words.each(own.idf_rows).values[order]
            sum_fields(keys[order], rows, known.words.idf, totals["words"][span])
            keys = np.sort(keys_of(own.trigrams()))
            rows = known.trigrams.rows(keys & (HASHES - 1))
            sum_fields(keys, rows, known.trigrams.idf, totals["trigrams"][span])

        on_all_cores(sum_part, spans(sizes, _PART_WORDS))
        return _Documents(terms, sizes, totals)

    def _fields_of(self, terms: Terms, rows: np.ndarray) -> Terms:
        """Returns the fields of one document after another."""
        fields = len(self._columns)
        return terms.take((rows[:, None] + len(terms.words.texts) // fields * np.arange(fields)).ravel())
