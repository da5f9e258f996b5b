"""Turns records, each of which is one list with its own values, into `Lists` on tables, and back."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from detext.args.groups import MULTILABEL
from detext.data.lists import DOCUMENT_KEY, LIST_KEY, SPARSE_ENTRY, Lists
from detext.data.packed import Packed, integers, spans, splits_of
from detext.data.table import Table, strings_of
from detext.ingest.formats.examples import Serializer
from detext.ingest.records.keys import key_text, key_types, typed_keys
from detext.ingest.records.record import Record, stored_time
from detext.spec.schema import MINED, UNREAD_QUERY, UNRETRIEVED, Schema

# Beside the keys, in `of_lists` and `of_pairs`: their `key_types`, and the index of the input's row that held
# the list or the document. That is -1 for a mined negative.
KEY_TYPE, ROW = "<key type>", "<row>"
UNKNOWN = "<unknown>"  # In `of_pairs`: whether a joined file lacks the document's key, or its list's.
_BYTES_AT_ONCE, _BYTES_OF_DOCUMENT = 16 << 20, 4096  # The latter stands for its numbers and its overhead.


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
        missed if any(UNRETRIEVED in record.notes for record in records) else None,
    )


def with_identities(lists: Lists, records: Sequence[Record]) -> Lists:
    """Returns the `lists_of` these records, with all else that `records_of` needs to give them back."""
    of_lists = {
        KEY_TYPE: key_types(one.uid for one in records),
        ROW: integers(one.index or 0 for one in records),
    }
    keys = itertools.chain.from_iterable(one.doc_keys or [None] * one.size for one in records)
    of_pairs = {KEY_TYPE: key_types(keys)} if DOCUMENT_KEY in lists.of_pairs else {}
    return dataclasses.replace(lists, of_pairs=lists.of_pairs | of_pairs, of_lists=lists.of_lists | of_lists)


def without_identities(lists: Lists) -> Lists:
    """Returns the lists without what only predictions need."""
    of_pairs, of_lists = (
        {name: one for name, one in part.items() if name not in (KEY_TYPE, ROW)}
        for part in (lists.of_pairs, lists.of_lists)
    )
    return dataclasses.replace(lists, of_pairs=of_pairs, of_lists=of_lists)


def identities(lists: Lists) -> Iterator[tuple[Any, ...]]:
    """Yields each list's `uid`, `doc_keys`, `rows` and `index`, as a `Record` has them."""
    none, of_lists, of_pairs = [None] * len(lists), lists.of_lists, lists.of_pairs
    uids = _keys(of_lists[LIST_KEY], of_lists.get(KEY_TYPE)) if LIST_KEY in of_lists else none
    keys: Iterable[Any] = none
    if lists.has_document_keys:
        own = _cut(_keys(lists.column(DOCUMENT_KEY), of_pairs.get(KEY_TYPE)), lists)
        keys = (None if one[0] is None else one for one in own)
    rows = _cut(of_pairs[ROW].tolist(), lists) if ROW in of_pairs else none
    indices = of_lists[ROW].tolist() if ROW in of_lists else none
    return zip(uids, keys, (one if one and one[-1] >= 0 else None for one in rows), indices, strict=True)


def records_of(lists: Lists, schema: Schema) -> Iterator[Record]:
    """Yields each list as a record. Its keys are text, unless the lists have their types."""
    for span in spans(lists.text_bytes() + _BYTES_OF_DOCUMENT * lists.sizes, _BYTES_AT_ONCE):
        part = lists.take(np.arange(span.start, span.stop))
        each = zip(
            part.sizes.tolist(), _columns(part, schema), _notes(part, schema), identities(part), strict=True
        )
        yield from (Record(size, columns, notes, *identity) for size, columns, notes, identity in each)


def examples_of(lists: Lists, schema: Schema) -> Iterator[bytes]:
    """Yields each list as a serialized tf.train.Example, with its keys and notes."""
    return map(Serializer(), (record.whole(schema) for record in records_of(lists, schema)))


def _columns(lists: Lists, schema: Schema) -> Iterator[dict[str, Any]]:
    """Yields what training reads of each list."""
    of_pairs = {*schema.doc_strings, *schema.dense, *schema.inputs.intersection(lists.of_pairs)}
    columns: dict[str, Iterable[Any]] = {name: _cut(lists.column(name), lists) for name in sorted(of_pairs)}
    for name in filter(None, (*schema.list_strings, schema.weight, schema.task_id)):
        columns[name] = _singles(lists.list_column(name))
    for name in lists.sparse:
        docs, features, values = lists.entries(name)
        bounds = docs.searchsorted(lists.document_rows.splits[1:-1])
        parts = (lists.places[docs], features, values) if schema.ranks else (features, values)
        for key, part in zip(schema.sparse_keys(name), parts, strict=True):
            columns[key] = np.split(part, bounds)
    return _by_list(columns, len(lists))


def _notes(lists: Lists, schema: Schema) -> Iterator[dict[str, Any]]:
    """Yields what only reports read."""
    of_lists, notes = lists.of_lists, dict[str, Iterable[Any]]()
    if schema.baseline in lists.of_pairs or schema.baseline in schema.dense:
        notes[schema.baseline] = _cut(lists.column(schema.baseline), lists)
    for name in (name for name in schema.slices if name in of_lists):
        is_number = isinstance(of_lists[name], np.ndarray)  # As the task is.
        notes[name] = ([b"%g" % one] for one in of_lists[name]) if is_number else _singles(of_lists[name])
    for name in {MINED, UNREAD_QUERY}.intersection(of_lists).difference(notes):
        notes[name] = (one if one[0] else None for one in _singles(of_lists[name]))
    if schema.time in of_lists and not np.isnan(of_lists[schema.time]).all():
        notes[schema.time] = map(stored_time, of_lists[schema.time].tolist())
    if (missed := lists.unretrieved) is not None:
        notes[UNRETRIEVED] = np.split(missed.values, missed.splits[1:-1])
    return _by_list(notes, len(lists))


def _by_list(columns: Mapping[str, Iterable[Any]], count: int) -> Iterator[dict[str, Any]]:
    for _, *values in zip(range(count), *columns.values(), strict=True):
        yield {name: one for name, one in zip(columns, values, strict=True) if one is not None}


def _cut(column: Any, lists: Lists) -> Iterator[Any]:
    """Yields each list's part of a column of documents: a list, or a flat array."""
    splits = lists.document_rows.splits
    if isinstance(column, np.ndarray):
        column, splits = column.ravel(), splits * (column.size // max(1, len(column)))
    values = column.to_pylist() if isinstance(column, pa.Array) else column
    return (values[start:end] for start, end in itertools.pairwise(splits.tolist()))


def _singles(column: Any) -> Iterable[Any]:
    return column[:, None] if isinstance(column, np.ndarray) else ([one] for one in column.to_pylist())


def _keys(keys: pa.Array, types: np.ndarray | None) -> list[Any]:
    texts = keys.view(pa.large_string()).to_pylist()
    return [text or None for text in texts] if types is None else typed_keys(texts, types)


def _strings(records: Sequence[Record], names: list[str]) -> dict[str, list[bytes]]:
    return {name: [value for record in records for value in record.columns[name]] for name in names}


def _joined(records: Sequence[Record], name: str) -> np.ndarray:
    return np.concatenate([one.columns[name] if name in one.columns else one.notes[name] for one in records])


def _of_pairs(records: Sequence[Record], schema: Schema) -> dict[str, Any]:
    present = records[0].columns | records[0].notes
    singles = (schema.label, *schema.auxiliary, schema.baseline)
    columns: dict[str, Any] = {name: _joined(records, name) for name in singles if name in present}
    is_multilabel = schema.task == MULTILABEL and schema.label in present
    widths = {schema.label: schema.num_classes} | schema.dense if is_multilabel else schema.dense
    columns |= {name: _joined(records, name).reshape(-1, width) for name, width in widths.items()}
    if any(record.doc_keys for record in records):
        keys = [key_text(key).encode() for record in records for key in record.doc_keys or [""] * record.size]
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
        uids = ("" if record.uid is None else key_text(record.uid) for record in records)
        columns[LIST_KEY] = strings_of(list(map(str.encode, uids)))
    return columns


def _sparse(records: Sequence[Record], name: str, splits: np.ndarray, schema: Schema) -> Packed:
    *within_list, features, values = schema.sparse_keys(name)
    docs = splits[:-1].repeat([len(record.columns[values]) for record in records])
    docs += _joined(records, within_list[0]) if within_list else 0
    entries, order = np.empty(len(docs), SPARSE_ENTRY), docs.argsort(kind="stable")
    entries["feature"], entries["value"] = _joined(records, features), _joined(records, values)
    return Packed(entries[order], docs[order].searchsorted(np.arange(splits[-1] + 1)))
