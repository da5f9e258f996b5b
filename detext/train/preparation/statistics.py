"""What a new model takes from its training data: counts of words and ids, a sample of numbers, a history."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from detext.console import log
from detext.data.lists import Lists
from detext.data.table import Table
from detext.features import statistics
from detext.features.history_counts import count_history
from detext.features.term_counts import count_terms
from detext.ingest.catalogues.joining import catalogue_columns, catalogue_rows
from detext.ingest.inputs.input import Input
from detext.pipeline.source import MOST_ANALYSED_BYTES, Source
from detext.spec.grades import floor_of
from detext.spec.history import History
from detext.spec.model_spec import Analyzer
from detext.spec.schema import Schema
from detext.spec.vocabularies import Corpus

_MOST_DOCUMENTS = 2_000_000
_CATALOGUE_ROWS, _ROWS_AT_ONCE = 500_000, 4096


class TrainingStatistics:
    """Counts on demand and only once, since trials share the counts."""

    def __init__(self, train: Source, schema: Schema, seed: int, data: Input | None = None) -> None:
        """`data` is the input that `train` was read from, which may have a catalogue."""
        self.train, self.schema, self._seed, self._data = train, schema, seed, data
        self.counts = functools.cache(self._counts)
        self.terms = functools.cache(self._terms)
        self.history = functools.cache(self._history)

    def of_part(self, part: Source) -> "TrainingStatistics":
        """Returns the statistics of only some of the training data."""
        return TrainingStatistics(part, self.schema, self._seed, self._data)

    def joined_columns(self) -> list[str] | None:
        """Returns the columns that the lists get from a catalogue; None if they get none."""
        return (self._data and catalogue_columns(self._data, self.schema)) or None

    def _sample(self) -> Iterator[Lists]:
        """Yields the lists or a sample, without padding, which would pull means and lengths towards zero."""
        chunks = self.train.sample(self.train.lists_with(_MOST_DOCUMENTS), self._seed)
        return (lists.without_padding(self.schema) for lists in chunks)

    def _counts(self, analyzer: Analyzer) -> statistics.Counts:
        if self.train.count > (lists := self.train.lists_with(_MOST_DOCUMENTS)):
            log.info(f"Vocabulary and statistics come from a sample of {lists:,} {self.schema.unit}.")
        return statistics.count(self._sample(), self.schema, analyzer)

    def _terms(self, analyzer: Analyzer, most_terms: int) -> tuple[Corpus, Corpus]:
        if catalogue := self._data and catalogue_rows(self._data, self.schema):
            tables: Iterable[tuple[Table, np.ndarray]] = _in_parts(*catalogue)
        else:
            tables = ((lists.documents, lists.document_rows.values) for lists in self._sample())
        return count_terms(tables, self.schema.matched, analyzer, most_terms)

    def _history(self, analyzer: Analyzer) -> History:
        return count_history(self._sample(), self.schema, analyzer, floor_of(self.train.counts.grades))


def _in_parts(table: Table, rows: np.ndarray) -> Iterator[tuple[Table, np.ndarray]]:
    """Yields a catalogue's first rows. A large table is cut up, since a table is analysed as a whole."""
    rows = rows[:_CATALOGUE_ROWS]
    if table.text_bytes <= MOST_ANALYSED_BYTES:
        yield table, rows
        return
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        yield (part := table.take(rows[start : start + _ROWS_AT_ONCE])), np.arange(part.size)
