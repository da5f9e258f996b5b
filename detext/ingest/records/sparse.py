"""Reads a row's sparse column, in the layout of DeText 3.x or of 2.x."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from detext.data.lists import Sparse
from detext.ingest.formats.row import Row
from detext.ingest.records import cells

SUFFIXES = ("_indices0", "_indices1", "_values", "_idx", "_val")


def is_present(column: str, names: Container[str]) -> bool:
    """Whether `names` include any of the keys under which the sparse column can be stored."""
    return any(column + suffix in names for suffix in SUFFIXES)


def is_padded_layout(row: Row, column: str) -> bool:
    """Whether the row stores the column as DeText 2.x did, in NAME_idx and NAME_val."""
    return _stored(row, f"{column}_idx", None) is not None


def _names_documents(row: Row, column: str, ranks: bool) -> bool:
    """Whether NAME_indices0 holds document numbers, as opposed to feature numbers.

    It does in ranking, and where a classifier's record is written as a list of one document.
    """
    return ranks or _stored(row, f"{column}_indices1", None) is not None


def feature_numbers(row: Row, column: str, ranks: bool) -> np.ndarray:
    """Returns the column's feature numbers as they are stored, int64 [entries], in either layout."""
    if is_padded_layout(row, column):
        return _indices(row, f"{column}_idx")
    return _indices(row, column + ("_indices1" if _names_documents(row, column, ranks) else "_indices0"))


def read_entries(row: Row, column: str, size: int, docs: int, ranks: bool) -> Sparse:
    """Returns the column's checked entries; none if it is absent.

    Feature numbers must be below `size`, and document numbers below `docs`.
    """
    if _holds_entries(row.values.get(column)) and not is_present(column, row.values):
        keys = f"{column}_indices0 and {column}_values, or as {column}_idx and {column}_val"
        raise row.error(column, f"only rank() takes a sparse column in this form. Give it as {keys}.")
    features = feature_numbers(row, column, ranks)
    if is_padded_layout(row, column):
        entries = _padded(row, column, features, docs)
    elif _names_documents(row, column, ranks):
        entries = Sparse(_indices(row, f"{column}_indices0"), features, _values(row, f"{column}_values", []))
    else:
        entries = Sparse(np.zeros_like(features), features, _values(row, f"{column}_values", []))
    if len(set(map(len, entries))) > 1:
        raise row.error(column, f"its indices and values differ in length: {[*map(len, entries)]}.")
    if ((entries.docs < 0) | (entries.docs >= docs)).any():
        raise row.error(column, f"it names a document outside 0 to {docs - 1}. Mend {column}_indices0.")
    outside = entries.features[(entries.features < 0) | (entries.features >= size)]
    if outside.size:
        raise row.error(column, f"feature {outside[0]} is outside 0 to {size - 1}. Raise its --nums_* flag.")
    return entries


def _holds_entries(value: Any) -> bool:
    return (isinstance(value, Mapping) or cells.is_sequence(value)) and len(value) > 0


def _stored(row: Row, key: str, default: Any) -> Any:
    """Returns the value of `key`, or `default` if it is absent or null, as a table writes an absent key."""
    value = row.values.get(key)
    return default if value is None else value


def _indices(row: Row, key: str) -> np.ndarray:
    return cells.integers(row, key, _stored(row, key, []))


def _values(row: Row, key: str, default: object) -> np.ndarray:
    return cells.numbers(row, key, _stored(row, key, default)).ravel()


def _padded(row: Row, column: str, features: np.ndarray, docs: int) -> Sparse:
    """Reads the layout of DeText 2.x: flattened [docs, K] matrices, in which feature 0 is padding."""
    values = _values(row, f"{column}_val", np.ones(len(features)))
    each = len(features) // max(docs, 1)
    shape = np.shape(row.values[f"{column}_idx"])
    if not each * docs == len(features) == len(values) or (len(shape) > 1 and shape[0] != docs):
        raise row.error(
            column, f"its _idx and _val need the same number of values for each of {docs} documents."
        )
    owners = np.repeat(np.arange(docs), each)
    return Sparse(*(array[features != 0] for array in (owners, features, values)))
