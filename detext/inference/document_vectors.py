"""Documents that were encoded ahead of time: the Parquet file of `detext embed`, and scoring with it."""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from detext import storage
from detext.errors import DetextError, brief
from detext.inference.backend import SplitBackend
from detext.ingest.formats.row import Row
from detext.ingest.inputs import collection
from detext.ingest.inputs.input import Input
from detext.ingest.records import cells
from detext.ingest.records.record import Record
from detext.migrations import stamped, upgrade
from detext.spec.schema import Schema

Document = tuple[bytes, ...]  # The values of a document's text and id columns.

_TAG = b"detext"
_KEY = "doc_id"
_BATCH, _ROW_GROUP = 128, 32


def embed(backend: SplitBackend, data: Input, path: str) -> int:
    """Writes each distinct document's key, columns and vectors, and returns their number."""
    schema = backend.spec.schema
    tag = stamped({"model": backend.fingerprint})
    fields = [(name, pa.string()) for name in (_key_column(schema), *_columns(schema))]
    fields += [(name, pa.list_(pa.float32())) for name in backend.widths]
    layout = pa.schema(fields, {_TAG: json.dumps(tag)})
    documents, count = _distinct(_documents_in(data, schema)), 0
    batches = iter(lambda: list(itertools.islice(documents, _BATCH)), [])
    tables = (_table(backend, batch, layout) for batch in batches)
    with storage.writing(path) as stream, pq.ParquetWriter(stream, layout) as file:
        while group := list(itertools.islice(tables, _ROW_GROUP)):
            file.write_table(pa.concat_tables(group))
            count += sum(map(len, group))
    return count


class DocumentVectors:
    """A `Backend` that looks documents up in a file of vectors, and encodes only those that it lacks.

    A vector is found by its document's content, so a document that has changed is encoded anew.
    """

    def __init__(self, backend: SplitBackend, path: str) -> None:
        self.spec, self.examination, schema = backend.spec, backend.examination, backend.spec.schema
        self._backend, self._path, self._columns = backend, path, _columns(schema)
        table = _read(path, backend.fingerprint)
        documents = list(
            zip(*(table[name].cast(pa.binary()).to_pylist() for name in self._columns), strict=True)
        )
        self._by_key = dict(zip(table[_key_column(schema)].to_pylist(), documents, strict=True))
        self._rows = {document: row for row, document in enumerate(documents)}
        self._vectors = {key: _arrays(table[key]) for key in backend.widths}

    def columns_of(self, key: Any) -> dict[str, bytes]:
        """Returns the text and id columns of the stored document with this key."""
        if str(key) not in self._by_key:
            raise DetextError(
                f"The document {brief(key)} is not in {self._path}. Give its text, or embed it."
            )
        return dict(zip(self._columns, self._by_key[str(key)], strict=True))

    def check_has(self, columns: list[str]) -> None:
        """Raises unless the file holds all these columns."""
        if lacking := [name for name in columns if name not in self._columns]:
            raise DetextError(
                f"{self._path} does not hold {lacking}, so keys are not enough. Give the texts."
            )

    def completed(self, record: Record) -> Record:
        """Returns a record that had only its documents' keys, with their stored columns filled in."""
        docs = [self.columns_of(key) for key in record.doc_keys or [None]]
        found = {name: [doc[name] for doc in docs] for name in self._columns}
        return dataclasses.replace(record, columns=record.columns | found)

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


def _key_column(schema: Schema) -> str:
    return f"_{_KEY}" if _KEY in schema.doc_strings else _KEY


def _columns(schema: Schema) -> list[str]:
    return list(dict.fromkeys(schema.doc_strings))


def _documents_in(data: Input, schema: Schema) -> Iterator[tuple[str, Document, str]]:
    """Yields (key, document, origin) from lists, from a table of documents, or from a collection's corpus."""
    reading, columns, key = data.reading(), _columns(schema), schema.doc_key or _KEY
    corpus = data.parts.corpus if data.parts else data.files if "_id" in next(data.rows()).values else None
    if corpus:
        texts = collection.documents(corpus, reading)
        rows: Iterable[Row] = (Row({key: found, **values}, corpus[0].path) for found, values in texts)
    else:
        rows = data.open(reading)[0]
    for row in rows:
        try:
            yield from _documents_of(row, key, columns, schema)
        except DetextError as error:
            reading.reject(error)
    reading.report(data.origin)


def _documents_of(row: Row, key: str, columns: list[str], schema: Schema) -> list[tuple[str, Document, str]]:
    keys = [str(cells.key(row, key, value)) for value in cells.items(row, key)]
    is_list, fields = cells.is_sequence(row.values[key]), []
    for name in columns:
        values = cells.items(row, name) if is_list else [cells.cell(row, name)]
        if len(values) != len(keys):
            raise row.error(
                name, f"it has {len(values)} values for {len(keys)} documents. Give one for each."
            )
        fields.append(
            [(cells.ids if name in schema.doc_ids else cells.text)(row, name, one) for one in values]
        )
    return [(found, tuple(document), row.where) for found, *document in zip(keys, *fields, strict=True)]


def _distinct(documents: Iterable[tuple[str, Document, str]]) -> Iterator[tuple[str, Document]]:
    """Yields each key once, with its document, and refuses a key that names two different documents."""
    seen: dict[str, int] = {}
    for key, document, where in documents:
        if key not in seen:
            seen[key] = hash(document)
            yield key, document
        elif seen[key] != hash(document):
            raise DetextError(
                f"{where}: the key {brief(key)} named another document before. Give each its own."
            )


def _encode(backend: SplitBackend, documents: list[Document]) -> dict[str, list[np.ndarray]]:
    """Returns each document's flattened vectors, by kind. Token vectors lose their padding."""
    vectors = backend.encode(_by_column(documents, backend.spec.schema))
    return {
        key: [(doc[doc[:, -1] > 0] if "_token_" in key else doc).ravel() for doc in values]
        for key, values in vectors.items()
    }


def _by_column(documents: Sequence[Document], schema: Schema) -> dict[str, tuple[bytes, ...]]:
    return dict(zip(_columns(schema), zip(*documents, strict=True), strict=True))


def _table(backend: SplitBackend, batch: list[tuple[str, Document]], layout: pa.Schema) -> pa.Table:
    keys, documents = zip(*batch, strict=True)
    schema = backend.spec.schema
    columns = _by_column(documents, schema)
    return pa.table({_key_column(schema): keys, **columns, **_encode(backend, list(documents))}, layout)


def _read(path: str, model: str) -> pa.Table:
    with storage.open_seekable(path) as stream:
        try:
            file = pq.ParquetFile(stream)
            tag = upgrade("vectors", json.loads(file.schema_arrow.metadata[_TAG]), path)
            if tag["model"] != model:
                raise DetextError(f"{path} holds another model's vectors. Run detext embed with this model.")
            return file.read()
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            raise DetextError(f"{path} is damaged, or is not from detext embed. Run that again.") from error


def _arrays(column: pa.ChunkedArray) -> np.ndarray:
    """Returns one array for each row, as views of the column."""
    return np.asarray(column.to_numpy())


def _stacked(rows: list[np.ndarray], width: int) -> np.ndarray:
    """Stacks n flattened vectors into [n, longest, width], with zeros for padding."""
    stacked = np.zeros((len(rows), max(map(len, rows), default=0)), np.float32)
    for target, row in zip(stacked, rows, strict=True):
        target[: len(row)] = row
    return stacked.reshape(len(rows), stacked.shape[1] // width, width)
