"""A column of unchecked cells: an Arrow array or, where Arrow would change a cell, an array of objects."""

import itertools
from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

Column: TypeAlias = pa.Array | np.ndarray

_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary()}
_UNVIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
_INDIRECT = (pa.ListViewType, pa.LargeListViewType, pa.RunEndEncodedType)
_MOST_FIELDS = 512  # Arrow gives every row every field, and objects whose keys are ids have no end of them.


def is_text(column: Column) -> bool:
    return isinstance(column, pa.Array) and column.type in (pa.string(), pa.large_string())


def is_number(column: Column) -> bool:
    return isinstance(column, pa.Array) and (
        pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    )


def values_of(column: Column) -> list[Any]:
    """Returns a column's cells as Python objects."""
    # NumPy is several times quicker, but would turn whole numbers beside a null into floats.
    is_quick = is_text(column) or (is_number(column) and not column.null_count)  # type: ignore[union-attr]
    return (column.to_numpy(zero_copy_only=False) if is_quick else column).tolist()  # type: ignore[union-attr]


def objects(values: list[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def column_of(values: list[Any]) -> Column:
    try:
        return objects(values) if (kind := type_of(values)) is None else pa.array(values, kind)
    except (pa.ArrowException, ValueError, OverflowError):  # A huge integer, or text that was not decoded.
        return objects(values)


def without_views(column: pa.Array) -> Column:
    """Returns another program's column in types that Arrow's kernels take. Polars and Delta write views."""
    if column.type.id in _UNVIEWED:
        return column.cast(_UNVIEWED[column.type.id])
    # Arrow's own cast of a list view gives a damaged array.
    return column_of(column.to_pylist()) if _has_views(column.type) else column


def _has_views(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _has_views(kind.storage_type)
    if isinstance(kind, pa.DictionaryType):
        return _has_views(kind.value_type)
    if kind.id in _UNVIEWED or isinstance(kind, _INDIRECT):
        return True
    return any(_has_views(kind.field(index).type) for index in range(kind.num_fields))


def type_of(values: list[Any], known: pa.DataType | None = None) -> pa.DataType | None:
    """Returns the Arrow type that suits all the values, and those of the `known` type too; None if none does.

    Arrow's own inference would make a number of True, and bytes of a text that stands beside bytes.
    """
    try:
        kind = _inferred(values)
        if known is not None:
            schemas = [pa.schema({"": one}) for one in (known, kind)]
            kind = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        return kind if _count_fields(kind) <= _MOST_FIELDS else None
    except (pa.ArrowException, KeyError, TypeError, ValueError, RecursionError):
        return None


def _inferred(values: list[Any]) -> pa.DataType:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list}:
        return pa.list_(_inferred(list(itertools.chain.from_iterable(filter(None, values)))))
    if kinds == {dict}:
        fields = defaultdict(list)
        for name, value in itertools.chain.from_iterable(map(dict.items, filter(None, values))):
            fields[name].append(value)
        return pa.struct({name: _inferred(items) for name, items in fields.items()})
    if not kinds:
        return pa.null()
    [kind] = {float} if kinds == {int, float} else kinds
    return _SCALARS[kind]


def _count_fields(kind: pa.DataType) -> int:
    return 1 + sum(_count_fields(kind.field(index).type) for index in range(kind.num_fields))
