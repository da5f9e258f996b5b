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
from detext.data.packed import Packed, integers, spans, splits_of
from detext.data.table import Table
from detext.features.kernel import sum_fields
from detext.features.matching import TOTALLED, Matches, QueryIndex, keys_of, matches_of, starts_of_runs
from detext.features.terms import KINDS, TRIGRAMS, Terms, TermStatistics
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
_KEPT_BYTES = 10_000_000  # Of a table whose terms are kept. They take 15 times the room of their text.

SIZES = "<sizes>"  # [n]: the bytes of text, and one for each field.
BOUNDS = "<bounds>"  # [n, K, F + 1]: where each field's terms of each kind start, and where the last's end.
_TOTALS = "<totals>"  # [n, 2, G, 3]: `kernel.sum_fields` of the words and of the trigrams.


class Analysis(NamedTuple):
    """What the signals need of n documents, whatever the query."""

    terms: np.ndarray | Terms  # A large table has no BOUNDS, and its terms are made again for each call.
    columns: dict[str, np.ndarray]  # [n, ...] each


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

    def analyze(self, table: Table) -> Analysis:
        known, width = self._known, len(self._columns)
        terms, sizes = known.terms(self._splitter.of_table(table, self._columns)), table.row_bytes + width
        totals = np.empty((table.size, len(TOTALLED), known.idf.shape[1], 3), np.float32)
        keeps_terms = sizes.sum() <= _KEPT_BYTES

        def sum_part(span: slice) -> Packed | None:
            fields, rows = self._fields_of(terms, np.arange(span.start, span.stop))
            count = (span.stop - span.start) * width
            words = Packed(fields.values[: len(rows)], fields.splits[: count + 1])
            order = keys_of(words).argsort()
            sum_fields(words.values[order], words.splits, rows[order], known.idf, totals[span], 0)
            splits = fields.splits[TRIGRAMS * count :]
            keys = keys_of(Packed(fields.values[splits[0] :], splits := splits - splits[0]))
            keys.sort()
            keys &= HASHES - 1
            sum_fields(keys, splits, known.trigram_rows(keys), known.idf, totals[span], 1)
            return fields if keeps_terms else None

        parts = [part for part in on_all_cores(sum_part, spans(sizes, _PART_BYTES)) if part]
        if not parts:
            return Analysis(terms, {SIZES: sizes, _TOTALS: totals})
        starts = splits_of(integers(len(part.values) for part in parts))
        bounds = np.concatenate(
            [self._bounds(part) + start for part, start in zip(parts, starts, strict=False)]
        )
        kept = np.concatenate([part.values for part in parts]) if parts[1:] else parts[0].values
        return Analysis(kept, {SIZES: sizes, _TOTALS: totals, BOUNDS: bounds})

    def fill(self, lists: Lists, documents: Analysis, signals: np.ndarray) -> None:
        """Writes the `signals`, [N, query fields × G × signals]."""
        table, columns = lists.queries, self._query_columns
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
        documents: Analysis,
        rows: np.ndarray,
    ) -> None:
        """Writes the signals of some `pairs`, whose `owners` index the queries and whose `rows` ascend."""
        terms, columns = documents

        def fill_part(span: slice) -> None:
            firsts = starts_of_runs(rows[span]).nonzero()[0]
            by_document = Packed(owners[span], np.append(firsts, span.stop - span.start))
            own = rows[span][firsts]
            if isinstance(terms, Terms):
                fields, _ = self._fields_of(terms, own)
                of_documents = fields.values, self._bounds(fields)
            else:
                of_documents = terms, columns[BOUNDS].take(own, 0)
            joins = _Joins(*matches_of(queries, *of_documents, by_document, columns[_TOTALS].take(own, 0)))
            values = np.stack([formula(joins) for formula in self._formulas], 2)
            signals[pairs[span]] = values.reshape(len(values), -1)

        costs = _PAIR_BYTES * len(self._columns) + starts_of_runs(rows) * columns[SIZES][rows]
        on_all_cores(fill_part, spans(costs, _PART_BYTES))

    def _fields_of(self, terms: Terms, rows: np.ndarray) -> tuple[Packed, np.ndarray]:
        """Returns `TermStatistics.of_texts` for the fields of one document after another."""
        width = len(self._columns)
        texts = rows[:, None] + len(terms.words.texts) // width * np.arange(width)
        return self._known.of_texts(terms, texts.ravel())

    def _bounds(self, fields: Packed) -> np.ndarray:
        """Returns the BOUNDS of such fields."""
        width = len(self._columns)
        firsts = np.arange(0, len(fields), width).reshape(len(KINDS), -1, 1)
        return fields.splits.take(firsts.swapaxes(0, 1) + np.arange(width + 1))
