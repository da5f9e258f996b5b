"""Lists to rank, as row numbers in a table of queries and a table of documents.

In the shapes, L lists have N documents in all. A classifier's example is a list of one document.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from detext.data.packed import Packed, splits_of
from detext.data.table import Table, joined_columns, taken
from detext.spec.schema import PADDING, Schema

# The names of the keys, as text: a list's in `of_lists`, and a document's in `of_pairs` or in its table.
LIST_KEY, DOCUMENT_KEY = "<list key>", "<document key>"
_LARGEST = float(np.finfo(np.float32).max)


class Sparse(NamedTuple):
    """The K entries of one sparse column."""

    docs: np.ndarray  # [K]: the document's index, below N.
    features: np.ndarray  # [K] int64
    values: np.ndarray  # [K] float32


SPARSE_ENTRY = np.dtype([("feature", np.int64), ("value", np.float32)])


@dataclasses.dataclass(frozen=True, eq=False)
class Lists:
    """A data set, a batch or a request. Its parts share its tables, and so all that is known of those.

    Strings are Arrow's large_binary, with b"" where a list has none, and numbers are NumPy's.
    """

    queries: Table  # The text and id columns that a list has once: the query's and the user's.
    documents: Table  # The documents' text and id columns, and any dense ones that a catalogue gave.
    query_rows: np.ndarray  # [L]
    document_rows: Packed  # [N], in L sequences.
    # The label [N], or [N, classes] for multilabel; dense columns [N, width] that the table lacks;
    # the auxiliary columns and the baseline, [N] each.
    of_pairs: dict[str, Any] = dataclasses.field(default_factory=dict)
    # [L] each: the weight, the task, the time (float64, NaN if unknown), slices, MINED and UNREAD_QUERY.
    of_lists: dict[str, Any] = dataclasses.field(default_factory=dict)
    sparse: dict[str, Packed] = dataclasses.field(default_factory=dict)  # N sequences of SPARSE_ENTRY.
    unretrieved: Packed | None = None  # L sequences: the labels of relevant documents that a run missed.

    @classmethod
    def concat(cls, parts: Sequence["Lists"]) -> "Lists":
        """Returns the lists of all the parts, with the columns that all have. A shared table stays."""
        if len(parts) == 1:
            return parts[0]
        queries, query_rows = _stacked([(one.queries, one.query_rows) for one in parts])
        documents, document_rows = _stacked([(one.documents, one.document_rows.values) for one in parts])
        none = [Packed(np.zeros(0, np.float32), np.zeros(len(one) + 1, np.int64)) for one in parts]
        unretrieved = Packed.concat(
            [one.unretrieved or empty for one, empty in zip(parts, none, strict=True)]
        )
        return cls(
            queries,
            documents,
            query_rows,
            Packed(document_rows, splits_of(np.concatenate([one.sizes for one in parts]))),
            joined_columns([one.of_pairs for one in parts]),
            joined_columns([one.of_lists for one in parts]),
            {name: Packed.concat([one.sparse[name] for one in parts]) for name in parts[0].sparse},
            unretrieved if len(unretrieved.values) else None,
        )

    def __len__(self) -> int:
        return len(self.query_rows)

    @property
    def size(self) -> int:
        """The number of documents, N."""
        return len(self.document_rows.values)

    @property
    def sizes(self) -> np.ndarray:
        """The number of documents in each list, [L]."""
        return self.document_rows.lengths

    @property
    def owners(self) -> np.ndarray:
        """The list of each document, [N]."""
        return self.document_rows.rows

    @property
    def places(self) -> np.ndarray:
        """Each document's place in its list, from 0: [N]."""
        return self.document_rows.places

    @property
    def has_document_keys(self) -> bool:
        return DOCUMENT_KEY in self.of_pairs or DOCUMENT_KEY in self.documents.strings

    def column(self, name: str) -> Any:
        """Returns a column with a value for each document, [N, ...], wherever it is stored."""
        if name in self.of_pairs:
            return self.of_pairs[name]
        for table in (self.documents.numbers, self.documents.strings):
            if name in table:
                return taken(table[name], self.document_rows.values)
        return taken((self.queries.numbers | self.queries.strings)[name], self.query_rows[self.owners])

    def list_column(self, name: str) -> Any:
        """Returns a column with a value for each list, [L], wherever it is stored."""
        if name in self.queries.strings:
            return taken(self.queries.strings[name], self.query_rows)
        return self.of_lists[name]

    def rows_of(self, name: str) -> tuple[Table, np.ndarray]:
        """Returns the table of a text or id column, and the rows that the lists or their documents have."""
        if name in self.documents.strings:
            return self.documents, self.document_rows.values
        return self.queries, self.query_rows

    def dense(self, schema: Schema) -> np.ndarray:
        """Returns the dense columns side by side, float64 [N, features], with NaN for a missing value."""
        return np.hstack([np.zeros((self.size, 0)), *(self.numbers(name, schema) for name in schema.dense)])

    def numbers(self, name: str, schema: Schema) -> np.ndarray:
        """Returns one dense column as the model reads it, float64 [N, width]."""
        values: np.ndarray = self.column(name)  # The other of two passes may read the column in full.
        if name not in schema.precise and values.dtype != np.float32:
            values = as_float32(values)
        return values.astype(np.float64, copy=False)

    def entries(self, name: str) -> Sparse:
        """Returns a sparse column."""
        column = self.sparse[name]
        features, values = (np.ascontiguousarray(column.values[part]) for part in ("feature", "value"))
        return Sparse(column.rows, features, values)

    def tasks(self, schema: Schema) -> np.ndarray:
        """Returns each list's task id, int64 [L]."""
        return self.of_lists[schema.task_id] if schema.task_id else np.zeros(len(self), np.int64)

    def weights(self, schema: Schema) -> np.ndarray:
        """Returns each list's weight, float32 [L]."""
        return self.of_lists[schema.weight] if schema.weight else np.ones(len(self), np.float32)

    def auxiliary(self, schema: Schema) -> dict[str, np.ndarray]:
        """Returns the positions, propensities and teacher's scores that there are, [N] each, by role."""
        return {role: self.of_pairs[name] for role, name in schema.auxiliary_roles.items()}

    def text_bytes(self) -> np.ndarray:
        """Returns the bytes in each list's strings, [L]. Its query's count once for each document."""
        totals = splits_of(self.documents.row_bytes[self.document_rows.values])
        of_queries = self.queries.row_bytes[self.query_rows]
        return np.diff(totals[self.document_rows.splits]) + of_queries * self.sizes

    def pairs_of(self, lists: np.ndarray) -> Packed:
        """Returns the indices, below N, of the documents of these lists."""
        splits = self.document_rows.splits
        own = splits_of(splits[lists + 1] - splits[lists])
        return Packed(np.arange(own[-1]) + (splits[lists] - own[:-1]).repeat(np.diff(own)), own)

    def take(self, lists: np.ndarray, pairs: Packed | None = None) -> "Lists":
        """Returns the lists with these indices. `pairs` has each one's documents, if not its own."""
        pairs = self.pairs_of(lists) if pairs is None else pairs
        return Lists(
            self.queries,
            self.documents,
            self.query_rows[lists],
            pairs.with_values(self.document_rows.values[pairs.values]),
            {name: taken(column, pairs.values) for name, column in self.of_pairs.items()},
            {name: taken(column, lists) for name, column in self.of_lists.items()},
            {name: column.take(pairs.values) for name, column in self.sparse.items()},
            None if self.unretrieved is None else self.unretrieved.take(lists),
        )

    def batches(self, size: int) -> Iterator["Lists"]:
        """Yields the lists in order, `size` at a time."""
        for start in range(0, len(self), size):
            yield self.take(np.arange(start, min(start + size, len(self))))

    def where(self, is_kept: np.ndarray) -> "Lists":
        """Returns the lists with only the documents for which `is_kept` [N] holds. Empty lists go."""
        if is_kept.all():
            return self
        pairs = self.document_rows.with_values(np.arange(self.size)).where(is_kept)
        lists = np.flatnonzero(pairs.lengths)
        return self.take(lists, pairs.take(lists))

    def without_padding(self, schema: Schema) -> "Lists":
        return self.where(self.of_pairs[schema.label] != PADDING) if schema.ranks else self

    def compacted(self) -> "Lists":
        """Returns the same lists on new tables, which have only the rows that they use."""
        queries, query_rows = np.unique(self.query_rows, return_inverse=True)
        documents, document_rows = np.unique(self.document_rows.values, return_inverse=True)
        return dataclasses.replace(
            self,
            queries=self.queries.take(queries),
            documents=self.documents.take(documents),
            query_rows=query_rows,
            document_rows=self.document_rows.with_values(document_rows),
        )


def as_float32(values: np.ndarray) -> np.ndarray:
    """Rounds to float32. What is too large for it, such as a stand-in for "unknown", stays finite."""
    return np.minimum(np.maximum(values, -_LARGEST), _LARGEST).astype(np.float32)


def _stacked(parts: list[tuple[Table, np.ndarray]]) -> tuple[Table, np.ndarray]:
    """Returns one table for several, each given with some of its rows, and those rows' numbers in it."""
    if all(table is parts[0][0] for table, _ in parts):
        return parts[0][0], np.concatenate([rows for _, rows in parts])
    used = [np.unique(rows, return_inverse=True) for _, rows in parts]
    tables = [table.take(rows) for (table, _), (rows, _) in zip(parts, used, strict=True)]
    starts = splits_of(np.array([table.size for table in tables]))
    columns = joined_columns([one.strings for one in tables]), joined_columns([one.numbers for one in tables])
    rows = np.concatenate([start + places for start, (_, places) in zip(starts, used, strict=False)])
    return Table(int(starts[-1]), *columns), rows
