"""Lists to score, with the keys that their predictions give back. In the shapes, L lists have N documents."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from detext.data.lists import Lists
from detext.ingest.records.tabulating import UNKNOWN, identities
from detext.spec.schema import Schema


@dataclasses.dataclass(frozen=True)
class KeyedLists:
    """A request, or a batch of a file. The keys keep their types, so a number comes back as a number."""

    lists: Lists
    uids: Sequence[Any]  # [L]
    keys: Sequence[Any]  # [N]: each document's key, or else its position in its list.
    is_unknown: np.ndarray  # [N]: whether a catalogue, or another joined file, lacks the key.
    input_rows: Sequence[int | None] = ()  # [N]: the row of a table that gave no key to its document.

    @classmethod
    def of(cls, lists: Lists, start: int = 0) -> "KeyedLists":
        """Takes the keys that the lists were read with. `start` is the first one's position in its input."""
        uids, keys, input_rows = [], list[Any](), list[int | None]()
        each = zip(itertools.count(start), lists.sizes.tolist(), identities(lists), strict=False)
        for position, size, (uid, doc_keys, rows, index) in each:
            uids.append(next(key for key in (uid, index, position) if key is not None))
            keys += doc_keys or range(size)
            input_rows += rows if rows and not doc_keys else [None] * size
        return cls(lists, uids, keys, lists.of_pairs.get(UNKNOWN, np.zeros(lists.size, bool)), input_rows)

    @classmethod
    def of_each(cls, chunks: Iterable[Lists]) -> Iterator["KeyedLists"]:
        """Does so for each chunk of an input."""
        start = 0
        for lists in chunks:
            yield cls.of(lists, start)
            start += len(lists)

    @classmethod
    def concat(cls, parts: Sequence["KeyedLists"]) -> "KeyedLists":
        """Returns several requests as one batch to score."""
        return cls(
            Lists.concat([part.lists for part in parts]),
            [uid for part in parts for uid in part.uids],
            [key for part in parts for key in part.keys],
            np.concatenate([part.is_unknown for part in parts]),
        )

    def spans(self) -> list[slice]:
        """Returns the place of each list's documents."""
        splits = self.lists.document_rows.splits.tolist()
        return list(map(slice, splits, splits[1:]))

    def singles(self) -> Iterator["KeyedLists"]:
        """Yields each list as a request would give it, on tables of its own."""
        for number, span in enumerate(self.spans()):
            lists = self.lists.take(np.array([number])).compacted()
            yield KeyedLists(lists, [self.uids[number]], self.keys[span], self.is_unknown[span])

    def task(self, number: int, schema: Schema) -> int | None:
        """Returns the task id of the list with this index; None for a model without tasks."""
        return int(self.lists.of_lists[schema.task_id][number]) if schema.task_id else None

    def is_bare(self, schema: Schema) -> np.ndarray:
        """Returns whether each document has no value but its unknown key, [N]."""
        lists, is_bare = self.lists, self.is_unknown.copy()
        for name in set(schema.doc_columns) - {schema.key_column}:
            values = lists.column(name)
            if name in schema.dense:
                is_bare &= np.isnan(values).all(1)
            else:
                is_bare &= [not value.strip() for value in values.to_pylist()]
        for entries in lists.sparse.values():
            is_bare &= entries.lengths == 0
        return is_bare


class ScoredLists(NamedTuple):
    """Lists with a model's outputs for them."""

    keyed: KeyedLists
    outputs: np.ndarray  # [N, outputs]
