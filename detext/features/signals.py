"""All the signals of some lists, in the order of `spec.signals`. In the shapes, they have N documents."""

import sys

import numpy as np

from detext.data.lists import Lists
from detext.data.packed import spans
from detext.data.table import Table
from detext.features import numbers
from detext.features.history import HistorySignals, distinct_words, document_keys
from detext.features.ids import CommonCategories
from detext.features.lexical import Analysis, Lexical
from detext.features.recent import RecentDocuments
from detext.features.words import Words, WordSplitter
from detext.spec.model_spec import Analyzer, ModelSpec
from detext.spec.signals import (
    MENTIONING_WORDS,
    match_signals,
    mentionable_columns,
    related_columns,
    signal_count,
)

_PAIRS_AT_ONCE = 1 << 13
_REQUEST_BYTES = 1 << 20  # A table with more text is no request.
_HISTORY_KEYS = "<history keys>"


class Signals:
    """Computes a model's signals. Threads may share it."""

    def __init__(self, spec: ModelSpec, splitter: WordSplitter, recent_bytes: int) -> None:
        self._schema, self._splitter = spec.schema, splitter
        self._width, self._matches = signal_count(spec), len(match_signals(spec))
        self._lexical = Lexical(spec, splitter) if self._matches else None
        self._history = HistorySignals(spec.history) if spec.history and self._lexical else None
        reads_all = Analyzer.of(spec.network, spec.feature_version).reads_all
        self._mentioning = sys.maxsize if reads_all else MENTIONING_WORDS
        self._mentionable = mentionable_columns(self._schema) if self._lexical else []
        self._related = list(related_columns(self._schema))
        self._categories = {
            name: CommonCategories(common, self._schema.kinds.get(name))
            for name, common in spec.vocabularies.categories.items()
            if common
        }
        remembers = recent_bytes and self._lexical
        self._recent = RecentDocuments(self._schema.doc_strings, recent_bytes) if remembers else None

    def analyze(self, documents: Table) -> Analysis:
        def analysis() -> Analysis:
            if self._recent and documents.size and documents.row_bytes.sum() <= _REQUEST_BYTES:
                return self._recent.analysis(documents, self._analysis)
            return self._analysis(documents)

        return documents.cached(Analysis, analysis, self)

    def __call__(self, lists: Lists) -> np.ndarray:
        """Returns the signals, float32 [N, signals]."""
        signals, splits = np.empty((lists.size, self._width), np.float32), lists.document_rows.splits
        documents = self.analyze(lists.documents)
        if self._lexical:
            self._lexical.fill(lists, documents, signals[:, : self._matches])
        for span in spans(lists.sizes, _PAIRS_AT_ONCE) if self._width > self._matches else []:
            part = lists if span == slice(0, len(lists)) else lists.take(np.arange(span.start, span.stop))
            own = signals[splits[span.start] : splits[span.stop], self._matches :]
            np.concatenate(self._others(part, documents.columns), 1, own)
        return signals

    def _analysis(self, table: Table) -> Analysis:
        terms, columns = self._lexical.analyze(table) if self._lexical else (np.zeros(0, np.int64), {})
        if self._history:
            words = self._splitter.of_table(table, self._schema.matched)
            columns[_HISTORY_KEYS] = document_keys(words, np.arange(table.size))
        for name in self._categories.keys() - self._schema.user_ids:
            columns[name] = self._marks(table, name)
        return Analysis(terms, columns)

    def _others(self, lists: Lists, of_documents: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Returns the signals that follow the matches, each [N, some]."""
        schema, owners, rows = self._schema, lists.owners, lists.document_rows.values
        mentions, history = [], []
        if self._mentionable:
            values = np.hstack([lists.numbers(name, schema) for name in self._mentionable])
            mentions.append(self._mentions(lists.queries)(lists.query_rows[owners], values))
        if self._history:
            queries = distinct_words(*self._query_words(lists.queries, lists.query_rows))
            history.append(self._history(queries, owners, of_documents[_HISTORY_KEYS][rows]))
        marks = [
            self._marks(lists.queries, name).take(lists.query_rows[owners], 0)
            if name in schema.user_ids
            else of_documents[name].take(rows, 0)
            for name in self._categories
        ]
        relations = [
            numbers.relation(schema.kinds[one], lists.numbers(one, schema), lists.numbers(other, schema))
            for one, other in self._related
        ]
        return mentions + marks + relations + history

    def _query_words(self, table: Table, rows: np.ndarray) -> tuple[Words, np.ndarray]:
        """Returns the table's words, and the indices in them of these rows' queries, the last column."""
        columns = self._schema.list_text
        return self._splitter.of_table(table, columns), (len(columns) - 1) * table.size + rows

    def _mentions(self, table: Table) -> numbers.Mentions:
        def make() -> numbers.Mentions:
            words, texts = self._query_words(table, np.arange(table.size))
            return numbers.Mentions(words.first(self._mentioning, texts))

        return table.cached(numbers.Mentions, make, self)

    def _marks(self, table: Table, column: str) -> np.ndarray:
        common = self._categories[column]
        return table.cached(column, lambda: common(table.strings[column]), common)
