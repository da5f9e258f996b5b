"""Looks many whole numbers up at once, and strings by their fingerprints."""

from collections.abc import Iterable

import numpy as np
from farmhash import Fingerprint64

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / the golden ratio.
_MOST_BITS = 22


class NumberTable:
    """Gives the place of each of K int64 keys, counted from 1, and 0 for any other number.

    Most keys are found at once by their hash. A binary search, ten times slower, settles the rest.
    """

    def __init__(self, keys: np.ndarray) -> None:
        self._order = keys.argsort()
        self._keys, self._ascending = np.concatenate([[0], keys]), keys[self._order]
        self._bits = min((8 * len(keys) + 1).bit_length(), _MOST_BITS)
        self._places = np.zeros(1 << self._bits, np.int32)
        self._places[self._slots(keys)] = np.arange(1, len(keys) + 1)

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        places = self._places[self._slots(numbers)].astype(np.int64)
        others = np.flatnonzero((self._keys[places] != numbers) & (places > 0))
        if len(others):
            found = self._ascending.searchsorted(numbers[others], "right") - 1
            places[others] = (self._order[found] + 1) * (self._ascending[found] == numbers[others])
        return places

    def _slots(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers.view(np.uint64) * _SCRAMBLE >> np.uint64(64 - self._bits)).view(np.int64)


def fingerprints(strings: Iterable[str | bytes]) -> np.ndarray:
    """Returns TensorFlow's hash of each string, as int64."""
    return np.fromiter(map(Fingerprint64, strings), np.uint64).view(np.int64)
