"""Collects chunks of lists into one `Lists`, which may exceed the memory."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from detext.data.column_store import ColumnStore, Layout, read_columns
from detext.data.lists import Lists
from detext.data.packed import integers
from detext.data.table import Table

_REMEMBERED_ROWS = 1_000_000  # A row that recurs after so many others is stored again, which costs only time.


class ListStore:
    """A document or a query is stored once. A column that a chunk lacks is blank there."""

    def __init__(self, folder: str | None, documents: Table | None = None) -> None:
        """`documents` is the table that all the chunks share, if they do. It is not stored."""
        self._store, self._shared, self._lists, self._pairs = ColumnStore(folder), documents, 0, 0
        self._queries = _TableWriter(self._store, "queries")
        self._documents = _TableWriter(self._store, "documents")

    def add(self, chunk: Lists) -> None:
        rows = chunk.document_rows
        if chunk.documents is not self._shared:
            rows = rows.with_values(self._documents.add(chunk.documents, rows.values))
        self._store.append("rows/documents", rows)
        self._store.append("rows/queries", self._queries.add(chunk.queries, chunk.query_rows))
        for part, columns in _parts_of(chunk).items():
            for name, column in columns.items():
                self._store.append(f"{part}/{name}", column, self._length(part))
        self._lists, self._pairs = self._lists + len(chunk), self._pairs + chunk.size

    def write(self) -> Layout:
        """Writes the lists, and returns what `read_stored` needs."""
        return self._padded().write()

    def finish(self) -> Lists:
        return _lists(self._padded().finish(), self._shared)

    def _padded(self) -> ColumnStore:
        for name in self._store.names():
            self._store.pad(name, self._length(name.partition("/")[0]))
        return self._store

    def _length(self, part: str) -> int:
        """Returns the number of rows so far in the columns of a part. Others are never padded."""
        if part in ("pairs", "sparse"):
            return self._pairs
        return self._lists if part in ("lists", "unretrieved") else 0


def read_stored(folder: str, layout: Layout, documents: Table | None) -> Lists:
    """Returns the lists that a store has written, given the table that they share, if any."""
    return _lists(read_columns(folder, layout), documents)


def _parts_of(lists: Lists) -> dict[str, dict[str, Any]]:
    """Returns the columns that are in neither table."""
    missed = {} if lists.unretrieved is None else {"": lists.unretrieved}
    return {"pairs": lists.of_pairs, "sparse": lists.sparse, "lists": lists.of_lists, "unretrieved": missed}


def _lists(columns: dict[str, Any], documents: Table | None) -> Lists:
    def part(prefix: str) -> dict[str, Any]:
        named = ((name.partition("/"), column) for name, column in columns.items())
        return {name: column for (own, _, name), column in named if own == prefix}

    def table(name: str) -> Table:
        strings, numbers = part(f"{name} strings"), part(f"{name} numbers")
        return Table(max(map(len, (strings | numbers).values()), default=1), strings, numbers)

    tables = table("queries"), documents or table("documents")
    rows = columns["rows/queries"], columns["rows/documents"]
    return Lists(*tables, *rows, part("pairs"), part("lists"), part("sparse"), part("unretrieved").get(""))


class _TableWriter:
    """Appends to one table of a store the rows that it has not seen yet."""

    def __init__(self, store: ColumnStore, name: str) -> None:
        self._store, self._name, self._size = store, name, 0
        self._seen: dict[bytes, int] = {}

    def add(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """Returns the numbers that these `rows` of `table` have in the stored table."""
        used, places = np.unique(rows, return_inverse=True)
        table = table if len(used) == table.size else table.take(used)
        if len(self._seen) > _REMEMBERED_ROWS:
            self._seen.clear()
        seen, forgotten = self._seen, self._size - len(self._seen)
        numbers = integers(seen.setdefault(digest, forgotten + len(seen)) for digest in _digests(table))
        distinct, firsts = np.unique(numbers, return_index=True)
        new = table.take(firsts[distinct >= self._size])
        for kind in ("strings", "numbers"):
            for name, column in getattr(new, kind).items():
                self._store.append(f"{self._name} {kind}/{name}", column)
        self._size += new.size
        return numbers[places]


def _digests(table: Table) -> Iterator[bytes]:
    columns: list[Iterable[bytes]] = [[b""] * table.size]
    columns += [column.to_pylist() for column in table.strings.values()]
    columns += [map(np.ndarray.tobytes, column) for column in table.numbers.values()]
    rows = map(b"\xff".join, zip(*columns, strict=True))  # No UTF-8 text has that byte.
    return (hashlib.blake2b(row, digest_size=16).digest() for row in rows)
