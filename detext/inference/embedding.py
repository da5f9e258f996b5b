"""`detext embed`, which encodes documents ahead of time."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from detext.data.lists import DOCUMENT_KEY
from detext.data.table import Table, strings_of, taken
from detext.errors import DetextError, brief
from detext.inference import vector_files
from detext.inference.backend import SplitBackend
from detext.inference.stored_vectors import Content
from detext.ingest.catalogues.joining import open_catalogue
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.side_tables import SideTable
from detext.ingest.records import cells
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.empty_columns import check_filled, trained_shares
from detext.ingest.records.keys import key_text
from detext.ingest.records.reader import RecordReader
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import Schema

_BATCH, _ROW_GROUP = 128, 32


def embed(backend: SplitBackend, data: Input, path: str) -> int:
    """Writes each distinct document's key, columns and vectors, and returns their number."""
    layout = vector_files.layout_of(vector_files.text_columns(backend.spec.schema), backend.widths)
    documents = _checked(_distinct(_documents_in(data, backend.spec.schema)), backend.spec, data)
    batches = iter(lambda: list(itertools.islice(documents, _BATCH)), [])
    tables = (_table(backend, batch, layout) for batch in batches)
    groups = iter(lambda: list(itertools.islice(tables, _ROW_GROUP)), [])
    return vector_files.write(path, backend.fingerprint, layout, map(pa.concat_tables, groups))


def _documents_in(data: Input, schema: Schema) -> Iterator[tuple[str, Content, str]]:
    """Yields (key, document, origin) from lists, from a table of documents, or from a collection's corpus."""
    context, columns, key = data.context(), list(dict.fromkeys(schema.doc_strings)), schema.key_column
    if side := _catalogue_of(data, schema):
        catalogue = open_catalogue(data, side, key, columns, schema)
        catalogue.refuse(np.arange(len(catalogue)), context)
        for rows in np.split(catalogue.good_rows, range(_BATCH, len(catalogue.good_rows), _BATCH)):
            values = (
                taken(catalogue.table.strings[name], rows).to_pylist() for name in (DOCUMENT_KEY, *columns)
            )
            yield from ((own.decode(), tuple(rest), side.origin) for own, *rest in zip(*values, strict=True))
    else:
        reader = RecordReader(schema)
        for row in data.rows(context):
            try:
                yield from _documents_of(row, key, columns, reader)
            except DetextError as error:
                context.reject(error)
    context.report(data.origin)


def _catalogue_of(data: Input, schema: Schema) -> SideTable | None:
    """Returns --corpus_file, or the input itself unless it holds lists or their rows."""
    given = [side for side in data.side_tables() if not side.is_of_query]
    if given and (schema.kinds or data.parts):
        return given[0]
    first = next(data.rows()).values
    has_query = any(name in first for name in (schema.uid, schema.query) if name)
    is_lists = has_query or cells.is_sequence(first.get(schema.key_column))
    is_catalogue = not is_lists if schema.kinds else "_id" in first
    return (
        SideTable(data.table or data.files, False, data.context(), "_id" in first) if is_catalogue else None
    )


def _documents_of(
    row: Row, key: str, columns: list[str], reader: RecordReader
) -> list[tuple[str, Content, str]]:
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
    return [(own, tuple(document), row.where) for own, *document in zip(keys, *fields, strict=True)]


def _distinct(documents: Iterable[tuple[str, Content, str]]) -> Iterator[tuple[str, Content]]:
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


def _checked(
    documents: Iterable[tuple[str, Content]], spec: ModelSpec, data: Input
) -> Iterator[tuple[str, Content]]:
    """Yields the documents, and after the last checks that the model's columns had values."""
    schema = spec.schema
    counts = DataCounts(schema, filled=dict.fromkeys(schema.doc_strings, 0))
    for key, document in documents:
        counts.records = counts.documents = counts.documents + 1
        for name, value in zip(counts.filled, document, strict=True):
            counts.filled[name] += bool(value.strip())
        yield key, document
    # Other columns are not embedded, so they count as unlearned.
    trained = {name: share * (name in counts.filled) for name, share in trained_shares(spec).items()}
    check_filled(counts, schema, trained, data.origin, data.context().warn)


def _table(backend: SplitBackend, batch: list[tuple[str, Content]], layout: pa.Schema) -> pa.Table:
    keys, documents = zip(*batch, strict=True)
    strings = dict(zip(layout.names[1:], map(strings_of, zip(*documents, strict=True)), strict=False))
    vectors = backend.encode(Table(len(keys), strings), np.arange(len(keys))) if backend.widths else {}
    flat = (
        pa.ListArray.from_arrays(vectors[kind].splits * width, vectors[kind].values.ravel())
        for kind, width in backend.widths.items()
    )
    return pa.table([keys, *strings.values(), *flat], schema=layout)
