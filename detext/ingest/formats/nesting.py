"""Makes columns of nested objects: {"price": {"net": 5}} has the column price.net."""

from collections.abc import Mapping
from typing import Any

from detext.ingest.formats.row import Row

_DEEPEST = 8
_PLAIN = (str, int, float)


def flat_row(row: Row) -> Row:
    return row._replace(values=flattened(row.values))


def flattened(values: Mapping[str, Any], depth: int = _DEEPEST) -> Mapping[str, Any]:
    """Returns the values with a column for each key of an object. A list of objects gives lists."""
    if not depth or not any(map(holds_objects, values.values())):
        return values
    found: dict[str, Any] = {}
    for name, value in values.items():
        if holds_objects(value):
            inner = {f"{name}.{key}": _at(value, key) for key in _keys(value)}
            found.update(flattened(inner, depth - 1))
    return found | dict(values)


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
