"""Data sets with their signal matrix, which the network, the trees and the report all read."""

import dataclasses
import queue
import threading
from collections.abc import Generator, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from detext import memory
from detext.data.lists import Lists
from detext.features.featurizer import Featurizer
from detext.pipeline.source import Source
from detext.pipeline.table_source import TableSource
from detext.spec.model_spec import ModelSpec
from detext.spec.signals import signal_count

Item = TypeVar("Item")

_SIGNALS, _DENSE = "<signals>", "<scaled dense>"  # Columns of `Lists.of_pairs`, which a batch takes along.
_MOST_VALUES = 100_000_000  # A larger matrix is not kept: each batch computes its own rows.
_AHEAD = 4


class Feeds:
    """A run's data sets as one model reads them. Each gets its signal matrix when it is first used."""

    def __init__(self, spec: ModelSpec, sources: Mapping[str, Source]) -> None:
        self.spec, self.featurizer = spec, Featurizer(spec)
        self._sources, self._with_matrix = sources, dict[str, Source]()

    def __contains__(self, split: str) -> bool:
        return split in self._sources

    def __getitem__(self, split: str) -> Source:
        """Returns "train", "dev" or "test"."""
        if split not in self._with_matrix:
            source = self._sources[split]
            has_new_pairs = split == "train" and self.spec.args.in_batch_negatives
            is_kept = isinstance(source, TableSource) and not has_new_pairs
            self._with_matrix[split] = self._completed(source) if is_kept else source  # type: ignore[arg-type]
        return self._with_matrix[split]

    def release(self, split: str) -> None:
        """Frees a data set's matrix. Whoever still holds its lists computes their rows from now on."""
        if isinstance(source := self._with_matrix.get(split), TableSource):
            for column in (_SIGNALS, _DENSE):
                source.lists.of_pairs.pop(column, None)
        memory.release_freed_blocks()

    def _completed(self, source: TableSource) -> TableSource:
        width = signal_count(self.spec) + sum(self.spec.schema.dense.values())
        if source.is_large or source.count * source.list_size * width > _MOST_VALUES:
            return source
        memory.release_freed_blocks()  # The matrix gets pages of its own, and cannot reuse them.
        lists = source.whole()
        columns = {_SIGNALS: self.featurizer.signals(lists), _DENSE: self.featurizer.dense(lists)}
        lists = dataclasses.replace(lists, of_pairs=lists.of_pairs | columns)
        return dataclasses.replace(source, lists=lists, chosen=None)


def with_signals(lists: Lists, signals: np.ndarray) -> Lists:
    """Returns the lists with these `signals` [N, signals] in place of those that would be computed."""
    return dataclasses.replace(lists, of_pairs=lists.of_pairs | {_SIGNALS: signals})


def with_dense(lists: Lists, dense: np.ndarray) -> Lists:
    """Returns the lists with these scaled features [N, features] in place of those that would be computed."""
    return dataclasses.replace(lists, of_pairs=lists.of_pairs | {_DENSE: dense})


def signals_of(lists: Lists, featurizer: Featurizer) -> np.ndarray:
    """Returns the lists' rows of the signal matrix, [N, signals]."""
    return lists.of_pairs[_SIGNALS] if _SIGNALS in lists.of_pairs else featurizer.signals(lists)


def dense_of(lists: Lists, featurizer: Featurizer) -> np.ndarray:
    """Returns the lists' scaled dense features, [N, features]."""
    return lists.of_pairs[_DENSE] if _DENSE in lists.of_pairs else featurizer.dense(lists)


def prefetched(items: Iterable[Item]) -> Generator[Item, None, None]:
    """Yields the items, while another thread makes the next few.

    It is a daemon, unlike an executor's, so that a store which has stalled cannot keep the process alive.
    """
    ready: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    room, has_ended = threading.Semaphore(_AHEAD), threading.Event()

    def produce() -> None:
        remaining = iter(items)
        try:
            while room.acquire() and not has_ended.is_set():
                ready.put((next(remaining), None))
        except BaseException as error:
            ready.put((None, error))

    thread = threading.Thread(target=produce, name="batches", daemon=True)
    thread.start()
    try:
        while not (made := ready.get())[1]:
            room.release()
            yield made[0]
        if not isinstance(made[1], StopIteration):
            raise made[1]
    finally:
        has_ended.set()
        room.release()
        thread.join(5)
