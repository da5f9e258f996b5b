"""Reduces the cells of a table in memory to the types that a file's cells have."""

import itertools
import uuid
from collections.abc import KeysView, Mapping, Sequence, ValuesView
from typing import Any

import numpy as np
import pyarrow as pa

from detext.spec.schema import UNREAD_QUERY

_BUILT_IN = frozenset([str, int, float, bool, bytes, type(None)])
# By name, because pandas is no dependency. Its NaT is a date, and would be read as the text "NaT".
_MISSING = ("NAType", "NaTType", "MaskedConstant")
_DEEPEST = 4  # No column nests further, and a list may hold itself.


def plain_row(values: Mapping[Any, Any]) -> Mapping[str, Any]:
    """Returns a row with texts as its names, and each cell made `plain`."""
    if type(values) is dict and _is_plain(values):
        return values
    row = {name if isinstance(name, str) else str(name): plain(value) for name, value in values.items()}
    # It is tested for emptiness, which an array does not allow.
    if isinstance(row.get(UNREAD_QUERY), np.ndarray):
        row[UNREAD_QUERY] = row[UNREAD_QUERY].tolist()
    return row


def _is_plain(row: dict[Any, Any]) -> bool:
    """Whether a row needs no change. Most need none, so this is kept quick."""
    for name, value in row.items():
        kind = type(value)
        if type(name) is not str or not (kind in _BUILT_IN or (kind is list and _are_built_in(value))):
            return False
    return True


def plain(value: Any, depth: int = _DEEPEST) -> Any:
    """Returns None for any library's missing value, and a list or an array of numbers for any sequence."""
    if type(value) in _BUILT_IN or not depth:
        return value
    if type(value) is np.ndarray and value.ndim and value.dtype.kind in "biuf":
        return value
    if isinstance(value, list | tuple):
        return value if _are_built_in(value) else [plain(item, depth - 1) for item in value]
    converted = _converted(value)
    return value if converted is value else plain(converted, depth - 1)


def plain_column(values: list[Any]) -> list[Any]:
    """Returns each value made `plain`. Most columns need no change, which is quicker to see at once."""
    types = set(map(type, values))
    if types <= _BUILT_IN or (types == {list} and _are_built_in(itertools.chain.from_iterable(values))):
        return values
    return list(map(plain, values))


def _are_built_in(values: Any) -> bool:
    return _BUILT_IN.issuperset(map(type, values))


def _converted(value: Any) -> Any:
    if type(value).__name__ in _MISSING:
        return None
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, np.floating):
        return value  # As a float, the float32 0.1 would be the text 0.10000000149.
    if isinstance(value, pa.Scalar):
        return value.as_py()
    if isinstance(value, Sequence | KeysView | ValuesView):
        return list(value)
    if hasattr(type(value), "iter_rows"):  # A Polars frame of a list's numbers, which NumPy may fail to read.
        return list(value.iter_rows())
    return column_items(value)


def column_items(value: Any) -> Any:
    """Returns a Series or an array, of any library, as a list. Other values stay."""
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return value.to_pylist()
    for method in ("tolist", "to_list"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    return value
