"""Splits text into words and character trigrams, and looks words up, as `pipeline.tokenizers.words` does."""

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import unicodedata2
from farmhash import Fingerprint64

from detext.features.normalizing import Normalizer, inside, readable_part
from detext.features.packed import Packed, distinct, integers, looked_up, splits_of
from detext.spec.characters import Characters
from detext.spec.model_spec import Analyzer
from detext.spec.signals import CHARACTER_BITS, HASHES
from detext.spec.vocabularies import UNKNOWN_WORD_ROWS
from detext.text import scripts

_SPACES = r"\t-\r "
_ACCENTS, _OPTIONAL_MARKS = re.compile("[\u0300-\u036f]"), re.compile(scripts.OPTIONAL_MARKS)
_PLAIN_LETTERS = str.maketrans(scripts.PLAIN_LETTERS)
_FIRST_ASTRAL = 0x10000
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class Words(NamedTuple):
    """The words of n texts, of which V are distinct."""

    texts: Packed  # Each word's index among the distinct ones.
    spelled: list[str]  # [V]: with their marks.
    folded: list[str]  # [V]: without the marks that people leave out.
    hashes: np.ndarray  # [V]: of the folded ones.
    is_word: np.ndarray  # [V]: False for punctuation and symbols.

    def each(self, values: np.ndarray) -> Packed:
        """Returns the texts with each word replaced by its entry in `values` [V]."""
        return self.texts.with_values(values.take(self.texts.values, 0))

    def first(self, limit: int, texts: np.ndarray | None = None) -> "Words":
        """Returns the first `limit` words of each text, or of the texts with these indices."""
        chosen = np.arange(len(self.texts)) if texts is None else texts
        return self._replace(texts=self.texts.take(chosen, limit))

    def without_punctuation(self) -> "Words":
        return self._replace(texts=self.texts.where(self.is_word[self.texts.values]))

    def trigrams(self) -> Packed:
        """Returns each text's character trigrams, as the numbers of `trigram_number`."""
        line = unicodedata2.normalize("NFD", " ".join(self.folded) + " ")
        codes = np.frombuffer(line.encode("utf-32-le"), np.uint32).astype(np.int64)
        spelled = Packed(codes, np.r_[0, np.flatnonzero(codes == ord(" ")) + 1])
        words = self.without_punctuation().texts
        letters = spelled.take(words.values)
        # Each word ends in a space, so the letter before a text's first one is a space too.
        codes = np.concatenate([[ord(" ")], letters.values, [ord(" ")]])
        numbers = (codes[:-2] << CHARACTER_BITS | codes[1:-1]) << CHARACTER_BITS | codes[2:]
        bounds = letters.splits[words.splits]
        return Packed.ranges(numbers, bounds[:-1], np.maximum(bounds[1:] - bounds[:-1] - 1, 0))


class WordSplitter:
    """Splits texts into words as one model does."""

    def __init__(self, analyzer: Analyzer, characters: Characters) -> None:
        self._analyzer, self._characters, self._normalizer = analyzer, characters, Normalizer(characters)
        ranges = characters.punctuation + characters.symbols
        self._non_words = {"", *(chr(code) for first, last in ranges for code in range(first, last + 1))}
        # `re` tests a class range by range beyond the first plane, and few texts go there.
        self._usual, self._astral = self._pattern(_FIRST_ASTRAL), self._pattern(0x110000)

    def __call__(self, texts: list[str], limit: int) -> Words:
        """Returns the first `limit` words of each text."""
        found = [self._words(text)[:limit] for text in texts]
        spelled, indices = distinct(itertools.chain.from_iterable(found))
        folds = self._analyzer.normalizes and self._analyzer.keeps_marks
        folded = [word if word.isascii() else _fold(word) for word in spelled] if folds else spelled
        is_other = np.fromiter(map(self._non_words.__contains__, folded), bool)
        texts_words = Packed(indices, splits_of(integers(map(len, found))))
        return Words(texts_words, spelled, folded, hashed(folded), ~is_other)

    def _words(self, text: str) -> list[str]:
        analyzer, normalizer = self._analyzer, self._normalizer
        if not analyzer.normalizes:
            return self._usual.findall(readable_part(text))
        text = normalizer.case_folded(readable_part(normalizer.without_mark_runs(text)))
        if text.isascii():
            return self._usual.findall(text)
        text = text if analyzer.keeps_marks else _without(_ACCENTS, text)
        return (self._astral if _ASTRAL.search(text) else self._usual).findall(text)

    def _pattern(self, below: int) -> re.Pattern[str]:
        """Returns the pattern of a word, for a text whose code points are `below` this."""
        analyzer, known = self._analyzer, self._characters
        if not analyzer.normalizes:
            return re.compile(f"[^{_SPACES}]+")
        alone = inside(known.punctuation + known.symbols, below)
        if not analyzer.keeps_marks:
            return re.compile(f"[^{_SPACES}{alone}{inside(known.han_and_kana, below)}]+|[^{_SPACES}]")
        unspaced = scripts.HAN_AND_KANA + scripts.OTHER_UNSPACED * analyzer.splits_every_script
        return re.compile(
            f"[^{_SPACES}{alone}{unspaced}]+|[{alone}]|[^{_SPACES}][{inside(known.marks, below)}]*"
        )


class WordLookup:
    """Maps words to rows of the embedding table: that of their spelling, of their folded form, or a hash."""

    def __init__(self, vocabulary: list[str]) -> None:
        self._rows, self._size = dict(zip(vocabulary, itertools.count())), len(vocabulary)

    def __call__(self, words: Words) -> Packed:
        used, places = np.unique(words.texts.values, return_inverse=True)
        rows = self._size + words.hashes[used] % UNKNOWN_WORD_ROWS  # It divides HASHES.
        for spellings in (words.folded, words.spelled):
            known = looked_up(self._rows, map(spellings.__getitem__, used.tolist()), -1)
            rows = np.where(known >= 0, known, rows)
        return words.texts.with_values(rows[places])


def fingerprints(strings: Iterable[str | bytes]) -> np.ndarray:
    """Returns TensorFlow's hash of each string, as int64."""
    return np.fromiter(map(Fingerprint64, strings), np.uint64).view(np.int64)


def hashed(strings: Iterable[str]) -> np.ndarray:
    return fingerprints(strings) & (HASHES - 1)


def _fold(word: str) -> str:
    return _without(_OPTIONAL_MARKS, word).translate(_PLAIN_LETTERS)


def _without(marks: re.Pattern[str], text: str) -> str:
    return unicodedata2.normalize("NFC", marks.sub("", unicodedata2.normalize("NFD", text)))
