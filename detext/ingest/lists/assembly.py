"""Reads any input as checked lists. Where needed, it groups rows, joins side tables and adds negatives."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.data.table import numbered_rows
from detext.errors import DetextError
from detext.ingest import names
from detext.ingest.catalogues.joining import Join
from detext.ingest.formats.block import Block, blocks_of, rows_of
from detext.ingest.formats.read_context import Purpose
from detext.ingest.formats.row import ROWS_FOR_LAYOUT, Row
from detext.ingest.inputs.input import Input
from detext.ingest.lists import negatives
from detext.ingest.lists.long_rows import LongRows
from detext.ingest.lists.repeats import Repeats, Where
from detext.ingest.lists.slices import spelled_alike
from detext.ingest.records import cells
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.record import Record
from detext.ingest.records.tabulating import ROW, lists_of, records_of, with_identities
from detext.spec.schema import Schema

_CHUNK_DOCUMENTS, _CHUNK_BYTES = 4096, 16 << 20


def read_chunks(data: Input, schema: Schema, labelled: bool = True) -> Iterator[Lists]:
    """Yields the checked lists of `data`, some at a time, in the order of their first rows.

    Without `labelled`, labels are not read, except from qrels that come without a run.
    """
    reader, pairs = ListReader(data, schema, labelled), 0
    for lists in reader.chunks():
        pairs += lists.size
        # A table is analysed as a whole, which for a few lists on a large catalogue would be for nothing.
        is_few = data.purpose is not Purpose.TRAIN and pairs < lists.documents.size
        yield lists.compacted() if is_few else lists


def read_records(data: Input, schema: Schema, labelled: bool = True) -> Iterator[Record]:
    """Yields the same lists one at a time."""
    for lists in ListReader(data, schema, labelled).chunks():
        yield from records_of(lists, schema)


class ListReader:
    """One pass over an input. It reads the first rows and the side tables at once."""

    def __init__(self, data: Input, schema: Schema, labelled: bool = True) -> None:
        self._data, self._schema, self._context = data, schema, data.context(takes_all=False)
        self._is_judged = bool(data.parts and not data.parts.run)  # Then qrels decide the candidates.
        if data.parts:  # Its side tables say which keys of the run are those of the qrels.
            self._first, self._were_triples = [data.parts.sample_row(data.args)], False
            self.join = Join(data, schema, self._first, self._context)
            self._blocks = blocks_of(data.parts.rows(self._context, *self.join.indexes), self._context)
        else:
            blocks, self._were_triples = data.blocks(self._context)
            self._first, self._blocks = _with_first_rows(blocks)
            self.join = Join(data, schema, self._first, self._context)
        self._reader = RecordReader(self.join.own_schema, labelled or self._is_judged)
        if self._reader.is_labelled and schema.absent_label is not None:
            _check_has_no_other_label(self._first[0], schema.label)

    def chunks(self) -> Iterator[Lists]:
        data, schema, join = self._data, self._schema, self.join
        repeats = Repeats(schema, self._reader.is_labelled, self._first[0].values)
        chunks = self._joined(repeats)
        may_lack = self._reader.is_labelled and (self._is_judged or not data.parts)
        if may_lack and negatives.can_add_negatives(data, schema, join):
            chunks = negatives.with_negatives(chunks, data, schema, join, self._is_judged)
        is_empty = True
        for lists in spelled_alike(map(join.with_baseline, chunks), schema.slices, self._context):
            is_empty = False
            yield lists
        self._context.report(data.origin)
        repeats.report(data.origin, self._context)
        if is_empty:
            raise DetextError(f"{data.origin} has no good row. Mend the rows above.")

    def _joined(self, repeats: Repeats) -> Iterator[Lists]:
        schema = self._reader.schema
        if schema.ranks and not any(_holds_list(row, schema) for row in self._first):
            chunks = LongRows(self._reader, self._context, self._first).chunks(self._blocks)
        else:
            chunks = self._one_for_each_row()
        for lists, where in chunks:
            if self._were_triples:  # They have a key for a whole row, if they have any.
                lists = _without_repeats(lists, schema)
                lists = negatives.marked(lists, b"triples", np.ones(len(lists), bool))
            elif self._data.is_users and not self._data.parts:  # A collection has merged its repeats.
                repeats.add(lists, where)
            if len(lists := self.join.joined(lists)):
                yield lists
        self.join.report()

    def _one_for_each_row(self) -> Iterator[tuple[Lists, Where]]:
        held: list[tuple[Record, Row]] = []
        documents = nbytes = 0
        for row in rows_of(self._blocks):
            try:
                record = self._reader.read(row)
            except DetextError as error:
                self._context.reject(error)
                continue
            record.index = row.ordinal
            held.append((record, Row({}, row.place, row.number)))
            documents, nbytes = documents + record.size, nbytes + record.nbytes
            if documents >= _CHUNK_DOCUMENTS or nbytes >= _CHUNK_BYTES or len(held) >= self._data.most_ahead:
                yield chunk_of(held, self._reader.schema)
                held, documents, nbytes = [], 0, 0
        if held:
            yield chunk_of(held, self._reader.schema)


def chunk_of(records: list[tuple[Record, Row]], schema: Schema) -> tuple[Lists, Where]:
    """Returns the lists of records, each of which is given with the row that held it."""
    own = [record for record, _ in records]
    lists = with_identities(lists_of(own, schema), own)

    def where(doc: int) -> str:
        owner = lists.owners[doc]
        return f"{records[owner][1].where}, document {doc - lists.document_rows.splits[owner] + 1}"

    return lists, where


def _with_first_rows(blocks: Iterator[Block]) -> tuple[list[Row], Iterator[Block]]:
    """Returns the rows that show the layout, and all the blocks."""
    first: list[Row] = []
    held = []
    while len(first) < ROWS_FOR_LAYOUT and (block := next(blocks, None)):
        held.append(block)
        first += block.rows(0, ROWS_FOR_LAYOUT - len(first))
    return first, itertools.chain(held, blocks)


def _without_repeats(lists: Lists, schema: Schema) -> Lists:
    """Returns the lists with each text once, as triples repeat a positive for each negative.

    A text that is both a positive and a negative stays a positive.
    """
    firsts, texts = numbered_rows([lists.owners, *map(lists.column, schema.doc_text)])
    order = np.lexsort([-lists.of_pairs[schema.label], texts])
    best = order[texts[order].searchsorted(np.arange(len(firsts)))]
    lists = lists.take(np.arange(len(lists)), Packed(best, firsts.searchsorted(lists.document_rows.splits)))
    of_pairs = {name: column for name, column in lists.of_pairs.items() if name != ROW}
    return dataclasses.replace(lists, of_pairs=of_pairs)


def _check_has_no_other_label(row: Row, label: str) -> None:
    """Raises if the optional label column is absent but another looks like it, and would go unread."""
    others = [name for name in row.values if names.is_label(str(name))]
    if others and label not in row.values:
        raise row.error(label, f"it is missing, and {others[0]!r} looks like it. Rename that, or remove it.")


def _holds_list(row: Row, schema: Schema) -> bool:
    """Whether the row holds a whole list, as opposed to one document.

    A set of ids and a row of features are sequences in either layout, so other columns decide first.
    """
    values = row.values
    for name in (schema.label, *schema.doc_text, schema.key_column):
        if values.get(name) is not None:
            return cells.is_sequence(values[name])
    for name, width in schema.dense.items():
        if cells.is_sequence(values.get(name)):
            return cells.is_nested(values[name]) or len(values[name]) != width
    return any(cells.is_sequence(values.get(name)) for name in schema.doc_ids)
