"""A checked list, or a classifier's example, in DeText's TFRecord layout."""

import dataclasses
from typing import Any

import numpy as np

from detext.ingest.formats.examples import Column
from detext.ingest.formats.row import Row
from detext.spec.schema import Schema


@dataclasses.dataclass(slots=True)
class Record:
    """One checked list of documents, or one example for a classifier, with its columns by name."""

    size: int  # The number of documents; 1 for a classifier's example.
    columns: dict[str, Column]  # What training reads.
    notes: dict[str, Column] = dataclasses.field(default_factory=dict)  # What only reports read.
    uid: Any = None
    doc_keys: list[Any] | None = None
    rows: list[int] | None = None  # Each document's row index, if the input has a row for each document.
    index: int | None = None  # The record's row index, if the input has a row for each record.

    @property
    def nbytes(self) -> int:
        return sum(sum(map(len, one)) if type(one) is list else one.nbytes for one in self.columns.values())

    def whole(self, schema: Schema) -> dict[str, Column]:
        """Returns the columns together with the record's keys and notes, as a file stores them."""
        others = dict(self.notes)
        if self.uid is not None:
            others[schema.uid or "uid"] = _stored_keys([self.uid])
        if self.doc_keys:
            others[schema.key_column] = _stored_keys(self.doc_keys)
        return others | self.columns

    def is_stored_as(self, row: Row) -> bool:
        """Whether tf.data would parse the row's own Example into this record."""
        return row.is_example and all(
            _is_stored_as(values, row.values.get(name, [])) for name, values in self.columns.items()
        )


def stored_time(seconds: float) -> np.ndarray:
    """Returns a list's time, [1]. An Example stores an integer exactly, and far faster than a float64."""
    return np.array([int(seconds) if seconds.is_integer() and seconds > -(2**63) else seconds])


def _stored_keys(keys: list[Any]) -> Column:
    if type(keys[0]) is int and all(type(key) is int and abs(key) < 2**63 for key in keys):
        return np.array(keys, np.int64)
    return list(map(str.encode, map(str, keys)))


def _is_stored_as(values: Column, stored: list[Any]) -> bool:
    kind = bytes if isinstance(values, list) else float if values.dtype.kind == "f" else int
    if len(stored) != len(values) or (stored and type(stored[0]) is not kind):
        return False
    # Integers must match too: NAME_indices0 holds document or feature numbers, depending on the layout.
    return kind is not int or stored == list(values)
