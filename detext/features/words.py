"""Splits text into words and character trigrams, and looks words up, as the SavedModel's graph does."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import unicodedata2

from detext.compiled import compiled
from detext.data.packed import Packed, splits_of
from detext.data.table import Table, strings_of
from detext.features.normalizing import Normalizer, readable_part
from detext.features.number_table import NumberTable, fingerprints
from detext.features.splitting import AT_SPACES, MARK, SPACE, UNSPACED, code_points, in_batches, split
from detext.spec import scripts
from detext.spec.characters import Characters, Ranges, packaged_characters
from detext.spec.model_spec import Analyzer
from detext.spec.signals import CHARACTER_BITS, HASHES, TRIGRAM_HASHES
from detext.spec.vocabularies import UNKNOWN_WORD_ROWS

_ACCENTS, _OPTIONAL_MARKS = re.compile("[\u0300-\u036f]"), re.compile(scripts.OPTIONAL_MARKS)
_THREE_LETTERS = (1 << 3 * CHARACTER_BITS) - 1


class Words(NamedTuple):
    """The words of n texts, of which V are distinct."""

    texts: Packed  # Each word's index among the distinct ones, int32.
    spelled: list[str]  # [V]
    folded: list[str]  # [V]: without the marks that people leave out.
    keys: np.ndarray  # [2, V]: their fingerprints, with their marks and folded.
    is_word: np.ndarray  # [V]: False for punctuation and symbols.
    letters: Packed  # V sequences: the code points of a folded word, taken apart by NFD, and a space.

    @property
    def hashes(self) -> np.ndarray:
        """The folded words as terms, [V]."""
        return self.keys[1] & (HASHES - 1)

    def each(self, values: np.ndarray) -> Packed:
        """Returns the texts with each word replaced by its entry in `values` [V]."""
        return self.texts.with_values(values.take(self.texts.values, 0))

    def first(self, limit: int, texts: np.ndarray) -> "Words":
        """Returns the first `limit` words of the texts with these indices."""
        return Words(self.texts.take(texts, limit), *self[1:])

    def without_punctuation(self) -> "Words":
        return Words(self.texts.where(self.is_word.take(self.texts.values)), *self[1:])

    def trigrams(self, as_terms: bool = False) -> Packed:
        """Returns each text's character trigrams, as the numbers of `trigram_number` or as their hashes.

        They are cut from the words with a space around each, so they match a word whatever is attached to
        it. Where each letter is a word, they are the letters and their pairs. Hangul is taken apart into
        its letters, since an ending changes the syllable before it.
        """
        texts, letters = self.texts, self.letters
        trigrams = np.zeros(letters.lengths.take(texts.values).sum() + 1, np.int64)
        arrays = texts.values, texts.splits, self.is_word, letters.values, letters.splits
        splits = _fill_trigrams(trigrams, *arrays, as_terms)
        return Packed(trigrams[: splits[-1]], splits)


class WordSplitter:
    """Splits texts into words as one model does."""

    def __init__(self, analyzer: Analyzer, characters: Characters) -> None:
        self._analyzer, self._normalizer = analyzer, Normalizer(characters)
        self._classes = _classes(analyzer, characters) if analyzer.normalizes else AT_SPACES
        self._is_sign = AT_SPACES == SPACE  # By code point. Alone, these are no word.
        for first, last in characters.punctuation + characters.symbols:
            self._is_sign[first : last + 1] = True

    def of_table(self, table: Table, columns: Sequence[str]) -> Words:
        """Returns the words of one column after another. They are split once for each table."""
        return table.cached((self, *columns), lambda: self._words([table.strings[name] for name in columns]))

    def __call__(self, texts: Sequence[bytes]) -> Words:
        """Returns the words of each UTF-8 text."""
        return self._words([strings_of(texts)])

    def _words(self, columns: list[pa.Array]) -> Words:
        indices, spelled = split(map(self._normalized_batch, in_batches(columns)), self._classes)
        keys, folded, apart = np.array([fingerprints(spelled)] * 2), spelled, spelled
        # Only these have marks, or can be taken apart.
        others = np.flatnonzero(~np.frombuffer(bytes(map(str.isascii, spelled)), bool)).tolist()
        if words := [spelled[index] for index in others]:
            folded, apart = spelled.copy(), spelled.copy()
            if self._analyzer.normalizes and self._analyzer.keeps_marks:
                words = fold(" ".join(words)).split(" ")
                keys[1, others] = fingerprints(words)
            for index, word in zip(others, words, strict=True):
                folded[index], apart[index] = word, unicodedata2.normalize("NFD", word)
        is_word = self._are_words(letters := _code_points_by_word(apart))
        if words:
            is_word[others] = self._are_words(_code_points_by_word(words))
        return Words(indices, spelled, folded, keys, is_word, letters)

    def _are_words(self, letters: Packed) -> np.ndarray:
        return (letters.lengths > 2) | ~self._is_sign[letters.values[letters.splits[:-1]]]

    def _normalized_batch(self, texts: Packed) -> Packed:
        """A text in ASCII needs only lower case, unless it is cut. The others are normalised one by one."""
        content = texts.values.tobytes()
        content = content.lower() if self._analyzer.normalizes else content
        beyond_ascii = (texts.values >= 128).nonzero()[0].searchsorted(texts.splits)
        is_other = (beyond_ascii[1:] > beyond_ascii[:-1]) | (texts.lengths > scripts.READ_BYTES)
        if not (others := is_other.nonzero()[0].tolist()):
            return texts.with_values(np.frombuffer(content, np.uint8))
        pieces, splits, lengths, done = [], texts.splits.tolist(), texts.lengths.copy(), 0
        for text in others:
            start, end = splits[text : text + 2]
            pieces += [content[done:start], self._normalized(content[start:end].decode()).encode()]
            lengths[text], done = len(pieces[-1]), end
        return Packed(np.frombuffer(b"".join([*pieces, content[done:]]), np.uint8), splits_of(lengths))

    def _normalized(self, text: str) -> str:
        analyzer, normalizer = self._analyzer, self._normalizer
        text = normalizer.without_mark_runs(text) if analyzer.normalizes else text
        text = text if analyzer.reads_all else readable_part(text)
        if not analyzer.normalizes:
            return text
        text = normalizer.case_folded(text)
        return text if analyzer.keeps_marks else _without(_ACCENTS, text)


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


def fold(text: str) -> str:
    """Returns the text without the marks that people leave out."""
    text = _without(_OPTIONAL_MARKS, text)
    for letter, plain in scripts.PLAIN_LETTERS.items():
        text = text.replace(letter, plain)
    return text


def _code_points_by_word(words: list[str]) -> Packed:
    """Returns the code points of each word, and of a space after it."""
    codes = code_points(" ".join([*words, ""]))
    return Packed(codes, np.concatenate([[0], (codes == ord(" ")).nonzero()[0] + 1]))


def _without(marks: re.Pattern[str], text: str) -> str:
    return unicodedata2.normalize("NFC", marks.sub("", unicodedata2.normalize("NFD", text)))


def _classes(analyzer: Analyzer, characters: Characters) -> np.ndarray:
    """Returns the classes of each code point, for `split`."""
    classes, alone = AT_SPACES.copy(), characters.punctuation + characters.symbols
    if analyzer.keeps_marks:
        scripts_ranges = scripts.HAN_AND_KANA + scripts.OTHER_UNSPACED * analyzer.splits_every_script
        unspaced: Ranges = [list(map(ord, ends)) for ends in re.findall("(.)-(.)", scripts_ranges)]
    else:
        unspaced, alone = [], alone + characters.han_and_kana
    for ranges, bits in ((unspaced, UNSPACED), (alone, 0)):
        for first, last in ranges:
            classes[first : last + 1] = bits
    for first, last in characters.marks:
        classes[first : last + 1] |= MARK
    return classes


@compiled
def _fill_trigrams(
    trigrams: np.ndarray,
    words: np.ndarray,
    splits: np.ndarray,
    is_word: np.ndarray,
    letters: np.ndarray,
    letter_splits: np.ndarray,
    as_terms: bool,
) -> np.ndarray:
    """Writes the values of `Words.trigrams` over zeros, and returns their splits.

    A loop over each word's letters would end at a mispredicted branch, which costs more than the letters.
    So `trigrams` first gets the jump to each word's `letters`, and one loop then follows those.
    """
    ends = np.empty(len(splits), np.int64)
    ends[0] = total = place = 0
    for text in range(len(splits) - 1):
        for index in range(splits[text], splits[text + 1]):
            start = letter_splits[words[index]]
            length = (letter_splits[words[index] + 1] - start) * is_word[words[index]]
            trigrams[total] += start - place
            total, place = total + length, start + length
        ends[text + 1] = total
    start = count = place = 0
    for text in range(len(splits) - 1):
        number, end = np.int64(32), ends[text + 1]  # The last three letters. A line starts with a space.
        for index in range(start, end):
            place += trigrams[index]
            number = (number << CHARACTER_BITS | np.int64(letters[place])) & _THREE_LETTERS
            trigrams[count] = number % TRIGRAM_HASHES if as_terms else number
            count, place = count + (index > start), place + 1  # The first letter ends no trigram.
        start, ends[text + 1] = end, count
    return ends
