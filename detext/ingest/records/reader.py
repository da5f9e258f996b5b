"""Checks a row that holds a whole list, or a classifier's example, against the schema."""

from typing import Any

import numpy as np

from detext.args.column_roles import CATEGORY_KINDS, DATE, TEXTS, VECTOR
from detext.args.groups import MULTILABEL
from detext.data.lists import as_float32
from detext.ingest.formats.examples import Column
from detext.ingest.formats.row import MAX_LIST_SIZE, Row, too_long
from detext.ingest.records import cells, sparse
from detext.ingest.records.labels import LabelReader
from detext.ingest.records.record import Record, stored_time
from detext.spec.schema import MINED, PADDING, UNREAD_QUERY, UNRETRIEVED, Schema


class RecordReader:
    """A reader that checks rows against a schema and turns each into a Record.

    Without `labelled`, labels and weights are not read, and the record holds neutral ones.
    """

    def __init__(self, schema: Schema, labelled: bool = True) -> None:
        self.schema, self.is_labelled = schema, labelled
        self._labels = LabelReader(schema)
        self._precise = {*schema.precise, schema.baseline}  # A baseline's scores are only compared.

    def read(self, row: Row) -> Record:
        schema = self.schema
        labels = self.labels_of(row)
        size = len(labels) if schema.ranks else 1
        if self.is_labelled and not size:
            raise row.error(schema.label, "the list has no documents. Remove it.")
        if size > MAX_LIST_SIZE:
            raise too_long(row.where)
        columns: dict[str, Column] = {
            schema.label: labels,
            **self.list_strings(row),
            **self.documents(row, size),
        }
        for name, features in schema.all_sparse.items():
            entries = sparse.read_entries(row, name, features, size, schema.ranks)
            columns.update(zip(schema.sparse_keys(name), entries[0 if schema.ranks else 1 :], strict=True))
        return Record(size, columns | self.settings(row), self._notes(row, size), *self._keys(row, size))

    def labels_of(self, row: Row, size: int | None = None) -> np.ndarray:
        """Returns the row's labels, or placeholders where they are not read or may be absent.

        `size` is the number of documents, if the caller knows it.
        """
        schema = self.schema
        if self.is_labelled and (schema.absent_label is None or row.values.get(schema.label) is not None):
            return self._labels.read(row)
        if not schema.ranks:
            return np.zeros(schema.num_classes if schema.task == MULTILABEL else 1, np.float32)
        labels = np.full(size or self._count_docs(row), schema.absent_label or 0, np.float32)
        if row.is_example and len(stored := row.values.get(schema.label, [])) == len(labels):
            labels[[label == PADDING for label in stored]] = PADDING
        return labels

    def required_of_documents(self) -> list[str]:
        """Returns the names of the per-document columns that a file must have."""
        needs_label = self.is_labelled and self.schema.absent_label is None
        return [*[self.schema.label] * needs_label, *self.schema.doc_strings, *self.schema.dense]

    def optional_of_documents(self) -> list[str]:
        """Returns the names of the per-document columns that are read if present."""
        return [name for name in (self.schema.label, *self.schema.auxiliary, self.schema.baseline) if name]

    def list_strings(self, row: Row) -> dict[str, list[bytes]]:
        """Returns the text and id columns that a list has once, each as a list of one value."""
        columns = {}
        for name in self.schema.list_strings:
            is_one = name not in self.schema.user_ids and not self.takes_lists(name)
            columns[name] = self.strings(row, name, [(cells.single if is_one else cells.cell)(row, name)])
        return columns

    def documents(self, row: Row, size: int) -> dict[str, Column]:
        """Returns the text, id, dense and signal columns of the row's `size` documents."""
        schema, columns = self.schema, {}
        for name in schema.doc_strings:
            is_one = not schema.ranks and (name in schema.doc_ids or self.takes_lists(name))
            values = [cells.cell(row, name)] if is_one else self._per_doc(row, name, size)
            columns[name] = self.strings(row, name, values)
        return columns | {name: self.column(row, name, size) for name in (*schema.dense, *schema.auxiliary)}

    def column(self, row: Row, name: str, size: int) -> np.ndarray:
        """Returns the label, a dense or auxiliary column or the baseline, flat, for `size` documents."""
        if name in self.schema.dense:
            return self.dense(row, name, size, self.schema.dense[name])
        if name != self.schema.label:
            return self._auxiliary(row, name, size)
        if len(labels := self.labels_of(row, size)) != size:
            raise row.error(name, "it has a list, and other rows have one label. Write all alike.")
        return labels

    def strings(self, row: Row, column: str, values: list[Any]) -> list[bytes]:
        """Returns values of a text or id column as a record holds them."""
        if self.takes_lists(column):
            return cells.lines(row, column, values)
        if column in self.schema.ids:
            return [cells.ids(row, column, value) for value in values]
        return cells.texts(row, column, values)

    def settings(self, row: Row) -> dict[str, Column]:
        """Returns the list's weight and task columns, where the schema has them."""
        schema, columns = self.schema, {}
        if schema.weight:
            columns[schema.weight] = self.weights(
                row, [cells.single(row, schema.weight)] if self.is_labelled else [1]
            )
        if schema.task_id:
            columns[schema.task_id] = self.tasks(row, [cells.single(row, schema.task_id)])
        return columns

    def takes_lists(self, column: str) -> bool:
        return self.schema.kinds.get(column) in (TEXTS, *CATEGORY_KINDS)

    def _notes(self, row: Row, size: int) -> dict[str, Column]:
        """Returns the columns that the record carries but training does not read."""
        notes: dict[str, Column] = {}
        if (time := self.schema.time) and self.is_labelled and time in row.values:
            notes[time] = stored_time(cells.earliest(row, time))
        if baseline := self.schema.baseline:
            notes[baseline] = self._auxiliary(row, baseline, size)
        for name in self.schema.slices:
            notes[name] = [cells.text(row, name, cells.single(row, name) if name in row.values else None)]
        if not self.schema.query and row.values.get(UNREAD_QUERY):
            notes[UNREAD_QUERY] = [cells.text(row, UNREAD_QUERY, cells.items(row, UNREAD_QUERY)[0])]
        if UNRETRIEVED in row.values:
            notes[UNRETRIEVED] = cells.required_numbers(row, UNRETRIEVED, row.values[UNRETRIEVED])
        if MINED in row.values:
            notes[MINED] = [cells.text(row, MINED, cells.single(row, MINED))]
        return notes

    def _keys(self, row: Row, size: int) -> tuple[Any, list[Any] | None]:
        """Returns the list's uid and its documents' keys; None for either that the row lacks."""
        uid, doc_key = self.schema.uid or "uid", self.schema.key_column
        docs = self._per_doc(row, doc_key, size) if doc_key in row.values and self.schema.ranks else None
        return (
            cells.key(row, uid, cells.single(row, uid)) if uid in row.values else None,
            docs and [cells.key(row, doc_key, value) for value in docs],
        )

    def _auxiliary(self, row: Row, column: str, size: int) -> np.ndarray:
        """Returns an optional number for each document, such as its position: [size], NaN if absent."""
        if row.values.get(column) is None or not self.is_labelled:
            return self.typed(column, np.full(size, np.nan))
        if column == self.schema.position:
            return self.typed(column, cells.positions(row, column, size))
        values = self.dense(row, column, size, 1)
        if column == self.schema.propensity and (values <= 0).any():
            raise row.error(column, "a propensity must be above 0. Give the chance that the row was seen.")
        return values

    def _count_docs(self, row: Row) -> int:
        schema = self.schema
        if schema.doc_strings:
            return len(cells.items(row, schema.doc_strings[0]))
        for name, width in schema.dense.items():
            if name in schema.list_dense:
                continue
            if schema.kinds.get(name) == DATE:
                return len(cells.items(row, name))
            return -(-cells.numbers(row, name, cells.cell(row, name), np.float64).size // width)
        # Sparse features alone do not show how many documents there are.
        column = schema.label if schema.label in row.values else schema.key_column
        return len(cells.items(row, column))

    def _per_doc(self, row: Row, column: str, size: int) -> list[Any]:
        values = cells.items(row, column)
        if len(values) == size:
            return values
        if not self.schema.ranks:
            problem = f"it has {len(values)} values, and a classifier takes one."
            raise row.error(column, f"{problem} Join them or, to rank them, give each a number as its label.")
        raise row.error(column, f"it has {len(values)} values for {size} documents. Give one for each.")

    def dense(self, row: Row, column: str, size: int, width: int) -> np.ndarray:
        """Returns a dense column as flat floats [size * width], with NaN for a missing value."""
        values = cells.cell(row, column)
        if self.schema.kinds.get(column) == DATE and not _holds_days(row, values):
            values = [cells.days(row, column, value) for value in cells.items(row, column)]
        if column in self.schema.list_dense and values is not None and not cells.is_nested(values):
            once = cells.items_of(values)
            values = once * size if len(once) == width else values
        if self.schema.kinds.get(column) == VECTOR and cells.is_nested(values):
            values = [None if cells.is_sequence(one) and not len(one) else one for one in values]
        if values is None or (width > 1 and _is_null_for_each(values, size)):
            return self.typed(column, np.full(size * width, np.nan))
        if cells.is_nested(values):
            values = [[None] * width if value is None else value for value in values]
        array = cells.numbers(row, column, values, np.float64)
        if array.size != size * width or (array.ndim > 1 and array.shape != (size, width)):
            shape = " × ".join(map(str, array.shape or (1,)))
            problem = f"it has {shape} values, and needs {width} for each of {size} documents."
            raise row.error(column, f"{problem} Write null or NaN for a missing value.")
        return self.typed(column, array.ravel())

    def typed(self, column: str, values: np.ndarray) -> np.ndarray:
        """Returns float64 values in the column's type."""
        return values if column in self._precise else as_float32(values)

    def weights(self, row: Row, values: list[Any]) -> np.ndarray:
        """Returns the weights of some lists, float32 [n]."""
        column = self.schema.weight
        weights = cells.required_numbers(row, column, values)
        if weights.size != len(values) or (weights < 0).any():
            raise row.error(column, f"it needs one number that is 0 or more, and has {weights}.")
        return weights

    def tasks(self, row: Row, values: list[Any]) -> np.ndarray:
        """Returns the tasks of some lists, int64 [n]."""
        column, known = self.schema.task_id, self.schema.task_ids
        tasks = cells.integers(row, column, values if values[1:] else values[0])
        if tasks.size != len(values) or not set(tasks.tolist()) <= set(known):
            raise row.error(column, f"task {tasks} is not one of {known}. Train with it in --task_ids.")
        return tasks


def _holds_days(row: Row, values: Any) -> bool:
    """Whether a date column is as `detext convert` writes it."""
    return row.is_example and all(isinstance(value, float) for value in values)


def _is_null_for_each(values: Any, size: int) -> bool:
    return cells.is_sequence(values) and len(values) == size and all(value is None for value in values)
