"""Checks rows of one document each, and lays them out as the Arrow tables that `grouping` sorts.

Thousands of rows are checked at a time, as if they were one long list. Only if that fails are they checked in
ever smaller parts, to name the line.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detext.args.column_roles import DATE
from detext.errors import DetextError
from detext.ingest.formats.block import Block
from detext.ingest.formats.column import is_number, is_text, values_of
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_TEXT_BYTES, Row
from detext.ingest.records import cells, sparse
from detext.ingest.records.reader import RecordReader
from detext.spec.schema import UNREAD_QUERY

_CHUNK_ROWS, _CHUNK_BYTES = 4096, 32 << 20


class Staging:
    """The layout of the staged tables, and the checks on the way into them.

    A table has each row's `key`, its index `row`, its `origin` and `number`, its numbers as the bytes
    `floats`, and one column of bytes for each of `texts`.
    """

    def __init__(self, reader: RecordReader, reading: ReadContext, first: list[Row]) -> None:
        """The `first` rows show which key columns the table has."""
        self._reader, self._reading, schema = reader, reading, reader.schema
        present = {name for row in first for name in row.values}
        self.uid = next((name for name in (schema.uid, "uid") if name in present), "")
        self.doc_key = next((name for name in (schema.doc_key, "doc_id") if name in present), "")
        self.query = next((name for name in (schema.query, UNREAD_QUERY) if name in present), "")
        self.time = schema.time if schema.time in present else ""
        self.settings = [name for name in (schema.weight * reader.is_labelled, schema.task_id) if name]
        unread = [UNREAD_QUERY] if self.query and not schema.query else []
        self.notes = list(dict.fromkeys(schema.notes + unread))
        self.of_list = list(dict.fromkeys([*schema.list_strings, *self.settings, *schema.slices, *unread]))
        keys = [name for name in (self.uid or self.query, self.doc_key) if name]
        strings = [*self.of_list, *keys, *schema.doc_strings, self.time]
        self._strings = list(dict.fromkeys(filter(None, strings)))
        self._numbers = list(dict.fromkeys([*schema.dense, *reader.optional_of_documents()]))
        self._required = [*schema.list_strings, *self.settings, *reader.required_of_documents()]
        self.texts = {name: f"text{index}" for index, name in enumerate([*self._strings, *schema.all_sparse])}
        self.floats: dict[str, tuple[slice, np.dtype]] = {}  # Each numeric column's bytes, and its type.
        self.whole_numbers = set(keys)  # The key columns that have held only integers so far.
        self.origins: list[str] = []
        self._count = 0
        self._unseen: list[str] = []  # The columns that the current file has yet to show.

    def tables(self, items: Iterable[Block | Row]) -> Iterator[pa.Table]:
        """Yields the good rows in chunks."""
        for place, of_file in itertools.groupby(items, lambda item: item.place):
            self.origins.append(place)
            self._unseen = [name for name in self._required if name not in self._reader.schema.kinds]
            for kind, alike in itertools.groupby(of_file, type):
                yield from (self._of_blocks if kind is Block else self._of_rows)(alike)

    def _of_blocks(self, blocks: Iterator[Any]) -> Iterator[pa.Table]:
        for block in blocks:
            table = None
            if not self._reader.schema.all_sparse and set(self._unseen) <= block.columns.keys():
                with contextlib.suppress(DetextError):
                    table = self._of_columns(block)
            yield from self._of_rows(block.rows()) if table is None else [table]

    def _of_columns(self, block: Block) -> pa.Table:
        absent = pa.nulls(block.size, pa.string())
        columns = {name: block.columns.get(name, absent) for name in self._strings + self._numbers}
        chunk = Row({}, block.place, block.numbers[0], has_decimal_commas=block.has_decimal_commas)
        numbers = {name: self._as_numbers(chunk, name, columns[name]) for name in self._numbers}
        texts = {name: self._as_texts(chunk, name, columns[name]) for name in self._strings}
        indices, lines = self._count + np.arange(block.size), block.numbers
        table = self._table(chunk._replace(values=numbers), texts, indices, lines)
        self._count, self._unseen = self._count + block.size, []
        return table

    def _as_numbers(self, chunk: Row, name: str, column: pa.Array) -> Any:
        """Returns a column's plain numbers as an array. Anything else is for the reader to make sense of."""
        schema = self._reader.schema
        is_mapped = name == schema.label and (schema.label_map or schema.absent_label is not None)
        is_plain = not (is_mapped or chunk.has_decimal_commas or schema.kinds.get(name) == DATE)
        if is_plain and schema.dense.get(name, 1) == 1 and (is_text(column) or is_number(column)):
            known = pc.if_else(pc.equal(column, ""), None, column) if is_text(column) else column
            with contextlib.suppress(pa.ArrowInvalid):
                return known.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return values_of(column)

    def _as_texts(self, chunk: Row, name: str, column: pa.Array) -> pa.Array:
        if is_text(column) or (is_number(column) and pa.types.is_integer(column.type)):
            texts = column.cast(pa.string()).fill_null("")
            if pc.max(pc.binary_length(texts)).as_py() <= MAX_TEXT_BYTES:
                self.whole_numbers -= {name} if is_text(column) or column.null_count else set()
                return texts
        return self._from_cells(chunk, name, values_of(column))

    def _of_rows(self, rows: Iterator[Any]) -> Iterator[pa.Table]:
        size = 64
        while chunk := list(itertools.islice(rows, size)):
            # A row may leave a null out, but a whole file may not leave a column out.
            for name in self._unseen:
                if not any(name in row.values for row in chunk):
                    cells.cell(chunk[0], name)
            indices = [
                index if row.ordinal is None else row.ordinal for index, row in enumerate(chunk, self._count)
            ]
            self._count, self._unseen = self._count + len(chunk), []
            if table := self._checked(chunk, indices):
                size = max(1, min(_CHUNK_ROWS, _CHUNK_BYTES * len(table) // table.nbytes))
                yield table

    def _checked(self, rows: list[Row], indices: list[int]) -> pa.Table | None:
        """Returns the good rows as a table, or None. A chunk that fails is halved to find its bad rows."""
        try:
            return self._of_cells(rows, indices)
        except DetextError as error:
            if len(rows) == 1:
                self._reading.reject(error)
                return None
        halves = (slice(len(rows) // 2), slice(len(rows) // 2, None))
        tables = [table for half in halves if (table := self._checked(rows[half], indices[half]))]
        return pa.concat_tables(tables) if tables else None

    def _of_cells(self, rows: list[Row], indices: list[int]) -> pa.Table:
        values = [row.values for row in rows]
        columns = {name: [row.get(name) for row in values] for name in self._strings + self._numbers}
        chunk = rows[0]._replace(values=columns)
        texts = {name: self._from_cells(chunk, name, columns[name]) for name in self._strings}
        for name, size in self._reader.schema.all_sparse.items():
            texts[name] = pa.array([_packed(row, name, size) for row in rows], pa.binary())
        return self._table(chunk, texts, indices, [row.number for row in rows])

    def _from_cells(self, chunk: Row, name: str, values: list[Any]) -> pa.Array:
        texts = pa.array(self._reader.strings(chunk, name, values), pa.binary()).view(pa.string())
        if name in self.whole_numbers and not all(type(value) is int for value in values):
            self.whole_numbers.remove(name)
        return texts

    def _table(self, chunk: Row, texts: dict[str, pa.Array], indices: Any, lines: Any) -> pa.Table:
        """`chunk` has the numeric columns, unchecked, and `lines` are the rows' numbers in their file."""
        floats = self._matrix(chunk, len(indices))
        if self.uid:
            texts[self.uid] = pc.ascii_trim_whitespace(texts[self.uid])
        self._check_has_key(chunk, texts)
        rows = pa.array(indices, pa.int64())
        return pa.table(
            {
                "key": self._keys(texts, rows),
                "row": rows,
                "origin": np.full(len(rows), len(self.origins) - 1),
                "number": pa.array(lines, pa.int64()),
                "floats": floats,
                **{self.texts[name]: text.view(pa.binary()) for name, text in texts.items()},
            }
        )

    def _check_has_key(self, chunk: Row, texts: dict[str, pa.Array]) -> None:
        """Raises if a row lacks its uid, or its query where that is the only key.

        Merged spreadsheet cells leave a query only in its first row, and the other rows would all make one
        list.
        """
        if self.uid and _has_empty(texts[self.uid]):
            raise chunk.error(self.uid, "it is empty. Give every row the key of its list.")
        is_only_key = not self.uid and set(self._reader.schema.list_strings) <= {self.query}
        if self.query and is_only_key and _has_empty(texts[self.query]):
            remedy = "Write the query in every row, or name the lists' key with --uid_column_name."
            raise chunk.error(self.query, f"it is empty, so the row is in no list. {remedy}")

    def _keys(self, texts: dict[str, pa.Array], indices: pa.Array) -> pa.Array:
        """Returns the key by which each row is grouped.

        It is the uid or else the query, with the user columns, the task and the time. With neither, each row
        is a list of its own. What is no text is compared in its canonical form.
        """
        if self.uid or not self.query:
            return canonical_keys(texts[self.uid]) if self.uid else indices
        schema = self._reader.schema
        parts = dict.fromkeys(filter(None, [self.query, *schema.list_strings, schema.task_id, self.time]))
        columns = (texts[name] if name in schema.text else canonical_keys(texts[name]) for name in parts)
        return pc.binary_join_element_wise(*(one.view(pa.binary()) for one in columns), b"\xff")

    def _matrix(self, chunk: Row, size: int) -> pa.Array:
        """Checks the numeric columns, and packs each row's into one value at the places in `floats`."""
        reader, label = self._reader, self._reader.schema.label
        labels = reader.labels_of(chunk, size)
        if len(labels) != size:
            raise chunk.error(label, "it has a list, and other rows have one label. Write all alike.")
        columns = {label: labels} | reader.numbers(chunk, size) | reader.baseline(chunk, size)
        parts = [one.reshape(size, -1).view(np.uint8) for one in columns.values()]
        ends = list(itertools.accumulate((part.shape[1] for part in parts), initial=0))
        for (name, one), span in zip(columns.items(), itertools.pairwise(ends), strict=True):
            self.floats[name] = slice(*span), one.dtype
        return pa.Array.from_buffers(pa.binary(ends[-1]), size, [None, pa.py_buffer(np.hstack(parts))])


def canonical_keys(texts: pa.Array) -> pa.Array:
    """Returns `cells.canonical_key` of each text."""
    texts = pc.utf8_trim_whitespace(texts)
    may_differ = pc.any(pc.match_substring(texts, ".0")).as_py()
    return pc.replace_substring_regex(texts, f"^{cells.WHOLE_FLOAT.pattern}$", r"\1") if may_differ else texts


def _has_empty(texts: pa.Array) -> bool:
    return not pc.min(pc.binary_length(texts)).as_py()


def _packed(row: Row, column: str, size: int) -> bytes:
    """Returns one document's sparse column as the bytes of float64 (feature number, value) pairs."""
    entries = sparse.read_entries(row, column, size, docs=1, ranks=False)
    return np.stack([entries.features, entries.values], 1, dtype=np.float64).tobytes()


def unpacked(docs: list[bytes]) -> tuple[np.ndarray, ...]:
    """Returns a list's staged sparse column as document numbers, feature numbers and values."""
    pairs = np.frombuffer(b"".join(docs)).reshape(-1, 2)
    owners = np.repeat(np.arange(len(docs)), [len(doc) // 16 for doc in docs])
    return owners, pairs[:, 0].astype(np.int64), pairs[:, 1].astype(np.float32)
