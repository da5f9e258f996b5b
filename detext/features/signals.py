"""All the signals of some lists. In the shapes, they have N documents of F matched fields."""

import sys

import numpy as np

from detext.data.lists import Lists
from detext.data.table import Table
from detext.features import numbers
from detext.features.history import HistorySignals, document_keys
from detext.features.ids import CommonCategories, ids_of
from detext.features.lexical import Lexical
from detext.features.matching import probe_counts
from detext.features.terms import Terms, TermStatistics
from detext.features.words import WordSplitter
from detext.spec.model_spec import Analyzer, ModelSpec, uses_lexical
from detext.spec.signals import LEXICAL_WORDS, MENTIONING_WORDS, mentionable_columns

_LOOK_UPS_AT_ONCE = 1 << 19  # Of a query's term in a document's field.


class Signals:
    """Computes a model's signals. Threads may share it."""

    def __init__(self, spec: ModelSpec, splitter: WordSplitter) -> None:
        self._splitter = splitter
        self._schema = schema = spec.schema
        known, is_lexical = spec.vocabularies, uses_lexical(spec.network, schema)
        self._known = TermStatistics(known, schema.matched, spec.feature_version) if is_lexical else None
        reads_all = Analyzer.of(spec.network, spec.feature_version).reads_all
        self._matched = sys.maxsize if reads_all else LEXICAL_WORDS
        self._mentioning = sys.maxsize if reads_all else MENTIONING_WORDS
        self._history = HistorySignals(spec.history) if spec.history else None
        self._categories = {
            name: CommonCategories(common) for name, common in known.categories.items() if common
        }

    def analyze(self, documents: Table) -> None:
        if self._known:
            self._of_documents(documents, self._known)
        for name in self._categories.keys() - self._schema.user_ids:
            self._marks(documents, name)

    def __call__(self, lists: Lists) -> np.ndarray:
        """Returns the signals, [N, signals]."""
        schema, owners, rows = self._schema, lists.owners, lists.document_rows.values
        parts, history, dense = [np.zeros((lists.size, 0), np.float32)], [], lists.dense(schema)
        if self._known:
            size, count = lists.queries.size, len(schema.list_text)
            used = (lists.query_rows + size * np.arange(count)[:, None]).ravel()
            words = self._splitter.of_table(lists.queries, schema.list_text)
            queries = self._of_queries(lists.queries, self._known)
            queries = Terms(queries.words.take(used), queries.trigrams.take(used))
            terms, totals, keys = self._of_documents(lists.documents, self._known)
            fields = rows + lists.documents.size * np.arange(len(schema.matched))[:, None]
            texts = owners + len(lists) * np.arange(count)[:, None]
            parts.append(_matches(self._known, queries, terms, totals, texts, fields))
            own = words.first(self._mentioning, used[len(used) - len(lists) :])
            if mentionable_columns(schema):
                parts.append(numbers.mentions(own, np.arange(len(lists)), owners, dense, schema))
            if self._history:
                history.append(self._history(own, owners, keys[rows]))
        for name in self._categories:
            if name in schema.user_ids:
                parts.append(self._marks(lists.queries, name)[lists.query_rows[owners]])
            else:
                parts.append(self._marks(lists.documents, name)[rows])
        return np.concatenate(parts + numbers.relations(dense, schema) + history, 1)

    def _marks(self, table: Table, column: str) -> np.ndarray:
        ids = ids_of(table, column, self._schema.kinds.get(column), True)
        return table.cached(("marks", column), lambda: self._categories[column](ids), self)

    def _of_queries(self, table: Table, known: TermStatistics) -> Terms:
        words = self._splitter.of_table(table, self._schema.list_text)
        return table.cached("queries", lambda: known.terms(words.first(self._matched)), self)

    def _of_documents(self, table: Table, known: TermStatistics) -> tuple[Terms, np.ndarray, np.ndarray]:
        def analysis() -> tuple[Terms, np.ndarray, np.ndarray]:
            words = self._splitter.of_table(table, self._schema.matched)
            terms = known.terms(words.first(self._matched))
            fields = np.arange(len(self._schema.matched)).repeat(table.size)
            return terms, known.totals(terms, fields), document_keys(words, np.arange(table.size))

        return table.cached("documents", analysis, self)


def _matches(
    known: TermStatistics,
    queries: Terms,
    fields: Terms,
    totals: np.ndarray,
    asked: np.ndarray,
    read: np.ndarray,
) -> np.ndarray:
    """Returns the lexical signals. It takes the N documents in parts if they and their queries are long."""
    sizes = fields.words.lengths[read] + fields.trigrams.lengths[read]
    probes = probe_counts((queries.words.lengths + queries.trigrams.lengths)[asked], sizes.sum(0))
    bounds = np.diff(probes.sum(0).cumsum() * len(read) // _LOOK_UPS_AT_ONCE).nonzero()[0] + 1
    found = []
    for asking, reading in zip(np.split(asked, bounds, 1), np.split(read, bounds, 1), strict=True):
        used, places = np.unique(reading, return_inverse=True)  # A part indexes only its own documents.
        own = Terms(fields.words.take(used), fields.trigrams.take(used))
        found.append(
            Lexical(known, queries, own, totals[used], asking, places.reshape(reading.shape)).signals()
        )
    return np.concatenate(found)
