"""What a new model takes from its training data: counts of words and ids, a sample of numbers, a history."""

import functools

from detext.ingest.inputs.catalogue_texts import catalogue_columns, catalogue_texts
from detext.ingest.inputs.input import Input
from detext.ingest.shards.source import Source
from detext.pipeline import statistics
from detext.pipeline.history import count_history
from detext.pipeline.relevance import from_zero
from detext.pipeline.term_counts import count_terms
from detext.spec.grades import floor_of
from detext.spec.history import History
from detext.spec.model_spec import Analyzer
from detext.spec.schema import Schema
from detext.spec.vocabularies import Corpus


class TrainingStatistics:
    """Counts on demand and only once, since each count is a pass over the data, and trials share them."""

    def __init__(self, train: Source, schema: Schema, seed: int, data: Input | None = None) -> None:
        """`data` is the input that `train` was read from, which may have a catalogue."""
        self.train, self.schema, self._seed, self._data = train, schema, seed, data
        self.counts = functools.cache(self._counts)
        self.terms = functools.cache(self._terms)
        self.history = functools.cache(self._history)

    def of_part(self, part: Source) -> "TrainingStatistics":
        """Returns the counting of only some of the training data."""
        return TrainingStatistics(part, self.schema, self._seed, self._data)

    def joined_columns(self) -> list[str] | None:
        """Returns the columns that the lists get from a catalogue; None if they get none."""
        return (self._data and catalogue_columns(self._data, self.schema)) or None

    def _counts(self, analyzer: Analyzer) -> statistics.Counts:
        return statistics.count(self.train, self.schema, analyzer, self._seed)

    def _terms(self, analyzer: Analyzer, most_terms: int) -> tuple[Corpus, Corpus]:
        catalogue = self._data and catalogue_texts(self._data, self.schema.matched)
        documents = catalogue or statistics.distinct_documents(self.train, self.schema, self._seed)
        return count_terms(documents, analyzer, most_terms)

    def _history(self, analyzer: Analyzer) -> History:
        chunks = statistics.sampled_chunks(self.train, self.schema, self._seed)
        floor = floor_of(self.train.counts.grades)
        chunks = ((inputs, from_zero(targets, floor)) for inputs, targets in chunks)
        return count_history(chunks, self.schema, analyzer)
