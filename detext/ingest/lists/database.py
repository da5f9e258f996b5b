"""A DuckDB database in a scratch folder, which works in bounded memory and spills to disk."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from detext import cores, storage
from detext.errors import DetextError

_SETTINGS: dict[str, Any] = {
    "memory_limit": "600MB",
    "threads": min(2, cores.usable()),
    "autoinstall_known_extensions": False,
}


class Database(NamedTuple):
    """A connection, and the folder that holds its files."""

    engine: Any
    folder: str

    def stage(self, name: str, tables: Iterable[pa.Table]) -> bool:
        """Writes the tables to one Parquet file as the view `name`, and returns whether there were any."""
        path, remaining = os.path.join(self.folder, f"{name}.parquet"), iter(tables)
        if (table := next(remaining, None)) is None:
            return False
        with (
            pq.ParquetWriter(path, table.schema, use_dictionary=False, write_statistics=False) as writer,
            ThreadPoolExecutor(1) as thread,
        ):
            while table is not None:  # One is written while the next is read.
                writing, table = thread.submit(writer.write_table, table), next(remaining, None)
                writing.result()
        self.engine.read_parquet(path).create_view(name)
        return True


@contextlib.contextmanager
def database(work: str) -> Iterator[Database]:
    """Yields an empty database. `work`, such as "group", says in errors what it was for."""
    import duckdb  # Slow to import, and data that comes as lists never needs it.

    with storage.explained(f"{work} rows in", tempfile.gettempdir()), storage.scratch_folder() as folder:
        try:
            with duckdb.connect(os.path.join(folder, "work.duckdb"), config=_SETTINGS) as engine:
                engine.execute("SET enable_progress_bar = false")
                yield Database(engine, folder)
        except duckdb.Error as error:
            remedy = "Make room there, or set TMPDIR."
            raise DetextError(f"Cannot {work} the rows in {folder}: {error}. {remedy}") from error
