"""Reads the data that a flag such as --train_file names as a stream of rows, whatever its format."""

import dataclasses
import itertools
import os
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

from detext import storage
from detext.args.composites import DataArgs
from detext.args.flag import InMemory, narrow
from detext.errors import DetextError
from detext.ingest.formats import comment_keys, svmlight, tables
from detext.ingest.formats.block import Block, blocks_of, rows_of
from detext.ingest.formats.detection import format_of
from detext.ingest.formats.nesting import flat_block, flat_row
from detext.ingest.formats.read_context import Purpose, ReadContext
from detext.ingest.formats.row import ROWS_FOR_LAYOUT, Row
from detext.ingest.inputs import collection, triples
from detext.ingest.inputs.side_tables import SideTable
from detext.registry import FORMATS

_ROWS_AHEAD = 128

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Input:
    """One data set as the user gave it, in files or an in-memory table, with the flags for reading it."""

    args: DataArgs  # How to read it.
    files: list[storage.File]
    table: InMemory | None = None
    parts: collection.Collection | None = None  # Set where `files` are qrels or a run.
    warned: set[str] = dataclasses.field(default_factory=set)  # The warnings that were already logged.
    is_users: bool = False  # Otherwise DeText wrote it, from an input of whose faults it has warned.
    purpose: Purpose = Purpose.TRAIN
    catalogues: dict[Hashable, Any] = dataclasses.field(default_factory=dict)  # The side tables read so far.

    @classmethod
    def of(cls, data: str, flag: str, args: DataArgs) -> "Input":
        """Finds the files that `data` names. `flag` is the flag that gave it, for error messages."""
        splits = [getattr(args, f"{split}_file", "") for split in ("train", "dev", "test")]
        args = narrow(args, DataArgs)
        if isinstance(data, InMemory):
            return cls(args, [], data, is_users=True)
        data = storage.admit(data)
        qrels = collection.beir_qrels(os.path.expanduser(data), flag, splits)
        files = storage.expand(qrels or data, flag)
        paths = {file.path + suffix for file in files for suffix in svmlight.SIZE_SUFFIXES}
        files = [file for file in files if file.path not in paths]
        return cls(args, files, parts=collection.Collection.of(files, args), is_users=True)

    @property
    def origin(self) -> str:
        """The input's name in messages."""
        if self.table is not None:
            return str(self.table)
        return self.files[0].path + (f" (and {len(self.files) - 1} more)" if len(self.files) > 1 else "")

    @property
    def is_one_shot(self) -> bool:
        """Whether the input is an iterator, which cannot be read twice."""
        return self.table is not None and isinstance(self.table.rows, Iterator)

    def read_as(self, args: DataArgs) -> "Input":
        """Returns the same input, to be read with other flags."""
        return dataclasses.replace(self, args=narrow(args, DataArgs))

    def beside(self, data: str, flag: str, args: DataArgs | None = None) -> "Input":
        """Returns another input, with these flags or with `args`. A side table of both is read only once."""
        return dataclasses.replace(Input.of(data, flag, args or self.args), catalogues=self.catalogues)

    def format_of(self, file: storage.File) -> str | None:
        return format_of(file.path, self.args.input_format)

    def context(self, takes_all: bool = True) -> ReadContext:
        """Starts a new pass. Without `takes_all`, a format may skip the columns that no flag names."""
        return ReadContext(self.args, takes_all, self.warned, self.purpose)

    def rows(self, context: ReadContext | None = None) -> Iterator[Row]:
        """Returns the rows in file order. Triples give one for each document."""
        return rows_of(self._items(context or self.context())[0])

    def first_rows(self) -> list[Row]:
        return list(itertools.islice(self.rows(), ROWS_FOR_LAYOUT))

    @property
    def most_ahead(self) -> int:
        """How many rows may be read before their lists are due. An iterator's next may be slow to come."""
        return _ROWS_AHEAD if self.is_one_shot and self.purpose is Purpose.PREDICT else sys.maxsize

    def blocks(self, context: ReadContext) -> tuple[Iterator[Block], bool]:
        """Returns the same rows in blocks, and whether they were expanded from triples."""
        items, are_triples = self._items(context)
        return blocks_of(items, context, self.most_ahead), are_triples

    def each(self, read: Callable[[Row], Result], rows: Iterator[Row]) -> Iterator[Result]:
        """Yields `read(row)` for each row, and skips the bad rows that --max_bad_rows allows.

        They are not reported here, as the pass that converts the data reports them.
        """
        context = self.context()
        for row in rows:
            try:
                yield read(row)
            except DetextError as error:
                context.reject(error)

    def side_files(self) -> list[storage.File]:
        """Returns the other files that the rows depend on: a collection's parts, list sizes or a corpus."""
        if self.parts:
            return self.parts.files
        sizes = (svmlight.sizes_file(file.path) for file in self.files if self.format_of(file) == "svmlight")
        extra = [file for path in sizes if path for file in storage.expand(path, "train_file")]
        return extra + collection.named(self.args, "corpus") + collection.named(self.args, "queries")

    def side_tables(self) -> list[SideTable]:
        """Returns the queries and the catalogue that can be joined to the lists."""
        sides = []
        for part in ("queries", "corpus"):
            given = getattr(self.args, f"{part}_file")
            files = getattr(self.parts, part) if self.parts else collection.named(self.args, part)
            if source := given if isinstance(given, InMemory) else files:
                sides.append(SideTable(source, part == "queries", self.context(), bool(self.parts)))
        return sides

    def _items(self, context: ReadContext) -> tuple[Iterable[Block | Row], bool]:
        """An empty file is allowed, but an input without any row is refused."""
        items = self._stored_items(context)
        if any("." in role for role in self.args.column_roles):  # It names a key of an object.
            items = (flat_block(one) if isinstance(one, Block) else flat_row(one) for one in items)
        if (first := next(items, None)) is None:
            raise DetextError(f"{self.origin} is empty. Check the job that wrote it.")
        items = itertools.chain([first], items)
        if triples.has_sides(first.row(0) if isinstance(first, Block) else first, self.args):
            return triples.one_for_each_document(rows_of(items), context), True
        return items, False

    def _stored_items(self, context: ReadContext) -> Iterator[Block | Row]:
        if self.table is not None:
            yield from tables.read(self.table.rows, self.table, context)
        elif self.parts:
            yield from self.parts.rows(context)
        else:
            for file in self.files:
                yield from self._file_items(file, context)

    def _file_items(self, file: storage.File, context: ReadContext) -> Iterable[Block | Row]:
        kind = self.format_of(file)
        if kind == "svmlight" and context.has_comment_keys is None:
            paths = [one.path for one in self.files if self.format_of(one) == kind]
            context.has_comment_keys = comment_keys.tell_documents_apart(paths, context)
        return FORMATS[kind].read(file.path, context) if kind else ()
