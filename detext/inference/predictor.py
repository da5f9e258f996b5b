"""Reads data as a trained model needs it, and scores it in batches, in one pass or in two."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from detext.args.label_map import parse_label_map
from detext.console import log
from detext.errors import DetextError, brief
from detext.inference import two_pass
from detext.inference.backend import Backend
from detext.inference.document_vectors import DocumentVectors
from detext.inference.explanations.shapley import Explainer
from detext.inference.extras import Extras
from detext.inference.model_input import model_input
from detext.inference.predictions import Prediction, Scored, in_batches, predictions
from detext.ingest.formats.read_context import Purpose
from detext.ingest.inputs.input import Input
from detext.ingest.lists.assembly import read_records
from detext.ingest.records import unknown_keys
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.drift import Drift, EvenSample
from detext.ingest.records.empty_columns import check_filled, trained_shares
from detext.ingest.records.record import Record
from detext.ingest.records.unknown_ids import UnknownIds
from detext.spec.schema import Schema

_ALWAYS_CHECKED = 16
# The score of an unknown key without any column. It is far below a model's, and finite, as JSON needs.
_LAST = -1e9


class Predictor:
    """Scores streams of records with a back end. The commands use it, and the public `Model` wraps it."""

    def __init__(self, backend: Backend, first: "Predictor | None" = None, top: int = 10) -> None:
        """With `first`, that model picks the `top` documents of each list for this one."""
        self.backend, self.first, self.top = backend, first, top
        self._own_schema = own = backend.spec.schema
        self.schema: Schema = two_pass.joint_schema(own, first.schema) if first else own
        self._trained, self._unknown_ids = trained_shares(backend.spec), UnknownIds(backend.spec)
        self._drift, self._absent, self._single_lists = Drift(backend.spec), set[str](), 0

    @property
    def vectors(self) -> DocumentVectors | None:
        """The stored document vectors, or None. With two passes, they are the first model's."""
        backend = self.first.backend if self.first else self.backend
        return backend if isinstance(backend, DocumentVectors) else None

    def input(self, data: Any, reading: Mapping[str, Any]) -> Input:
        """Opens a path or a table, with the flags in `reading`."""
        return model_input(
            data, self.backend.spec.args, reading, self.first.schema.inputs if self.first else ()
        )

    def records(self, data: Input, labelled: bool) -> Iterator[Record]:
        """Reads the records. Documents given only by key get their columns from the file of vectors."""
        schema = dataclasses.replace(self.schema, label_map=parse_label_map(data.args.label_map), slices=[])
        data = dataclasses.replace(data, purpose=Purpose.EVALUATE if labelled else Purpose.PREDICT)
        if self._unlearned_texts():  # No other text may stand in for one that was empty in training.
            data = data.read_as(data.args.replace(doc_text_column_names=[]))
        return self.watched(self._checked(self._read(data, schema, labelled), schema, data), data.origin)

    def watched(self, records: Iterable[Record], origin: str) -> Iterator[Record]:
        """Yields the records, and warns of the ids that this model or its first pass does not know."""
        return self._unknown_ids.watched(
            self.first.watched(records, origin) if self.first else records, origin
        )

    def spot_checked(self, record: Record, origin: str) -> Iterable[Record]:
        """Watches the first single lists, and then one in many, since that costs as much as scoring."""
        self._single_lists += 1
        is_due = self._single_lists < _ALWAYS_CHECKED or self._single_lists % _ALWAYS_CHECKED == 0
        return self.watched([record], origin) if is_due else [record]

    def warn_of_absent(self, columns: list[str]) -> None:
        """Warns once of each column that no document of a list has, since its name may be misspelt."""
        if new := [name for name in columns if name not in self._absent]:
            self._absent.update(new)
            log.warning(
                f"In a list, no document has {brief(new)}, which the model reads and takes as missing."
            )

    def _unlearned_texts(self) -> bool:
        texts = self._own_schema.doc_text
        return texts in (["doc_title"], ["doc_text"]) and not self._trained[texts[0]]

    def _checked(self, records: Iterator[Record], schema: Schema, data: Input) -> Iterator[Record]:
        """Yields the records. After the last, it knows which columns were empty, or unlike training's."""
        counts, sample = DataCounts(schema), EvenSample(schema)
        for record in records:
            counts.add(record)
            sample.add(record)
            yield record
        for one in filter(None, (self.first, self)):
            check_filled(counts, one._own_schema, one._trained, data.origin, data.reading().warn)
        for warning in self._drift.warnings(sample.records, counts, data.origin):
            data.reading().warn(warning)

    def _read(self, data: Input, schema: Schema, labelled: bool) -> Iterator[Record]:
        stored = self.vectors
        stored = None if schema.kinds and data.side_tables() else stored  # A catalogue is the fresher.
        if stored and not data.is_one_shot and next(data.rows()).values.keys().isdisjoint(schema.doc_strings):
            stored.check_has(schema.doc_strings)
            keyed = dataclasses.replace(schema, doc_text=[], doc_ids=[])
            return stored.completed(read_records(data, keyed, labelled), data)
        return read_records(data, schema, labelled)

    def scored(self, records: Iterable[Record]) -> Iterator[Scored]:
        """Yields each record with its outputs, in the order given."""
        if not self.first:
            return map(self._with_bare_last, self._scored_alone(records))
        passes = two_pass.in_two_passes(records, self.schema, self.first.scored, self._scored_alone, self.top)
        return map(self._with_bare_last, passes)

    def predictions(
        self, records: Iterable[Record], probabilities: bool = False, explain: bool = False
    ) -> Iterator[Prediction]:
        """Returns a row for each document or example, with the further fields that are asked for."""
        if not (probabilities or explain):
            return predictions(self.scored(records), self.schema)
        if self.first:
            raise DetextError(
                "After two passes, most scores only keep an order, and have no probability or explanation. "
                "Remove --first_pass_model_dir."
            )
        extras = Extras(self.backend, probabilities, self.explainer if explain else None)
        return extras.predictions(self.scored(records))

    @functools.cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.backend.spec, self.backend.score)

    def _with_bare_last(self, scored: Scored) -> Scored:
        """What a model makes of a document without any value says nothing about that document."""
        if not (bare := unknown_keys.bare(scored.record, self.schema)):
            return scored
        outputs = scored.outputs.copy()
        outputs[bare] = _LAST
        return Scored(scored.record, outputs)

    def _scored_alone(self, records: Iterable[Record]) -> Iterator[Scored]:
        return in_batches(records, self.backend.spec.args.test_batch_size, self._score)

    def _score(self, records: list[Record]) -> np.ndarray:
        return self.backend.score([_with_label(record, self._own_schema) for record in records])


def _with_label(record: Record, schema: Schema) -> Record:
    """Returns the record with zeros for the label column of `schema`, if it lacks that column.

    A first pass may name the label differently, and a model with only sparse features needs the column to
    count the documents.
    """
    if schema.label in record.columns:
        return record
    return dataclasses.replace(
        record, columns=record.columns | {schema.label: np.zeros(record.size, np.float32)}
    )
