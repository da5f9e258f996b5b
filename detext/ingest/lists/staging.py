"""Checks blocks of rows with one document each, and lays them out as the tables that `grouping` sorts."""

import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detext.data.lists import SPARSE_ENTRY
from detext.data.table import strings_of
from detext.ingest.formats.block import Block
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.records import cells, columns, sparse
from detext.ingest.records.reader import RecordReader
from detext.spec.schema import UNREAD_QUERY


class Staging:
    """The layout of the staged tables, and the checks on the way into them.

    A table has each row's `key`, its index `row`, its `place`, its numbers as the bytes `floats`, and one
    column of bytes for each string or sparse column.
    """

    def __init__(self, reader: RecordReader, context: ReadContext, first: list[Row]) -> None:
        """The `first` rows show which key columns the table has."""
        self._reader, self._context, schema = reader, context, reader.schema
        present = {name for row in first for name in row.values}
        self.uid = next((name for name in (schema.uid, "uid") if name in present), "")
        self.doc_key = next((name for name in (schema.doc_key, "doc_id") if name in present), "")
        self.query = next((name for name in (schema.query, UNREAD_QUERY) if name in present), "")
        self.time = schema.time if schema.time in present else ""
        settings = [name for name in (schema.weight * reader.is_labelled, schema.task_id) if name]
        unread = [UNREAD_QUERY] if self.query and not schema.query else []
        self.notes = [*schema.slices, *unread]
        self.of_list = list(dict.fromkeys([*schema.list_strings, *settings, *self.notes]))
        keys = [name for name in (self.uid or self.query, self.doc_key) if name]
        strings = [*self.of_list, *keys, *schema.doc_strings, self.time]
        self._strings = list(dict.fromkeys(filter(None, strings)))
        self._numbers = list(dict.fromkeys([*reader.optional_of_documents(), *schema.dense]))
        required = [*schema.list_strings, *settings, *reader.required_of_documents()]
        self._required = [name for name in required if name not in schema.kinds]
        self._staged = {name: f"text{at}" for at, name in enumerate([*self._strings, *schema.all_sparse])}
        self._floats: dict[str, tuple[slice, np.dtype]] = {}  # Each numeric column's bytes, and its type.
        self.whole_numbers = set(keys)  # The key columns that have held only integers so far.
        self.places = columns.Places()

    def tables(self, blocks: Iterable[Block]) -> Iterator[pa.Table]:
        """Yields the good rows."""
        for _, of_file in itertools.groupby(blocks, lambda block: block.place):
            first = next(of_file)
            for name in self._required:  # A row may leave a null out, but a file may not leave a column out.
                if name not in first.columns:
                    cells.cell(first.row(0), name)
            for block in itertools.chain([first], of_file):
                convert = functools.partial(self._table, block, self.places.of(block))
                yield from columns.in_good_parts(
                    convert, slice(0, block.size), lambda _, error: self._context.reject(error)
                )

    def strings(self, table: pa.Table) -> dict[str, pa.Array]:
        """Returns a staged table's strings, and its sparse columns as the bytes of SPARSE_ENTRY."""
        return {name: table[at].cast(pa.large_binary()).combine_chunks() for name, at in self._staged.items()}

    def numbers(self, table: pa.Table) -> dict[str, np.ndarray]:
        """Returns its numeric columns, [rows, width] each."""
        width = max(span.stop for span, _ in self._floats.values())
        packed = table["floats"].cast(pa.binary(width)).combine_chunks()
        matrix = np.frombuffer(packed.buffers()[1], np.uint8, len(table) * width, packed.offset * width)
        return {
            name: matrix.reshape(-1, width)[:, at].copy().view(dtype)
            for name, (at, dtype) in self._floats.items()
        }

    def _table(self, block: Block, places: np.ndarray, span: slice) -> pa.Table:
        reader, place = self._reader, columns.place_of(block, span.start)
        absent = pa.nulls(block.size, pa.string())
        given = {name: block.columns.get(name, absent)[span] for name in self._strings + self._numbers}
        texts = {
            name: columns.strings(
                given[name], functools.partial(reader.strings, place, name), reader.takes_lists(name)
            )
            for name in self._strings
        }
        for name, size in reader.schema.all_sparse.items():
            texts[name] = strings_of(
                [_sparse_bytes(row, name, size) for row in block.rows(span.start, span.stop)]
            )
        floats = self._packed(
            {name: columns.numbers(given[name], name, reader, place) for name in self._numbers}
        )
        if self.uid:
            uids = pc.ascii_trim_whitespace(texts[self.uid].view(pa.large_string()))
            texts[self.uid] = uids.view(pa.large_binary())
        self._check_has_key(place, texts)
        self.whole_numbers = {name for name in self.whole_numbers if columns.are_whole_numbers(given[name])}
        ordinals = block.ordinals[span]
        staged = {self._staged[name]: column for name, column in texts.items()}
        keys = self._keys(texts, ordinals)
        return pa.table({"key": keys, "row": ordinals, "place": places[span], "floats": floats, **staged})

    def _check_has_key(self, place: Row, texts: dict[str, pa.Array]) -> None:
        """Raises if a row lacks its uid, or its query where that is the only key.

        Merged spreadsheet cells leave a query only in its first row, and the other rows would all make one
        list.
        """
        if self.uid and _has_empty(texts[self.uid]):
            raise place.error(self.uid, "it is empty. Give every row the key of its list.")
        is_only_key = not self.uid and set(self._reader.schema.list_strings) <= {self.query}
        if self.query and is_only_key and _has_empty(texts[self.query]):
            remedy = "Write the query in every row, or name the lists' key with --uid_column_name."
            raise place.error(self.query, f"it is empty, so the row is in no list. {remedy}")

    def _keys(self, texts: dict[str, pa.Array], rows: np.ndarray) -> pa.Array:
        """Returns the key by which each row is grouped.

        It is the uid or else the query, with the user columns, the task and the time. With neither, each row
        is a list of its own. What is no text is compared in its canonical form.
        """
        if self.uid or not self.query:
            return columns.canonical_keys(texts[self.uid]) if self.uid else rows
        schema = self._reader.schema
        names = dict.fromkeys(filter(None, [self.query, *schema.list_strings, schema.task_id, self.time]))
        parts = [
            texts[name] if name in schema.text else columns.canonical_keys(texts[name]) for name in names
        ]
        return pc.binary_join_element_wise(*parts, strings_of([b"\xff"])[0]) if parts[1:] else parts[0]

    def _packed(self, numbers: dict[str, np.ndarray]) -> pa.Array:
        """Packs each row's numbers into one value, so that a wide table sorts as quickly as a narrow one."""
        parts = [np.ascontiguousarray(one).view(np.uint8) for one in numbers.values()]
        ends = list(itertools.accumulate((part.shape[1] for part in parts), initial=0))
        for (name, one), span in zip(numbers.items(), itertools.pairwise(ends), strict=True):
            self._floats[name] = slice(*span), one.dtype
        return pa.Array.from_buffers(
            pa.binary(ends[-1]), len(parts[0]), [None, pa.py_buffer(np.hstack(parts))]
        )


def _has_empty(texts: pa.Array) -> bool:
    return not pc.min(pc.binary_length(texts)).as_py()


def _sparse_bytes(row: Row, column: str, size: int) -> bytes:
    """Returns one document's sparse column as the bytes of SPARSE_ENTRY."""
    _, features, values = sparse.read_entries(row, column, size, docs=1, ranks=False)
    entries = np.empty(len(values), SPARSE_ENTRY)
    entries["feature"], entries["value"] = features, values
    return entries.tobytes()
