"""Reads the data that a flag such as --train_file names as a stream of rows, whatever its format."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from detext import storage
from detext.args.composites import DataArgs
from detext.args.flag import InMemory, narrow
from detext.errors import DetextError
from detext.ingest.formats import comment_keys, svmlight, tables
from detext.ingest.formats.block import Block
from detext.ingest.formats.detection import format_of
from detext.ingest.formats.format import Format
from detext.ingest.formats.nesting import flat_row
from detext.ingest.formats.read_context import Purpose, ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.inputs import collection, triples
from detext.ingest.inputs.side_tables import SideTable
from detext.registry import FORMATS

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

    @property
    def _joins_own_texts(self) -> bool:
        """Whether it is a test collection that reads just a title and a text, from its own files."""
        args = self.args
        has_tables = any(isinstance(one, InMemory) for one in (args.queries_file, args.corpus_file))
        return bool(self.parts) and not (args.all_columns or args.column_roles or has_tables)

    @property
    def _is_nested(self) -> bool:
        return any("." in one for one in self.args.column_roles)

    def read_as(self, args: DataArgs) -> "Input":
        """Returns the same input, to be read with other flags."""
        return dataclasses.replace(self, args=narrow(args, DataArgs))

    def beside(self, data: str, flag: str, args: DataArgs | None = None) -> "Input":
        """Returns another input, with these flags or with `args`. A side table of both is read only once."""
        return dataclasses.replace(Input.of(data, flag, args or self.args), catalogues=self.catalogues)

    def format_of(self, file: storage.File) -> str | None:
        return format_of(file.path, self.args.input_format)

    def reading(self, takes_all: bool = True) -> ReadContext:
        """Starts a new pass. Without `takes_all`, a format may skip the columns that no flag names."""
        return ReadContext(self.args, takes_all, self.warned, self.purpose)

    def open(self, reading: ReadContext) -> tuple[Iterator[Row], bool]:
        """Returns the rows in file order, and whether they were expanded from triples.

        An empty file is allowed, but an input without any row is refused.
        """
        rows = self._stored_rows(reading)
        rows = map(flat_row, rows) if self._is_nested else rows
        rows = _counted(rows, reading) if self.args.max_bad_rows else rows
        first = next(rows, None)
        if first is None:
            raise DetextError(f"{self.origin} is empty. Check the job that wrote it.")
        rows = itertools.chain([first], rows)
        if triples.has_sides(first, self.args):
            return triples.one_for_each_document(rows, reading), True
        return rows, False

    def rows(self) -> Iterator[Row]:
        return self.open(self.reading())[0]

    def blocks(self, reading: ReadContext) -> Iterator[Block | Row] | None:
        """Returns the rows, as far as possible in blocks; None if they need work one by one."""
        if self.table is not None or self.parts or self._is_nested or self.args.max_bad_rows:
            return None
        return (one for path, kind in self._formats(reading) for one in kind.read(path, reading))

    def each(self, read: Callable[[Row], Result], rows: Iterator[Row]) -> Iterator[Result]:
        """Yields `read(row)` for each row, and skips the bad rows that --max_bad_rows allows.

        They are not reported here, as the pass that converts the data reports them.
        """
        reading = self.reading()
        for row in rows:
            try:
                yield read(row)
            except DetextError as error:
                reading.reject(error)

    def side_files(self) -> list[storage.File]:
        """Returns the other files that the rows depend on: a collection's parts, list sizes or a corpus."""
        if self.parts:
            return self.parts.files
        sizes = (svmlight.sizes_file(file.path) for file in self.files if self.format_of(file) == "svmlight")
        extra = [file for path in sizes if path for file in storage.expand(path, "train_file")]
        return extra + collection.named(self.args, "corpus") + collection.named(self.args, "queries")

    def side_tables(self) -> list[SideTable]:
        """Returns the queries and the catalogue that can be joined to the lists."""
        if self._joins_own_texts:
            return []
        found = []
        for part in ("queries", "corpus"):
            given = getattr(self.args, f"{part}_file")
            files = getattr(self.parts, part) if self.parts else collection.named(self.args, part)
            if source := given if isinstance(given, InMemory) else files:
                found.append(SideTable(source, part == "queries", self.reading()))
        return found

    def _stored_rows(self, reading: ReadContext) -> Iterator[Row]:
        if self.table is not None:
            yield from tables.rows(self.table.rows, self.table, reading)
        elif self.parts:
            keys_only = dataclasses.replace(self.parts, queries=[], corpus=[])
            yield from (self.parts if self._joins_own_texts else keys_only).rows(reading)
        else:
            for path, kind in self._formats(reading):
                yield from kind.rows(path, reading)

    def _formats(self, reading: ReadContext) -> Iterator[tuple[str, Format]]:
        """Yields the path and the format of each file that is not empty."""
        for file in self.files:
            kind = self.format_of(file)
            if kind == "svmlight" and reading.has_comment_keys is None:
                paths = [one.path for one in self.files if self.format_of(one) == kind]
                reading.has_comment_keys = comment_keys.tell_documents_apart(paths, reading)
            if kind:
                yield file.path, FORMATS[kind]


def _counted(rows: Iterator[Row], reading: ReadContext) -> Iterator[Row]:
    """Sets each row's `ordinal`. Skipped bad lines count too, so that predictions join back to the input."""
    ordinal, known = 0, reading.bad_rows
    for row in rows:
        ordinal += reading.bad_rows - known
        yield row._replace(ordinal=ordinal)
        ordinal, known = ordinal + 1, reading.bad_rows
