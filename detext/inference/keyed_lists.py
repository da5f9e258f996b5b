"""Lists to score, with the keys that their predictions give back. In the shapes, L lists have N documents."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from detext.data.lists import Lists
from detext.ingest.records import unknown_keys
from detext.ingest.records.record import Record
from detext.ingest.records.tabulating import lists_of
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
    def of(cls, records: Sequence[Record], schema: Schema, start: int = 0) -> "KeyedLists":
        """`start` is the position of the first record in its input."""
        lists = lists_of(records, schema)
        is_unknown = np.zeros(lists.size, bool)
        for record, first in zip(records, lists.document_rows.splits.tolist(), strict=False):
            is_unknown[first:][unknown_keys.marked(record)] = True
        return cls(
            lists,
            [uid_of(record, position) for position, record in enumerate(records, start)],
            [key for record in records for key in keys_of(record)],
            is_unknown,
            [row for one in records for row in (not one.doc_keys and one.rows) or [None] * one.size],
        )

    @classmethod
    def by_position(cls, lists: Lists) -> "KeyedLists":
        """Returns lists whose keys are their positions."""
        keys = np.arange(lists.size) - lists.document_rows.splits[lists.owners]
        return cls(lists, range(len(lists)), keys.tolist(), np.zeros(lists.size, bool))

    @classmethod
    def in_batches(cls, batches: Iterable[list[Record]], schema: Schema) -> Iterator["KeyedLists"]:
        start = 0
        for records in batches:
            yield cls.of(records, schema, start)
            start += len(records)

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
        for name in {*schema.doc_strings, *schema.dense} - {*schema.list_dense, schema.doc_key or "doc_id"}:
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


def uid_of(record: Record, position: int) -> Any:
    """Returns the record's uid, or else its index in the input, or else `position`."""
    return next(key for key in (record.uid, record.index, position) if key is not None)


def keys_of(record: Record) -> Sequence[Any]:
    """Returns the documents' keys, or their positions if they have none."""
    return record.doc_keys or range(record.size)
