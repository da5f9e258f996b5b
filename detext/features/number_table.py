"""Looks many whole numbers up at once, and strings by their fingerprints."""

from collections.abc import Iterable

import numpy as np
from farmhash import Fingerprint64

from detext.compiled import compiled

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / the golden ratio.
_SPARSE_BITS = 18  # A table up to this size has room to spare, so that the first slot is nearly always right.


class NumberTable:
    """Gives the place of each of K int64 keys, counted from 1, and 0 for any other number.

    It is a hash table with linear probing. NumPy builds it, so that loading a model waits for no compiler.
    """

    def __init__(self, keys: np.ndarray) -> None:
        bits, ranks = (2 * len(keys) + 1).bit_length(), np.arange(len(keys))
        self._bits = max(bits, min(bits + 2, _SPARSE_BITS))
        self._keys = np.concatenate([[0], keys])
        # In the order of their hashes, each key takes its own slot or else the one after the key before.
        ordered = np.sort(self._hashes(keys) << 32 | len(keys) - ranks)  # Of equal keys, the last is found.
        slots = np.maximum.accumulate((ordered >> 32) - ranks) + ranks
        self._places = np.zeros(slots.max(initial=1 << self._bits) + 2, np.int32)
        self._places[slots] = len(keys) + 1 - (ordered & 0xFFFFFFFF)

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        slots = self._hashes(numbers)
        _probe(slots, np.require(numbers, np.int64, ["C", "W"]), self._places, self._keys)
        return slots

    def _hashes(self, numbers: np.ndarray) -> np.ndarray:
        hashes = numbers.view(np.uint64) * _SCRAMBLE
        hashes >>= np.uint64(64 - self._bits)
        return hashes.view(np.int64)


@compiled
def _probe(slots: np.ndarray, numbers: np.ndarray, places: np.ndarray, keys: np.ndarray) -> None:
    """Replaces each number's first slot by its place."""
    for index in range(len(slots)):
        slot = slots[index]
        while places[slot] and keys[places[slot]] != numbers[index]:
            slot += 1
        slots[index] = places[slot]


def fingerprints(strings: Iterable[str | bytes]) -> np.ndarray:
    """Returns TensorFlow's hash of each string, as int64."""
    return np.fromiter(map(Fingerprint64, strings), np.uint64).view(np.int64)
