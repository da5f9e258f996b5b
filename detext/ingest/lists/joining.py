"""Completes lists that have only keys with the columns of a catalogue, and of a file of queries.

Lists are joined in batches, and a batch reads and checks each of its distinct documents once.
"""

import contextlib
import dataclasses
import pickle
import tempfile
from collections.abc import Collection, Iterable, Iterator
from typing import IO, Any

import numpy as np

from detext.errors import DetextError, brief
from detext.ingest.formats.examples import Column
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.missing_keys import MissingKeys
from detext.ingest.inputs.side_tables import SideTable, doc_key_among, no_key
from detext.ingest.lists.database import database
from detext.ingest.lists.lookups import Lookup
from detext.ingest.records import cells, unknown_keys
from detext.ingest.records.empty_columns import lacking_group
from detext.ingest.records.keys import key_of
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.record import Record
from detext.spec.schema import PADDING, Schema

_BATCH_KEYS, _BATCH_DOCUMENTS = 16_384, 500_000


@contextlib.contextmanager
def joining(data: Input, schema: Schema, first: list[Row], reading: ReadContext) -> Iterator["Join"]:
    """Yields the join that gives the lists of `data` the columns which its `first` rows lack."""
    present = dict.fromkeys(name for row in first for name in row.values)
    of_query = [*schema.list_strings, *schema.list_dense, *schema.slices]
    of_docs = [name for name in (*schema.doc_strings, *schema.dense) if name not in of_query]
    with contextlib.ExitStack() as stack:
        join = Join(schema, data.origin, reading)
        for side in data.side_tables() if schema.ranks else ():
            wanted = of_query if side.is_of_query else [*of_docs, schema.baseline]
            if lacking := [name for name in wanted if name and name not in present]:
                key = _key(side, schema, present, first[0])
                staging = stack.enter_context(database("join"))
                join.add(Lookup(side, key, staging, data.reading(), key == schema.query), lacking)
        if schema.kinds:
            _check_has_sources(schema, of_docs, present.keys() | join.pending, first[0])
        join.allow_absent()
        yield join


def _check_has_sources(schema: Schema, of_docs: list[str], found: set[str], row: Row) -> None:
    """Raises if a side table seems forgotten. Its columns would otherwise all be read as missing values."""
    if lacking := lacking_group(schema, of_docs, found):
        raise DetextError(
            f"{row.where} has none of the columns {brief(lacking)}, which describe a document. "
            "Add them, or name a catalogue that has them with --corpus_file."
        )
    if schema.query and schema.query not in found:
        raise row.error(
            schema.query, "it is missing. Add it, or name a file that has it with --queries_file."
        )


def _key(side: SideTable, schema: Schema, present: Collection[str], row: Row) -> str:
    """Returns the column of the lists by which the side table is joined."""
    usual = (schema.uid, "uid", schema.query) if side.is_of_query else (schema.doc_key, "doc_id")
    found = next((name for name in usual if name in present), "")
    if key := found or ("" if side.is_of_query else doc_key_among(present, side, [schema.uid])):
        return key
    raise no_key(side, row)


class Join:
    """The side tables of one pass over an input, with the columns that each has still to supply."""

    def __init__(self, schema: Schema, origin: str, reading: ReadContext) -> None:
        self._schema, self._origin, self._reading = schema, origin, reading
        self._sources: dict[Lookup, dict[str, str]] = {}  # For each of the model's columns, the table's.
        self._absent: dict[Lookup, list[str]] = {}  # The columns that neither the lists nor the table have.
        self._counted: set[Lookup] = set()  # Those whose missing keys an earlier join has counted.
        self.pending: set[str] = set()
        self.own_schema = schema  # That of the lists before they are joined.

    @property
    def has_catalogue(self) -> bool:
        return any(not lookup.side.is_of_query for lookup in self._sources)

    def add(self, lookup: Lookup, lacking: list[str]) -> None:
        found = {name: lookup.side.source_of(name, lookup.columns, self._schema.query) for name in lacking}
        if sources := {name: source for name, source in found.items() if source}:
            self._sources[lookup] = sources
            self.pending |= set(sources)
            if not lookup.side.is_of_query:
                self._schema = dataclasses.replace(self._schema, doc_key=lookup.key)
            self.own_schema = self._schema.without(self.pending)
            self._absent[lookup] = [
                name for name in lacking if not found[name] and name in self._schema.kinds
            ]

    def allow_absent(self) -> None:
        """Makes missing values of the columns that a side table has lost, as a rare attribute may be."""
        for lookup, absent in self._absent.items():
            if absent:
                self._reading.warn(f"{lookup.side.origin} has no {brief(absent)}, taken as missing values.")
                self._sources[lookup] |= {name: name for name in absent}
                self.pending |= set(absent)
        self.own_schema = self._schema.without(self.pending) if self.pending else self.own_schema

    def with_texts(self) -> Schema:
        """Returns the schema of the lists once their query and their documents' texts are joined."""
        return self._schema.without(self.pending - {self._schema.query, *self._schema.doc_text})

    def texts(self) -> Iterator[tuple[Any, tuple[bytes, ...]]]:
        """Yields the key and the texts of every document in the catalogue."""
        [(lookup, sources)] = (one for one in self._sources.items() if not one[0].side.is_of_query)
        columns = [sources[name] for name in self._schema.doc_text]
        for key, row in lookup.side.keyed_rows(lookup.key):
            yield key, tuple(cells.lines(row, name, [row.values.get(name)])[0] for name in columns)

    def completed(self, records: Iterator[Record], only: Collection[str] | None = None) -> Iterator[Record]:
        """Returns the records with the columns that are pending, or with `only` some of them."""
        for lookup, sources in self._sources.items():
            due = {
                name: one
                for name, one in sources.items()
                if name in self.pending.intersection(only or sources)
            }
            if due:
                self.pending -= set(due)
                joiner = _Joiner(lookup, due, self._schema, self._reading)
                records = joiner.joined(records, self._origin, reports=lookup not in self._counted)
                self._counted.add(lookup)
        return records


class _Joiner:
    """Adds some columns of one side table to records."""

    def __init__(self, lookup: Lookup, sources: dict[str, str], schema: Schema, reading: ReadContext) -> None:
        self._lookup, self._sources, self._schema, self._reading = lookup, sources, schema, reading
        self._is_of_query = lookup.side.is_of_query
        self._reader = RecordReader(dataclasses.replace(schema, list_dense=[]))

    def joined(self, records: Iterable[Record], origin: str, reports: bool) -> Iterator[Record]:
        missing = MissingKeys(self._lookup.side.origin, self._lookup.key)
        with tempfile.TemporaryFile() as spool:
            for number, find in enumerate(self._lookup.find(self._spooled(records, spool))):
                if not number:
                    spool.seek(0)
                batch, keys = pickle.load(spool)
                rows = {key: find(key) for key in keys}
                unknown = {key for key, row in rows.items() if not row}
                blank = Row({}, origin) if self._reading.keeps_unknown else None
                places, columns = self._read({key: one for key, row in rows.items() if (one := row or blank)})
                for record, own in batch:
                    missing.rows += record.size
                    if not unknown.isdisjoint(own):
                        self._note_unknown(record, own, unknown, missing, origin)
                    if done := self._with_columns(record, [places.get(key) for key in own], columns):
                        yield done
        if reports:
            missing.report(self._reading)

    def _note_unknown(
        self, record: Record, own: list[str], unknown: set[str], missing: MissingKeys, origin: str
    ) -> None:
        """Counts the documents whose key, or whose query's, is `unknown`, and marks them if they stay."""
        each = own * record.size if self._is_of_query else own
        docs = [doc for doc, key in enumerate(each) if key in unknown]
        for doc in docs:
            missing.add(each[doc], origin)
        if self._reading.keeps_unknown:
            unknown_keys.mark(record, docs)

    def _spooled(self, records: Iterable[Record], spool: IO[bytes]) -> Iterator[set[str]]:
        """Writes the records to `spool` in batches, and yields each batch's keys."""
        remaining = iter(records)
        while True:
            batch, keys, documents = [], set(), 0
            for record in filter(None, map(self._without_padding, remaining)):
                batch.append((record, self._keys(record)))
                keys.update(batch[-1][1])
                documents += record.size
                if len(keys) >= _BATCH_KEYS or documents >= _BATCH_DOCUMENTS:
                    break
            if not batch:
                return
            pickle.dump((batch, sorted(keys)), spool)
            yield keys

    def _without_padding(self, record: Record) -> Record | None:
        real = np.flatnonzero(record.columns[self._schema.label] != PADDING).tolist()
        return record if len(real) == record.size else record.take(real, self._schema) if real else None

    def _keys(self, record: Record) -> list[str]:
        if not self._is_of_query:
            return list(map(key_of, record.doc_keys or [""] * record.size))
        is_text = self._lookup.key == self._schema.query
        return [key_of(record.columns[self._schema.query][0].decode() if is_text else record.uid)]

    def _read(self, rows: dict[str, Row]) -> tuple[dict[str, int], dict[str, Column]]:
        """Checks the rows. Returns the place of each good one by its key, and their columns."""
        try:
            return {key: place for place, key in enumerate(rows)}, self._columns(list(rows.values()))
        except DetextError:
            good = {key: row for key, row in rows.items() if self._is_good(row)}
            return {key: place for place, key in enumerate(good)}, self._columns(list(good.values()))

    def _is_good(self, row: Row) -> bool:
        try:
            self._columns([row])
        except DetextError as error:
            remedy = "If the column's role is wrong, train with another in --column_roles."
            self._reading.reject(DetextError(f"{error} {remedy}"))
            return False
        return True

    def _columns(self, rows: list[Row]) -> dict[str, Column]:
        """Returns a list of strings for each column, or a matrix with a row for each of the `rows`."""
        schema, columns = self._schema, dict[str, Column]()
        for name, source in self._sources.items() if rows else ():
            values = [row.values.get(source) for row in rows]
            chunk = rows[0]._replace(values={name: values})
            if name in schema.dense or name == schema.baseline:
                numbers = self._reader.dense(chunk, name, len(rows), schema.dense.get(name, 1))
                columns[name] = numbers.reshape(len(rows), -1)
            else:
                is_text = name not in schema.ids  # A list of texts is one text, whatever its role.
                columns[name] = (cells.lines if is_text else self._reader.strings)(chunk, name, values)
        return columns

    def _with_columns(self, record: Record, places: list[Any], columns: dict[str, Column]) -> Record | None:
        """Returns the record with the columns at `places`, and without what has none."""
        if None in places:
            kept = [doc for doc, place in enumerate(places) if place is not None]
            if not kept:
                return None
            record, places = record.take(kept, self._schema), [places[doc] for doc in kept]
        each = np.array(places * record.size if self._is_of_query else places)
        for name, values in columns.items():
            own = list(map(values.__getitem__, places)) if isinstance(values, list) else values[each].ravel()
            if name in self._schema.inputs:
                record.columns[name] = own
            if name in self._schema.notes:
                record.notes[name] = own
        return record
