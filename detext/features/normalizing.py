"""Normalises text as the graph does, by the tables that an export has taken from it."""

import functools
import re

import unicodedata2

from detext.spec.characters import Characters, Ranges, packaged_characters
from detext.text import scripts

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_LONG_RUN = re.compile(rf"[^\x00-\x7f]{{{scripts.LONGEST_MARK_RUN}}}")


class Normalizer:
    """Folds case, and drops what no model reads."""

    def __init__(self, characters: Characters) -> None:
        self._folds = characters.folds
        marks = inside(characters.marks + characters.formats) + scripts.LIKE_MARKS
        self._mark_run = re.compile(f"[{marks}]{{{scripts.LONGEST_MARK_RUN},}}")

    def case_folded(self, text: str) -> str:
        lowered = text.encode().lower().decode()  # Only its ASCII, which is most of most texts.
        folded = _NOT_ASCII.sub(lambda found: found[0].translate(self._folds), lowered)
        return unicodedata2.normalize("NFC", folded)

    def without_mark_runs(self, text: str) -> str:
        """Returns the text without the overlong runs of marks that would take hours to normalise."""
        return self._mark_run.sub("", text) if not text.isascii() and _LONG_RUN.search(text) else text


@functools.cache
def packaged_normalizer() -> Normalizer:
    return Normalizer(packaged_characters())


def inside(ranges: Ranges, below: int = 0x110000) -> str:
    """Returns the ranges that start `below` a code point, as the inside of a character class."""
    return "".join(
        f"{re.escape(chr(first))}-{re.escape(chr(last))}" for first, last in ranges if first < below
    )


def readable_part(text: str) -> str:
    """Returns the start of a text, past which no encoder reads."""
    if len(text) <= scripts.READ_BYTES // 4:
        return text
    return text.encode()[: scripts.READ_BYTES].decode(errors="replace")


def readable_end(text: str) -> str:
    """Returns the end of a text, in so few characters that `readable_part` keeps them all."""
    return text[-(scripts.READ_BYTES // 4) :]
