"""Tells a key that a catalogue has lost from a text. The rerank APIs send both as plain strings."""

import re
import string
from collections.abc import Collection, Iterable

_SLACK = 2  # Keys that are counted up grow longer.
_CODE = re.compile(r"[!-~]*[0-9][!-~]*")  # No space, and a digit.
_LONGEST_CODE = 128
_ASCII_KINDS = str.maketrans(string.digits + string.ascii_letters, "0" * 10 + "a" * 52)  # A shortcut.


class KeyShapes:
    """The lengths of a catalogue's keys, and the kinds of characters that they are made of."""

    def __init__(self, keys: Collection[str]) -> None:
        self._lengths = range(min(map(len, keys)) - _SLACK, max(map(len, keys)) + _SLACK + 1)
        self._kinds = set(map(_kinds, {frozenset(key.translate(_ASCII_KINDS)) for key in keys}))
        self._has_spaces = any(one.isspace() for kinds in self._kinds for one in kinds)

    def may_be_key(self, text: str) -> bool:
        """Whether the text could be a key, where others beside it are."""
        return self._has_spaces or len(text.split()) < 2

    def looks_like_key(self, text: str) -> bool:
        """Whether the text is a key by its looks alone, as p998 is."""
        is_code = len(text) <= _LONGEST_CODE and _CODE.fullmatch(text)
        return bool(is_code) or (len(text) in self._lengths and _kinds(text) in self._kinds)


def _kinds(text: Iterable[str]) -> frozenset[str]:
    return frozenset("0" if one.isdigit() else "a" if one.isalpha() else one for one in set(text))
