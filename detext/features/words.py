"""Splits text into words and character trigrams, and looks words up, as `pipeline.tokenizers.words` does."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import unicodedata2

from detext.data.packed import Packed, distinct, integers, splits_of
from detext.data.table import Table
from detext.features.normalizing import Normalizer, inside, readable_part
from detext.features.number_table import NumberTable, fingerprints
from detext.spec.characters import Characters, packaged_characters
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
    spelled: list[str]  # [V]
    folded: list[str]  # [V]: without the marks that people leave out.
    keys: np.ndarray  # [2, V]: their fingerprints, with their marks and folded.
    is_word: np.ndarray  # [V]: False for punctuation and symbols.

    @property
    def hashes(self) -> np.ndarray:
        """The folded words as terms, [V]."""
        return self.keys[1] & (HASHES - 1)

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
        signs = (chr(code) for first, last in ranges for code in range(first, last + 1))
        self._non_words = NumberTable(fingerprints(["", *signs]))
        # `re` tests a class range by range beyond the first plane, and few texts go there.
        self._usual, self._astral = self._pattern(_FIRST_ASTRAL), self._pattern(0x110000)

    def of_table(self, table: Table, columns: Sequence[str]) -> Words:
        """Returns the words of one column after another. They are split once for each table."""
        texts = (text for name in columns for text in table.strings[name].to_pylist())
        return table.cached((self, *columns), lambda: self(list(texts)))

    def __call__(self, texts: Sequence[bytes]) -> Words:
        """Returns the words of each UTF-8 text."""
        found = [self._words(text.decode()) for text in texts]
        spelled, indices = distinct(itertools.chain.from_iterable(found))
        folded, keys = spelled.copy(), np.tile(fingerprints(spelled), (2, 1))
        if self._analyzer.normalizes and self._analyzer.keeps_marks:
            others = np.flatnonzero(~np.fromiter(map(str.isascii, spelled), bool)).tolist()
            for index in others:
                folded[index] = fold(spelled[index])
            keys[1, others] = fingerprints(map(folded.__getitem__, others))
        texts_words = Packed(indices, splits_of(integers(map(len, found))))
        return Words(texts_words, spelled, folded, keys, self._non_words(keys[1]) == 0)

    def _words(self, text: str) -> list[str]:
        analyzer, normalizer = self._analyzer, self._normalizer
        text = normalizer.without_mark_runs(text) if analyzer.normalizes else text
        text = text if analyzer.reads_all else readable_part(text)
        if not analyzer.normalizes:
            return self._usual.findall(text)
        if text.isascii():
            return self._usual.findall(text.lower())
        text = normalizer.case_folded(text)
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


def words_of(table: Table, columns: Sequence[str], analyzer: Analyzer) -> Words:
    """Returns the words of a table, whatever the model. Text c · size + r is row r of column c."""
    return splitter_of(analyzer, packaged_characters()).of_table(table, columns)


@functools.cache
def splitter_of(analyzer: Analyzer, characters: Characters) -> WordSplitter:
    """Returns the one splitter of all the models that split alike, so that they share a table's words."""
    return WordSplitter(analyzer, characters)


class WordLookup:
    """Maps words to rows of the embedding table: that of their spelling, of their folded form, or a hash."""

    def __init__(self, vocabulary: list[str]) -> None:
        self._places, self._size = NumberTable(fingerprints(vocabulary)), len(vocabulary)

    def __call__(self, words: Words) -> np.ndarray:
        """Returns the row of each distinct word, int32 [V]."""
        rows = self._size + words.hashes % UNKNOWN_WORD_ROWS  # It divides HASHES.
        for keys in words.keys[::-1]:
            known = self._places(keys)
            rows = np.where(known, known - 1, rows)
        return rows.astype(np.int32)


def fold(word: str) -> str:
    """Returns the word without the marks that people leave out."""
    return _without(_OPTIONAL_MARKS, word).translate(_PLAIN_LETTERS)


def _without(marks: re.Pattern[str], text: str) -> str:
    return unicodedata2.normalize("NFC", marks.sub("", unicodedata2.normalize("NFD", text)))
