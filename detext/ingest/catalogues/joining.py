"""Completes lists that have only keys with the columns of a catalogue, and of a file of queries."""

import dataclasses
import tempfile
from collections.abc import Collection

import numpy as np

from detext import storage
from detext.data.lists import DOCUMENT_KEY, LIST_KEY, Lists
from detext.data.table import Table, numbered_rows, strings_of, taken
from detext.errors import DetextError, brief
from detext.ingest.catalogues.catalogue import Catalogue
from detext.ingest.catalogues.key_index import KeyIndex
from detext.ingest.catalogues.missing_keys import MissingKeys
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.side_tables import SideTable, doc_key_among, no_key
from detext.ingest.records.empty_columns import lacking_group
from detext.ingest.records.tabulating import UNKNOWN
from detext.spec.schema import Schema


def open_catalogue(data: Input, side: SideTable, key: str, names: list[str], schema: Schema) -> Catalogue:
    """Returns these columns of a side table, which is read only once for `data` and the inputs beside it."""
    source = tuple(side.source) if isinstance(side.source, list) else id(side.source.rows)
    roles = [(name, schema.dense.get(name), schema.kinds.get(name), name in schema.ids) for name in names]
    precise = [name for name in names if name in (*schema.precise, schema.baseline)]
    recipe = source, side.as_texts, side.only_text, side.key_for(key), key == schema.query, *roles, *precise
    if recipe not in data.catalogues:
        with storage.explained("join rows in", tempfile.gettempdir()), storage.scratch_folder() as folder:
            data.catalogues[recipe] = Catalogue(side, key, names, schema, folder)
    catalogue: Catalogue = data.catalogues[recipe]
    return catalogue


def catalogue_rows(data: Input, schema: Schema) -> tuple[Table, np.ndarray] | None:
    """Returns the catalogue's table and its good rows, whose statistics tell a rare word from a common one.

    Returns None unless it is where the lists get all the columns from in which a query's words are sought.
    """
    side = _join_of(data, schema).documents
    return (side.table, side.catalogue.good_rows) if side and set(schema.matched) <= set(side.names) else None


def catalogue_columns(data: Input, schema: Schema) -> list[str]:
    """Returns the documents' columns that the lists get from the catalogue."""
    side = _join_of(data, schema).documents
    return [name for name in side.names if name in schema.inputs] if side else []


def _join_of(data: Input, schema: Schema) -> "Join":
    return Join(data, schema, data.first_rows() if data.side_tables() else [], data.context())


@dataclasses.dataclass
class _Side:
    """A side table in one pass over an input."""

    catalogue: Catalogue
    key: str  # The lists' column.
    names: list[str]  # The columns that it supplies.
    missing: MissingKeys
    refused: set[int] = dataclasses.field(default_factory=set)

    @property
    def table(self) -> Table:
        """The catalogue's table, without the columns that it has not supplied."""
        whole, names = self.catalogue.table, {*self.names, DOCUMENT_KEY}
        if names >= {*whole.strings, *whole.numbers}:
            return whole
        return whole.cached((_Side, *self.names), lambda: whole.only(names))


class Join:
    """The side tables that give the lists of an input the columns which its `first` rows lack."""

    def __init__(self, data: Input, schema: Schema, first: list[Row], context: ReadContext) -> None:
        self._data, self._schema, self._context = data, schema, context
        present = dict.fromkeys(name for row in first for name in row.values)
        of_query = [*schema.list_strings, *schema.list_dense, *schema.slices]
        of_docs = [name for name in (*schema.doc_strings, *schema.dense) if name not in of_query]
        self._sides: dict[bool, _Side] = {}  # By whether it is the queries'.
        for side in data.side_tables() if schema.ranks else ():
            wanted = dict.fromkeys(of_query if side.is_of_query else [*of_docs, schema.baseline])
            if lacking := [name for name in wanted if name and name not in present]:
                self._add(side, _key(side, schema, present, first[0]), lacking)
        if schema.kinds and first:
            supplied = (side.catalogue.columns for side in self._sides.values())
            _check_has_sources(schema, of_docs, set(present).union(*supplied), first[0])
        for one in self._sides.values():
            if absent := [name for name in one.names if name not in one.catalogue.columns]:
                context.warn(f"{one.missing.origin} has no {brief(absent)}, taken as missing values.")
        self.documents = self._sides.get(False)
        # That of the lists before they are joined.
        self.own_schema = schema.without({name for side in self._sides.values() for name in side.names})
        if self.documents:
            self.own_schema = dataclasses.replace(self.own_schema, doc_key=self.documents.key)

    def _add(self, side: SideTable, key: str, lacking: list[str]) -> None:
        """A column that the table has lost, as a rare attribute may be, gives missing values."""
        catalogue = open_catalogue(self._data, side, key, lacking, self._schema)
        if catalogue.columns:
            names = [name for name in lacking if name in catalogue.columns or name in self._schema.kinds]
            self._sides[side.is_of_query] = _Side(catalogue, key, names, MissingKeys(side.origin, key))

    @property
    def indexes(self) -> list[KeyIndex | None]:
        """The keys of the queries, and those of the documents."""
        return [side.catalogue.index if side else None for side in map(self._sides.get, (True, False))]

    @property
    def shared_table(self) -> Table | None:
        """The table that all the lists' documents are rows of, if they have no string of their own."""
        return self.documents.table if self.documents and not self.own_schema.doc_strings else None

    def joined(self, lists: Lists) -> Lists:
        """Returns the lists with the side tables' columns, and without what cannot have them."""
        lists = lists.without_padding(self._schema) if self._sides else lists
        if (side := self._sides.get(True)) and len(lists):
            is_text = side.key == self._schema.query
            keys = lists.list_column(side.key) if is_text else lists.of_lists.get(LIST_KEY)
            lists, rows = self._looked_up(lists, side, keys or strings_of([b""] * len(lists)))
            lists = self._with_queries(lists, side, rows[lists.document_rows.splits[:-1]])
        if (side := self.documents) and len(lists):
            keys = lists.of_pairs.get(DOCUMENT_KEY) or strings_of([b""] * lists.size)
            lists = self._with_documents(side, *self._looked_up(lists, side, keys))
        return lists

    def with_baseline(self, lists: Lists) -> Lists:
        """Returns joined lists with a baseline from the catalogue where it belongs: beside the labels."""
        name = self._schema.baseline
        if name in lists.documents.numbers and name not in self._schema.dense:
            return dataclasses.replace(lists, of_pairs=lists.of_pairs | {name: lists.column(name)[:, 0]})
        return lists

    def report(self) -> None:
        """Warns of the keys that were not found, or raises if they were too many."""
        for is_of_query, side in self._sides.items():
            if (parts := self._data.parts) and (key := side.missing.first_key) is not None:
                side.missing.first_place = parts.place_of(key, is_of_query, self._context.new_pass())
            side.missing.report(self._context)

    def _looked_up(self, lists: Lists, side: _Side, keys: object) -> tuple[Lists, np.ndarray]:
        """Returns the lists that remain, and for each document the side table's row, [N]."""
        catalogue = side.catalogue
        owners = lists.owners if catalogue.side.is_of_query else np.arange(lists.size)
        rows = catalogue.index.find(keys)[owners]
        is_unknown, is_kept = rows < 0, ~catalogue.refuse(rows, self._context, side.refused)
        side.missing.rows += lists.size
        if is_unknown.any():
            side.missing.add_all(taken(keys, owners[is_unknown]), self._data.origin)
            if self._context.keeps_unknown:
                marks = {UNKNOWN: is_unknown | lists.of_pairs.get(UNKNOWN, False)}
                lists = dataclasses.replace(lists, of_pairs=lists.of_pairs | marks)
            else:
                is_kept &= ~is_unknown
        return lists.where(is_kept), np.where(is_unknown, catalogue.blank_row, rows)[is_kept]

    def _with_queries(self, lists: Lists, side: _Side, rows: np.ndarray) -> Lists:
        schema, table = self._schema, side.catalogue.table
        features = table.only(schema.inputs.intersection(side.names))
        queries, query_rows = _side_by_side(lists.queries, lists.query_rows, features, rows)
        slices = {name: _texts(table, name, rows) for name in side.names if name in schema.slices}
        return dataclasses.replace(
            lists, queries=queries, query_rows=query_rows, of_lists=lists.of_lists | slices
        )

    def _with_documents(self, side: _Side, lists: Lists, rows: np.ndarray) -> Lists:
        if not (documents := self.shared_table):
            supplied = side.table.only(side.names)
            documents, rows = _side_by_side(lists.documents, lists.document_rows.values, supplied, rows)
        return dataclasses.replace(
            lists, documents=documents, document_rows=lists.document_rows.with_values(rows)
        )


def _texts(table: Table, name: str, rows: np.ndarray) -> object:
    """Returns a column's values at these rows as the names of slices. It may be a feature's numbers."""
    if name in table.strings:
        return taken(table.strings[name], rows)
    return strings_of([b"" if np.isnan(one) else b"%.15g" % one for one in table.numbers[name][rows, 0]])


def _side_by_side(
    own: Table, own_rows: np.ndarray, other: Table, other_rows: np.ndarray
) -> tuple[Table, np.ndarray]:
    """Returns a table of the distinct pairs of rows, with the columns of both, and each pair's row in it."""
    firsts, rows = numbered_rows([own_rows, other_rows])
    own, other = own.take(own_rows[firsts]), other.take(other_rows[firsts])
    return Table(len(firsts), own.strings | other.strings, own.numbers | other.numbers), rows


def _check_has_sources(schema: Schema, of_docs: list[str], present: set[str], row: Row) -> None:
    """Raises if a side table seems forgotten. Its columns would otherwise all be read as missing values."""
    if lacking := lacking_group(schema, of_docs, present):
        raise DetextError(
            f"{row.where} has none of the columns {brief(lacking)}, which describe a document. "
            "Add them, or name a catalogue that has them with --corpus_file."
        )
    if schema.query and schema.query not in present:
        raise row.error(
            schema.query, "it is missing. Add it, or name a file that has it with --queries_file."
        )


def _key(side: SideTable, schema: Schema, present: Collection[str], row: Row) -> str:
    """Returns the column of the lists by which the side table is joined."""
    usual = (schema.uid, "uid", schema.query) if side.is_of_query else (schema.doc_key, "doc_id")
    usual_key = next((name for name in usual if name in present), "")
    if key := usual_key or ("" if side.is_of_query else doc_key_among(present, side, [schema.uid])):
        return key
    raise no_key(side, row)
