"""Turns the arguments of `Model.rank`, or a request to the server, into one list to score."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detext.args import coercion
from detext.console import log
from detext.data.lists import Lists
from detext.data.packed import Packed, distinct
from detext.data.table import Table, strings_of
from detext.errors import DetextError, brief, suggest
from detext.inference.documents import ABSENT, NO_KEY, PLACE, Document, Documents, Lookup, checked, is_missing
from detext.inference.keyed_lists import KeyedLists
from detext.inference.predictor import Predictor
from detext.ingest.formats import tables
from detext.ingest.formats.nesting import flattened
from detext.ingest.formats.python_cells import column_items, plain, plain_row
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_LIST_SIZE, Row, too_long
from detext.ingest.records import cells
from detext.ingest.records.reader import RecordReader
from detext.spec.schema import Schema


class ListReader:
    """Checks single lists for one model. Threads may share it."""

    def __init__(self, predictor: Predictor) -> None:
        self._schema, self._args = predictor.schema, predictor.backend.spec.args
        self._reader, self._stored = RecordReader(self._schema, labelled=False), predictor.stored
        self._first_query = predictor.first.schema.query if predictor.first and self._schema.query else ""
        self._warned = set[str]()

    def read(
        self, query: Any, given: Any, columns: Mapping[str, Any], catalogue: Lookup | None = None
    ) -> KeyedLists | None:
        """Returns the list of a table, or of an iterable of dicts or single values; None if that is empty."""
        if not (dicts := self._as_dicts(given)):
            return None
        documents = self.documents(dicts, catalogue, may_lack=bool(self._schema.kinds))
        documents.check_complete()
        column = documents.key_column()
        ids = documents.values_of(column)
        keys = [index if key is ABSENT else key for index, key in enumerate(ids)]
        keys = checked(
            column, np.arange(len(keys)), keys, lambda row, own: [cells.key(row, column, key) for key in own]
        )
        keyed = self.keyed(query, documents, columns, keys)
        _check_repeats(keyed, ids, column)
        return keyed

    def documents(self, given: Sequence[Document], catalogue: Lookup | None, may_lack: bool) -> Documents:
        """Returns the documents by columns. Those that lack texts or ids get them from the file of vectors.

        With `may_lack`, one that has a text is whole, and what it lacks is missing.
        """
        if len(given) > MAX_LIST_SIZE:
            raise too_long(PLACE)
        schema, documents = self._schema, Documents(given, self._reader, catalogue)
        if self._stored:
            is_whole = documents.having(schema.doc_strings).all(0)
            if may_lack:
                is_whole |= documents.having(schema.doc_text).any(0)
            keys = documents.values_of(documents.key_column())
            docs = [doc for doc in np.flatnonzero(~is_whole).tolist() if keys[doc] is not ABSENT]
            if docs:
                rows = np.full(len(given), NO_KEY)
                rows[docs] = self._stored.rows_of([keys[doc] for doc in docs])
                documents.fill_from(Lookup(self._stored.table, self._stored.table.strings, rows))
        return documents

    def keyed(
        self, query: Any, documents: Documents, columns: Mapping[str, Any], keys: Sequence[Any]
    ) -> KeyedLists:
        """Returns the list of a query, its documents and the `columns` that it has once."""
        schema, reader, size = self._schema, self._reader, documents.size
        if self._first_query not in ("", schema.query) and columns.get(self._first_query) is None:
            columns = {**columns, self._first_query: query}  # The first pass has its own name for the query.
        row = Row(_query(schema, query) | _list_columns(schema, columns), PLACE)
        self._warn_of_absent(documents)
        table, rows = documents.table()
        numbers = {
            name: reader.dense(row, name, size, width).reshape(size, width)
            if name in schema.list_dense
            else documents.numbers(name)
            for name, width in schema.dense.items()
        }
        lists = Lists(
            Table(1, {name: strings_of(values) for name, values in reader.list_strings(row).items()}),
            table,
            np.zeros(1, np.int64),
            Packed.even(rows, size),
            {schema.label: np.zeros(size, np.float32), **numbers},
            reader.settings(row),
            {name: documents.entries(name) for name in schema.all_sparse},
        )
        return KeyedLists(lists, [0], keys, documents.is_unknown)

    def _as_dicts(self, given: Any) -> list[Document]:
        if type(given) is list and set(map(type, given)) == {dict}:
            return given
        table = coercion.in_order(given, PLACE, "a list or a table of documents")
        items = tables.items(table, f"{PLACE}: the {type(given).__name__}", ReadContext(self._args))
        needed = self._schema.doc_columns
        return [item if type(item) is dict else _as_dict(item, at, needed) for at, item in enumerate(items)]

    def _warn_of_absent(self, documents: Documents) -> None:
        """Warns once of each column that no document of a list has, since its name may be misspelt."""
        absent = [documents.columns[place] for place in np.flatnonzero(~documents.has.any(1))]
        if new := [name for name in absent if name in self._schema.kinds and name not in self._warned]:
            self._warned.update(new)
            log.warning(
                f"In a list, no document has {brief(new)}, which the model reads and takes as missing."
            )


def _as_dict(item: Any, index: int, needed: list[str]) -> Document:
    named = tables.cells_of(item)
    # A named tuple may also be the value of the only column: a row of numbers.
    if named is not None and (isinstance(item, Mapping) or len(needed) != 1 or needed[0] in named):
        return named
    if not needed:
        raise DetextError(f"rank(): document {index} is {brief(item)}. Give each as a dict of its columns.")
    return {needed[0]: item}


def _query(schema: Schema, query: Any) -> dict[str, Any]:
    """Returns the query by the name of its column; {} for a model that has none."""
    value = column_items(plain(query))
    values = value if cells.is_sequence(value) else [value]
    given = [one for one in values if not is_missing(one)]
    if not schema.query:
        if any(not np.isscalar(one) or one for one in given):
            raise DetextError("rank(): this model reads no query. Pass None for it.")
        return {}
    if not given:
        remedy = 'Give its text, or "" for an empty one.'
        raise DetextError(f"rank(): this model reads a query, and got {brief(query)}. {remedy}")
    return {schema.query: value}


def _list_columns(schema: Schema, columns: Mapping[str, Any]) -> dict[str, Any]:
    known, values = schema.list_columns, dict[str, Any]()
    for given, value in plain_row(columns).items():
        # An object stands for the columns in it, and a column that a catalogue has too may lack its prefix.
        own = flattened({given: value}) | {f"query_{given}": value}  # type: ignore[operator]
        used = {
            name: one
            for name, one in own.items()
            if name in known and (name == given or name in schema.kinds)
        }
        if not used:
            hint = suggest(given, known) or f" It reads {known} once a list."
            raise DetextError(f"rank(): this model has no list column {given!r}.{hint}")
        values |= {given: value} if given in used else used
    nested = [name for name in known if name.partition(".")[0] in columns]
    return dict.fromkeys(nested) | values


def _check_repeats(keyed: KeyedLists, ids: list[Any], column: str) -> None:
    """Refuses a key that would name two documents. `ids` has ABSENT where an index stands in for one."""
    spellings = list(map(cells.canonical_key, map(str, keyed.keys)))
    if len(set(spellings)) == len(spellings):
        return
    _, firsts, places = np.unique(distinct(spellings)[1], return_index=True, return_inverse=True)
    lists, firsts = keyed.lists, firsts[places]
    differs = lists.document_rows.values != lists.document_rows.values[firsts]
    for values in lists.of_pairs.values():
        is_same = (values == values[firsts]) | (np.isnan(values) & np.isnan(values[firsts]))
        differs |= ~is_same.reshape(lists.size, -1).all(1)
    for entries in lists.sparse.values():
        contents = [one.tobytes() for one in np.split(entries.values, entries.splits[1:-1])]
        differs |= [contents[doc] != contents[first] for doc, first in enumerate(firsts)]
    for doc, first in enumerate(firsts.tolist()):
        if unnamed := [one for one in (first, doc) if first != doc and ids[one] is ABSENT]:
            raise DetextError(
                f"rank(): document {unnamed[0]} has no {column!r}, and its index is the id of another. "
                f"Give every document a {column!r}, or none."
            )
        if differs[doc]:
            raise DetextError(
                f"rank(): documents {first} and {doc} differ, and both have the {column!r} "
                f"{brief(keyed.keys[doc])}. Give each its own."
            )
