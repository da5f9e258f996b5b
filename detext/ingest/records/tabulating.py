"""Turns records, each of which is one list with its own values, into `Lists` on tables, and back."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from detext.args.groups import MULTILABEL
from detext.data.lists import DOCUMENT_KEY, LIST_KEY, SPARSE_ENTRY, Lists
from detext.data.packed import Packed, integers, splits_of
from detext.data.table import Table, strings_of
from detext.ingest.records.record import Record
from detext.spec.schema import MINED, UNREAD_QUERY, UNRETRIEVED, Schema


def lists_of(records: Sequence[Record], schema: Schema) -> Lists:
    """Returns one or more records as lists. A document or a query that recurs is one row of its table."""
    splits = splits_of(integers(record.size for record in records))
    queries, query_rows = Table.of_distinct(_strings(records, schema.list_strings), len(records))
    documents, document_rows = Table.of_distinct(_strings(records, schema.doc_strings), int(splits[-1]))
    unretrieved = [record.notes.get(UNRETRIEVED, np.zeros(0, np.float32)) for record in records]
    missed = Packed(np.concatenate(unretrieved), splits_of(integers(map(len, unretrieved))))
    return Lists(
        queries,
        documents,
        query_rows,
        Packed(document_rows, splits),
        _of_pairs(records, schema),
        _of_lists(records, schema),
        {name: _sparse(records, name, splits, schema) for name in schema.all_sparse},
        missed if len(missed.values) else None,
    )


def records_of(lists: Lists, schema: Schema) -> Iterator[Record]:
    """Yields each list as a record. Its keys are text."""
    names = [*schema.doc_strings, *schema.dense, *lists.of_pairs]
    names += [DOCUMENT_KEY] * (DOCUMENT_KEY in lists.documents.strings)
    of_pairs = {name: _plain(lists.column(name)) for name in dict.fromkeys(names)}
    of_lists = {name: _plain(lists.list_column(name)) for name in (*schema.list_strings, *lists.of_lists)}
    for number, (start, end) in enumerate(itertools.pairwise(lists.document_rows.splits.tolist())):
        values = {name: _flat(column[start:end]) for name, column in of_pairs.items()}
        values |= {name: column[number : number + 1] for name, column in of_lists.items()}
        [uid], keys = values.pop(LIST_KEY, [b""]), values.pop(DOCUMENT_KEY, [])
        columns = {name: values[name] for name in values if name in schema.inputs}
        notes = {
            name: one
            for name, one in values.items()
            if name in schema.notes or (name not in columns and _is_given(one))
        }
        if lists.unretrieved is not None and lists.unretrieved.lengths[number]:
            notes[UNRETRIEVED] = lists.unretrieved.take(np.array([number])).values
        for name, column in lists.sparse.items():
            own = column.take(np.arange(start, end))
            parts = (own.rows, own.values["feature"].copy(), own.values["value"].copy())
            columns.update(zip(schema.sparse_keys(name), parts[not schema.ranks :], strict=True))
        doc_keys = list(map(bytes.decode, keys)) if any(keys) else None
        yield Record(end - start, columns, notes, uid.decode() or None, doc_keys)


def _strings(records: Sequence[Record], names: list[str]) -> dict[str, list[bytes]]:
    return {name: [value for record in records for value in record.columns[name]] for name in names}


def _joined(records: Sequence[Record], name: str) -> np.ndarray:
    return np.concatenate([one.columns[name] if name in one.columns else one.notes[name] for one in records])


def _of_pairs(records: Sequence[Record], schema: Schema) -> dict[str, Any]:
    present = records[0].columns | records[0].notes
    singles = (schema.label, *schema.auxiliary, schema.baseline)
    columns: dict[str, Any] = {name: _joined(records, name) for name in singles if name in present}
    widths = (
        {schema.label: schema.num_classes} if schema.task == MULTILABEL and schema.label in present else {}
    )
    columns |= {
        name: _joined(records, name).reshape(-1, width) for name, width in (widths | schema.dense).items()
    }
    if any(record.doc_keys for record in records):
        keys = [str(key).encode() for record in records for key in record.doc_keys or [""] * record.size]
        columns[DOCUMENT_KEY] = strings_of(keys)
    return columns


def _of_lists(records: Sequence[Record], schema: Schema) -> dict[str, Any]:
    columns: dict[str, Any] = {
        name: _joined(records, name) for name in (schema.weight, schema.task_id) if name
    }
    if schema.time:
        columns[schema.time] = np.array([one.notes.get(schema.time, [np.nan])[0] for one in records], float)
    for name in (*schema.slices, MINED, UNREAD_QUERY):
        if name not in columns and any(name in record.notes for record in records):
            columns[name] = strings_of([record.notes.get(name, [b""])[0] for record in records])
    if any(record.uid is not None for record in records):
        columns[LIST_KEY] = strings_of([b"" if one.uid is None else str(one.uid).encode() for one in records])
    return columns


def _sparse(records: Sequence[Record], name: str, splits: np.ndarray, schema: Schema) -> Packed:
    *within_list, features, values = schema.sparse_keys(name)
    docs = splits[:-1].repeat([len(record.columns[values]) for record in records])
    docs += _joined(records, within_list[0]) if within_list else 0
    entries, order = np.empty(len(docs), SPARSE_ENTRY), docs.argsort(kind="stable")
    entries["feature"], entries["value"] = _joined(records, features), _joined(records, values)
    return Packed(entries[order], docs[order].searchsorted(np.arange(splits[-1] + 1)))


def _plain(column: Any) -> Any:
    return column if isinstance(column, np.ndarray) else column.to_pylist()


def _flat(values: Any) -> Any:
    return values.ravel() if isinstance(values, np.ndarray) else values


def _is_given(values: Any) -> bool:
    return not np.isnan(values[0]) if isinstance(values, np.ndarray) else bool(values[0])
