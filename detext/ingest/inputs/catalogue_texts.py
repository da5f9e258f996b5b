"""Reads the texts of a whole catalogue, whose statistics tell a rare word from a common one."""

import contextlib
import itertools
from collections.abc import Iterator

from detext.errors import DetextError
from detext.ingest.formats.nesting import flattened
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.records import cells
from detext.spec.schema import Schema

_MOST_DOCUMENTS = 500_000
_CHUNK, _FIRST_ROWS = 4096, 100


def catalogue_texts(data: Input, columns: list[str]) -> Iterator[dict[str, list[bytes]]] | None:
    """Returns chunks of the catalogue's `columns`; None unless it is where the lists get them all from."""
    data = data.read_as(data.args.replace(all_columns=True))
    for side in (side for side in data.side_tables() if not side.is_of_query):
        sources = [side.source_of(name, side.first_names, "") for name in columns]
        if next(data.rows()).values.keys().isdisjoint(columns) and (any if data.args.column_roles else all)(
            sources
        ):
            documents = itertools.islice(_documents(side.rows(), sources, columns), _MOST_DOCUMENTS)
            chunks = iter(lambda: list(itertools.islice(documents, _CHUNK)), [])  # noqa: B023
            return (dict(zip(columns, map(list, zip(*one, strict=True)), strict=True)) for one in chunks)
    return None


def catalogue_columns(data: Input, schema: Schema) -> list[str]:
    """Returns the documents' columns that the lists lack, and so get from the catalogue."""
    if all(side.is_of_query for side in data.side_tables()):
        return []
    own = {name for row in itertools.islice(data.rows(), _FIRST_ROWS) for name in flattened(row.values)}
    return [name for name in (*schema.doc_strings, *schema.dense) if name not in {*own, *schema.list_dense}]


def _documents(rows: Iterator[Row], sources: list[str | None], columns: list[str]) -> Iterator[list[bytes]]:
    names = [source or name for source, name in zip(sources, columns, strict=True)]
    for row in rows:
        with contextlib.suppress(DetextError):  # The join reports a bad row, if a list has it.
            yield cells.lines(row, "", [row.values.get(name) for name in names])
