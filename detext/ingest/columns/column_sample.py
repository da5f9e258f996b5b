"""Samples the values of the columns that have no role yet, in the lists and in the tables beside them."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from detext.args.composites import DataArgs
from detext.ingest.columns.kinds import is_missing
from detext.ingest.columns.layout import LIST, Layout, Values
from detext.ingest.formats.nesting import holds_objects
from detext.ingest.formats.row import Row
from detext.ingest.inputs.side_tables import SideTable, single_value
from detext.ingest.records.keys import Spelling, key_of, loosely

_SAMPLED = 2000  # Up to twice as many rows are kept.
_MOST_LISTS = 200_000  # The lists whose first rows are kept, to see whether a column varies in them.


@dataclasses.dataclass
class Column:
    """A sample of one column."""

    name: str
    is_of_query: bool
    values: list[Any]  # Of distinct documents or queries, as far as those can be told apart.
    judged: list[Any]  # Its value in each of `ColumnSample.rows`.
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


class ColumnSample:
    """The columns of an input's lists, with a sample of its documents' rows."""

    def __init__(self, rows: Iterable[Row], first: list[Row], args: DataArgs, ranks: bool) -> None:
        """`args` name the label, the query and the keys. The `first` rows show the layout."""
        self._args, self._varying, self._has_lists = args, set[str](), False
        self._firsts: dict[str, Values] = {}
        self._layout = Layout(first, args, ranks)
        sample = _Sample()
        for row in rows:
            for values in self._layout.documents(row):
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
        by_list = {self._layout.list_key(row): row for row in self.rows}.values()
        by_doc = {repr(row.get(args.doc_key_column_name, id(row))): row for row in self.rows}.values()
        for name in (name for name in self._names if name != LIST):
            judged = [row.get(name) for row in self.rows]
            is_of_query = (self._has_lists or has_catalogue) and name not in self._varying
            distinct = [row.get(name) for row in (by_list if is_of_query else by_doc)]
            # What differs between the rows of one document, such as its BM25, belongs to the pair.
            values = distinct if len(set(map(repr, distinct))) > 1 else judged
            if not any(map(holds_objects, judged)):
                yield Column(name, is_of_query, values, judged)

    def columns_of(self, side: SideTable, key: str) -> Iterator[Column]:
        """Yields the columns of a side table, which the lists' column `key` refers to."""
        keys = [key_of(single_value(row.get(key))) for row in self.rows]
        sample, spelling, wanted = _Sample(), Spelling(), set(map(loosely, keys))
        joined: dict[str, Values] = {}
        for own, row in side.keyed_rows(key):
            sample.add(row.values)
            if form := key_of(own):
                spelling.add(form)
                if loosely(form) in wanted:
                    joined[form] = row.values
        judged = [joined.get(spelling.of(one), {}) for one in keys]
        own_key = side.key_for(key)
        for name in sample.names:
            found = [row.get(name) for row in sample.rows]
            if name != own_key and not any(map(holds_objects, found)):
                yield Column(name, side.is_of_query, found, [one.get(name) for one in judged], side)

    def _compare(self, values: Values) -> None:
        key = self._layout.list_key(values)
        first = (
            self._firsts.setdefault(key, values) if len(self._firsts) < _MOST_LISTS else self._firsts.get(key)
        )
        if key and first is not None and first is not values:
            self._has_lists = True
            steady = (first.keys() | values.keys()) - self._varying
            self._varying.update(name for name in steady if _differ(first.get(name), values.get(name)))


def _differ(one: Any, other: Any) -> bool:
    return one is not other and repr(one) != repr(other) and not (is_missing(one) and is_missing(other))
