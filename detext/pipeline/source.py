"""A checked data set, which hands out its lists in order, as a sample, or as training batches.

The training order is a function of the seed and the epoch, so one number says where a run stands.
"""

import abc
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from detext.data.lists import Lists
from detext.ingest.records.data_counts import DataCounts

_DOCUMENTS_IN_CHUNK = 8192
# A table with more text is analysed batch by batch, since its terms would take several times as much memory.
MOST_ANALYSED_BYTES = 128 << 20

# Returns a score for each document [N] of some lists, given a hash of those and a way to get them.
Score = Callable[[str, Callable[[], Lists]], np.ndarray]


class Share(NamedTuple):
    """One trainer's share of the common stream of batches. Trainers take turns, `batches` at a time."""

    rank: int = 0
    trainers: int = 1
    batches: int = 1

    def has(self, number: int) -> bool:
        """Whether the batch with this number is this trainer's. It may be a tensor too."""
        return number // self.batches % self.trainers == self.rank


class Keys(NamedTuple):
    """What decides the part of each of a data set's L lists."""

    source: "Source"
    records: np.ndarray  # [L] int64: a hash of the whole list.
    queries: np.ndarray  # [L] uint32: a hash of the query, or of the list where it has none.
    groups: np.ndarray  # [L] uint32: the same, but with the uid before the list. A group stays together.
    times: np.ndarray  # [L] float64: NaN where a list has none.

    def by_record(self) -> "Keys":
        """Returns the keys with each list as a query of its own."""
        hashes = self.records.astype(np.uint32)
        return self._replace(queries=hashes, groups=hashes)

    def part(self, is_chosen: np.ndarray) -> "Keys":
        """Returns the lists for which `is_chosen` [L] holds. Their source copies nothing."""
        return Keys(self.source.part(is_chosen), *(values[is_chosen] for values in self[1:]))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Source(abc.ABC):
    """L lists. Their chunks and batches have all that a model reads, but may lack keys and notes."""

    origin: str  # The user's files, for messages.
    count: int
    counts: DataCounts  # A part keeps those of the whole.
    is_exact: bool = True  # Otherwise `count` and `counts` come from a sample.

    @property
    def list_size(self) -> float:
        """The mean number of documents in a list."""
        return self.counts.documents / self.counts.records

    def lists_with(self, documents: int) -> int:
        """Returns about how many lists have this many documents."""
        return max(1, int(documents / self.list_size))

    @property
    def chunk_size(self) -> int:
        """How many lists to work on at a time."""
        return self.lists_with(_DOCUMENTS_IN_CHUNK)

    @property
    @abc.abstractmethod
    def keys(self) -> Keys:
        """Each list's hashes and time. They are computed once."""

    @abc.abstractmethod
    def batches(self, size: int, share: Share = Share(), limit: int = 0) -> Iterator[tuple[int, Lists]]:
        """Yields this `share` of the batches in file order, or of the first `limit`, with their numbers."""

    @abc.abstractmethod
    def training_batches(self, size: int, seed: int, seen: int, share: Share = Share()) -> Iterator[Lists]:
        """Yields one trainer's endless batches, after the `seen` lists that all together have had."""

    @abc.abstractmethod
    def sample(self, count: int, seed: int) -> Iterator[Lists]:
        """Yields `count` random lists, or all if there are no more, in chunks of bounded memory."""

    @abc.abstractmethod
    def pick(self, numbers: np.ndarray) -> Lists:
        """Returns the lists with these ascending numbers, with their keys and notes, as far as they exist."""

    @abc.abstractmethod
    def part(self, is_chosen: np.ndarray) -> "Source":
        """Returns the lists for which `is_chosen` [L] holds. It holds alike for equal lists."""

    @abc.abstractmethod
    def with_teacher_scores(self, score: Score, size: int, scratch: str) -> "Source":
        """Returns the same lists with a teacher's scores, which are asked for `size` lists at a time."""

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Returns a hash of the lists or, where they were only sampled, of the files' sizes."""

    def sample_with_keys(self, count: int, seed: int) -> Iterator[Lists]:
        """Yields the `sample` with its keys and notes, which may take much longer."""
        return self.sample(count, seed)

    def gathered(self, documents: int, seed: int) -> Lists:
        """Returns all the lists or, if they have more documents or too much text, a random sample."""
        chunks, room = [], MOST_ANALYSED_BYTES
        for lists in self.sample(self.lists_with(documents), seed):
            chunks.append(lists)
            if (room := room - lists.documents.text_bytes - lists.queries.text_bytes) < 0:
                break
        return Lists.concat(chunks)

    def first(self, documents: int) -> Lists:
        """Returns the first lists, which have about this many documents."""
        return self.pick(np.arange(min(self.count, self.lists_with(documents))))
