"""Makes lists of a table that has one row for each query and document, in any order."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detext.errors import DetextError, brief
from detext.ingest.formats.block import Block
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_LIST_SIZE, Row, too_long
from detext.ingest.lists import grouping
from detext.ingest.lists.repeats import Repeats
from detext.ingest.lists.staging import Staging, canonical_keys, unpacked
from detext.ingest.records import cells
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.record import Record
from detext.spec.schema import PADDING


class LongRows:
    """A grouper that turns rows of one document each into checked lists, by their uid or query."""

    def __init__(
        self, reader: RecordReader, reading: ReadContext, first: list[Row], repeats: Repeats | None
    ) -> None:
        """The `first` rows show which key columns the table has."""
        self._reader, self._reading, self._repeats = reader, reading, repeats
        self._staging = Staging(reader, reading, first)
        self._uid, self._of_list = self._staging.uid, self._staging.of_list
        self._has_merged = False

    def records(self, rows: Iterable[Block | Row]) -> Iterator[Record]:
        """Yields one record for each list, in the order of the lists' first rows."""
        try:
            for table, bounds in grouping.grouped(self._staging.tables(rows), MAX_LIST_SIZE):
                yield from self._lists(table, bounds)
        except grouping.TooLarge as error:
            raise too_long(f"{self._staging.origins[error.args[0]]} {error.args[1]}") from None

    def _lists(self, table: pa.Table, bounds: list[int]) -> Iterator[Record]:
        """Yields the table's lists. It looks at their rows only where a check by columns raises doubts."""
        staging = self._staging
        columns = {name: table[staged].combine_chunks() for name, staged in staging.texts.items()}
        varying = _varying([columns[name] for name in (self._uid, *self._of_list) if name], bounds)
        numbers = self._numbers(table)
        repeating = self._repeating(numbers[self._reader.schema.label], columns, bounds)
        times = _items(columns[staging.time]) if staging.time else []
        for number, record in enumerate(self._cut(table, numbers, columns, bounds)):
            start, end = bounds[number : number + 2]
            try:
                if number in varying:
                    rows = table.slice(start, end - start)
                    texts = {name: _items(rows[staged]) for name, staged in staging.texts.items()}
                    if self._uid and self._holds_several_lists(texts, rows):
                        yield from self._lists(*_by_spelling(rows, texts[self._uid]))
                        continue
                    for name in self._of_list:
                        self._check_is_constant(name, texts[name], rows)
                if times:
                    values = {staging.time: list(set(times[start:end]))}
                    record.notes |= self._reader.time(self._row(table, start)._replace(values=values))
                if staging.notes or staging.settings or self._reader.schema.weight:
                    self._finish(record, table, start)
            except DetextError as error:
                self._reading.reject(error, record.size)
                continue
            if self._repeats and number in repeating:
                self._repeats.add(record, functools.partial(self._where, table, start))
            yield record

    def _cut(
        self, table: pa.Table, numbers: dict[str, np.ndarray], texts: dict[str, pa.Array], bounds: list[int]
    ) -> Iterator[Record]:
        """Cuts each column into lists, and yields those as records."""
        staging, schema, firsts = self._staging, self._reader.schema, bounds[:-1]
        spans = list(map(slice, firsts, bounds[1:]))

        def cut(values: Any) -> Iterator[Any]:
            return map(values.__getitem__, spans)

        columns: dict[str, Iterable[Any]] = {
            name: map(np.ndarray.ravel, cut(values)) for name, values in numbers.items()
        }
        columns |= {name: cut(_items(texts[name])) for name in schema.doc_strings}
        columns |= {name: ([one] for one in _items(texts[name].take(firsts))) for name in self._of_list}
        for name in schema.all_sparse:
            parts = zip(*map(unpacked, cut(_items(texts[name]))), strict=True)
            columns.update(zip(schema.sparse_keys(name), parts, strict=True))
        key, none = self._uid or staging.query, [None] * len(spans)
        uids = self._restored(key, texts[key].take(firsts)) if key else none
        docs = cut(self._restored(staging.doc_key, texts[staging.doc_key])) if staging.doc_key else none
        for uid, keys, rows, *own in zip(
            uids, docs, cut(_items(table["row"])), *columns.values(), strict=True
        ):
            yield Record(len(rows), dict(zip(columns, own, strict=True)), {}, uid, keys, rows)

    def _repeating(self, labels: np.ndarray, texts: dict[str, pa.Array], bounds: list[int]) -> set[int]:
        """Returns the lists that `Repeats` has to see: those with a key twice, and one with graded labels."""
        staging = self._staging
        if not (self._repeats and staging.doc_key):
            return set()
        owners = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        keys = canonical_keys(texts[staging.doc_key].cast(pa.string())).dictionary_encode().indices.to_numpy()
        pairs = np.sort(owners << 32 | keys)
        graded = owners[~np.isin(labels.ravel(), (0, 1, PADDING))][:1]
        return {*(pairs[1:][np.diff(pairs) == 0] >> 32).tolist(), *graded.tolist()}

    def _numbers(self, table: pa.Table) -> dict[str, np.ndarray]:
        """Returns each numeric column, [rows, width]."""
        packed = table["floats"].combine_chunks()
        content = pc.binary_join(pa.ListArray.from_arrays([0, len(table)], packed.cast(pa.binary())), b"")[0]
        matrix = np.frombuffer(content.as_buffer(), np.uint8).reshape(len(table), -1)
        return {name: matrix[:, at].copy().view(dtype) for name, (at, dtype) in self._staging.floats.items()}

    def _holds_several_lists(self, texts: dict[str, list[bytes]], rows: pa.Table) -> bool:
        """Whether the rows spell their uid in several ways, as 1 and 1.0, and differ in their query too.

        If nothing but the spelling differs they are one list, with a warning where one file has both.
        """
        uids = texts[self._uid]
        if uids.count(uids[0]) == len(uids):
            return False
        if any(len(set(_canonical(texts[name]))) > 1 for name in self._of_list):
            return True
        first_of: dict[int, int] = {}
        for doc, origin in enumerate([] if self._has_merged else _items(rows["origin"])):
            if uids[first := first_of.setdefault(origin, doc)] != uids[doc]:
                self._has_merged = True
                self._reading.warn(
                    f"{self._row(rows, doc).where} has the {self._uid} {uids[doc].decode()!r}, and "
                    f"{self._row(rows, first).where} has {uids[first].decode()!r}. "
                    "Such keys make one list. If they are two, rename one."
                )
                break
        return False

    def _finish(self, record: Record, table: pa.Table, start: int) -> None:
        """Parses the record's weight and task, and moves the columns for reports to its notes."""
        schema, columns = self._reader.schema, record.columns
        for name in self._staging.notes:
            record.notes[name] = columns[name] if name in schema.inputs else columns.pop(name)
        if schema.weight or schema.task_id:
            settings = {name: columns[name][0].decode() for name in self._staging.settings}
            columns |= self._reader.settings(self._row(table, start)._replace(values=settings))

    def _restored(self, name: str, keys: pa.Array) -> list[Any]:
        """Returns a key column in its original type, int or str."""
        texts = _items(keys.cast(pa.string()))
        return list(map(int, texts)) if name in self._staging.whole_numbers else texts

    def _check_is_constant(self, name: str, values: list[bytes], rows: pa.Table) -> None:
        if len(set(forms := _canonical(values))) > 1:
            other = next(index for index, form in enumerate(forms) if form != forms[0])
            first, second = (brief(values[index].decode()) for index in (0, other))
            raise self._row(rows, other).error(
                name,
                f"it is {second}, and {first} in the same list at {self._row(rows, 0).where}. "
                "Make them equal, name the lists' key with --uid_column_name, or leave this column out.",
            )

    def _where(self, table: pa.Table, start: int, doc: int) -> str:
        return self._row(table, start + doc).where

    def _row(self, table: pa.Table, index: int) -> Row:
        return Row({}, self._staging.origins[table["origin"][index].as_py()], table["number"][index].as_py())


def _canonical(keys: list[bytes]) -> list[bytes]:
    forms = {key: cells.canonical_key(key.decode()).encode() for key in set(keys)}
    return list(map(forms.__getitem__, keys))


def _by_spelling(rows: pa.Table, uids: list[Any]) -> tuple[pa.Table, list[int]]:
    """Returns the rows grouped by their uids as written, and the bounds of the groups."""
    groups = [[row for row, uid in enumerate(uids) if uid == one] for one in dict.fromkeys(uids)]
    return rows.take([*itertools.chain(*groups)]), [0, *itertools.accumulate(map(len, groups))]


def _varying(columns: list[pa.Array], bounds: list[int]) -> set[int]:
    """Returns the lists whose rows do not all have the same value in each of the columns."""
    changes = [np.flatnonzero(pc.not_equal(one[1:], one[:-1])) + 1 for one in columns]
    within = np.setdiff1d(np.concatenate([bounds, *changes]), bounds)
    return set((np.searchsorted(bounds, within) - 1).tolist())


def _items(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    return column.to_numpy(zero_copy_only=False).tolist()
