"""Splits rows into their documents, whether a row holds one document or a whole list."""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from detext.args.composites import DataArgs
from detext.ingest import names
from detext.ingest.formats.nesting import flat_row
from detext.ingest.formats.row import Row
from detext.ingest.inputs.side_tables import single_value
from detext.ingest.records import cells
from detext.spec.schema import PADDING

LIST = "<list>"  # Names the row that a document came in, where a row holds a whole list.

Values = Mapping[str, Any]


class Layout:
    """How an input's rows hold documents and lists, as far as that shows before the columns have roles."""

    def __init__(self, first: list[Row], args: DataArgs, ranks: bool) -> None:
        """`args` name the label, the query and the keys. The `first` rows show the layout."""
        self._args, self._is_padded = args, first[0].is_example and ranks
        self._telling = [args.label_column_name, args.doc_key_column_name]
        if first[0].values.keys().isdisjoint(self._telling):  # A teacher's lists need only their texts.
            named = args.doc_text_column_names or []
            self._telling += [
                *named,
                *(one for one in first[0].values if names.fits(names.ANY_DOC_TEXT, str(one))),
            ]
        self.per_document = _per_document(first, self._telling) if ranks else None

    def documents_of(self, rows: Iterable[Row]) -> list[Values]:
        """Returns the values of each document in these rows. DeText's padding is none."""
        documents = (one for row in rows for one in self._documents(flat_row(row)))
        label = self._args.label_column_name
        return [one for one in documents if not (self._is_padded and one.get(label) == PADDING)]

    def list_column(self, columns: Container[str]) -> str:
        """Returns the one of the columns that a list's documents share; "" if nothing groups them."""
        keys = (LIST, self._args.uid_column_name, self._args.query_column_name or "query")
        return next((name for name in keys if name in columns), "")

    def _documents(self, row: Row) -> Iterator[Values]:
        values = (
            {name: single_value(one) for name, one in row.values.items()} if row.is_example else row.values
        )
        if self.per_document is None:
            yield values
            return
        size, split = count_documents(row, self._telling), {}
        for name in self.per_document & row.values.keys():
            items = cells.items(row, name)
            width = len(items) // max(size, 1)
            split[name] = (
                [items[at : at + width] for at in range(0, len(items), width)] if width > 1 else items
            )
        for doc in range(size):
            own = {name: items[doc] if doc < len(items) else None for name, items in split.items()}
            yield {**values, **own, LIST: (row.place, row.number)}


def count_documents(row: Row, telling: Iterable[str]) -> int:
    """Returns the number of values in the first of the `telling` columns that the row has; 1 without any."""
    return next((len(cells.items(row, name)) for name in telling if name in row.values), 1)


def _per_document(first: list[Row], telling: list[str]) -> set[str] | None:
    """Returns the columns that have a value for each document of a row's list; None if rows hold no lists."""
    if not any(cells.is_sequence(row.values.get(name)) for row in first for name in telling):
        return None
    fits: dict[str, list[bool]] = {}
    for row in map(flat_row, first):
        size = max(count_documents(row, telling), 1)
        for name, value in row.values.items():
            if value is not None:
                count = len(value) if cells.is_sequence(value) else -1
                fits.setdefault(name, []).append(count == size or (row.is_example and count % size == 0))
    return {name for name, votes in fits.items() if 2 * sum(votes) > len(votes)}
