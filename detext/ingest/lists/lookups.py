"""Looks keys up in a catalogue or a file of queries. DuckDB joins, so either side may exceed the memory."""

import itertools
import operator
import pickle
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from detext.errors import DetextError, brief
from detext.features.queries import query_key
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.inputs.side_tables import SideTable
from detext.ingest.lists.database import Database
from detext.ingest.records import cells
from detext.ingest.records.keys import Spelling, key_of

_CHUNK_ROWS = 1024
# DuckDB holds the table on the right in memory, and would otherwise choose by a guess.
_JOIN = "SELECT batch, form, key, content FROM side JOIN wanted USING (form) ORDER BY batch, number"
_AS_WRITTEN = "SET disabled_optimizers = 'join_order, build_side_probe_side'"

Find = Callable[[str], Row | None]  # Gives the row for a `key_of`.


class Lookup:
    """A side table, staged on disk by its keys."""

    def __init__(
        self, side: SideTable, key: str, database: Database, reading: ReadContext, are_queries: bool
    ) -> None:
        """`key` is the name that the lists have for the keys. With `are_queries`, those are texts."""
        self.side, self.key, self._database, self._reading = side, key, database, reading
        self._spelling, self._are_queries = Spelling(), are_queries
        self.columns: dict[str, None] = {}
        self._own_key = side.key_for(key)
        if not database.stage("side", self._tables(side.rows(reading))):
            raise DetextError(f"{side.origin} has no good row. Mend it.")

    def find(self, batches: Iterable[set[str]]) -> Iterator[Find]:
        """Yields the rows for each batch of keys. All the batches are read before the first is answered."""
        waiting: list[int] = []

        def tables() -> Iterator[pa.Table]:
            for number, keys in enumerate(batches):
                waiting.append(number)
                forms = pa.array(set(map(self._form, keys)), pa.string())
                yield pa.table({"batch": pa.array([number] * len(forms), pa.int64()), "form": forms})

        if not self._database.stage("wanted", tables()):
            return
        chunks = self._database.engine.execute(_AS_WRITTEN).sql(_JOIN).to_arrow_reader(_CHUNK_ROWS)
        rows = (row for chunk in chunks for row in zip(*chunk.to_pydict().values(), strict=True))
        groups = itertools.groupby(rows, operator.itemgetter(0))
        current, group = next(groups, (None, ()))
        for number in waiting:
            yield self._found(group if number == current else ())
            if number == current:
                current, group = next(groups, (None, ()))

    def _form(self, key: str) -> str:
        return query_key(key) if self._are_queries else self._spelling.of(key)

    def _found(self, rows: Iterable[tuple[int, str, str, bytes]]) -> Find:
        """Indexes the rows. Where several spellings of one query have rows, each finds only its own."""
        found: dict[str, Row] = {}
        by_form: dict[str, Row | None] = {}
        for _, form, key, content in rows:
            row = Row(*pickle.loads(content))  # As `_tables` wrote it, in this process.
            earlier = found.setdefault(key, row)
            if earlier is row:
                by_form[form] = None if form in by_form else row
            elif self._content(earlier) != self._content(row):
                problem = f"{earlier.where} has the key {brief(key)} too, with other values. Remove one."
                self._reading.reject(row.error(self._own_key, problem))
        return lambda key: found.get(key) or by_form.get(self._form(key))

    def _content(self, row: Row) -> dict[str, str]:
        return {name: repr(value) for name, value in row.values.items() if name != self._own_key}

    def _tables(self, rows: Iterator[Row]) -> Iterator[pa.Table]:
        numbered = enumerate(rows)
        while chunk := list(itertools.islice(numbered, _CHUNK_ROWS)):
            staged = []
            for number, row in chunk:
                try:
                    key = key_of(cells.key(row, self._own_key, cells.single(row, self._own_key)))
                except DetextError as error:
                    self._reading.reject(error)
                    continue
                self.columns.update(dict.fromkeys(row.values))
                if key:
                    self._spelling.add(key)
                    staged.append((number, self._form(key), key, pickle.dumps(tuple(row))))
            if staged:
                yield pa.table(list(zip(*staged, strict=True)), names=["number", "form", "key", "content"])
