"""What the trainer's Unicode tables say of each character.

An export carries them, because Python's own are of another version: to them a recent emoji is no symbol.
"""

from typing import NamedTuple

Ranges = list[list[int]]  # The first and the last code point of each run.


class Characters(NamedTuple):
    """The classes of characters that the tokenizers ask about, and the folding of case."""

    punctuation: Ranges
    symbols: Ranges
    marks: Ranges
    formats: Ranges  # Invisible characters, such as joiners.
    han_and_kana: Ranges
    folds: dict[int, str]  # NFKC_Casefold of each character that it changes.
