"""Lays the arguments of `Model.rank` out like a line of a JSON Lines file."""

from collections.abc import Mapping
from typing import Any

from detext.errors import DetextError, brief, suggest
from detext.ingest.formats.row import Row
from detext.spec.schema import Schema


def as_row(schema: Schema, query: str | None, documents: list[Any], columns: dict[str, Any]) -> Row:
    """Returns the query, the documents and the per-list `columns` as one row, and refuses unknown columns."""
    if query and not schema.query:
        raise DetextError("rank(): this model reads no query. Pass None for it.")
    known = [name for name in (*schema.user_text, *schema.user_ids, schema.task_id) if name]
    for name in columns:
        if name not in known:
            hint = suggest(name, known) or f" It reads {known} once a list."
            raise DetextError(f"rank(): this model has no list column {name!r}.{hint}")

    needed = list(dict.fromkeys([*schema.doc_strings, *schema.dense]))
    dicts = [_as_dict(document, index, needed) for index, document in enumerate(documents)]
    key = schema.doc_key or "doc_id"
    values = {key: [document.get(key, index) for index, document in enumerate(dicts)]}
    values |= {name: [document[name] for document in dicts] for name in needed}
    for name in schema.all_sparse:
        values |= dict(zip(schema.sparse_keys(name), _sparse(name, dicts), strict=True))
    return Row({**values, **columns, **({schema.query: query} if schema.query else {})}, "rank()")


def _as_dict(document: Any, index: int, needed: list[str]) -> Mapping[str, Any]:
    columns = document if isinstance(document, Mapping) else dict.fromkeys(needed[:1], document)
    if missing := [name for name in needed if name not in columns]:
        raise DetextError(f"rank(): document {index} lacks {missing}. Give each as a dict of {needed}.")
    return columns


def _sparse(column: str, documents: list[Mapping[str, Any]]) -> tuple[list[Any], ...]:
    """Turns each document's {feature number: value} into lists of documents, feature numbers and values."""
    owners: list[int] = []
    features: list[Any] = []
    values: list[Any] = []
    for index, document in enumerate(documents):
        entries = document.get(column, {})
        if not isinstance(entries, Mapping):
            found = f"document {index} has {brief(entries)} for {column!r}"
            raise DetextError(f"rank(): {found}. Give a dict of feature numbers and their values.")
        owners += [index] * len(entries)
        features += entries.keys()
        values += entries.values()
    return owners, features, values
