"""Splits text into words and terms in plain Python, as a new model's tokenizer does in the graph."""

import functools
import re
import unicodedata

from detext.text import scripts

_OPTIONAL_MARKS = re.compile(scripts.OPTIONAL_MARKS)
# No mark is ASCII, which is far quicker to test for.
_LONG_RUN = re.compile(rf"[^\x00-\x7f]{{{scripts.LONGEST_MARK_RUN}}}")
_PLAIN_LETTERS = str.maketrans(scripts.PLAIN_LETTERS)


def plain_words(text: bytes) -> list[str]:
    """Returns the case-folded words of UTF-8 text, with their marks and without punctuation."""
    whole = without_mark_runs(text.decode())
    whole = whole if whole.isascii() else _invisible().sub("", whole)
    folded = unicodedata.normalize("NFKC", whole).casefold()
    return _word().findall(unicodedata.normalize("NFC", folded))


def trigrams(words: list[str]) -> list[str]:
    """Returns the character trigrams of the words, with a space around each word and no optional marks.

    They match a word whatever is attached to it. Where each letter is a word, they are the letters and their
    pairs. Hangul is taken apart into its letters, since an ending changes the syllable before it.
    """
    line = letters(words)
    return [line[start : start + 3] for start in range(len(line) - 2)]


def letters(words: list[str]) -> str:
    """Returns the line that the trigrams are cut from."""
    line = unicodedata.normalize("NFD", f" {' '.join(words)} ")
    return line if line.isascii() else _OPTIONAL_MARKS.sub("", line).translate(_PLAIN_LETTERS)


def terms(text: bytes) -> list[str]:
    """Returns what BM25 matches: each word as it is spelled, and the trigrams, which forgive the spelling."""
    words = plain_words(text)
    return [f"={word}" for word in words] + trigrams(words)  # "=" keeps a short word apart from a trigram.


def without_mark_runs(text: str) -> str:
    """Returns the text without the overlong runs of marks that would take hours to normalise."""
    return _mark_run().sub("", text) if not text.isascii() and _LONG_RUN.search(text) else text


@functools.cache
def _category(prefix: str) -> str:
    """Returns the characters of a Unicode category as the inside of a character class, which `re` lacks."""
    return "".join(one for one in map(chr, range(0x1F000)) if unicodedata.category(one).startswith(prefix))


@functools.cache
def _word() -> re.Pattern[str]:
    unspaced, marks = scripts.HAN_AND_KANA + scripts.OTHER_UNSPACED, _category("M")
    letter = rf"[^\W_{unspaced}]"
    # Testing for a mark is slow, and most words end at an ASCII character.
    spaced_word = rf"{letter}+(?:(?![\x00-\x7f{unspaced}])[{marks}]{letter}*)*"
    return re.compile(rf"{spaced_word}|(?=[{unspaced}])[\w{marks}][{marks}]*")


@functools.cache
def _invisible() -> re.Pattern[str]:
    return re.compile(f"[{_category('Cf')}]")


@functools.cache
def _mark_run() -> re.Pattern[str]:
    return re.compile(
        f"[{_category('M')}{_category('Cf')}{scripts.LIKE_MARKS}]{{{scripts.LONGEST_MARK_RUN},}}"
    )
