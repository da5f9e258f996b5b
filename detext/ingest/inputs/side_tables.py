"""A catalogue or a file of queries, whose columns are joined to the lists by a key."""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterator
from typing import Any

from detext import storage
from detext.args.flag import InMemory
from detext.errors import DetextError, brief
from detext.ingest import names
from detext.ingest.formats import tables
from detext.ingest.formats.block import Block, blocks_of, rows_of
from detext.ingest.formats.detection import read_table
from detext.ingest.formats.nesting import flat_block, flat_row
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import ROWS_FOR_LAYOUT, Row
from detext.ingest.inputs import corpus
from detext.ingest.records import cells
from detext.spec.schema import Schema


@dataclasses.dataclass(frozen=True)
class SideTable:
    """What --corpus_file or --queries_file names: a row for each document, or for each query."""

    source: list[storage.File] | InMemory
    is_of_query: bool
    context: ReadContext
    as_texts: bool = False  # Whether it is a test collection's, whose titles and texts go by many names.

    @property
    def origin(self) -> str:
        return str(self.source) if isinstance(self.source, InMemory) else self.source[0].path

    @property
    def flag(self) -> str:
        return "--queries_file" if self.is_of_query else "--corpus_file"

    @property
    def prefix(self) -> str:
        """What goes before the name of a column that another file has too."""
        return "query_" if self.is_of_query else "doc_"

    @property
    def only_text(self) -> str:
        """The name of the model's text column, if it has just one and this is a collection's corpus."""
        texts = self.context.args.doc_text_column_names or []
        return texts[0] if len(texts) == 1 and self.as_texts and not self.is_of_query else ""

    def rows(self) -> Iterator[Row]:
        """Yields the rows. Bad ones count only within this pass."""
        return rows_of(self._items(self.context.new_pass()))

    def blocks(self, context: ReadContext) -> Iterator[Block]:
        return blocks_of(self._items(context), context)

    def _items(self, context: ReadContext) -> Iterator[Block | Row]:
        if isinstance(self.source, InMemory):
            items = tables.read(self.source.rows, self.source, context)
        else:
            items = (item for file in self.source for item in read_table(file.path, context))
        return (flat_block(item) if isinstance(item, Block) else _plain(item) for item in items)

    @functools.cached_property
    def first_names(self) -> list[str]:
        """The columns of the first rows."""
        columns = [name for row in itertools.islice(self.rows(), ROWS_FOR_LAYOUT) for name in row.values]
        if not columns:
            raise DetextError(f"{self.flag} {self.origin} is empty. Check the job that wrote it.")
        return list(dict.fromkeys(columns))

    def key_for(self, key: str) -> str:
        """Returns the column that holds the keys which the lists have in their column `key`."""
        # Of a catalogue's id and product_id, either may be meant, and the other may have the same numbers.
        usual = [names.QUERY_KEYS, "_?id|key"] if self.is_of_query else [f"{names.DOC_KEYS}|_?id", names.KEYS]
        own = self.first_names
        alike = [name for name in own if names.bare(name) == names.bare(key)]
        named = ([name for name in own if names.fits(one, names.in_words(name))] for one in usual)
        if only := _only(alike, *named):
            return only
        if self.as_texts and (usual_key := corpus.field(own, corpus.KEYS)):
            return usual_key
        raise DetextError(
            f"{self.flag} {self.origin}: it is not clear which of {brief(own)} holds the keys. "
            f"Name that column {key!r}, as the lists do, or give the lists' column its name."
        )

    def source_of(self, name: str, columns: Collection[str], query: str) -> str | None:
        """Returns which of this table's `columns` gives a model its column `name`, if any does."""
        wanted = [name, name.removeprefix(self.prefix)]
        if self.is_of_query and name == query:
            wanted += [one for usual in names.QUERY_TEXTS for one in columns if names.fold(one) == usual]
        return next((one for one in wanted if one in columns), None)

    def sources_of(self, name: str, columns: Collection[str], schema: Schema) -> list[str] | None:
        """Returns the same as a list, or None. A collection may have two sources, or none for a blank field.

        A query is its text, or else its title. A model's only text of a document is its title and its text.
        """
        source = self.source_of(name, columns, schema.query)
        if self.as_texts and not (source and name in schema.kinds):
            title, text = (corpus.field(columns, pattern) for pattern in corpus.FIELDS.values())
            if self.is_of_query and name == schema.query:
                return list(dict.fromkeys(filter(None, [source, text, title])))[:2] or None
            if not self.is_of_query and (title or text) and name in (*corpus.FIELDS, self.only_text):
                fields = {"doc_title": [title], "doc_text": [text]}.get(name, [title, text])
                return list(filter(None, fields))
        return [source] if source else None


def single_value(value: Any) -> Any:
    """Returns a tf.train.Example's list of one value as that value."""
    value = value[0] if cells.is_sequence(value) and len(value) == 1 else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _plain(row: Row) -> Row:
    if not row.is_example:
        return flat_row(row)
    values = {name: single_value(one) if len(one) else None for name, one in row.values.items()}
    return row._replace(values=values, is_example=False)


def doc_key_among(present: Collection[str], catalogue: SideTable, taken: Collection[str]) -> str:
    """Returns the column of the lists that names their documents; "" if none clearly does."""
    theirs = set(map(names.bare, catalogue.first_names))
    free = [name for name in present if name not in taken and not names.fits(names.OTHER_KEYS, name)]
    keys = list(filter(names.is_key, free))
    usual = [name for name in free if names.fits(names.DOC_KEYS, name)]
    shared = [name for name in keys if names.bare(name) in theirs]
    return _only(usual, shared, keys)


def _only(*candidates: list[str]) -> str:
    """Returns the name in the first list that has just one; "" if none has."""
    return next((columns[0] for columns in candidates if len(columns) == 1), "")


def no_key(side: SideTable, row: Row) -> DetextError:
    """Returns the error for lists in which no column refers to the side table."""
    flag = "--uid_column_name" if side.is_of_query else "--doc_key_column_name"
    return DetextError(
        f"{row.where}: it is not clear which of {brief(list(row.values))} holds the keys of {side.flag} "
        f"{side.origin}. Name it with {flag}."
    )
