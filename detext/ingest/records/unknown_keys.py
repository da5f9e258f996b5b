"""Marks the documents of a record whose keys, or whose list's key, a joined file lacks."""

from collections.abc import Iterable

import numpy as np

from detext.ingest.records.record import Record
from detext.spec.schema import Schema

# The note that holds their keys. In the columns of one document, it is the field that says so.
UNKNOWN = "<unknown>"


def mark(record: Record, docs: Iterable[int]) -> Record:
    """Marks the documents at these indices, and returns the record."""
    if docs := list(docs):
        keys = _keys(record)
        record.notes[UNKNOWN] = [*record.notes.get(UNKNOWN, ()), *(keys[doc] for doc in docs)]
    return record


def marked(record: Record) -> list[int]:
    """Returns the indices of the marked documents."""
    unknown = set(record.notes.get(UNKNOWN, ()))
    return [doc for doc, key in enumerate(_keys(record)) if key in unknown] if unknown else []


def bare(record: Record, schema: Schema) -> list[int]:
    """Returns the indices of the marked documents that have no value but their key."""
    if not (docs := marked(record)):
        return []
    is_filled = np.zeros(record.size, bool)
    for name in {*schema.doc_strings, *schema.dense} - {*schema.list_dense, schema.doc_key or "doc_id"}:
        values = record.columns[name]
        if isinstance(values, list):
            is_filled |= [bool(value.strip()) for value in values]
        else:
            is_filled |= ~np.isnan(values.reshape(record.size, -1)).all(1)
    for name in schema.all_sparse:
        is_filled[record.columns[schema.sparse_keys(name)[0]]] = True
    return [doc for doc in docs if not is_filled[doc]]


def _keys(record: Record) -> list[bytes]:
    return [repr(key).encode() for key in record.doc_keys or range(record.size)]
