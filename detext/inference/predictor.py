"""Reads data as a trained model needs it, and scores it in batches, in one pass or in two."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from detext.args.label_map import parse_label_map
from detext.data.lists import Lists
from detext.data.packed import splits_of
from detext.errors import DetextError
from detext.inference import two_pass
from detext.inference.backend import Backend
from detext.inference.document_vectors import DocumentVectors
from detext.inference.explanations.shapley import Explainer
from detext.inference.extras import Extras
from detext.inference.keyed_lists import KeyedLists, ScoredLists
from detext.inference.model_input import model_input
from detext.inference.predictions import Prediction, predictions
from detext.inference.stored_vectors import StoredVectors
from detext.ingest.formats.read_context import Purpose
from detext.ingest.inputs.input import Input
from detext.ingest.lists.assembly import read_chunks
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.drift import Drift, EvenSample
from detext.ingest.records.empty_columns import check_filled, trained_shares
from detext.ingest.records.unknown_ids import UnknownIds
from detext.spec.schema import Schema

_ALWAYS_CHECKED = 16
_BATCH_BYTES = 16 << 20  # Of text.
# The score of an unknown key without any column. It is far below a model's, and finite, as JSON needs.
_LAST = -1e9


class Predictor:
    """Scores lists with a back end. The commands and the server use it, and the public `Model` wraps it."""

    def __init__(self, backend: Backend, first: "Predictor | None" = None, top: int = 10) -> None:
        """With `first`, that model picks the `top` documents of each list for this one."""
        self.backend, self.first, self.top = backend, first, top
        self._own_schema = own = backend.spec.schema
        self.schema: Schema = two_pass.joint_schema(own, first.schema) if first else own
        self._trained, self._unknown_ids = trained_shares(backend.spec), UnknownIds(backend.spec)
        self._drift, self._single_lists = Drift(backend.spec), 0

    @property
    def passes(self) -> list["Predictor"]:
        return [self.first, self] if self.first else [self]

    @property
    def stored(self) -> StoredVectors | None:
        """The file of document vectors, or None. With two passes, it is the first model's."""
        backend = self.passes[0].backend
        return backend.stored if isinstance(backend, DocumentVectors) else None

    @functools.cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.backend.spec, self.backend.score)

    def input(self, data: Any, flags: Mapping[str, Any]) -> Input:
        """Opens a path or a table, with the `flags` that say how to read it."""
        return model_input(
            data, self.backend.spec.args, flags, self.first.schema.inputs if self.first else ()
        )

    def batches(self, data: Input, labelled: bool) -> Iterator[KeyedLists]:
        """Reads the lists. Documents given only by key get their columns from the file of vectors."""
        schema = dataclasses.replace(self.schema, label_map=parse_label_map(data.args.label_map), slices=[])
        data = dataclasses.replace(data, purpose=Purpose.EVALUATE if labelled else Purpose.PREDICT)
        if self._unlearned_texts():  # No other text may stand in for one that was empty in training.
            data = data.read_as(data.args.replace(doc_text_column_names=[]))
        return self._checked(self._read(data, schema, labelled), schema, data)

    def spot_check(self, lists: Lists, origin: str) -> None:
        """Watches the first single lists, and then one in many, since that costs as much as scoring."""
        self._single_lists += 1
        if self._single_lists < _ALWAYS_CHECKED or self._single_lists % _ALWAYS_CHECKED == 0:
            for one in self.passes:
                one._unknown_ids.check(lists, origin)

    def score(self, keyed: KeyedLists) -> ScoredLists:
        """Returns the lists with their outputs, in one pass or in two."""
        if self.first:
            first = self.first.score(keyed).outputs
            outputs = two_pass.reranked(keyed, first, self.schema, self.outputs, self.top)
        else:
            outputs = self.outputs(keyed.lists)
        if keyed.is_unknown.any():  # What a model makes of a document without any value says nothing of it.
            outputs[keyed.is_bare(self.schema)] = _LAST
        return ScoredLists(keyed, outputs)

    def extras(self, probabilities: bool, explain: bool) -> Extras | None:
        """Returns what adds the further fields to predictions; None if none are wanted."""
        if not (probabilities or explain):
            return None
        if self.first:
            raise DetextError(
                "After two passes, most scores only keep an order, and have no probability or explanation. "
                "Remove --first_pass_model_dir."
            )
        return Extras(self.backend.spec, probabilities, self.explainer if explain else None)

    def predictions(
        self, stream: Iterable[KeyedLists], probabilities: bool = False, explain: bool = False
    ) -> Iterator[Prediction]:
        """Returns a row for each document or example, with the further fields that are asked for."""
        extras = self.extras(probabilities, explain)
        return (row for keyed in stream for row in predictions(self.score(keyed), self.schema, extras))

    def outputs(self, lists: Lists) -> np.ndarray:
        """Returns this model's own outputs, whatever the first pass says, [N, outputs]."""
        parts = bounded(lists, self.backend.spec.args.test_batch_size)
        none = np.zeros((0, self.schema.outputs), np.float32)
        return np.concatenate([none, *(self.backend.score(part) for part in parts if part.size)])

    def _unlearned_texts(self) -> bool:
        texts = self._own_schema.doc_text
        return texts in (["doc_title"], ["doc_text"]) and not self._trained[texts[0]]

    def _checked(self, batches: Iterator[KeyedLists], schema: Schema, data: Input) -> Iterator[KeyedLists]:
        """Yields the batches. After the last, it knows which columns were empty, or unlike training's."""
        counts, sample = DataCounts(schema), EvenSample(schema)
        for keyed in batches:
            counts.add_lists(keyed.lists)
            sample.add(keyed.lists)
            yield keyed
        lists = sample.lists()
        for one in self.passes if counts.documents else ():
            check_filled(counts, one._own_schema, one._trained, data.origin, data.context().warn)
            one._unknown_ids.check(lists, data.origin)
        for warning in self._drift.warnings(lists, counts, data.origin):
            data.context().warn(warning)

    def _read(self, data: Input, schema: Schema, labelled: bool) -> Iterator[KeyedLists]:
        stored = None if schema.kinds and data.side_tables() else self.stored  # A catalogue is the fresher.
        if stored and not data.is_one_shot and next(data.rows()).values.keys().isdisjoint(schema.doc_strings):
            stored.check_has(schema.doc_strings)
            only_keys = dataclasses.replace(schema, doc_text=[], doc_ids=[])
            return stored.completed(KeyedLists.of_each(read_chunks(data, only_keys, labelled)), schema, data)
        return KeyedLists.of_each(read_chunks(data, schema, labelled))


def bounded(lists: Lists, size: int) -> Iterator[Lists]:
    """Yields the lists up to `size` at a time, and only up to the one that fills a batch with text."""
    if len(lists) == 1:
        yield lists
        return
    totals, start = splits_of(lists.text_bytes()), 0
    while start < len(lists):
        end = min(len(lists), start + size, int(totals.searchsorted(totals[start] + _BATCH_BYTES, "right")))
        yield lists if end - start == len(lists) else lists.take(np.arange(start, end))
        start = end
