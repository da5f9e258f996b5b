"""A data set that is held as tables, in memory or mapped from disk. All but large TFRecord input is."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Iterator

import numpy as np

from detext.data.column_store import release_pages
from detext.data.hashes import content_hash, list_hashes
from detext.data.lists import LIST_KEY, Lists
from detext.ingest import splits
from detext.pipeline.source import MOST_ANALYSED_BYTES, Keys, Score, Share, Source
from detext.spec.schema import TEACHER_SCORE

_DOCUMENTS_IN_CHUNK, _NUMBERS_IN_CHUNK = 500_000, 10_000_000


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TableSource(Source):
    """All the `lists`, or those that are `chosen`."""

    lists: Lists
    chosen: np.ndarray | None = None  # Their numbers, ascending.

    @functools.cached_property
    def is_large(self) -> bool:
        return self.lists.documents.text_bytes + self.lists.queries.text_bytes > MOST_ANALYSED_BYTES

    @property
    def chunk_size(self) -> int:
        width = max(1, sum(self.counts.schema.dense.values()))
        documents = min(_DOCUMENTS_IN_CHUNK, _NUMBERS_IN_CHUNK // width)
        return (
            min(super().chunk_size, self.lists_with(documents))
            if self.is_large
            else self.lists_with(documents)
        )

    @functools.cached_property
    def keys(self) -> Keys:
        parts = (self._keys_of(lists) for _, lists in self.batches(self.chunk_size))
        return Keys(self, *map(np.concatenate, zip(*parts, strict=True)))

    def batches(self, size: int, share: Share = Share(), limit: int = 0) -> Iterator[tuple[int, Lists]]:
        for number, start in enumerate(range(0, self.count, size)[: limit or None]):
            if share.has(number):
                yield number, self._take(np.arange(start, min(start + size, self.count)))

    def training_batches(self, size: int, seed: int, seen: int, share: Share = Share()) -> Iterator[Lists]:
        epoch, offset = divmod(seen, self.count)
        waiting = self._order(seed, epoch)[offset:]
        for number in itertools.count():
            while len(waiting) < size:
                epoch += 1
                waiting = np.concatenate([waiting, self._order(seed, epoch)])
            if share.has(number):
                yield self._take(waiting[:size])
            waiting = waiting[size:]

    def sample(self, count: int, seed: int) -> Iterator[Lists]:
        drawn = self._order(seed, 0)[:count]
        for start in range(0, len(drawn), self.chunk_size):
            yield self._take(np.sort(drawn[start : start + self.chunk_size]))

    def pick(self, numbers: np.ndarray) -> Lists:
        return self._take(numbers[numbers < self.count])

    def part(self, is_chosen: np.ndarray) -> "TableSource":
        chosen = self._among_all(np.flatnonzero(is_chosen))
        return dataclasses.replace(self, chosen=chosen, count=len(chosen))

    def gathered(self, documents: int, seed: int) -> Lists:
        if self.is_large:
            return super().gathered(documents, seed)
        count = self.lists_with(documents)
        return self.whole() if self.count <= count else self._take(np.sort(self._order(seed, 0)[:count]))

    def whole(self) -> Lists:
        """Returns all its lists, on the same tables."""
        return self.lists if self.chosen is None else self.lists.take(self.chosen)

    def with_teacher_scores(self, score: Score, size: int, scratch: str) -> "TableSource":
        schema, scores = self.counts.schema, np.full(self.lists.size, np.nan, np.float32)
        for number, lists in self.batches(size):
            pairs = self.lists.pairs_of(self._among_all(number * size + np.arange(len(lists)))).values
            scores[pairs] = score(content_hash(lists, schema), lists.compacted)
        lists = dataclasses.replace(self.lists, of_pairs=self.lists.of_pairs | {TEACHER_SCORE: scores})
        return dataclasses.replace(self, lists=lists)

    def fingerprint(self) -> str:
        whole, digest = dataclasses.replace(self, chosen=None, count=len(self.lists)), hashlib.sha256()
        for _, lists in whole.batches(self.chunk_size):
            digest.update(list_hashes(lists, self.counts.schema).data)
        return digest.hexdigest()

    def _order(self, seed: int, epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(self.count)

    def _among_all(self, numbers: np.ndarray) -> np.ndarray:
        return numbers if self.chosen is None else self.chosen[numbers]

    def _take(self, numbers: np.ndarray) -> Lists:
        lists = self.lists.take(self._among_all(numbers))
        lists = lists.compacted() if self.is_large else lists
        release_pages()
        return lists

    def _keys_of(self, lists: Lists) -> tuple[np.ndarray, ...]:
        schema = self.counts.schema
        records = list_hashes(lists, schema)
        own = records.astype(np.uint32)
        queries = splits.query_hashes(lists, schema)
        uids = queries if queries.all() else splits.text_hashes(splits.query_texts(lists, [LIST_KEY]))
        groups = np.where(queries, queries, np.where(uids, uids, own))
        times = lists.of_lists.get(schema.time, np.full(len(lists), np.nan))
        return records, np.where(queries, queries, own), groups, times
