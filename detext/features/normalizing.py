"""Normalises text as the SavedModel's graph does, by the tables of `spec.characters`."""

import functools
import re

import unicodedata2

from detext.spec import scripts
from detext.spec.characters import Characters, packaged_characters

_ASCII, _NOT_ASCII = bytes(range(128)), re.compile(r"[^\x00-\x7f]+")
_LONG_RUN = re.compile(rf"[^\x00-\x7f]{{{scripts.LONGEST_MARK_RUN}}}")


class Normalizer:
    """Folds case, and drops what no model reads. Most texts have few characters beyond ASCII, or none."""

    def __init__(self, characters: Characters) -> None:
        self._folds, self._folded = characters.folds, frozenset(map(chr, characters.folds))
        marks = "".join(f"{chr(first)}-{chr(last)}" for first, last in characters.marks + characters.formats)
        self._mark_run = re.compile(f"[{marks}{scripts.LIKE_MARKS}]{{{scripts.LONGEST_MARK_RUN},}}")

    def case_folded(self, text: str) -> str:
        lowered = text.encode().lower()  # Only its ASCII.
        text = lowered.decode()
        if not self._folded.isdisjoint(lowered.translate(None, _ASCII).decode()):
            text = _NOT_ASCII.sub(lambda run: run[0].translate(self._folds), text)
        return unicodedata2.normalize("NFC", text)

    def without_mark_runs(self, text: str) -> str:
        """Returns the text without the overlong runs of marks that would take hours to normalise."""
        has_enough = len(text.encode()) - len(text) >= scripts.LONGEST_MARK_RUN  # A mark has a second byte.
        return self._mark_run.sub("", text) if has_enough and _LONG_RUN.search(text) else text


@functools.cache
def packaged_normalizer() -> Normalizer:
    return Normalizer(packaged_characters())


def readable_part(text: str) -> str:
    """Returns the start of a text, past which no encoder reads."""
    if len(text) <= scripts.READ_BYTES // 4:
        return text
    return text.encode()[: scripts.READ_BYTES].decode(errors="replace")


def readable_end(text: str) -> str:
    """Returns the end of a text, in so few characters that `readable_part` keeps them all."""
    return text[-(scripts.READ_BYTES // 4) :]
