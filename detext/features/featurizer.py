"""Turns lists into a model's inputs: signals, token ids, id rows and scaled numbers.

In the shapes, L lists have N documents in all.
"""

from collections.abc import Sequence

import numpy as np

from detext.data.lists import Lists
from detext.data.table import Table
from detext.features.fields import FieldReader, Fields
from detext.features.numbers import DenseScaler
from detext.features.signals import Signals
from detext.features.words import splitter_of
from detext.spec.characters import Characters, packaged_characters
from detext.spec.model_spec import Analyzer, ModelSpec


class Featurizer:
    """All that a model computes without its weights. Threads may share it.

    A table is analysed at its first use, and the analysis lasts as long as both the table and the featurizer.
    After that, a call takes time in proportion to its own lists.
    """

    def __init__(self, spec: ModelSpec, characters: Characters | None = None, recent_bytes: int = 0) -> None:
        """With `recent_bytes`, it keeps so much of small tables' analysis, for documents that come again."""
        characters = characters or packaged_characters()
        splitter = splitter_of(Analyzer.of(spec.network, spec.feature_version), characters)
        self._schema, self._scaled = spec.schema, DenseScaler(spec.dense_scale)
        self._signals = Signals(spec, splitter, recent_bytes)
        self._fields = FieldReader(spec, splitter, characters)

    def analyze(self, documents: Table) -> None:
        """Does now what the first use of the table would."""
        self._signals.analyze(documents)
        self._fields.analyze(documents)

    def signals(self, lists: Lists) -> np.ndarray:
        """Returns float32 [N, signals]. A document is read once in a call, so one large call is cheapest."""
        return self._signals(lists)

    def fields(self, lists: Lists, columns: Sequence[str] | None = None) -> Fields:
        """Returns the tokens and ids of all the text and id columns, or of these."""
        return self._fields(lists, self._schema.text + self._schema.ids if columns is None else columns)

    def document_fields(self, documents: Table, rows: np.ndarray) -> Fields:
        """Returns the tokens and ids of these rows of a table, whatever the query."""
        return self._fields.of_rows(documents, rows, self._schema.doc_strings)

    def query_fields(self, queries: Table, rows: np.ndarray) -> Fields:
        """Returns the tokens and ids of the query's and the user's columns, for these rows of a table."""
        return self._fields.of_rows(queries, rows, self._schema.list_strings)

    def dense(self, lists: Lists) -> np.ndarray:
        """Returns the dense features on their common scale, float32 [N, features]."""
        return self._scaled(lists.dense(self._schema))
