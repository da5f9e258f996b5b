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
from detext.data.packed import Packed, spans, splits_of
from detext.data.table import Table
from detext.features.kernel import sum_fields
from detext.features.matching import TOTALLED, Matches, QueryIndex, keys_of, matches_of, starts_of_runs
from detext.features.terms import TRIGRAMS, Terms, TermStatistics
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
    "length": lambda joins: np.log(joins.words.relative_length),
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
    "query_idf": lambda joins: np.log1p(joins.words.total_idf) / 4,
}

# Work is cut into parts, which bound its memory and fit the processor's cache. The limits are bytes of text.
_PART_BYTES = 400_000  # Of documents.
_PAIR_BYTES = 20  # A pair counts as so many in each field.
_QUERY_BYTES = 4_000_000  # Of the queries that are indexed together, times the fields.
_KEPT_BYTES = 16_000_000  # Of a table whose trigrams are kept. They take eight times the room of their text.


class _Documents(NamedTuple):
    """All that is kept of a table. Its other terms are made again for each call."""

    terms: Terms
    sizes: np.ndarray  # [n]: the bytes of text, and one for each field.
    totals: np.ndarray  # [2, n, F, 3]: `kernel.sum_fields` of the words and of the trigrams.
    trigrams: Packed | None  # n × F sequences, unless the table is large.


class _Joins(NamedTuple):
    """The matches of each kind of term, in the order of `terms.KINDS`."""

    words: Matches
    spellings: Matches
    stems: Matches
    bigrams: Matches
    triples: Matches
    trigrams: Matches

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
        """Returns what matching needs of a table of documents, whatever the query."""
        return table.cached(_Documents, lambda: self._analysis(table), self)

    def fill(self, lists: Lists, signals: np.ndarray) -> None:
        """Writes the `signals`, [N, query fields × G × signals]."""
        documents, table, columns = self.analyze(lists.documents), lists.queries, self._query_columns
        terms = table.cached(Terms, lambda: self._known.terms(self._splitter.of_table(table, columns)), self)
        query_rows, places = np.unique(lists.query_rows, return_inverse=True)
        owners, rows = places[lists.owners], lists.document_rows.values
        for span in spans((table.row_bytes[query_rows] + 1) * len(self._columns), _QUERY_BYTES):
            pairs = np.flatnonzero((span.start <= owners) & (owners < span.stop))
            pairs = pairs[rows[pairs].argsort()]  # So that each document is read once.
            for column, own in enumerate(np.split(signals, len(columns), 1)):
                queries = QueryIndex(self._known, terms, column * table.size + query_rows[span])
                self._fill(own, pairs, queries, owners[pairs] - span.start, documents, rows[pairs])

    def _fill(
        self,
        signals: np.ndarray,
        pairs: np.ndarray,
        queries: QueryIndex,
        owners: np.ndarray,
        documents: _Documents,
        rows: np.ndarray,
    ) -> None:
        """Writes the signals of some `pairs`, whose `owners` index the queries and whose `rows` ascend."""

        def fill_part(span: slice) -> None:
            firsts = starts_of_runs(rows[span]).nonzero()[0]
            by_document = Packed(owners[span], np.append(firsts, span.stop - span.start))
            own = rows[span][firsts]
            fields, _ = self._fields_of(documents.terms, own, documents.trigrams)
            joins = _Joins(*matches_of(queries, fields, by_document, documents.totals.take(own, 1)))
            values = np.stack([formula(joins) for formula in self._formulas], 2)
            signals[pairs[span]] = values.reshape(len(values), -1)

        costs = _PAIR_BYTES * len(self._columns) + starts_of_runs(rows) * documents.sizes[rows]
        on_all_cores(fill_part, spans(costs, _PART_BYTES))

    def _analysis(self, table: Table) -> _Documents:
        known, width = self._known, len(self._columns)
        terms, sizes = known.terms(self._splitter.of_table(table, self._columns)), table.row_bytes + width
        totals = np.empty((len(TOTALLED), table.size, width, 3), np.float32)
        keeps_trigrams = sizes.sum() <= _KEPT_BYTES

        def sum_part(span: slice) -> Packed | None:
            fields, rows = self._fields_of(terms, np.arange(span.start, span.stop))
            count = (span.stop - span.start) * width
            words = Packed(fields.values[: len(rows)], fields.splits[: count + 1])
            order = keys_of(words).argsort()
            sum_fields(words.values[order], words.splits, rows[order], known.idf, totals[0, span])
            splits = fields.splits[TRIGRAMS * count :]
            trigrams = Packed(fields.values[splits[0] :], splits - splits[0])
            ascending = np.sort(keys_of(trigrams)) & (HASHES - 1)
            sum_fields(ascending, trigrams.splits, known.trigram_rows(ascending), known.idf, totals[1, span])
            return trigrams.with_values(trigrams.values.copy()) if keeps_trigrams else None

        kept = [part for part in on_all_cores(sum_part, spans(sizes, _PART_BYTES)) if part]
        return _Documents(terms, sizes, totals, Packed.concat(kept) if kept else None)

    def _fields_of(
        self, terms: Terms, rows: np.ndarray, trigrams: Packed | None = None
    ) -> tuple[Packed, np.ndarray]:
        """Returns `TermStatistics.of_texts` for the fields of one document after another."""
        width = len(self._columns)
        texts = rows[:, None] + len(terms.words.texts) // width * np.arange(width)
        if trigrams:  # A document's fields lie together, and are copied as one piece.
            bounds = trigrams.splits[width * rows[:, None] + np.arange(width + 1)]
            pieces = [trigrams.values[start:end] for start, end in bounds[:, [0, -1]].tolist()]
            trigrams = Packed(np.concatenate(pieces), splits_of(np.diff(bounds).ravel()))
        return self._known.of_texts(terms, texts.ravel(), trigrams)
