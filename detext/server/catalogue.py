"""The documents of --corpus_file, held in memory by their keys."""

from collections.abc import Iterator
from typing import Any

from detext.args.column_roles import DATE
from detext.errors import DetextError, brief
from detext.ingest.formats.nesting import flattened
from detext.ingest.formats.row import Row
from detext.ingest.inputs import corpus
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.side_tables import SideTable
from detext.ingest.lists.lookups import key_of
from detext.ingest.records import cells
from detext.ingest.records.reader import RecordReader
from detext.server.columns import Columns
from detext.server.refusals import Refusal
from detext.spec.schema import Schema

_KEYS = (str, int, float)


class Catalogue:
    """The columns that one model reads of each document. They are checked once, as the file is read."""

    def __init__(self, data: Input, schema: Schema) -> None:
        if not schema.ranks:
            raise DetextError("--corpus_file is for rankers, and this model is a classifier. Remove it.")
        self._schema, self._columns, self._reader = schema, Columns(schema), RecordReader(schema, False)
        self._table = table = SideTable(data.files, False, data.reading())
        self._own_key = table.key_for(self._columns.key)
        self._documents: dict[str, dict[str, Any]] = {}
        for row in self._rows(data):
            try:
                self._add(row)
            except DetextError as error:
                table.reading.reject(error)
        table.reading.report(table.origin)
        self._blank = dict.fromkeys(name for document in self._documents.values() for name in document)
        if not self._blank:
            raise DetextError(
                f"--corpus_file {table.origin} has none of the columns {brief(self._columns.of_document)}, "
                "which the model reads. Name the catalogue that it was trained with."
            )

    def __contains__(self, key: Any) -> bool:
        return type(key) in _KEYS and key_of(key) in self._documents

    def key_in(self, document: dict[str, Any]) -> Any:
        """Returns an object's key, under the lists' name for it or the catalogue's; None if it has none."""
        names = (self._columns.key, "doc_id", self._own_key)
        return next((document[name] for name in names if name in document), None)

    def completed(self, given: Any, where: str) -> dict[str, Any]:
        """Returns the document for a key, or for an object whose own columns replace the catalogue's."""
        key_name = self._columns.key
        own = dict(flattened(given)) if isinstance(given, dict) else {key_name: given}
        if (key := self.key_in(own)) in self:
            stored = self._blank | self._documents[key_of(key)]
            kept = {name: value for name, value in stored.items() if name.removeprefix("doc_") not in own}
            return kept | own | {key_name: key}
        if not isinstance(given, dict) or self._columns.document_fields.isdisjoint(own):
            if type(key) not in _KEYS:
                raise Refusal(
                    f"{where} has no {key_name} that is a text or a number, and none of the columns."
                )
            raise Refusal(f"{where}: the catalogue has no key {brief(key)}. Give the document's columns.")
        return own if key is None else own | {key_name: key}

    def _rows(self, data: Input) -> Iterator[Row]:
        table, reading = self._table, self._table.reading
        if self._schema.kinds or self._own_key != "_id" or not corpus.has_texts(data.files, reading):
            return table.rows(reading)
        # A test collection's title and text may be joined, as they were in training.
        texts = corpus.documents(data.files, reading)
        return (Row({"_id": key, **values}, table.origin) for key, values in texts)

    def _add(self, row: Row) -> None:
        key = key_of(cells.key(row, self._own_key, cells.single(row, self._own_key)))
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
            return (self._reader.strings if name in schema.ids else cells.lines)(row, name, values)[0]
        numbers = self._reader.dense(row, name, 1, schema.dense[name])
        if schema.kinds.get(name) == DATE:
            return values[0]
        return numbers.tolist() if len(numbers) > 1 else numbers.item()
