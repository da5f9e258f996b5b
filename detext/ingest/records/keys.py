"""The one rule for which row of a catalogue, a file of queries or a file of vectors a key stands for."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from detext.ingest.records.cells import canonical_key

# How to give a key back as it came, from its text. A key's type is its index here.
_TYPES: dict[type, Callable[[str], Any]] = {
    type(None): lambda _: None,
    str: str,
    int: int,
    float: float,
    bool: "True".__eq__,
}
_TYPE_NUMBERS = {kind: number for number, kind in enumerate(_TYPES)}


def key_types(keys: Iterable[Any]) -> np.ndarray:
    """Returns a number for the type of each key, uint8 [n]. It is 0 for None, which stands for no key."""
    return np.array([_TYPE_NUMBERS.get(type(key), 1) for key in keys], np.uint8)


def typed_keys(texts: Sequence[str], types: np.ndarray) -> list[Any]:
    """Returns the keys that have these `key_text`s and `key_types`."""
    restore = list(_TYPES.values())
    return [restore[kind](text) for text, kind in zip(texts, types.tolist(), strict=True)]


def key_text(key: Any) -> str:
    """Returns a key of any type as text. A whole number has all its digits, where str() gives 1e+16."""
    if type(key) is str:
        return key
    if isinstance(key, float | np.floating) and float(key).is_integer():
        return str(int(key))
    return key.decode(errors="replace") if isinstance(key, bytes) else str(key)


def key_of(value: Any) -> str:
    """Returns a list's or a document's key in the form under which it is looked up."""
    return canonical_key(key_text(value))


def loosely(key: str) -> str:
    """Returns a form that a key shares with all that any `Spelling` may take it for."""
    return (key.lstrip("0") or "0") if key.isdigit() else key.casefold()


class Spelling:
    """How a whole column writes its keys, each as `key_of` gives it.

    Programs read 007 as 7, and change the case of a UUID. That is undone only where the column shows that
    zeros or case mean nothing in it. The keys that are looked up have no say, so a request of one document
    finds the row that a file of millions finds.
    """

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._are_numbers = self._are_lower = self._are_upper = True
        self._shortest, self._longest_padded = sys.maxsize, 0
        self.update(list(keys))

    def update(self, keys: Sequence[str]) -> None:
        if keys:
            together = "".join(keys)
            self._are_numbers &= _is_number(together)
            self._are_lower &= together == together.lower()
            self._are_upper &= together == together.upper()
            self._shortest = min(self._shortest, *map(len, keys))
            padded = (len(key) for key in keys if key.startswith("0")) if self._are_numbers else ()
            self._longest_padded = max([self._longest_padded, *padded])

    def of(self, key: str) -> str:
        """Returns the key as the column would write it. A key of the column comes back as it is."""
        if self._shortest == sys.maxsize:  # The column is empty.
            return key
        if _is_number(key):
            has_one_width = self._are_numbers and self._longest_padded <= self._shortest
            return key.lstrip("0").zfill(self._shortest) if has_one_width else key
        if not key.isascii():  # Other letters may have no counterpart in the other case, or share one.
            return key
        # A key that mixes the cases, as aB3 does, has had neither changed.
        if self._are_lower and key.isupper():
            return key.lower()
        return key.upper() if self._are_upper and key.islower() else key


def _is_number(key: str) -> bool:
    return key.isascii() and key.isdigit()
