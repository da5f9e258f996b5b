"""Makes lists of a table that has one row for each query and document, in any order.

Rows are checked a few thousand at a time, as if they were one long list. Only if that fails are they
checked one by one, to name the line.
"""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from detext.errors import DetextError, brief
from detext.ingest.formats.reading import Reading
from detext.ingest.formats.row import MAX_LIST_SIZE, Row, too_long
from detext.ingest.lists import grouping
from detext.ingest.lists.repeats import Repeats
from detext.ingest.records import cells, sparse
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.record import Column, Record
from detext.spec.schema import UNREAD_QUERY

_CHUNK_ROWS, _CHUNK_BYTES = 4096, 32 << 20


class LongRows:
    """A grouper that turns rows of one document each into checked lists, by their uid or query."""

    def __init__(
        self, reader: RecordReader, reading: Reading, first: list[Row], repeats: Repeats | None
    ) -> None:
        """The `first` rows show which key columns the table has."""
        self._reader, self._reading, schema = reader, reading, reader.schema
        self._repeats = repeats
        present = {name for row in first for name in row.values}
        self._uid = next((name for name in (schema.uid, "uid") if name in present), "")
        self._doc_key = next((name for name in (schema.doc_key, "doc_id") if name in present), "")
        self._query = next((name for name in (schema.query, UNREAD_QUERY) if name in present), "")
        self._settings = [name for name in (schema.weight * reader.is_labelled, schema.task_id) if name]
        self._required = [*schema.list_strings, *self._settings, *reader.required_of_documents()]
        unread = [UNREAD_QUERY] if self._query and not schema.query else []
        self._notes = list(dict.fromkeys(schema.notes + unread))
        keys = [name for name in (self._uid or self._query, self._doc_key) if name]
        self._of_list = list(dict.fromkeys([*schema.list_strings, *self._settings, *schema.slices, *unread]))
        self._strings = list(dict.fromkeys([*self._of_list, *keys]))
        self._names = list(dict.fromkeys([*self._strings, *self._required, *reader.optional_of_documents()]))
        self._whole_numbers = set(keys)  # The key columns that have held only integers so far.
        self._origins: list[str] = []
        self._floats: dict[str, tuple[slice, np.dtype]] = {}  # A column's bytes in the staged matrix.
        self._staged: list[str] = []  # The columns that are staged as bytes.
        self._counter = itertools.count()
        self._has_merged = False

    def records(self, rows: Iterable[Row]) -> Iterator[Record]:
        """Yields one record for each list, in the order of the lists' first rows."""
        try:
            for table, bounds in grouping.grouped(self._tables(rows), MAX_LIST_SIZE):
                yield from self._lists(table, bounds)
        except grouping.TooLarge as error:
            raise too_long(f"{self._origins[error.args[0]]} {error.args[1]}") from None

    def _tables(self, rows: Iterable[Row]) -> Iterator[pa.Table]:
        """Yields the checked rows in chunks, as the Arrow tables that `grouping` sorts."""
        size = 64
        for place, of_file in itertools.groupby(rows, operator.attrgetter("place")):
            self._origins.append(place)
            unseen = [name for name in self._required if name not in self._reader.schema.kinds]
            while chunk := list(itertools.islice(of_file, size)):
                # A row may leave a null out, but a whole file may not leave a column out.
                for name in unseen:
                    if not any(name in row.values for row in chunk):
                        cells.cell(chunk[0], name)
                unseen = []
                if table := self._checked(chunk, self._indices(chunk)):
                    size = max(1, min(_CHUNK_ROWS, _CHUNK_BYTES * len(table) // table.nbytes))
                    yield table

    def _indices(self, rows: list[Row]) -> list[int]:
        if rows[0].ordinal is None:
            return list(itertools.islice(self._counter, len(rows)))
        return [row.ordinal or 0 for row in rows]

    def _checked(self, rows: list[Row], indices: list[int]) -> pa.Table | None:
        """Returns the good rows as a table, or None. A chunk that fails is halved to find its bad rows."""
        try:
            return self._table(rows, indices)
        except DetextError as error:
            if len(rows) == 1:
                self._reading.reject(error)
                return None
        halves = (slice(len(rows) // 2), slice(len(rows) // 2, None))
        tables = [table for half in halves if (table := self._checked(rows[half], indices[half]))]
        return pa.concat_tables(tables) if tables else None

    def _table(self, rows: list[Row], indices: list[int]) -> pa.Table:
        schema, values = self._reader.schema, [row.values for row in rows]
        chunk = rows[0]._replace(values={name: [row.get(name) for row in values] for name in self._names})
        labels = self._reader.labels_of(chunk, len(rows))
        if len(labels) != len(rows):
            raise chunk.error(schema.label, "it has a list, and other rows have one label. Write all alike.")
        docs = {schema.label: labels} | self._reader.documents(chunk, len(rows))
        docs |= self._reader.baseline(chunk, len(rows))
        texts = {name: self._texts(chunk, name) for name in self._strings}
        texts |= {name: column for name, column in docs.items() if isinstance(column, list)}
        self._check_has_key(chunk, texts)
        for name in schema.all_sparse:
            texts[name] = [_packed(row, name, schema.all_sparse[name]) for row in rows]
        self._staged = list(texts)
        return pa.table(
            {
                "key": pa.array(self._keys(texts, indices), pa.binary()),
                "row": pa.array(indices, pa.int64()),
                "origin": np.full(len(rows), len(self._origins) - 1),
                "number": pa.array([row.number for row in rows], pa.int64()),
                "floats": self._matrix(docs, len(rows)),
                **{f"text{index}": pa.array(text, pa.binary()) for index, text in enumerate(texts.values())},
            }
        )

    def _texts(self, chunk: Row, name: str) -> list[bytes]:
        values = chunk.values[name]
        texts = self._reader.strings(chunk, name, values)
        if name == self._uid and not all(texts := list(map(bytes.strip, texts))):
            raise chunk.error(name, "it is empty. Give every row the key of its list.")
        if name in self._whole_numbers and not all(type(value) is int for value in values):
            self._whole_numbers.remove(name)
        return texts

    def _check_has_key(self, chunk: Row, texts: dict[str, list[bytes]]) -> None:
        """Raises if the query is the only key and a row lacks it.

        Merged spreadsheet cells leave a query only in its first row, and the other rows would all make one
        list.
        """
        is_only_key = not self._uid and set(self._reader.schema.list_strings) <= {self._query}
        if self._query and is_only_key and not all(texts[self._query]):
            remedy = "Write the query in every row, or name the lists' key with --uid_column_name."
            raise chunk.error(self._query, f"it is empty, so the row is in no list. {remedy}")

    def _keys(self, texts: dict[str, list[bytes]], indices: list[int]) -> list[bytes]:
        """Returns the key by which each row is grouped.

        It is the uid or else the query, with the user columns and the task. With neither, each row is a
        list of its own. What is no text is compared in its canonical form.
        """
        if self._uid:
            return _canonical(texts[self._uid])
        if not self._query:
            return [b"%d" % index for index in indices]
        schema = self._reader.schema
        parts = dict.fromkeys(filter(None, [self._query, *schema.list_strings, schema.task_id]))
        columns = (texts[name] if name in schema.text else _canonical(texts[name]) for name in parts)
        return [b"\xff".join(row) for row in zip(*columns, strict=True)]

    def _matrix(self, docs: dict[str, Column], count: int) -> pa.Array:
        """Packs each row's numeric columns into one binary value, and notes their places in `_floats`."""
        blocks = {name: one.reshape(count, -1) for name, one in docs.items() if not isinstance(one, list)}
        parts = [block.view(np.uint8) for block in blocks.values()]
        ends = list(itertools.accumulate((part.shape[1] for part in parts), initial=0))
        for (name, block), span in zip(blocks.items(), itertools.pairwise(ends), strict=True):
            self._floats[name] = slice(*span), block.dtype
        content = pa.py_buffer(np.hstack(parts).tobytes())
        return pa.Array.from_buffers(pa.binary(ends[-1]), count, [None, content])

    def _lists(self, table: pa.Table, bounds: list[int]) -> Iterator[Record]:
        schema = self._reader.schema
        texts = {name: _items(table[f"text{index}"]) for index, name in enumerate(self._staged)}
        matrix = np.frombuffer(b"".join(_items(table["floats"])), np.uint8).reshape(len(table), -1)
        floats = {name: matrix[:, place].copy().view(dtype) for name, (place, dtype) in self._floats.items()}
        uids, keys = (self._restored(texts, name) for name in (self._uid or self._query, self._doc_key))
        indices = _items(table["row"])
        for start, end in itertools.pairwise(bounds):
            if self._uid and self._holds_several_lists(texts, table, start, end):
                yield from self._lists(*_by_spelling(table.slice(start, end - start), uids[start:end]))
                continue
            columns: dict[str, Column] = {name: one[start:end].ravel() for name, one in floats.items()}
            for name in schema.doc_strings:
                columns[name] = texts[name][start:end]
            for name in self._of_list:
                columns[name] = texts[name][start : start + 1]
            for name in schema.all_sparse:
                columns.update(zip(schema.sparse_keys(name), _joined(texts[name][start:end]), strict=True))
            record = Record(end - start, columns, uid=uids and uids[start], doc_keys=keys and keys[start:end])
            record.rows = indices[start:end]
            try:
                for name in self._of_list:
                    self._check_is_constant(name, texts[name][start:end], table, start)
                record = self._finished(record, table, start)
            except DetextError as error:
                self._reading.reject(error, record.size)
                continue
            if self._repeats:
                self._repeats.add(record, functools.partial(self._where, table, start))
            yield record

    def _holds_several_lists(
        self, texts: dict[str, list[bytes]], table: pa.Table, start: int, end: int
    ) -> bool:
        """Whether the rows spell their uid in several ways, as 1 and 1.0, and differ in their query too.

        If nothing but the spelling differs they are one list, with a warning where one file has both.
        """
        uids = texts[self._uid][start:end]
        if uids.count(uids[0]) == len(uids):
            return False
        if any(len(set(_canonical(texts[name][start:end]))) > 1 for name in self._of_list):
            return True
        first_of: dict[int, int] = {}
        for doc, origin in enumerate([] if self._has_merged else _items(table["origin"][start:end])):
            if uids[first := first_of.setdefault(origin, doc)] != uids[doc]:
                self._has_merged = True
                self._reading.warn(
                    f"{self._where(table, start, doc)} has the {self._uid} {uids[doc].decode()!r}, and "
                    f"{self._where(table, start, first)} has {uids[first].decode()!r}. "
                    "Such keys make one list. If they are two, rename one."
                )
                break
        return False

    def _finished(self, record: Record, table: pa.Table, start: int) -> Record:
        """Returns the record with its weight and task parsed, and the columns for reports in its notes."""
        schema, columns = self._reader.schema, record.columns
        for name in self._notes:
            record.notes[name] = columns[name] if name in schema.inputs else columns.pop(name)
        if schema.weight or schema.task_id:
            settings = {name: columns[name][0].decode() for name in self._settings}
            columns |= self._reader.settings(self._row(table, start)._replace(values=settings))
        return record

    def _restored(self, texts: dict[str, list[bytes]], name: str) -> Any:
        """Returns a key column in its original type, int or str; None if the table has no such column."""
        return list(map(int if name in self._whole_numbers else bytes.decode, texts[name])) if name else None

    def _check_is_constant(self, name: str, values: list[bytes], table: pa.Table, start: int) -> None:
        if values.count(values[0]) < len(values) and len(set(forms := _canonical(values))) > 1:
            other = next(index for index, form in enumerate(forms) if form != forms[0])
            first, second = (brief(values[index].decode()) for index in (0, other))
            raise self._row(table, start + other).error(
                name,
                f"it is {second}, and {first} in the same list at {self._row(table, start).where}. "
                "Make them equal, name the lists' key with --uid_column_name, or leave this column out.",
            )

    def _where(self, table: pa.Table, start: int, doc: int) -> str:
        return self._row(table, start + doc).where

    def _row(self, table: pa.Table, index: int) -> Row:
        return Row({}, self._origins[table["origin"][index].as_py()], table["number"][index].as_py())


def _canonical(keys: list[bytes]) -> list[bytes]:
    forms = {key: cells.canonical_key(key.decode()).encode() for key in set(keys)}
    return list(map(forms.__getitem__, keys))


def _by_spelling(rows: pa.Table, uids: list[Any]) -> tuple[pa.Table, list[int]]:
    """Returns the rows grouped by their uids as written, and the bounds of the groups."""
    groups = [[row for row, uid in enumerate(uids) if uid == one] for one in dict.fromkeys(uids)]
    return rows.take([*itertools.chain(*groups)]), [0, *itertools.accumulate(map(len, groups))]


def _items(column: pa.ChunkedArray) -> list[Any]:
    return list(column.to_numpy().tolist())


def _packed(row: Row, column: str, size: int) -> bytes:
    """Returns one document's sparse column as the bytes of float64 (feature number, value) pairs."""
    entries = sparse.read_entries(row, column, size, docs=1, ranks=False)
    return np.stack([entries.features, entries.values], 1, dtype=np.float64).tobytes()


def _joined(docs: list[bytes]) -> tuple[np.ndarray, ...]:
    """Unpacks the `_packed` documents of a list into document numbers, feature numbers and values."""
    pairs = np.frombuffer(b"".join(docs)).reshape(-1, 2)
    owners = np.repeat(np.arange(len(docs)), [len(doc) // 16 for doc in docs])
    return owners, pairs[:, 0].astype(np.int64), pairs[:, 1].astype(np.float32)
