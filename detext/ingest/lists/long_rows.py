"""Makes lists of a table that has one row for each query and document, in any order."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detext.data.lists import DOCUMENT_KEY, LIST_KEY, SPARSE_ENTRY, Lists
from detext.data.packed import Packed, splits_of
from detext.data.table import Table, bytes_of, numbered_rows, taken
from detext.errors import DetextError, brief
from detext.ingest.formats.block import Block
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_LIST_SIZE, Row, too_long
from detext.ingest.lists import grouping
from detext.ingest.lists.repeats import Where
from detext.ingest.lists.staging import Staging
from detext.ingest.records import columns
from detext.ingest.records.keys import key_types
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.tabulating import KEY_TYPE, ROW


class LongRows:
    """A grouper that turns rows of one document each into checked lists, by their uid or query."""

    def __init__(self, reader: RecordReader, context: ReadContext, first: list[Row]) -> None:
        """The `first` rows show which key columns the table has."""
        self._reader, self._context, self._staging = reader, context, Staging(reader, context, first)
        self._has_merged = False

    def chunks(self, blocks: Iterable[Block]) -> Iterator[tuple[Lists, Where]]:
        """Yields the lists, in the order of their first rows. A bad list is as many bad rows as it has."""
        try:
            for groups in grouping.grouped(self._staging.tables(blocks), MAX_LIST_SIZE):
                yield from self._good_lists(*self._by_spelling(*groups))
        except grouping.TooLarge as error:
            raise too_long(self._staging.places.row(error.args[0]).where) from None

    def _good_lists(self, table: pa.Table, splits: np.ndarray) -> Iterator[tuple[Lists, Where]]:
        def convert(span: slice) -> tuple[Lists, Where]:
            own = splits[span.start : span.stop + 1]
            rows = table[own[0] : own[-1]]
            return self._lists(rows, own - own[0]), functools.partial(self._where, rows)

        def reject(number: int, error: DetextError) -> None:
            self._context.reject(error, int(splits[number + 1] - splits[number]))

        return columns.in_good_parts(convert, slice(0, len(splits) - 1), reject)

    def _lists(self, table: pa.Table, splits: np.ndarray) -> Lists:
        """An error that does not name its row names the first, which is right for a table of one list."""
        staging, schema, strings = self._staging, self._reader.schema, self._staging.strings(table)
        for name in staging.of_list:
            self._check_is_constant(name, strings[name], table, splits)
        firsts = {name: taken(strings[name], splits[:-1]) for name in {*staging.of_list, staging.uid} - {""}}
        queries, query_rows = _distinct({name: firsts[name] for name in schema.list_strings}, len(splits) - 1)
        documents, document_rows = _distinct({name: strings[name] for name in schema.doc_strings}, len(table))
        of_pairs = {
            name: one if name in schema.dense else one[:, 0] for name, one in staging.numbers(table).items()
        }
        of_pairs[ROW] = np.asarray(table["row"])
        of_lists = {name: firsts[name] for name in staging.notes}
        of_lists |= self._settings(firsts, table, len(query_rows))
        if schema.time:
            of_lists[schema.time] = self._times(strings, table, splits)
        if key := staging.uid or staging.query:
            of_lists |= {LIST_KEY: firsts[key], KEY_TYPE: self._key_types(key, len(query_rows))}
        if key := staging.doc_key:
            of_pairs |= {DOCUMENT_KEY: strings[key], KEY_TYPE: self._key_types(key, len(table))}
        sparse = {name: _entries(strings[name]) for name in schema.all_sparse}
        return Lists(
            queries, documents, query_rows, Packed(document_rows, splits), of_pairs, of_lists, sparse
        )

    def _settings(self, firsts: dict[str, pa.Array], table: pa.Table, count: int) -> dict[str, Any]:
        """Returns each list's weight and task, where the schema has them."""
        reader, settings = self._reader, {}
        for name, read in ((reader.schema.weight, reader.weights), (reader.schema.task_id, reader.tasks)):
            if name in firsts:
                values, places = columns.distinct_cells(firsts[name].view(pa.large_string()))
                settings[name] = read(self._row(table, 0), values)[places]
            elif name:
                settings[name] = np.ones(count, np.float32)
        return settings

    def _times(self, strings: dict[str, pa.Array], table: pa.Table, splits: np.ndarray) -> np.ndarray:
        """Returns the time of each list's earliest row."""
        if not ((name := self._staging.time) and self._reader.is_labelled):
            return np.full(len(splits) - 1, np.nan)
        return np.fmin.reduceat(columns.seconds(strings[name], name, self._row(table, 0)), splits[:-1])

    def _key_types(self, name: str, count: int) -> np.ndarray:
        return key_types([0 if name in self._staging.whole_numbers else ""]).repeat(count)

    def _by_spelling(self, table: pa.Table, splits: np.ndarray) -> tuple[pa.Table, np.ndarray]:
        """Parts the groups whose rows spell their uid differently, as 1 and 1.0, and differ in their query.

        If nothing but the spelling differs they are one list, with a warning where one file has both.
        """
        strings = self._staging.strings(table)
        if not (self._staging.uid and len(changes := _changes(uids := strings[self._staging.uid], splits))):
            return table, splits
        owners = np.arange(len(splits) - 1).repeat(np.diff(splits))
        queries = (columns.canonical_keys(strings[name]) for name in self._staging.of_list)
        differing = np.concatenate([changes[:0], *(_changes(column, splits) for column in queries)])
        are_several = np.isin(owners, np.intersect1d(owners[changes], owners[differing]))
        self._warn_of_merged(table, uids, owners, ~are_several)
        _, groups = numbered_rows([owners, numbered_rows([uids])[1] * are_several])
        return table.take(groups.argsort(kind="stable")), splits_of(np.bincount(groups))

    def _warn_of_merged(
        self, table: pa.Table, uids: pa.Array, owners: np.ndarray, are_merged: np.ndarray
    ) -> None:
        firsts, groups = numbered_rows([owners, self._staging.places.files(np.asarray(table["place"]))])
        others = np.flatnonzero(are_merged & np.asarray(pc.not_equal(uids, taken(uids, firsts[groups]))))
        if len(others) and not self._has_merged:
            self._has_merged, row, first = True, others[0], firsts[groups[others[0]]]
            self._context.warn(
                f"{self._where(table, row)} has the {self._staging.uid} {uids[row].as_py().decode()!r}, and "
                f"{self._where(table, first)} has {uids[first].as_py().decode()!r}. "
                "Such keys make one list. If they are two, rename one."
            )

    def _check_is_constant(self, name: str, values: pa.Array, table: pa.Table, splits: np.ndarray) -> None:
        if len(_changes(values, splits)) and len(changes := _changes(columns.canonical_keys(values), splits)):
            start = splits[splits.searchsorted(changes[0]) - 1]
            first, second = (brief(values[row].as_py().decode()) for row in (start, changes[0]))
            raise self._row(table, changes[0]).error(
                name,
                f"it is {second}, and {first} in the same list at {self._where(table, start)}. "
                "Make them equal, name the lists' key with --uid_column_name, or leave this column out.",
            )

    def _row(self, table: pa.Table, index: int) -> Row:
        return self._staging.places.row(table["place"][index].as_py())

    def _where(self, table: pa.Table, index: int) -> str:
        return self._row(table, index).where


def _distinct(strings: dict[str, pa.Array], count: int) -> tuple[Table, np.ndarray]:
    """Returns a table of the distinct ones of `count` rows, and each row's number in it."""
    firsts, rows = numbered_rows([np.zeros(count, np.int64), *strings.values()])
    return Table(count, strings).take(firsts), rows


def _changes(values: pa.Array, splits: np.ndarray) -> np.ndarray:
    """Returns the rows whose value differs from that of the row before, in the same list."""
    differs = np.append(False, pc.not_equal(values[1:], values[:-1]))
    differs[splits[:-1]] = False
    return np.flatnonzero(differs)


def _entries(staged: pa.Array) -> Packed:
    content = bytes_of(staged)
    return Packed(content.values.view(SPARSE_ENTRY), content.splits // SPARSE_ENTRY.itemsize)
