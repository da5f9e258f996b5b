"""The border of the Python API: reduces what a program passes to the built-in types that the rest expects.

Each function accepts what has one plain meaning, and raises DetextError for anything else.
"""

import numbers
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from detext.errors import DetextError, brief

BYTES = (bytes, bytearray, memoryview)


def scalar(value: Any) -> Any:
    """Returns a path, bytes, a subclass of str or a NumPy scalar as its built-in type. Other values stay."""
    if isinstance(value, str):
        return str.__str__(value)  # str() would give the name of an enum's member.
    if isinstance(value, BYTES):
        return os.fsdecode(bytes(value))
    if isinstance(value, os.PathLike):
        # The `fspath` of a remote path is a local copy, or an error.
        return str(value) if _is_url(value) else os.fsdecode(value)
    is_single = hasattr(value, "dtype") and hasattr(value, "item") and getattr(value, "size", 0) == 1
    return value.item() if is_single else value


def _is_url(value: Any) -> bool:
    return re.match(r"\w+://", str(value)) is not None


def path(value: Any, name: str) -> str:
    """Returns a path or a URL as text. `name` is the argument that gave it."""
    text = scalar(value)
    if not isinstance(text, str) and not _is_url(text):
        raise DetextError(f"{name} takes a path, not {brief(value)}.")
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", str(text)):  # Other surrogates stand for raw bytes.
        raise DetextError(f"{name}: {brief(text)} holds a character that no path can. Check the path.")
    return str(text)


def optional_path(value: Any, name: str) -> str:
    """Returns a `path`, or "" for None or False."""
    return "" if value is None or value is False else path(value, name)


def limit(value: Any) -> Any:
    """Returns a float that bounds a count, such as n / 3 or infinity, as the largest count within it."""
    number = scalar(value)
    return int(min(number, sys.maxsize)) if isinstance(number, float) and number >= 1 else value


def is_iterable(value: Any) -> bool:
    """Whether a loop can read the value. An array without dimensions only claims so."""
    is_indexed = hasattr(type(value), "__getitem__") and isinstance(value, Sized)
    return (is_indexed or isinstance(value, Iterable)) and getattr(value, "ndim", 1) != 0


def is_table(value: Any) -> bool:
    """Whether the value is a table or a column of pandas, Polars or Arrow, or a structured array."""
    if isinstance(value, Sized) and getattr(getattr(value, "dtype", None), "names", None):
        return getattr(value, "ndim", 0) == 1
    return hasattr(type(value), "iloc") or hasattr(type(value), "__arrow_c_stream__")


def in_order(values: Any, name: str, wanted: str) -> Any:
    """Returns a collection whose items have an order. `wanted` describes it, in the error for others."""
    if isinstance(values, set | frozenset):
        raise DetextError(f"{name} takes {wanted}, and got a set, which has no order. Make it a list.")
    is_single = isinstance(values, (str, os.PathLike, Mapping, *BYTES))
    if is_single or not (is_table(values) or is_iterable(values)):
        remedy = "a single one. Put it in a list" if is_single else brief(values)
        raise DetextError(f"{name} takes {wanted}, and got {remedy}.")
    return values


def rereadable(value: Any) -> Any:
    """Returns an iterator's items, as flags and training data are read more than once. Other values stay."""
    if not isinstance(value, Iterator):
        return value
    return value.read_all() if hasattr(value, "read_all") else list(value)  # Arrow's readers give a table.


def words(argv: Any) -> list[str]:
    """Returns a command line as texts. A single text is split as a shell would split it."""
    if isinstance(argv, str):
        try:
            return shlex.split(argv)
        except ValueError as error:
            raise DetextError(
                f"argv: a quote is left open in {brief(argv)}. Give a list of words."
            ) from error
    found = list(map(scalar, in_order(argv, "argv", "a list of words")))
    for word in found:
        if not isinstance(word, str | numbers.Real):
            raise DetextError(f"argv holds {brief(word)}. Give each word as a text, a path or a number.")
    return list(map(str, found))
