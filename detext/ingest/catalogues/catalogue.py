"""A side table that has been read and checked once: its columns as a `Table`, and an index of its keys."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detext.data.column_store import ColumnStore
from detext.data.lists import DOCUMENT_KEY
from detext.data.table import Table, strings_of, taken
from detext.errors import DetextError, brief
from detext.ingest.catalogues.key_index import KeyIndex
from detext.ingest.formats.block import Block
from detext.ingest.formats.column import Column, objects
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.inputs import corpus
from detext.ingest.inputs.side_tables import SideTable
from detext.ingest.records import cells, columns
from detext.ingest.records.data_counts import filled_rows
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.tabulating import KEY_TYPE
from detext.spec.schema import Schema

_PLACE, _FAULT = "<place>", "<fault>"


class Catalogue:
    """The documents of --corpus_file, or the queries of --queries_file.

    A bad cell is left blank and only noted, since it matters only if a list has its row. See `refuse`.
    """

    def __init__(
        self, side: SideTable, key: str, names: Iterable[str], schema: Schema, folder: str | None = None
    ) -> None:
        """Reads the model's columns `names`. The lists have the keys in their column `key`.

        A large table goes into the empty `folder`, if there is one, and is mapped from there.
        """
        self.side, self.own_key = side, side.key_for(key)
        self._reader = RecordReader(dataclasses.replace(schema, list_dense=[]))
        self._places = columns.Places()
        self._store, self._size, self._names = ColumnStore(folder), 0, dict.fromkeys(names)
        self.columns: dict[str, None] = {}  # Those of `names` that the file has.
        stored = self._read(side.context.new_pass())
        self._codes, self.key_types = stored.pop(_PLACE), stored.pop(KEY_TYPE)
        faults = [stored.pop(name) for name in list(stored) if name.startswith(_FAULT)]
        self._faults = [(messages, np.flatnonzero(pc.binary_length(messages))) for messages in faults]
        strings = {name: one for name, one in stored.items() if isinstance(one, pa.Array)}
        numbers = {name: one for name, one in stored.items() if name not in strings}
        self.table = self._with_stand_in(Table(self._size + 1, strings, numbers))
        keys = strings[DOCUMENT_KEY]
        # A test collection may have 1 and 1.0 as two documents. Elsewhere they are a slip of pandas.
        are_queries = side.is_of_query and key == schema.query
        self.index = KeyIndex(_stripped(keys) if side.as_texts else columns.canonical_keys(keys), are_queries)
        if self.index.lookalikes:
            side.context.warn(corpus.two_keys(side.origin, *self.index.lookalikes))
        if not len(self.index.first_rows):
            raise DetextError(f"{side.origin} has no good row. Mend it.")

    def __len__(self) -> int:
        return self._size

    @property
    def blank_row(self) -> int:
        """The table's last row, which has no values and stands for any unknown key."""
        return self._size

    @functools.cached_property
    def good_rows(self) -> np.ndarray:
        """The rows that have a key of their own and no bad cell."""
        return np.setdiff1d(self.index.first_rows, self._bad_rows, assume_unique=True)

    def refuse(self, rows: np.ndarray, context: ReadContext, counted: set[int] | None = None) -> np.ndarray:
        """Counts those of the `rows` that are faulty as bad rows, and returns whether each is unusable.

        A row is counted only if it is not in `counted`, to which it is added. Of two that give one key
        different values, the first stays usable.
        """
        counted = set() if counted is None else counted
        remedy = "If the column's role is wrong, train with another in --column_roles."
        for messages, bad in self._faults:
            for row in sorted(set(bad[np.isin(bad, rows)].tolist()) - counted):
                counted.add(row)
                where = self._places.row(self._codes[row]).where
                context.reject(DetextError(f"{where}{messages[row].as_py().decode()} {remedy}"))
        for row, first in self._conflicts[np.isin(self._conflicts[:, 1], rows)].tolist():
            if row not in counted:
                counted.add(row)
                key = cells.canonical_key(self.table.strings[DOCUMENT_KEY][row].as_py().decode())
                earlier, later = (self._places.row(self._codes[one]) for one in (first, row))
                problem = f"{earlier.where} has the key {brief(key)} too, with other values. Remove one."
                context.reject(later.error(self.own_key, problem))
        return np.isin(rows, self._bad_rows)

    @functools.cached_property
    def _bad_rows(self) -> np.ndarray:
        return np.unique(np.concatenate([np.zeros(0, np.int64), *(rows for _, rows in self._faults)]))

    @functools.cached_property
    def _conflicts(self) -> np.ndarray:
        """Each row that repeats an earlier one's key with other values, beside that one, [n, 2]."""
        rows = self.index.repeats, self.index.repeated
        differs = np.zeros(len(rows[0]), bool)
        stored = self.table.strings | self.table.numbers
        for name in self._names:
            later, first = (taken(stored[name], one) for one in rows)
            if isinstance(later, np.ndarray):
                differs |= ((later != first) & ~(np.isnan(later) & np.isnan(first))).any(1)
            else:
                differs |= np.asarray(pc.not_equal(later, first))
        return np.stack(rows, 1)[differs]

    def _read(self, context: ReadContext) -> dict[str, Any]:
        """Returns the columns, each with a blank row after the file's."""
        names = list(dict.fromkeys(filter(None, [*self._names, self._stand_in])))
        for name in names:
            self._store.append(name, self._converted([pa.nulls(1)], name, Row({}, ""))[:0])
        self._store.append(DOCUMENT_KEY, strings_of([]))
        self._store.append(KEY_TYPE, np.zeros(0, np.uint8))
        for block in self.side.blocks(context):
            self._store.append(_PLACE, self._places.of(block))
            self._add_keys(block, context)
            for name in names:
                self._add_column(block, name)
            self._size += block.size
        context.report(self.side.origin)
        for name in self._store.names():
            self._store.pad(name, self._size + 1)
        return self._store.finish()

    def _add_keys(self, block: Block, context: ReadContext) -> None:
        """A row with a bad key gets an empty one, which no list can name."""

        def convert(span: slice) -> tuple[int, tuple[pa.Array, np.ndarray]]:
            if self.own_key not in block.columns or block.values_at:
                cells.cell(block.row(span.start), self.own_key)  # It raises if the row omits its key.
            place = columns.place_of(block, span.start)
            return span.start, columns.keys(block.columns[self.own_key][span], self.own_key, place)

        parts = columns.in_good_parts(convert, slice(0, block.size), lambda _, error: context.reject(error))
        for start, (keys, types) in parts:
            self._store.append(DOCUMENT_KEY, keys, self._size + start)
            self._store.append(KEY_TYPE, types, self._size + start)

    def _add_column(self, block: Block, name: str) -> None:
        sources = self.side.sources_of(name, block.columns, self._reader.schema)
        if sources is not None and name in self._names:
            self.columns[name] = None
        if not sources:
            return
        place = Row({}, "", has_decimal_commas=block.has_decimal_commas)  # `refuse` adds an error's line.
        try:
            values = self._converted([block.columns[source] for source in sources], name, place)
        except DetextError:
            good = [self._without_faults(block.columns[source], source, name, place) for source in sources]
            values = self._converted(good, name, place)
        self._store.append(name, values, self._size)

    def _without_faults(self, column: Column, source: str, name: str, place: Row) -> Column:
        """Returns a block's column with None for each bad cell, whose error is stored."""
        distinct, places = columns.distinct_cells(column)
        values, errors = objects(distinct), [b""] * len(distinct)

        def convert(span: slice) -> Any:
            return self._converted([values[span]], name, place)

        def note(index: int, error: DetextError) -> None:
            values[index], errors[index] = None, str(error).encode(errors="backslashreplace")

        list(columns.in_good_parts(convert, slice(0, len(values)), note))
        self._store.append(f"{_FAULT}{name} {source}", taken(strings_of(errors), places), self._size)
        return values[places]

    def _converted(self, sources: list[Any], name: str, place: Row) -> Any:
        """Returns the model's column `name`, as numbers [n, width] or strings, given the file's columns."""
        reader, schema = self._reader, self._reader.schema
        if name in schema.dense or name == schema.baseline:
            return columns.numbers(sources[0], name, reader, place)
        is_text = name not in schema.ids  # A list of texts is one text, whatever its role.
        read = functools.partial(cells.lines if is_text else reader.strings, place, name)
        texts = [columns.strings(one, read, is_text or reader.takes_lists(name)) for one in sources]
        if len(texts) == 1:
            return texts[0]
        if self.side.is_of_query:
            return pc.if_else(pc.equal(pc.binary_length(texts[0]), 0), texts[1], texts[0])
        return _stripped(pc.binary_join_element_wise(*texts, strings_of([b" "])[0]))

    @functools.cached_property
    def _stand_in(self) -> str:
        """Where a model's only text is a collection's doc_title or its doc_text, the other of the two."""
        only = self.side.only_text
        is_field = only in corpus.FIELDS and only in self._names and only not in self._reader.schema.kinds
        return next(other for other in corpus.FIELDS if other != only) if is_field else ""

    def _with_stand_in(self, table: Table) -> Table:
        """The whole corpus decides, so that a document is read alike whichever others are candidates."""
        name, other = self.side.only_text, self._stand_in
        if other and not filled_rows(table, name).any() and filled_rows(table, other).any():
            lacking, used = (one.removeprefix("doc_") for one in (name, other))
            self.side.context.warn(
                f"{self.side.origin}: no document has a {lacking}, so its {used} is read as {name}."
            )
            table = Table(table.size, table.strings | {name: _stripped(table.strings[other])}, table.numbers)
        return table.only({*self._names, DOCUMENT_KEY})


def _stripped(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(texts.view(pa.large_string())).view(pa.large_binary())
