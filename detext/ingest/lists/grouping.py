"""Brings rows with equal keys together, in bounded memory: DuckDB sorts them, and spills to disk."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from detext.ingest.lists.database import database

_BATCH_ROWS = 8192
_GROUPS = "CREATE TABLE groups AS SELECT key, min(row) AS first, count(*) AS size FROM staged GROUP BY key"
_LARGEST = (
    "SELECT origin, number, size FROM staged JOIN (FROM groups ORDER BY size DESC LIMIT 1) ON row = first"
)
_SORTED = "SELECT staged.* EXCLUDE key, size FROM staged JOIN groups USING (key) ORDER BY first, row"


class TooLarge(Exception):
    """The error for a group with too many rows. Its `args` are its first row's `origin` and `number`."""


def grouped(tables: Iterable[pa.Table], limit: int) -> Iterator[tuple[pa.Table, list[int]]]:
    """Yields (table, bounds) for tables of whole groups. Group i is the rows bounds[i]:bounds[i + 1].

    `tables` have the columns `key`, `row` (ascending), `origin` and `number`. Groups come in the order
    of their first rows, and keep the order of their rows.
    """
    with database("group") as work:
        if not work.stage("staged", tables):
            return
        [(origin, number, size)] = work.engine.execute(_GROUPS).execute(_LARGEST).fetchall()
        if size > limit:
            raise TooLarge(origin, number)
        yield from _whole_groups(work.engine.sql(_SORTED).to_arrow_reader(_BATCH_ROWS))


def _whole_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[pa.Table, list[int]]]:
    """Cuts the sorted batches anew at group boundaries, and yields each table with its groups' bounds."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        table = pa.Table.from_batches([*held, batch])
        sizes, bounds = np.asarray(table["size"]).tolist(), [0]
        while bounds[-1] < len(sizes) and bounds[-1] + sizes[bounds[-1]] <= len(sizes):
            bounds.append(bounds[-1] + sizes[bounds[-1]])
        if bounds[-1]:
            yield table.slice(0, bounds[-1]).combine_chunks(), bounds
        held = table.slice(bounds[-1]).to_batches()
