"""Sequences laid end to end. In the shapes, n sequences have T items in all."""

import functools
import itertools
import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item", bound=Hashable)


class Packed:
    """The `values` [T, ...] of n sequences, and `splits` [n + 1]: where each starts, then T."""

    def __init__(self, values: np.ndarray, splits: np.ndarray) -> None:
        self.values, self.splits = values, splits

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> "Packed":
        splits = splits_of(integers(map(len, sequences)))
        return cls(np.fromiter(itertools.chain.from_iterable(sequences), np.int64, splits[-1]), splits)

    @classmethod
    def even(cls, values: np.ndarray, length: int) -> "Packed":
        """Returns the values as sequences of one `length`."""
        return cls(values, np.arange(0, len(values) + 1, length))

    @classmethod
    def ranges(cls, values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> "Packed":
        """Returns the sequences values[starts[i] : starts[i] + lengths[i]]."""
        splits = splits_of(lengths)
        return cls(values.take(np.arange(splits[-1]) + (starts - splits[:-1]).repeat(lengths), 0), splits)

    @classmethod
    def concat(cls, parts: "list[Packed]") -> "Packed":
        """Returns the sequences of all the parts, one part after another."""
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), splits_of(lengths))

    def __len__(self) -> int:
        return len(self.splits) - 1

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """The number of items in each sequence, [n]."""
        return self.splits[1:] - self.splits[:-1]

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """The sequence that each item belongs to, [T]."""
        return np.arange(len(self)).repeat(self.lengths)

    @property
    def places(self) -> np.ndarray:
        """Each item's place in its sequence, from 0: [T]."""
        return np.arange(len(self.values)) - self.splits[self.rows]

    def with_values(self, values: np.ndarray) -> "Packed":
        other = object.__new__(Packed)
        other.__dict__ = self.__dict__ | {"values": values}  # With `rows`, if they are known.
        return other

    def take(self, sequences: np.ndarray, limit: int = sys.maxsize) -> "Packed":
        """Returns the sequences with these indices, which may repeat, or the first `limit` items of each."""
        starts = self.splits[sequences]
        return Packed.ranges(self.values, starts, np.minimum(self.splits[sequences + 1] - starts, limit))

    def last(self, limit: int) -> "Packed":
        """Returns the last `limit` items of each sequence."""
        lengths = np.minimum(self.lengths, limit)
        return Packed.ranges(self.values, self.splits[1:] - lengths, lengths)

    def where(self, is_kept: np.ndarray) -> "Packed":
        """Returns the sequences with only the items for which `is_kept` [T] holds."""
        kept = is_kept.nonzero()[0]
        return Packed(self.values[kept], kept.searchsorted(self.splits))

    def sums(self) -> np.ndarray:
        """Returns the sum of each sequence's items, [n, ...], added one after another as in TensorFlow."""
        sums = np.zeros((len(self), *self.values.shape[1:]), self.values.dtype)
        np.add.at(sums, self.rows, self.values)
        return sums

    def padded(self) -> np.ndarray:
        """Returns the values padded with zeros, [n, longest, ...]. A graph needs a length of at least 1."""
        is_item = np.arange(self.lengths.max(initial=1)) < self.lengths[:, None]
        padded = np.zeros(is_item.shape + self.values.shape[1:], self.values.dtype)
        padded[is_item] = self.values
        return padded


def integers(values: Iterable[Any]) -> np.ndarray:
    return np.fromiter(values, np.int64)


def splits_of(lengths: np.ndarray) -> np.ndarray:
    splits = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=splits[1:])
    return splits


def spans(costs: np.ndarray, limit: int) -> list[slice]:
    """Cuts items with these costs into runs, each of which costs under `limit` without its last item."""
    if costs.sum() < limit:
        return [slice(0, len(costs))] if len(costs) else []
    cuts = np.flatnonzero(np.diff((costs.cumsum() - costs) // limit)) + 1
    return list(itertools.starmap(slice, itertools.pairwise([0, *cuts.tolist(), len(costs)])))


def distinct(items: Iterable[Item]) -> tuple[list[Item], np.ndarray]:
    """Returns the items without their repeats, and the index of each item among those."""
    firsts: dict[Item, int] = {}
    first_places = integers(map(firsts.setdefault, items, itertools.count()))
    numbers = (first_places == np.arange(len(first_places))).cumsum() - 1
    return list(firsts), numbers[first_places]
