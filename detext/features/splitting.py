"""Cuts texts into words by the classes of their characters, and numbers the distinct words."""

import itertools
import secrets
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from detext.compiled import compiled
from detext.data.packed import Packed, spans
from detext.data.table import bytes_of, strings_of

# A character's classes are bits. One that has none is a word by itself, as punctuation is.
SPACE = 1  # It is in no word.
LETTER = 2  # A run of these is a word.
UNSPACED = 4  # It is a word together with the marks that follow it.
MARK = 8

AT_SPACES = np.full(0x110000, LETTER, np.uint8)  # The classes by code point, to split at ASCII whitespace.
AT_SPACES[list(b"\t\n\v\f\r ")] = SPACE

_BYTES_AT_ONCE = 1 << 20
_FACTOR = secrets.randbits(30) | 1 << 30 | 1  # Of the words' hashes. Nobody can choose words that collide.


def split(texts: Iterable[Packed], classes: np.ndarray) -> tuple[Packed, list[str]]:
    """Returns each text's words as int32 indices, and the distinct words in the order of their first use.

    The texts come in one or more batches of UTF-8 bytes.
    """
    batches = (_split_batch(batch, classes) for batch in texts)
    first, second = next(batches), next(batches, None)
    if second is None:
        return first
    numbers: dict[str, int] = {}
    parts = []
    for indices, words in itertools.chain([first, second], batches):
        renumbered = np.array([numbers.setdefault(word, len(numbers)) for word in words], np.int32)
        parts.append(Packed(renumbered.take(indices.values), indices.splits))
    return Packed.concat(parts), list(numbers)


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<i4")


def in_batches(columns: Sequence[pa.Array]) -> Iterator[Packed]:
    """Yields the bytes of one column's texts after another's, about a megabyte at a time, at least once."""
    if sum(column.nbytes for column in columns) <= _BYTES_AT_ONCE:
        yield Packed.concat(list(map(bytes_of, columns or [strings_of([])])))
        return
    for column in columns:
        yield from (bytes_of(column[span]) for span in spans(bytes_of(column).lengths + 1, _BYTES_AT_ONCE))


def _split_batch(texts: Packed, classes: np.ndarray) -> tuple[Packed, list[str]]:
    codes = code_points(texts.values.tobytes().decode())
    continuations = np.flatnonzero(texts.values.view(np.int8) < -64)  # These bytes start no character.
    bounds = texts.splits - continuations.searchsorted(texts.splits)
    slots = np.zeros(1 << (len(codes) * 5 // 4).bit_length(), np.int32)
    indices, splits, line = _split(codes, bounds, classes, slots, _FACTOR)
    return Packed(indices.copy(), splits), line.tobytes().decode("utf-32-le").split(" ")[:-1]


@compiled
def _split(
    codes: np.ndarray, bounds: np.ndarray, classes: np.ndarray, slots: np.ndarray, factor: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the words' indices, their splits, and a line of the distinct words, each before a space.

    Text i is codes[bounds[i] : bounds[i + 1]]. `slots` is an empty hash table, for each word's index + 1.
    """
    indices, line = np.empty(len(codes), np.int32), np.empty(2 * len(codes), np.int32)
    splits, starts = np.empty(len(bounds), np.int64), np.empty(len(codes) + 1, np.int64)  # In `line`.
    splits[0] = starts[0] = count = distinct = 0
    for text in range(len(bounds) - 1):
        end, limit = bounds[text], bounds[text + 1]
        while end < limit:
            start, first_class, slot = end, classes[codes[end]], np.int64(codes[end]) * factor >> 16
            end += 1
            if first_class & SPACE:
                continue
            following = LETTER if first_class & LETTER else MARK if first_class & UNSPACED else 0
            while end < limit and classes[codes[end]] & following:
                slot = (slot & 0x7FFFFFFF ^ np.int64(codes[end])) * factor >> 16
                end += 1
            while True:
                slot &= len(slots) - 1
                if slots[slot] == 0:
                    for offset in range(end - start):
                        line[starts[distinct] + offset] = codes[start + offset]
                    starts[distinct + 1] = starts[distinct] + end - start + 1
                    line[starts[distinct + 1] - 1] = 32
                    slots[slot] = distinct = distinct + 1
                known, same = starts[slots[slot] - 1], 0
                while start + same < end and line[known + same] == codes[start + same]:
                    same += 1
                if start + same == end and line[known + same] == 32:
                    break
                slot += 1
            indices[count] = slots[slot] - 1
            count += 1
        splits[text + 1] = count
    return indices[:count], splits, line[: starts[distinct]]
