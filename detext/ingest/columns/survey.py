"""Samples the values of the columns that have no role yet, in the lists and in the tables beside them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from detext.args.composites import DataArgs
from detext.ingest.columns.kinds import is_missing
from detext.ingest.formats.nesting import flat_row, holds_objects
from detext.ingest.formats.row import Row
from detext.ingest.inputs.side_tables import SideTable, single_value
from detext.ingest.lists.lookups import key_of, loosely
from detext.ingest.records import cells

_SAMPLED = 2000  # Up to twice as many rows are kept.
_MOST_LISTS = 200_000  # The lists whose first rows are kept, to see whether a column varies in them.
_LIST = "<list>"  # Names the row that a document came in, where a row holds a whole list.

Values = Mapping[str, Any]


@dataclasses.dataclass
class Column:
    """A sample of one column."""

    name: str
    is_of_query: bool
    values: list[Any]  # Of distinct documents or queries, as far as those can be told apart.
    judged: list[Any]  # Its value in each of `Survey.rows`.
    side: SideTable | None = None


class _Sample:
    """Evenly spaced rows, and each row that is the first to show a column, or a second value of it."""

    def __init__(self) -> None:
        self._even: list[Values] = []
        self._telling: list[Values] = []
        self._seen, self._stride = 0, 1
        self._constants: dict[str, str] = {}
        self.names: dict[str, None] = {}

    def add(self, values: Values) -> None:
        new = [name for name in values if name not in self.names]
        self.names.update(dict.fromkeys(new))
        changed = [name for name, first in self._constants.items() if repr(values.get(name)) != first]
        for name in changed:
            del self._constants[name]
        self._constants.update({name: repr(values[name]) for name in new})
        if new or changed:
            self._telling.append(values)
        elif self._seen % self._stride == 0:
            self._even.append(values)
        if len(self._even) > 2 * _SAMPLED:
            self._even, self._stride = self._even[::2], 2 * self._stride
        self._seen += 1

    @property
    def rows(self) -> list[Values]:
        return self._telling + self._even


class Survey:
    """The columns of an input's lists, with a sample of its documents' rows."""

    def __init__(self, rows: Iterable[Row], first: list[Row], args: DataArgs, ranks: bool) -> None:
        """`args` name the label, the query and the keys. The `first` rows show the layout."""
        self._args, self._varying, self._has_lists = args, set[str](), False
        self._firsts: dict[str, Values] = {}
        self._per_doc = _per_document(first, args) if ranks else None
        sample = _Sample()
        for row in rows:
            for values in self._documents(flat_row(row)):
                sample.add(values)
                if ranks:
                    self._compare(values)
        self.rows, self._names = sample.rows, list(sample.names)

    def varies(self, name: str) -> bool:
        """Whether the column has two values in some list."""
        return name in self._varying

    def columns(self, has_catalogue: bool) -> Iterator[Column]:
        """Yields the lists' own columns. One that is constant within every list is the query's.

        Lists of one document show nothing of that, but beside a catalogue they are positives to which
        negatives will be added, and those can only share what is the query's.
        """
        args = self._args
        by_list = {self._list_key(row): row for row in self.rows}.values()
        by_doc = {repr(row.get(args.doc_key_column_name, id(row))): row for row in self.rows}.values()
        for name in (name for name in self._names if name != _LIST):
            judged = [row.get(name) for row in self.rows]
            is_of_query = (self._has_lists or has_catalogue) and name not in self._varying
            distinct = [row.get(name) for row in (by_list if is_of_query else by_doc)]
            # What differs between the rows of one document, such as its BM25, belongs to the pair.
            values = distinct if len(set(map(repr, distinct))) > 1 else judged
            if not any(map(holds_objects, judged)):
                yield Column(name, is_of_query, values, judged)

    def columns_of(self, side: SideTable, key: str) -> Iterator[Column]:
        """Yields the columns of a side table, which the lists' column `key` refers to."""
        keys = [loosely(key_of(single_value(row.get(key)))) for row in self.rows]
        sample, joined = _Sample(), {one: dict[str, Any]() for one in keys}
        for own, row in side.keyed_rows(key):
            sample.add(row.values)
            if (form := loosely(key_of(own))) in joined:
                joined[form] = dict(row.values)
        own_key = side.key_for(key)
        for name in sample.names:
            found = [row.get(name) for row in sample.rows]
            if name != own_key and not any(map(holds_objects, found)):
                yield Column(name, side.is_of_query, found, [joined[one].get(name) for one in keys], side)

    def _documents(self, row: Row) -> Iterator[Values]:
        """Yields a row's values for each of its documents."""
        values = (
            {name: single_value(one) for name, one in row.values.items()} if row.is_example else row.values
        )
        if self._per_doc is None:
            yield values
            return
        size, split = _size(row, self._args), {}
        for name in self._per_doc & row.values.keys():
            items = cells.items(row, name)
            width = len(items) // max(size, 1)
            split[name] = (
                [items[at : at + width] for at in range(0, len(items), width)] if width > 1 else items
            )
        for doc in range(size):
            own = {name: items[doc] if doc < len(items) else None for name, items in split.items()}
            yield {**values, **own, _LIST: (row.place, row.number)}

    def _list_key(self, values: Values) -> str:
        keys = (_LIST, self._args.uid_column_name, self._args.query_column_name or "query")
        return next((key_of(values[name]) for name in keys if name in values), "")

    def _compare(self, values: Values) -> None:
        key = self._list_key(values)
        first = (
            self._firsts.setdefault(key, values) if len(self._firsts) < _MOST_LISTS else self._firsts.get(key)
        )
        if key and first is not None and first is not values:
            self._has_lists = True
            steady = (first.keys() | values.keys()) - self._varying
            self._varying.update(name for name in steady if _differ(first.get(name), values.get(name)))


def _differ(one: Any, other: Any) -> bool:
    return one is not other and repr(one) != repr(other) and not (is_missing(one) and is_missing(other))


def _size(row: Row, args: DataArgs) -> int:
    known = (name for name in (args.label_column_name, args.doc_key_column_name) if name in row.values)
    return len(cells.items(row, name)) if (name := next(known, "")) else 1


def _per_document(first: list[Row], args: DataArgs) -> set[str] | None:
    """Returns the columns that have a value for each document of a row's list; None if rows hold no lists."""
    telling = (args.label_column_name, args.doc_key_column_name)
    if not any(cells.is_sequence(row.values.get(name)) for row in first for name in telling):
        return None
    fits: dict[str, list[bool]] = {}
    for row in map(flat_row, first):
        size = max(_size(row, args), 1)
        for name, value in row.values.items():
            if value is not None:
                count = len(value) if cells.is_sequence(value) else -1
                fits.setdefault(name, []).append(count == size or (row.is_example and count % size == 0))
    return {name for name, found in fits.items() if 2 * sum(found) > len(found)}
