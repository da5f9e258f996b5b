"""Checks that stored JSON has the shape that its reader expects."""

from typing import Any

NUMBER = (int, float)


def has_shape(value: Any, shape: Any) -> bool:
    """Whether `value` has this shape.

    A shape is a type; a tuple of shapes, for any one of them; `[shape]`, for a list; `{str: shape}`, for an
    object with any keys; or `{"key": shape, ...}`, for an object with at least these keys.
    """
    if isinstance(shape, tuple):
        return any(has_shape(value, one) for one in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(has_shape(item, shape[0]) for item in value)
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            return False
        fields = dict.fromkeys(value, shape[str]) if str in shape else shape
        return all(key in value and has_shape(value[key], one) for key, one in fields.items())
    return type(value) is shape
