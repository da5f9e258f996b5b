"""The catalogue of --corpus_file: the table that training joins with, held in memory and analysed at load."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detext.console import log
from detext.data.lists import DOCUMENT_KEY
from detext.data.table import taken
from detext.errors import DetextError, brief
from detext.inference.documents import NO_KEY, Lookup
from detext.inference.predictor import Predictor
from detext.ingest.catalogues.catalogue import Catalogue
from detext.ingest.formats.nesting import flattened
from detext.ingest.inputs import corpus
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.side_tables import SideTable
from detext.ingest.records.data_counts import DataCounts, filled_rows
from detext.ingest.records.empty_columns import check_filled, lacking_group, trained_shares
from detext.server.columns import Columns
from detext.server.fields import Fields
from detext.server.key_shapes import KeyShapes
from detext.server.refusals import Refusal
from detext.spec.model_spec import ModelSpec

_KEYS = (str, int, float)


class ServedCatalogue:
    """A catalogue that has what the model, and its first pass, took from the one in training."""

    def __init__(self, data: Input, predictor: Predictor) -> None:
        self._schema = schema = predictor.schema
        if not schema.ranks:
            raise DetextError("--corpus_file is for rankers, and this model is a classifier. Remove it.")
        self._names, side = Columns(schema), _side_table(data, predictor)
        self._catalogue = catalogue = Catalogue(side, self._names.key, schema.doc_columns, schema)
        self._is_refused = catalogue.refuse(np.arange(len(catalogue)), side.context)
        side.context.report(side.origin)
        if not len(self):
            raise DetextError(f"{side.origin} has no good row. Mend it.")
        self.columns = list(catalogue.columns)
        self._check_columns([one.backend.spec for one in predictor.passes], side.origin)
        self.shapes = KeyShapes(self._keys(catalogue.good_rows))
        for one in predictor.passes:
            one.backend.prepare(catalogue.table)
        log.info(f"The catalogue {side.origin} has {len(self):,} documents, with {brief(self.columns)}.")

    def __len__(self) -> int:
        return len(self._catalogue.good_rows)

    def first_keys(self) -> list[str]:
        return self._keys(self._catalogue.good_rows[:1])

    def key_in(self, document: Fields) -> Any:
        """Returns an object's key, under the lists' name for it or the catalogue's; None if it has none."""
        names = (self._names.key, "doc_id", self._catalogue.own_key)
        return next((document[name] for name in names if name in document), None)

    def with_key(self, given: Any, field: str, index: int) -> Fields:
        """Returns a key, or an object, as an object that has any key under the lists' name for it."""
        name = self._names.key
        if type(given) in _KEYS:
            return {name: given}
        own = dict(flattened(given)) if isinstance(given, dict) else {}
        if type(key := self.key_in(own)) not in _KEYS and self._names.document_fields.isdisjoint(own):
            raise Refusal(
                f"{field}[{index}] has no {name} that is a text or a number, and none of the columns."
            )
        return own if key is None else own | {name: key}

    def lookup(self, documents: Sequence[Fields]) -> Lookup:
        """Returns the rows of objects that are as `with_key` gives them."""
        keys = [one.get(self._names.key) for one in documents]
        docs, rows = [doc for doc, key in enumerate(keys) if type(key) in _KEYS], np.full(len(keys), NO_KEY)
        rows[docs] = self.rows_of([keys[doc] for doc in docs])
        return Lookup(self._catalogue.table, self.columns, rows, self._catalogue.blank_row)

    def rows_of(self, keys: Sequence[Any]) -> np.ndarray:
        """Returns each key's row; −1 if it has none, or a bad one that --max_bad_rows has let pass."""
        rows = self._catalogue.index.rows_of(keys)
        return np.where(self._is_refused[rows], -1, rows)

    def texts_in(self, row: int) -> dict[str, bytes | None]:
        """Returns the text columns of one row, with None for an empty one."""
        strings = self._catalogue.table.strings
        return {
            name: strings[name][row].as_py() or None for name in self._names.texts if name in self.columns
        }

    def _keys(self, rows: np.ndarray) -> list[str]:
        return [key.decode() for key in taken(self._catalogue.table.strings[DOCUMENT_KEY], rows).to_pylist()]

    def _check_columns(self, specs: list[ModelSpec], origin: str) -> None:
        """Refuses what `predict` would. What the lists had in training, requests are taken to have."""
        of_document = self._names.of_document
        joined = {name for spec in specs for name in spec.joined or of_document}
        present = {*self.columns, *(set(of_document) - joined if self.columns else ())}
        if lacking := lacking_group(self._schema, of_document, present):
            raise DetextError(
                f"--corpus_file {origin} has none of the columns {brief(lacking)}, "
                "which the model reads. Name the catalogue that it was trained with."
            )
        filled = {name: int(filled_rows(self._catalogue.table, name).sum()) for name in self.columns}
        # Lists repeat a catalogue's documents, so even a single one is a pattern.
        counts = DataCounts(self._schema, records=len(self), documents=max(len(self), 2), filled=filled)
        for spec in specs:  # One that does not say what it joined needs at least its texts.
            due = {*self.columns, *(spec.joined or spec.schema.doc_text)}
            trained = {name: share * (name in due) for name, share in trained_shares(spec).items()}
            check_filled(counts, spec.schema, trained, f"--corpus_file {origin}", log.warning)
        if absent := sorted(joined - {*self.columns, self._names.key}):
            log.warning(f"{origin} has no {brief(absent)}, taken as missing unless a request gives it.")


def _side_table(data: Input, predictor: Predictor) -> SideTable:
    side, schema = SideTable(data.files, False, data.context()), predictor.schema
    is_collection = side.key_for(schema.key_column) == "_id" and not schema.kinds
    # A test collection's title and text may be joined, as they were in training.
    as_texts = is_collection and corpus.has_texts(data.files, side.context)
    return SideTable(data.files, False, side.context, as_texts)
