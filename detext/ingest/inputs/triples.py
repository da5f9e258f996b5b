"""Expands rows of a query, positives and negatives, as sentence-transformers and MS MARCO lay them out."""

from collections.abc import Iterable, Iterator
from typing import Any

from detext.args.composites import DataArgs
from detext.errors import DetextError
from detext.ingest import names
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.records import cells


def has_sides(row: Row, args: DataArgs) -> bool:
    """Whether the row is a triple: it has a query and a column of positive texts, and no label column.

    Beside a label, a column named like positives is an ordinary feature.
    """
    labels = {names.fold(names.label_of(args)), *names.SINGLES["label_column_name"]}
    columns = [names.fold(str(name)) for name in row.values]
    positives = [name for name in row.values if names.side_of(str(name)) == 1]
    has_text = any(cells.is_word(value) for name in positives for value in cells.items(row, name))
    return has_text and not labels.intersection(columns) and any(name in names.ANCHOR for name in columns)


def _documents(row: Row, column: str) -> list[Any]:
    """Returns a cell's documents, without the null, NaN or blank values that pad a shorter row."""
    return [doc for doc in cells.items(row, column) if not cells.is_missing(doc)]


def one_for_each_document(rows: Iterable[Row], context: ReadContext) -> Iterator[Row]:
    """Yields a row for each positive (label 1) and each negative (label 0) of each triple."""
    args = context.args
    text = (args.doc_text_column_names or ["doc_text"])[0]
    for row in rows:
        sides = {name: label for name in row.values if (label := names.side_of(name)) is not None}
        rest = {
            names.query_of(args) if names.fold(name) in names.ANCHOR else name: value
            for name, value in row.values.items()
            if name not in sides
        }
        docs = [(doc, label) for name, label in sides.items() for doc in _documents(row, name)]
        if not docs:
            problem = f"{row.where} has no positive and no negative"
            context.reject(DetextError(f"{problem}. Add one, or remove it."))
        for doc, label in docs:
            values = rest | {text: doc, names.label_of(args): label}
            yield row._replace(values=values, is_example=False, ordinal=None)
