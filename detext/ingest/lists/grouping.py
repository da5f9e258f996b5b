"""Brings rows with equal keys together. DuckDB sorts what may exceed the memory, and spills to disk."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from detext import cores, storage
from detext.data.packed import splits_of
from detext.errors import DetextError

_HELD_BYTES = 256 << 20
_CHUNK_ROWS, _CHUNK_BYTES = 1 << 17, 32 << 20
_SETTINGS: dict[str, Any] = {
    "memory_limit": "600MB",
    "threads": min(2, cores.usable()),
    "autoinstall_known_extensions": False,
}
_GROUPS = "CREATE TABLE groups AS SELECT key, min(row) AS first, count(*) AS size FROM staged GROUP BY key"
_LARGEST = "SELECT place, size FROM staged JOIN (FROM groups ORDER BY size DESC LIMIT 1) ON row = first"
_SORTED = "SELECT staged.* EXCLUDE key, first FROM staged JOIN groups USING (key) ORDER BY first, row"

Groups = Iterator[tuple[pa.Table, np.ndarray]]  # Tables of whole groups, each with the groups' splits.


class TooLarge(Exception):
    """The error for a group with too many rows. Its argument is its first row's `place`."""


def grouped(tables: Iterator[pa.Table], limit: int) -> Groups:
    """Yields the groups in the order of their first rows. Within a group, the rows keep their order.

    `tables` have the columns `key`, `row` (ascending) and `place`. A group may have `limit` rows.
    """
    held, rows, size = [], 0, 0
    for table in tables:
        held.append(table)
        rows, size = rows + len(table), size + table.nbytes
        if size > _HELD_BYTES:
            break
    if rows:
        step = max(1, min(_CHUNK_ROWS, _CHUNK_BYTES * rows // size))
        released = (held.pop(0) for _ in range(len(held)))
        sort = _on_disk if size > _HELD_BYTES else _in_memory
        yield from sort(itertools.chain(released, tables), limit, step)


def _in_memory(tables: Iterable[pa.Table], limit: int, step: int) -> Groups:
    table = pa.concat_tables(tables)
    groups = np.concatenate([chunk.indices for chunk in table["key"].dictionary_encode().chunks])
    order, splits = groups.argsort(kind="stable"), splits_of(sizes := np.bincount(groups))
    if sizes.max() > limit:
        raise TooLarge(table["place"][order[splits[sizes.argmax()]]].as_py())
    table = table.drop_columns("key")
    for index, name in enumerate(table.column_names):  # One at a time, so that only one is ever held twice.
        table = table.set_column(index, name, table[name].combine_chunks())
    cuts = np.unique([*splits.searchsorted(np.arange(0, len(table), step)), len(sizes)])
    for first, end in itertools.pairwise(cuts):
        yield table.take(order[splits[first] : splits[end]]), splits[first : end + 1] - splits[first]


def _on_disk(tables: Iterator[pa.Table], limit: int, step: int) -> Groups:
    import duckdb  # Slow to import.

    with storage.explained("group rows in", tempfile.gettempdir()), storage.scratch_folder() as folder:
        _write(tables, path := os.path.join(folder, "staged.parquet"))
        try:
            with duckdb.connect(os.path.join(folder, "work.duckdb"), config=_SETTINGS) as engine:
                engine.execute("SET enable_progress_bar = false").read_parquet(path).create_view("staged")
                [(place, size)] = engine.execute(_GROUPS).execute(_LARGEST).fetchall()
                if size > limit:
                    raise TooLarge(place)
                yield from _whole_groups(engine.sql(_SORTED).to_arrow_reader(step))
        except duckdb.Error as error:
            remedy = "Make room there, or set TMPDIR."
            raise DetextError(f"Cannot group the rows in {folder}: {error}. {remedy}") from error


def _write(tables: Iterator[pa.Table], path: str) -> None:
    import pyarrow.parquet as pq

    table = next(tables)
    with (
        pq.ParquetWriter(path, table.schema, use_dictionary=False, write_statistics=False) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        while table is not None:  # One is written while the next is read.
            writing, table = thread.submit(writer.write_table, table), next(tables, None)
            writing.result()


def _whole_groups(batches: Iterable[pa.RecordBatch]) -> Groups:
    """Cuts the sorted batches anew. The last group of each waits, since the next batch may continue it."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        table = pa.Table.from_batches([*held, batch])
        starts = np.flatnonzero(np.diff(table["first"], prepend=-1))
        if starts[-1]:
            yield table.slice(0, starts[-1]), starts
        held = table.slice(starts[-1]).to_batches()
    yield (table := pa.Table.from_batches(held)), np.array([0, len(table)])
