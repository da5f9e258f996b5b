"""All the signals of a batch, in two steps: what each document has by itself, and then its query's matches.

In the shapes, a batch has B lists and N documents, of which n are distinct. Each has F matched fields.
"""

import sys
from collections.abc import Mapping

import numpy as np

from detext.data.packed import Packed, splits_of
from detext.features import numbers
from detext.features.featurizer import Columns
from detext.features.history import HistorySignals, document_keys
from detext.features.ids import CommonCategories
from detext.features.inputs import Inputs
from detext.features.lexical import Lexical
from detext.features.matching import probe_counts
from detext.features.terms import Terms, TermStatistics
from detext.spec.model_spec import Analyzer, ModelSpec, uses_lexical
from detext.spec.signals import LEXICAL_WORDS, MENTIONING_WORDS, mentionable_columns

_LOOK_UPS_AT_ONCE = 1 << 19  # Of a query's term in a document's field.


class Signals:
    """Computes a model's signals. Threads may share it."""

    def __init__(self, spec: ModelSpec) -> None:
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

    def of_documents(self, documents: Columns) -> dict[str, Packed]:
        """Returns all that the signals need of n documents, by name, with one sequence for each document."""
        found = {
            f"marks/{name}": Packed.even(common(documents.ids(name)), 1)
            for name, common in self._categories.items()
            if name not in self._schema.user_ids
        }
        if not self._known:
            return found
        read = documents.indices(self._schema.matched)  # [F, n]
        fields = np.tile(np.arange(len(read)), read.shape[1])
        terms = self._known.terms(documents.words.first(self._matched, read.T.ravel()))
        if self._history:
            found["history"] = Packed.even(document_keys(documents.words, read[0]), 1)
        return found | {
            "words": Packed(terms.words.values, terms.words.splits[:: len(read)]),
            "trigrams": Packed(terms.trigrams.values, terms.trigrams.splits[:: len(read)]),
            "lengths": Packed.even(np.stack([terms.words.lengths, terms.trigrams.lengths], 1), len(read)),
            "totals": Packed.even(self._known.totals(terms, fields), len(read)),
        }

    def __call__(
        self, inputs: Inputs, queries: Columns, documents: Mapping[str, Packed], places: np.ndarray
    ) -> np.ndarray:
        """Returns the signals, [N, signals]. `places` [N] is each document's index among the `documents`."""
        schema, lists = self._schema, inputs.lists
        found, history = [np.zeros((len(lists), 0), np.float32)], []
        if self._known:
            asked = queries.indices(schema.list_text)
            own = self._known.terms(queries.words.first(self._matched))
            read = places * len(schema.matched) + np.arange(len(schema.matched))[:, None]
            found.append(_matches(self._known, own, documents, asked[:, lists], read))
            if mentionable_columns(schema):
                words = queries.words.first(self._mentioning)
                found.append(numbers.mentions(words, asked[-1], lists, inputs.dense, schema))
            if self._history:
                keys = documents["history"].values[places]
                history.append(self._history(queries.words, asked[-1, lists], keys))
        for name, common in self._categories.items():
            is_of_user = name in schema.user_ids
            marks = common(queries.ids(name)) if is_of_user else documents[f"marks/{name}"].values
            found.append(marks[lists if is_of_user else places])
        return np.concatenate(found + numbers.relations(inputs.dense, schema) + history, 1)


def _matches(
    known: TermStatistics,
    queries: Terms,
    documents: Mapping[str, Packed],
    asked: np.ndarray,
    read: np.ndarray,
) -> np.ndarray:
    """Returns the lexical signals. It takes the N documents in parts if they and their queries are long."""
    words, trigrams = map(splits_of, documents["lengths"].values.T)
    fields = Terms(Packed(documents["words"].values, words), Packed(documents["trigrams"].values, trigrams))
    totals, sizes = documents["totals"].values, documents["lengths"].values.sum(1)
    probes = probe_counts((queries.words.lengths + queries.trigrams.lengths)[asked], sizes[read].sum(0))
    bounds = np.diff(probes.sum(0).cumsum() * len(read) // _LOOK_UPS_AT_ONCE).nonzero()[0] + 1
    if not len(bounds):
        return Lexical(known, queries, fields, totals, asked, read).signals()
    found = []
    for asking, reading in zip(np.split(asked, bounds, 1), np.split(read, bounds, 1), strict=True):
        used, places = np.unique(reading, return_inverse=True)  # A part indexes only its own documents.
        own = Terms(fields.words.take(used), fields.trigrams.take(used))
        found.append(
            Lexical(known, queries, own, totals[used], asking, places.reshape(reading.shape)).signals()
        )
    return np.concatenate(found)
