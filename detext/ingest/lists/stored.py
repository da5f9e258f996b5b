"""Reads a whole input as `Lists`, which are mapped from disk, and keeps them for later runs."""

import dataclasses
import hashlib
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from detext import storage
from detext.args.flag import InMemory, flags_of
from detext.args.groups import InputArgs
from detext.console import log
from detext.data.column_store import ColumnStore, Layout, read_columns, release_pages
from detext.data.lists import Lists
from detext.data.packed import Packed, integers
from detext.data.table import Table, taken
from detext.ingest.inputs.input import Input
from detext.ingest.lists.assembly import read_chunks
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.shards import cache
from detext.spec.schema import Schema

_REMEMBERED_ROWS = 1_000_000  # A row that recurs after so many others is stored again, which costs only time.
_HASHED_AT_ONCE = 1 << 18
_TABLES = ("queries", "documents")


def read_lists(data: Input, schema: Schema, folder: str) -> tuple[Lists, DataCounts]:
    """Returns the checked lists of `data`, whose files go into the empty `folder`, and their counts."""
    key = _cache_key(data, schema)
    if facts := key and cache.fetch(key, folder):
        log.info(f"{data.origin} is unchanged, so its earlier conversion is used.")
        counts, layout = DataCounts(schema, **facts["counts"]), facts["layout"]
        for warning in facts["warnings"]:
            data.reading().warn(warning)
    else:
        counts = DataCounts(schema)
        with storage.explained("write converted data in", folder):
            layout = _write(read_chunks(data, schema), counts, folder)
        if key and key == _cache_key(data, schema):  # The files did not change meanwhile.
            facts = {"counts": counts.counts(), "layout": layout, "warnings": sorted(data.warned)}
            cache.keep(key, folder, facts)
    return _lists(read_columns(folder, layout), {}), counts


def _cache_key(data: Input, schema: Schema) -> str:
    """Returns a hash of all that the lists depend on; "" for a table in memory, which is not cached."""
    files = data.files + data.side_files()
    flags = {
        name: getattr(data.args, name) for name in [*flags_of(InputArgs), "first_feature", "all_columns"]
    }
    if not data.files or any(isinstance(value, InMemory) for value in flags.values()):
        return ""
    paths = [file.path for file in files]  # Paths show in warnings, and hold Spark's partition columns.
    fields = list(DataCounts(schema).counts())  # An entry stores these, so a rename must change the key.
    recipe = ["lists", paths, dataclasses.asdict(schema), flags, fields, data.purpose.name]
    return cache.key_of(cache.digest(files), *recipe)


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


def _write(chunks: Iterable[Lists], counts: DataCounts, folder: str) -> Layout:
    """Stores the lists, and adds them to `counts`. A column that a chunk lacks is blank there."""
    store = ColumnStore(folder)
    queries, documents = (_TableWriter(store, name) for name in _TABLES)
    for chunk in chunks:
        document_rows = documents.add(chunk.documents, chunk.document_rows.values)
        store.append("rows/queries", queries.add(chunk.queries, chunk.query_rows))
        store.append("rows/documents", chunk.document_rows.with_values(document_rows))
        for part, columns in _parts(chunk).items():
            for name, column in columns.items():
                store.append(f"{part}/{name}", column, _length(part, counts))
        counts.add_lists(chunk)
        release_pages()
    for name in store.names():
        store.pad(name, _length(name.partition("/")[0], counts))
    return store.write()


def _parts(lists: Lists) -> dict[str, dict[str, Any]]:
    """Returns the columns that are in neither table."""
    missed = {} if lists.unretrieved is None else {"": lists.unretrieved}
    return {"pairs": lists.of_pairs, "sparse": lists.sparse, "lists": lists.of_lists, "unretrieved": missed}


def _length(part: str, counts: DataCounts) -> int:
    return counts.documents * (part in ("pairs", "sparse")) + counts.records * (
        part in ("lists", "unretrieved")
    )


def _lists(columns: dict[str, Any], shared: Mapping[str, Table]) -> Lists:
    def part(prefix: str) -> dict[str, Any]:
        named = ((name.partition("/"), column) for name, column in columns.items())
        return {name: column for (own, _, name), column in named if own == prefix}

    def table(name: str) -> Table:
        strings, numbers = part(f"{name} strings"), part(f"{name} numbers")
        return shared.get(name) or Table(
            max(map(len, (strings | numbers).values()), default=1), strings, numbers
        )

    query_rows, document_rows = (part("rows")[name] for name in _TABLES)
    return Lists(
        table("queries"),
        table("documents"),
        query_rows,
        document_rows,
        part("pairs"),
        part("lists"),
        part("sparse"),
        part("unretrieved").get(""),
    )


def fingerprint(lists: Lists) -> str:
    """Returns a hash of the lists' values, whatever format, side tables or row numbers they came with."""
    hashes: dict[str, Any] = {}
    step = max(1, _HASHED_AT_ONCE * len(lists) // lists.size)
    for start in range(0, len(lists), step):
        for name, values in _values(lists.take(np.arange(start, min(start + step, len(lists))))):
            values = np.where(values == values, values, np.nan) if values.dtype.kind == "f" else values
            hashes.setdefault(name, hashlib.sha256()).update(values.tobytes())
        release_pages()
    return hashlib.sha256(
        repr([(name, hashes[name].digest()) for name in sorted(hashes)]).encode()
    ).hexdigest()


def _values(lists: Lists) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each column as numbers, with a checksum for each string."""
    yield "sizes", lists.sizes
    for table, rows in ((lists.queries, lists.query_rows), (lists.documents, lists.document_rows.values)):
        used, places = np.unique(rows, return_inverse=True)
        yield from ((name, _checksums(taken(column, used))[places]) for name, column in table.strings.items())
        yield from ((name, lists.column(name)) for name in table.numbers)
    for part, columns in _parts(lists).items():
        for name, column in columns.items():
            if isinstance(column, Packed):
                yield from ((f"{part} {name} sizes", column.lengths), (f"{part} {name}", column.values))
            elif name not in lists.queries.strings:
                yield name, column if isinstance(column, np.ndarray) else _checksums(column)


def _checksums(strings: Any) -> np.ndarray:
    return integers(map(zlib.crc32, strings.to_pylist()))
