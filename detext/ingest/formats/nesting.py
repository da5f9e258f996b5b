"""Makes columns of nested objects: {"price": {"net": 5}} has the column price.net."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from detext.ingest.formats.block import Block, Transposed
from detext.ingest.formats.column import Column
from detext.ingest.formats.row import Row

_DEEPEST = 8
_PLAIN = (str, int, float)


def flat_row(row: Row) -> Row:
    return row._replace(values=flattened(row.values))


def flat_block(block: Block) -> Block:
    if isinstance(block.columns, Transposed) or any(map(_has_loose_objects, block.columns.values())):
        rows = [flattened(row.values) for row in block.rows()]
        return dataclasses.replace(block, columns=Transposed(rows), values_at=rows.__getitem__)
    values_at = block.values_at
    flat_at = values_at and (lambda index: flattened(values_at(index)))
    return dataclasses.replace(block, columns=_flat_columns(block.columns), values_at=flat_at)


def _has_loose_objects(column: Column) -> bool:
    return not isinstance(column, pa.Array) and any(map(holds_objects, column))


def _flat_columns(columns: Mapping[str, Column], depth: int = _DEEPEST) -> dict[str, Column]:
    inner = {f"{name}.{key}": one for name, column in columns.items() for key, one in _fields(column).items()}
    return (_flat_columns(inner, depth - 1) if inner and depth else {}) | dict(columns)


def _fields(column: Any) -> dict[str, pa.Array]:
    """Returns the column of each key, if the column has structs or lists of them."""
    if isinstance(column, pa.StructArray):
        return dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    is_list = isinstance(column, pa.ListArray | pa.LargeListArray) and not isinstance(column, pa.MapArray)
    if not (is_list and _fields(column.values)):
        return {}
    column = pa.concat_arrays([column])  # Arrow cannot mask the offsets of a slice.
    is_empty = pc.equal(column.value_lengths().fill_null(0), 0)
    fields = _fields(column.values).items()
    return {key: column.from_arrays(column.offsets, items, mask=is_empty) for key, items in fields}


def flattened(values: Mapping[str, Any], depth: int = _DEEPEST) -> Mapping[str, Any]:
    """Returns the values with a column for each key of an object. A list of objects gives lists."""
    if not depth or not any(map(holds_objects, values.values())):
        return values
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if holds_objects(value):
            inner = {f"{name}.{key}": _at(value, key) for key in _keys(value)}
            flat.update(flattened(inner, depth - 1))
    return flat | dict(values)


def holds_objects(value: Any, depth: int = 2) -> bool:
    if type(value) is not list:
        return isinstance(value, dict)
    if not (depth and value) or isinstance(value[0], _PLAIN):  # A long list of numbers is not searched.
        return False
    return any(holds_objects(item, depth - 1) for item in value)


def _keys(value: Any) -> list[Any]:
    if isinstance(value, list):
        return list(dict.fromkeys(key for item in value for key in _keys(item)))
    return list(value) if isinstance(value, dict) else []


def _at(value: Any, key: Any) -> Any:
    if isinstance(value, list):
        return [_at(item, key) for item in value]
    return value.get(key) if isinstance(value, dict) else None
