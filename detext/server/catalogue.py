"""The documents of --corpus_file, held in memory by their keys."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from detext.args.column_roles import DATE
from detext.console import log
from detext.errors import DetextError, brief
from detext.ingest.formats.nesting import flattened
from detext.ingest.formats.row import Row
from detext.ingest.inputs import corpus
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.side_tables import SideTable
from detext.ingest.records import cells
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.empty_columns import check_filled, lacking_group, trained_shares
from detext.ingest.records.keys import Spelling, key_of
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.unknown_keys import UNKNOWN
from detext.server.columns import Columns
from detext.server.key_shapes import KeyShapes
from detext.server.refusals import Refusal
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import Schema

_KEYS = (str, int, float)


class Catalogue:
    """The columns that one model reads of each document. They are checked once, as the file is read."""

    def __init__(self, data: Input, schema: Schema, specs: list[ModelSpec]) -> None:
        """`schema` has the columns of all the `specs`, which are the model and its first pass."""
        if not schema.ranks:
            raise DetextError("--corpus_file is for rankers, and this model is a classifier. Remove it.")
        self._schema, self._columns, self._reader = schema, Columns(schema), RecordReader(schema, False)
        self._table = table = SideTable(data.files, False, data.reading())
        self._own_key = table.key_for(self._columns.key)
        self._documents: dict[str, dict[str, Any]] = {}
        self._filled = Counter[str]()
        for row in self._rows(data):
            try:
                self._add(row)
            except DetextError as error:
                table.reading.reject(error)
        table.reading.report(table.origin)
        self._blank = dict.fromkeys(name for document in self._documents.values() for name in document)
        # What the lists had in training, requests are taken to have.
        joined = {name for spec in specs for name in spec.joined or self._columns.of_document}
        found = {*self._blank, *(set(self._columns.of_document) - joined if self._blank else ())}
        if lacking := lacking_group(schema, self._columns.of_document, found):
            raise DetextError(
                f"--corpus_file {table.origin} has none of the columns {brief(lacking)}, "
                "which the model reads. Name the catalogue that it was trained with."
            )
        for spec in specs:
            self._check_filled(spec)
        if absent := sorted(joined - {*self._blank, self._columns.key}):
            log.warning(f"{table.origin} has no {brief(absent)}, taken as missing unless a request gives it.")
        self._spelling, self.shapes = Spelling(self._documents), KeyShapes(self._documents)
        log.info(
            f"The catalogue {table.origin} has {len(self):,} documents, with {brief(list(self._blank))}."
        )

    def __len__(self) -> int:
        return len(self._documents)

    def __contains__(self, key: Any) -> bool:
        return self._find(key) is not None

    def key_in(self, document: dict[str, Any]) -> Any:
        """Returns an object's key, under the lists' name for it or the catalogue's; None if it has none."""
        names = (self._columns.key, "doc_id", self._own_key)
        return next((document[name] for name in names if name in document), None)

    def completed(self, given: Any, where: str) -> dict[str, Any]:
        """Returns the document for a key, or for an object whose own columns replace the catalogue's.

        If the catalogue lacks the key, the document is marked, and has only its own columns.
        """
        key_name = self._columns.key
        own = dict(flattened(given)) if isinstance(given, dict) else {key_name: given}
        if type(key := self.key_in(own)) not in _KEYS:
            if not isinstance(given, dict) or self._columns.document_fields.isdisjoint(own):
                raise Refusal(
                    f"{where} has no {key_name} that is a text or a number, and none of the columns."
                )
            return own if key is None else own | {key_name: key}
        if (found := self._find(key)) is None:
            found = dict.fromkeys(self._columns.of_document) | {UNKNOWN: True}
        stored = self._blank | found
        kept = {name: value for name, value in stored.items() if name.removeprefix("doc_") not in own}
        return kept | own | {key_name: key}

    def _find(self, key: Any) -> dict[str, Any] | None:
        return self._documents.get(self._spelling.of(key_of(key))) if type(key) in _KEYS else None

    def _check_filled(self, spec: ModelSpec) -> None:
        """Refuses what `predict` would. A model that does not say what it joined needs at least its texts."""
        due = {*self._blank, *(spec.joined or spec.schema.doc_text)}
        trained = {name: share * (name in due) for name, share in trained_shares(spec).items()}
        # Lists repeat a catalogue's documents, so even a single one is a pattern.
        counts = DataCounts(self._schema, records=len(self), documents=max(len(self), 2), filled=self._filled)
        check_filled(counts, spec.schema, trained, f"--corpus_file {self._table.origin}", log.warning)

    def _rows(self, data: Input) -> Iterator[Row]:
        table, reading = self._table, self._table.reading
        if self._schema.kinds or self._own_key != "_id" or not corpus.has_texts(data.files, reading):
            return table.rows(reading)
        # A test collection's title and text may be joined, as they were in training.
        texts = corpus.documents(data.files, reading)
        return (Row({"_id": key, **values}, table.origin) for key, values in texts)

    def _add(self, row: Row) -> None:
        key = key_of(cells.key(row, self._own_key, cells.single(row, self._own_key)))
        if not key:  # As in a join, an empty cell names no document.
            return
        document = {
            name: self._checked(row._replace(values={name: [row.values[source]]}), name)
            for name in self._columns.of_document
            if name not in self._schema.all_sparse and (source := self._table.source_of(name, row.values, ""))
        }
        earlier = self._documents.setdefault(key, document)
        if earlier is not document and repr(earlier) != repr(document):  # As texts, NaN equals NaN.
            raise row.error(self._own_key, f"an earlier row has the key {brief(key)} too. Remove one.")

    def _checked(self, row: Row, name: str) -> Any:
        """Returns the one value of a column, in a form that no longer depends on the file's notation."""
        schema, values = self._schema, row.values[name]
        if name not in schema.dense:
            [text] = (self._reader.strings if name in schema.ids else cells.lines)(row, name, values)
            self._filled[name] += bool(text.strip())
            return text
        numbers = self._reader.dense(row, name, 1, schema.dense[name])
        self._filled[name] += not np.isnan(numbers).all()
        if schema.kinds.get(name) == DATE:
            return values[0]
        return numbers.tolist() if len(numbers) > 1 else numbers.item()
