"""Documents that were encoded ahead of time: `detext embed`, and scoring with its file."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from detext.errors import DetextError, brief
from detext.inference import vector_files
from detext.inference.backend import SplitBackend, by_column
from detext.inference.filled_documents import checked
from detext.ingest.formats.row import Row
from detext.ingest.inputs import collection
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.missing_keys import MissingKeys
from detext.ingest.inputs.side_tables import SideTable
from detext.ingest.records import cells, unknown_keys
from detext.ingest.records.keys import Spelling, key_of, key_text
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.record import Record
from detext.spec.schema import Schema

Document = tuple[bytes, ...]  # The values of a document's text and id columns.

_KEY = "doc_id"
_BATCH, _ROW_GROUP = 128, 32


def embed(backend: SplitBackend, data: Input, path: str) -> int:
    """Writes each distinct document's key, columns and vectors, and returns their number."""
    layout = _layout(backend)
    documents = checked(_distinct(_documents_in(data, backend.spec.schema)), backend.spec, data)
    batches = iter(lambda: list(itertools.islice(documents, _BATCH)), [])
    tables = (_table(backend, batch, layout) for batch in batches)
    groups = iter(lambda: list(itertools.islice(tables, _ROW_GROUP)), [])
    return vector_files.write(path, backend.fingerprint, layout, map(pa.concat_tables, groups))


class DocumentVectors:
    """A `Backend` that looks documents up in a file of vectors, and encodes only those that it lacks.

    A vector is found by its document's content, so a document that has changed is encoded anew.
    """

    def __init__(self, backend: SplitBackend, path: str) -> None:
        self.spec, self.examination, schema = backend.spec, backend.examination, backend.spec.schema
        self._backend, self._path, self._columns = backend, path, _columns(schema)
        table = vector_files.read(path, backend.fingerprint, _layout(backend), backend.widths)
        documents = list(
            zip(*(table[name].cast(pa.binary()).to_pylist() for name in self._columns), strict=True)
        )
        written = dict(zip(table[_key_column(schema)].to_pylist(), documents, strict=True))
        # A key as written comes first, since an older file may hold "1" and "1.0" as two documents.
        self._by_key = {cells.canonical_key(key): document for key, document in written.items()} | written
        self._spelling = Spelling(map(key_of, written))
        self._rows = {document: row for row, document in enumerate(documents)}
        self._vectors = {key: _arrays(table[key]) for key in backend.widths}

    def columns_of(self, key: Any) -> dict[str, Any]:
        """Returns the text and id columns of the key's document, or a marked one without any value."""
        document = self._by_key.get(str(key)) or self._by_key.get(self._spelling.of(key_of(key)))
        if document is None:
            blank = dict.fromkeys(self.spec.schema.dense) | dict.fromkeys(self._columns, b"")
            return {**blank, unknown_keys.UNKNOWN: True}
        return dict(zip(self._columns, document, strict=True))

    def check_has(self, columns: list[str]) -> None:
        """Raises unless the file holds all these columns."""
        if lacking := [name for name in columns if name not in self._columns]:
            raise DetextError(
                f"{self._path} does not hold {lacking}, so keys are not enough. Give the texts."
            )

    def completed(self, records: Iterable[Record], data: Input) -> Iterator[Record]:
        """Yields the records of `data`, which have only their documents' keys, with the stored columns."""
        missing = MissingKeys(self._path, self.spec.schema.doc_key or _KEY)
        for record in records:
            if not record.doc_keys:
                raise DetextError(
                    f"{data.origin} has neither texts nor keys in {missing.column!r}. Add either."
                )
            docs = list(map(self.columns_of, record.doc_keys))
            unknown = [place for place, doc in enumerate(docs) if unknown_keys.UNKNOWN in doc]
            missing.rows += record.size
            for place in unknown:
                missing.add(record.doc_keys[place], data.origin)
            record.columns |= {name: [doc[name] for doc in docs] for name in self._columns}
            yield unknown_keys.mark(record, unknown)
        missing.report(data.reading())

    def score(self, records: Sequence[Record]) -> np.ndarray:
        documents = [document for record in records for document in record.documents(self._columns)]
        new = [document for document in dict.fromkeys(documents) if document not in self._rows]
        encoded = _encode(self._backend, new) if new else {}
        places = {document: index for index, document in enumerate(new)}
        vectors = {}
        for key, width in self._backend.widths.items():
            stored = self._vectors[key]
            rows = [
                encoded[key][places[doc]] if doc in places else stored[self._rows[doc]] for doc in documents
            ]
            vectors[key] = _stacked(rows, width)
        return self._backend.score(records, vectors)


def _layout(backend: SplitBackend) -> pa.Schema:
    schema = backend.spec.schema
    return vector_files.layout_of([_key_column(schema), *_columns(schema)], backend.widths)


def _key_column(schema: Schema) -> str:
    return f"_{_KEY}" if _KEY in schema.doc_strings else _KEY


def _columns(schema: Schema) -> list[str]:
    return list(dict.fromkeys(schema.doc_strings))


def _documents_in(data: Input, schema: Schema) -> Iterator[tuple[str, Document, str]]:
    """Yields (key, document, origin) from lists, from a table of documents, or from a collection's corpus."""
    reading, columns, key = data.reading(), _columns(schema), schema.doc_key or _KEY
    corpus = data.parts.corpus if data.parts else data.files if "_id" in next(data.rows()).values else None
    if schema.kinds and (catalogue := _catalogue_of(data, schema)):
        rows: Iterable[Row] = _catalogue_rows(catalogue, key, columns)
    elif corpus:
        texts = collection.documents(corpus, reading)
        rows = (Row({key: found, **values}, corpus[0].path) for found, values in texts)
    else:
        rows = data.open(reading)[0]
    reader = RecordReader(schema)
    for row in rows:
        try:
            yield from _documents_of(row, key, columns, reader)
        except DetextError as error:
            reading.reject(error)
    reading.report(data.origin)


def _catalogue_of(data: Input, schema: Schema) -> SideTable | None:
    """Returns --corpus_file, or the input itself unless it holds lists or their rows."""
    if given := [side for side in data.side_tables() if not side.is_of_query]:
        return given[0]
    first = next(data.rows()).values
    has_query = any(name in first for name in (schema.uid, schema.query) if name)
    is_lists = has_query or cells.is_sequence(first.get(schema.doc_key or _KEY))
    return None if is_lists else SideTable(data.table or data.files, False, data.reading())


def _catalogue_rows(catalogue: SideTable, key: str, columns: list[str]) -> Iterator[Row]:
    own = catalogue.key_for(key)
    for row in catalogue.rows(catalogue.reading):
        values = {name: row.values.get(catalogue.source_of(name, row.values, "") or name) for name in columns}
        yield row._replace(values=values | {key: row.values.get(own)})


def _documents_of(
    row: Row, key: str, columns: list[str], reader: RecordReader
) -> list[tuple[str, Document, str]]:
    schema = reader.schema
    keys = [key_text(cells.key(row, key, value)) for value in cells.items(row, key)]
    is_list, fields = cells.is_sequence(row.values[key]), []
    for name in columns:
        values = (
            cells.items(row, name)
            if is_list
            else [row.values.get(name) if name in schema.kinds else cells.cell(row, name)]
        )
        if len(values) != len(keys):
            raise row.error(
                name, f"it has {len(values)} values for {len(keys)} documents. Give one for each."
            )
        fields.append(reader.strings(row, name, values))
    return [(found, tuple(document), row.where) for found, *document in zip(keys, *fields, strict=True)]


def _distinct(documents: Iterable[tuple[str, Document, str]]) -> Iterator[tuple[str, Document]]:
    """Yields each key once, with its document, and refuses a key that names two different documents."""
    seen: dict[str, int] = {}
    for key, document, where in documents:
        canonical = cells.canonical_key(key)
        if canonical not in seen:
            seen[canonical] = hash(document)
            yield key, document
        elif seen[canonical] != hash(document):
            raise DetextError(
                f"{where}: the key {brief(key)} named another document before. Give each its own."
            )


def _encode(backend: SplitBackend, documents: list[Document]) -> dict[str, list[np.ndarray]]:
    """Returns each document's flattened vectors, by kind. Token vectors lose their padding."""
    vectors = backend.encode(by_column(documents, _columns(backend.spec.schema)))
    return {
        key: [(doc[doc[:, -1] > 0] if "_token_" in key else doc).ravel() for doc in values]
        for key, values in vectors.items()
    }


def _table(backend: SplitBackend, batch: list[tuple[str, Document]], layout: pa.Schema) -> pa.Table:
    keys, documents = zip(*batch, strict=True)
    schema = backend.spec.schema
    columns = by_column(documents, _columns(schema))
    return pa.table({_key_column(schema): keys, **columns, **_encode(backend, list(documents))}, layout)


def _arrays(column: pa.ChunkedArray) -> np.ndarray:
    """Returns one array for each row, as views of the column."""
    return np.asarray(column.to_numpy())


def _stacked(rows: list[np.ndarray], width: int) -> np.ndarray:
    """Stacks n flattened vectors into [n, longest, width], with zeros for padding."""
    stacked = np.zeros((len(rows), max(map(len, rows), default=0)), np.float32)
    for target, row in zip(stacked, rows, strict=True):
        target[: len(row)] = row
    return stacked.reshape(len(rows), stacked.shape[1] // width, width)
