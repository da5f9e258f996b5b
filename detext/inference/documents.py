"""The N documents of one request, by columns: what it gives, over what its keys stand for."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from detext.data.lists import SPARSE_ENTRY, Sparse
from detext.data.packed import Packed, integers, splits_of
from detext.data.table import Table, taken
from detext.errors import DetextError, brief
from detext.ingest import names
from detext.ingest.formats.nesting import flattened
from detext.ingest.formats.python_cells import plain, plain_column, plain_row
from detext.ingest.formats.row import Row
from detext.ingest.records import cells, sparse
from detext.ingest.records.reader import RecordReader

Document = Mapping[str, Any]
Checked = TypeVar("Checked")

PLACE = "rank()"
UNKNOWN, NO_KEY = -1, -2  # In place of a row's number.


class Absent:
    """The type of `ABSENT`, the value of a column that a document does not give. None is a missing value."""


ABSENT = Absent()


class Lookup(NamedTuple):
    """The rows that the documents' keys have in a catalogue, or in a file of vectors."""

    table: Table
    columns: Collection[str]  # Those that its file had.
    rows: np.ndarray  # [N], with UNKNOWN or NO_KEY where there is none.
    blank_row: int | None = None  # A catalogue's row without values.


class _Given(NamedTuple):
    """The unchecked values of one column, and the indices of the documents that give them."""

    docs: np.ndarray
    values: list[Any]


class Documents:
    """Checks only what the request gives. What a key stands for was checked when its file was read."""

    def __init__(self, given: Sequence[Document], reader: RecordReader, catalogue: Lookup | None) -> None:
        schema = reader.schema
        self._reader, self._schema, self.size, self.columns = reader, schema, len(given), schema.doc_columns
        self._fields = set[Any]().union(*given)
        is_nested = any("." in name for name in (schema.inputs if catalogue else schema.kinds))
        if is_nested or not all(isinstance(name, str) for name in self._fields):
            given = [flattened(one) if is_nested else one for one in map(plain_row, given)]
            self._fields = set[Any]().union(*given)
        self._documents, self._lookups = given, list[Lookup]()
        self._given = {name: one for name in self.columns if (one := self._column(name, bool(catalogue)))}
        self.is_unknown = np.zeros(self.size, bool)
        self.has = np.zeros((len(self.columns), self.size), bool)  # Whether a document has each column.
        for has, name in zip(self.has, self.columns, strict=True):
            if name in self._given:
                has[self._given[name].docs] = True
        if catalogue:
            self.fill_from(catalogue)

    def fill_from(self, lookup: Lookup) -> None:
        """Takes the columns that are still absent from a table. For an unknown key, all are missing."""
        self._lookups.append(lookup)
        self.is_unknown |= lookup.rows == UNKNOWN
        is_in_table = [name in lookup.columns for name in self.columns]
        self.has |= self.is_unknown | np.outer(is_in_table, lookup.rows >= 0)

    def having(self, columns: Collection[str]) -> np.ndarray:
        """Returns whether each document has each of these columns, [columns, N]."""
        return self.has[[self.columns.index(name) for name in columns]]

    def key_column(self) -> str:
        """Returns the name under which the documents have their ids: that of the training data, or doc_id."""
        schema = self._schema
        # A catalogue often has its own name for them.
        alike = [name for name in self._documents[0] if names.bare(name) == names.bare(schema.doc_key)]
        usual = [schema.doc_key, "doc_id", *([*alike, "id", "_id"] if schema.kinds else [])]
        return next((name for name in usual if name and name in self._fields), "doc_id")

    def values_of(self, field: str) -> list[Any]:
        """Returns each document's value of a field, or ABSENT."""
        return plain_column([one.get(field, ABSENT) for one in self._documents])

    def check_complete(self) -> None:
        """Refuses a document that lacks a column. As in a catalogue, it may lack some that have a role."""
        if self.has.all():
            return
        has_role = np.array([name in self._schema.kinds for name in self.columns])
        lacks = ~self.has & ~np.outer(has_role, self.has.any(0))
        for index in np.flatnonzero(lacks.any(0))[:1]:
            missing = list(itertools.compress(self.columns, lacks[:, index]))
            raise DetextError(
                f"{PLACE}: document {index} lacks {missing}. Give each as a dict of {self.columns}."
            )

    def table(self) -> tuple[Table, np.ndarray]:
        """Returns a table of the text and id columns, and each document's row in it."""
        columns = self._schema.doc_strings
        if len(self._lookups) == 1 and self._given.keys().isdisjoint(columns):
            [(table, _, rows, blank_row)] = self._lookups
            if blank_row is not None:  # The catalogue itself, which has been analysed.
                return table, np.where(rows < 0, blank_row, rows)
        return Table.of_distinct({name: self._strings(name) for name in columns}, self.size)

    def numbers(self, name: str) -> np.ndarray:
        """Returns a dense column, [N, width], with NaN for a missing value."""
        width = self._schema.dense[name]
        numbers = np.full((self.size, width), np.nan, float if name in self._schema.precise else np.float32)
        for docs, stored in self._stored(name):
            numbers[docs] = stored
        if given := self._given.get(name):
            own = checked(name, *given, lambda row, values: self._reader.dense(row, name, len(values), width))
            numbers[given.docs] = own.reshape(-1, width)
        return numbers

    def entries(self, name: str) -> Packed:
        """Returns a sparse column: for each document, a sequence of SPARSE_ENTRY."""
        size, rows = self._schema.all_sparse[name], enumerate(map(plain_row, self._documents))
        pairs = [_sparse_pairs(name, size, Row(one, f"{PLACE}: document", index)) for index, one in rows]

        def entries_in(row: Row, values: list[Any]) -> Sparse:
            parts = ([pair[part] for one in values for pair in one] for part in (0, 1))
            stored = dict(zip((f"{name}_indices0", f"{name}_values"), parts, strict=True))
            return sparse.read_entries(row._replace(values=stored), name, size, docs=1, ranks=False)

        splits = splits_of(integers(map(len, pairs)))
        entries = np.empty(splits[-1], SPARSE_ENTRY)
        _, entries["feature"], entries["value"] = checked(name, np.arange(self.size), pairs, entries_in)
        return Packed(entries, splits)

    def _column(self, name: str, has_catalogue: bool) -> _Given | None:
        """Returns what the documents give for a column. A catalogue's label is the model's doc_label."""
        may_lack_prefix = has_catalogue or name in self._schema.kinds
        spellings = [name, name.removeprefix("doc_")] if may_lack_prefix else [name]
        if not (fields := [one for one in dict.fromkeys(spellings) if one in self._fields]):
            return None
        values, *others = map(self.values_of, fields)
        if Absent not in set(map(type, values)):
            return _Given(np.arange(self.size), values)
        if others:
            values = [other if own is ABSENT else own for own, other in zip(values, *others, strict=True)]
        docs = [doc for doc, value in enumerate(values) if value is not ABSENT]
        return _Given(np.array(docs), [values[doc] for doc in docs]) if docs else None

    def _strings(self, name: str) -> list[bytes]:
        given = self._given.get(name, _Given(np.zeros(0, int), []))
        own = checked(name, *given, lambda row, values: self._reader.strings(row, name, values))
        if len(own) == self.size:
            return own
        strings = np.full(self.size, b"", object)
        for docs, stored in self._stored(name):
            strings[docs] = np.array(stored.to_pylist(), object)
        strings[given.docs] = np.array(own, object)
        return list(strings)

    def _stored(self, name: str) -> list[tuple[np.ndarray, Any]]:
        """Returns the documents that each table has and their values there. The first table comes last."""
        return [
            (docs := np.flatnonzero(rows >= 0), taken((table.strings | table.numbers)[name], rows[docs]))
            for table, columns, rows, _ in reversed(self._lookups)
            if name in columns
        ]


def checked(
    name: str, docs: np.ndarray, values: list[Any], convert: Callable[[Row, list[Any]], Checked]
) -> Checked:
    """Converts a column at once. If that fails, it converts each value alone, to name the document."""
    try:
        return convert(Row({name: values}, PLACE), values)
    except DetextError:
        for doc, value in zip(docs.tolist(), values, strict=True):
            convert(Row({name: [value]}, f"{PLACE}: document", doc), [value])
        raise


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and bool(np.isnan(value)))


def _sparse_pairs(column: str, size: int, document: Row) -> list[Any]:
    """Returns (feature number, value) pairs, from a dict, from Arrow's map, or from a table's columns."""
    given = document.values.get(column)
    if is_missing(given):
        if not sparse.is_present(column, document.values):
            return []
        stored = sparse.read_entries(document, column, size, docs=1, ranks=False)
        return list(zip(stored.features, stored.values, strict=True))
    pairs = plain(list(given.items())) if isinstance(given, Mapping) else given
    if not (isinstance(pairs, list) and all(map(_is_pair, pairs))):
        problem = f"{document.where} has {brief(given)} for {column!r}"
        raise DetextError(f"{problem}. Give a dict of feature numbers and their values.")
    return pairs


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and not cells.is_nested(entry)
