"""Lays the arguments of `Model.rank` out like a line of a JSON Lines file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detext.args import coercion
from detext.args.composites import DataArgs
from detext.errors import DetextError, brief, suggest
from detext.ingest import names
from detext.ingest.formats import tables
from detext.ingest.formats.nesting import flattened
from detext.ingest.formats.python_cells import column_items, plain, plain_row
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.records import cells, sparse
from detext.spec.schema import Schema

Document = Mapping[str, Any]

_PLACE = "rank()"
_LEFT_OUT = float("nan")  # A missing value that, by its identity, differs from one that the caller gave.


def as_documents(given: Any, schema: Schema, args: DataArgs) -> list[Document]:
    """Returns the columns of each document, given a table or an iterable of dicts or of single values."""
    table = coercion.in_order(given, _PLACE, "a list or a table of documents")
    items = tables.items(table, f"{_PLACE}: the {type(given).__name__}", ReadContext(args))
    needed = _needed(schema)
    documents = [_as_dict(item, index, needed) for index, item in enumerate(items)]
    return _as_in_files(documents, schema) if schema.kinds else documents


def key_column(schema: Schema, documents: list[Document]) -> str:
    """Returns the name under which the documents have their ids: that of the training data, or doc_id."""
    # A catalogue often has its own name for them.
    alike = [name for name in documents[0] if names.bare(name) == names.bare(schema.doc_key)]
    usual = [schema.doc_key, "doc_id", *([*alike, "id", "_id"] if schema.kinds else [])]
    return next((name for name in usual if name and any(name in one for one in documents)), "doc_id")


def as_row(schema: Schema, query: Any, documents: list[Document], columns: dict[str, Any]) -> Row:
    """Returns the query, the documents and the per-list `columns` as one row, and refuses unknown columns."""
    of_list = _query(schema, query) | _list_columns(schema, columns)
    wanted = set(needed := _needed(schema))
    for index, document in enumerate(documents):
        if document.keys() >= wanted:
            continue
        # As in a catalogue, a document may leave out a column that has a role, though not all of them.
        may_lack = schema.kinds if any(name in document for name in needed) else {}
        if missing := [name for name in needed if name not in document and name not in may_lack]:
            raise DetextError(f"rank(): document {index} lacks {missing}. Give each as a dict of {needed}.")
    values = {schema.doc_key or "doc_id": _keys(schema, documents)}
    values |= {name: [document.get(name) for document in documents] for name in needed}
    for name, size in schema.all_sparse.items():
        values |= dict(zip(schema.sparse_keys(name), _sparse(name, size, documents), strict=True))
    return Row(values | of_list, _PLACE)


def _needed(schema: Schema) -> list[str]:
    return [
        name for name in dict.fromkeys([*schema.doc_strings, *schema.dense]) if name not in schema.list_dense
    ]


def _as_in_files(documents: list[Document], schema: Schema) -> list[Document]:
    """Returns catalogue rows with the model's names: price.net for a nested price, doc_label for label."""
    prefixed = [(name, name.removeprefix("doc_")) for name in schema.kinds if name.startswith("doc_")]
    lacking = {name: _LEFT_OUT for name in schema.doc_strings if name in schema.kinds}
    found: list[Document] = []
    for values in map(flattened, documents):
        named = {**{name: values[given] for name, given in prefixed if given in values}, **values}
        # A row that has a text is whole, and a file of vectors must not fill in the attributes that it lacks.
        found.append(named if named.keys().isdisjoint(schema.doc_text) else lacking | named)
    return found


def absent_columns(schema: Schema, documents: list[Document]) -> list[str]:
    """Returns the columns that the model reads and that none of the documents has."""
    return [
        name for name in _needed(schema) if all(one.get(name, _LEFT_OUT) is _LEFT_OUT for one in documents)
    ]


def _as_dict(item: Any, index: int, needed: list[str]) -> Document:
    named = tables.cells_of(item)
    # A named tuple may also be the value of the only column: a row of numbers.
    if named is not None and (isinstance(item, Mapping) or len(needed) != 1 or needed[0] in named):
        return named
    if not needed:
        raise DetextError(f"rank(): document {index} is {brief(item)}. Give each as a dict of its columns.")
    return {needed[0]: plain(item)}


def _query(schema: Schema, query: Any) -> dict[str, Any]:
    """Returns the query by the name of its column; {} for a model that has none."""
    value = column_items(plain(query))
    values = value if cells.is_sequence(value) else [value]
    given = [one for one in values if not _is_missing(one)]
    if not schema.query:
        if any(not np.isscalar(one) or one for one in given):
            raise DetextError("rank(): this model reads no query. Pass None for it.")
        return {}
    if not given:
        remedy = 'Give its text, or "" for an empty one.'
        raise DetextError(f"rank(): this model reads a query, and got {brief(query)}. {remedy}")
    return {schema.query: value}


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and bool(np.isnan(value)))


def _list_columns(schema: Schema, columns: dict[str, Any]) -> dict[str, Any]:
    known = [
        name for name in (*schema.user_text, *schema.user_ids, *schema.list_dense, schema.task_id) if name
    ]
    found: dict[str, Any] = {}
    for given, value in plain_row(columns).items():
        # An object stands for the columns in it, and a column that a catalogue has too may lack its prefix.
        own = flattened({given: value}) | {f"query_{given}": value}  # type: ignore[operator]
        read = {
            name: one
            for name, one in own.items()
            if name in known and (name == given or name in schema.kinds)
        }
        if not read:
            hint = suggest(given, known) or f" It reads {known} once a list."
            raise DetextError(f"rank(): this model has no list column {given!r}.{hint}")
        found |= {given: value} if given in read else read
    nested = [name for name in known if name.partition(".")[0] in columns]
    return dict.fromkeys(nested) | found


def _keys(schema: Schema, documents: list[Document]) -> list[Any]:
    """Returns each document's id, or else its index, and refuses one that would name two documents."""
    column = key_column(schema, documents)
    keys = [
        cells.key(Row({}, f"{_PLACE}: document", index), column, one.get(column, index))
        for index, one in enumerate(documents)
    ]
    firsts: dict[str, int] = {}
    for index, key in enumerate(keys):
        first = firsts.setdefault(cells.canonical_key(str(key)), index)
        if first == index:
            continue
        if unnamed := [one for one in (first, index) if column not in documents[one]]:
            raise DetextError(
                f"rank(): document {unnamed[0]} has no {column!r}, and its index is the id of another. "
                f"Give every document a {column!r}, or none."
            )
        if _content(schema, documents[first]) != _content(schema, documents[index]):
            raise DetextError(
                f"rank(): documents {first} and {index} differ, and both have the {column!r} {brief(key)}. "
                "Give each its own."
            )
    return keys


def _content(schema: Schema, document: Document) -> str:
    """Returns what the model reads of a document, as a text in which NaN equals NaN."""
    return repr([column_items(document.get(name)) for name in (*_needed(schema), *schema.all_sparse)])


def _sparse(column: str, size: int, documents: list[Document]) -> tuple[list[Any], ...]:
    """Turns each document's entries into lists of documents, feature numbers and values."""
    entries = [
        (index, feature, value)
        for index, document in enumerate(documents)
        for feature, value in _entries(column, size, Row(document, f"{_PLACE}: document", index))
    ]
    return tuple([entry[part] for entry in entries] for part in range(3))


def _entries(column: str, size: int, document: Row) -> list[Any]:
    """Returns (feature number, value) pairs, from a dict, from Arrow's map, or from a table's columns."""
    given = document.values.get(column)
    if _is_missing(given):
        if not sparse.is_present(column, document.values):
            return []
        stored = sparse.read_entries(document, column, size, docs=1, ranks=False)
        return list(zip(stored.features, stored.values, strict=True))
    pairs = plain(list(given.items())) if isinstance(given, Mapping) else given
    if not (isinstance(pairs, list) and all(map(_is_pair, pairs))):
        found = f"{document.where} has {brief(given)} for {column!r}"
        raise DetextError(f"{found}. Give a dict of feature numbers and their values.")
    return pairs


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and not cells.is_nested(entry)
