"""A sample of an input's documents with their labels and lists, and of the tables that are joined to it."""

import functools
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from detext.args.groups import RANKING
from detext.args.label_map import label_key, parse_label_map
from detext.data.packed import distinct
from detext.ingest import names
from detext.ingest.formats.block import Block
from detext.ingest.formats.nesting import flat_block, holds_objects
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.sampling import blocks_to_inspect
from detext.ingest.inputs.side_tables import SideTable, single_value
from detext.ingest.records import cells
from detext.ingest.records.keys import key_of, loosely
from detext.ingest.roles.kinds import text_of
from detext.ingest.roles.layout import LIST, Layout, Values
from detext.ingest.roles.picking import Picker, cells_of, rows_at

_CELLS, _FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 500_000, 2000, 10_000  # A wide table gives fewer documents.
_RUN = 200  # Consecutive documents, so that most lists are whole.
_JOINED_ROWS = 2500
_RARE_LABELS = 1000  # Rows are added until so many have another label than the commonest.
_MOST_SEARCHED = 500_000
_MOST_LISTS = 200_000  # Whose values are remembered at a time, to see whether a column varies in them.


class ColumnSample(NamedTuple):
    """A sample of one column."""

    name: str  # The model's name for it.
    source: str  # Its name in its own table.
    is_of_query: bool
    rows: list[Values]  # Of distinct documents or queries, as far as those can be told apart.
    judged: list[Values]  # The row that goes with each of `Sample.rows`.
    side: SideTable | None = None

    def values(self) -> list[Any]:
        return [row.get(self.source) for row in self.rows]

    def judged_values(self) -> list[Any]:
        return [row.get(self.source) for row in self.judged]


class Sample:
    """N documents. The first `in_runs` are in file order; the others show rare labels and values."""

    def __init__(self, data: Input, first: list[Row], undecided: Collection[str] = ()) -> None:
        """`data.args` name the task, the label, the query and the keys. The `first` rows show the layout.

        Nothing is read until it is asked for, and only the input's start unless its `undecided` columns or
        its time need more.
        """
        self.args, self.first, self.ranks = data.args, first[0], data.args.task_type == RANKING
        self._data, self._layout = data, Layout(first, data.args, self.ranks)
        self._row_size = max(1, len(self._layout.documents_of(first)) // len(first))
        has_time = any(names.means(names.TIMES, str(name)) for name in first[0].values)
        self._reads_all = has_time or any(one and not names.fits(names.MAIN_TEXTS, one) for one in undecided)
        self._varying, self._has_lists = set[str](), self._layout.per_document is not None
        self._firsts: dict[str, dict[str, str]] = {}  # For each column, its value in each list.

    @functools.cached_property
    def rows(self) -> list[Values]:
        runs, others = self._picked
        return runs + others

    @property
    def in_runs(self) -> int:
        return len(self._picked[0])

    @functools.cached_property
    def names(self) -> Collection[str]:
        """The names in all rows, with one for each key of an object."""
        return dict.fromkeys(str(name) for name in dict.fromkeys(itertools.chain(*self.rows)) if name != LIST)

    @functools.cached_property
    def _picked(self) -> tuple[list[Values], list[Values]]:
        documents = min(max(_CELLS // len(self.first.values or [""]), _FEWEST_DOCUMENTS), _MOST_DOCUMENTS)
        most, label = -(-documents // self._row_size), self.args.label_column_name
        picker, usual, rare = Picker(most, -(-_RUN // self._row_size)), set[str](), 0
        for block in map(flat_block, blocks_to_inspect(self._data)):
            indices = []
            if rare < _RARE_LABELS:
                labels = [set(map(repr, cells.items_of(one))) for one in cells_of(block, label)]
                usual = usual or set(dict(Counter(itertools.chain(*labels)).most_common(1)))
                indices = [index for index, own in enumerate(labels) if own != usual][: _RARE_LABELS - rare]
                rare += len(indices)
            picker.add(block, [index for index in indices if picker.seen + index >= most])
            self._note_variation(block)
            if not self._reads_all and picker.seen >= (most if rare == _RARE_LABELS else _MOST_SEARCHED):
                break
        return self._layout.documents_of(picker.runs), self._layout.documents_of(picker.others)

    def _note_variation(self, block: Block) -> None:
        """Notes the columns that have two values in one list. One such list makes a column the document's."""
        steady = [name for name in block.columns if name not in self._varying and self.ranks]
        if (per_document := self._layout.per_document) is not None:
            for name in per_document.intersection(steady):
                if any(len(set(map(repr, cells.items_of(one)))) > 1 for one in cells_of(block, name)):
                    self._varying.add(name)
        elif key := self._layout.list_column(block.columns):
            keys = list(map(repr, cells_of(block, key)))
            self._has_lists = self._has_lists or len(set(keys)) < len(keys)
            for name in (name for name in steady if name != key):
                firsts, values = self._firsts.setdefault(name, {}), list(map(repr, cells_of(block, name)))
                if list(map(firsts.setdefault, keys, values)) != values:
                    self._varying.add(name)
                if name in self._varying or len(firsts) > _MOST_LISTS:
                    firsts.clear()

    def varies(self, name: str) -> bool:
        """Whether the column has two values in some list."""
        return bool(name and self.rows) and name in self._varying

    def values(self, name: str) -> list[Any]:
        return [row.get(name) for row in self.rows]

    def numbers(self, name: str) -> np.ndarray:
        """Returns a column as float64 [N], with NaN for what is no number."""
        return cells.loose_numbers(self.values(name), self.first.has_decimal_commas)

    @functools.cached_property
    def grades(self) -> np.ndarray:
        """The labels as float64 [N], with NaN for a bad one. Classes are numbered from the commonest."""
        labels = self.values(self.args.label_column_name)
        if not self.ranks:
            texts = ["" if cells.is_missing(label) else text_of(label) for label in labels]
            numbers = {text: at for at, (text, _) in enumerate(Counter(filter(None, texts)).most_common())}
            return np.array([numbers.get(text, np.nan) for text in texts], float)
        if mapping := parse_label_map(self.args.label_map):
            labels = [mapping.get(label_key(text_of(label)), label) for label in labels]
        return cells.loose_numbers(labels, self.first.has_decimal_commas)

    @functools.cached_property
    def lists(self) -> np.ndarray:
        """The number of each document's list, [N]."""
        key = self._layout.list_column(self.rows[0]) if self.ranks and self.rows else ""
        return numbered(self.values(key)) if key else np.arange(len(self.rows))

    @functools.cached_property
    def documents(self) -> np.ndarray:
        """A number for each document, [N], which its rows share as far as a key or a text shows that."""
        known = [self.args.doc_key_column_name]
        for pattern in (names.DOC_KEYS, names.MAIN_TEXTS):
            known += [name for name in self.names if names.fits(pattern, name)]
        name = next(filter(None, known), "")
        return numbered(self.values(name)) if name else np.arange(len(self.rows))

    def own_columns(self, taken: Collection[str], has_catalogue: bool) -> Iterator[ColumnSample]:
        """Yields the lists' columns but those `taken`. One that is constant in every list is the query's.

        Lists of one document show nothing of that, but beside a catalogue they are positives to which
        negatives will be added, and those can only share what is the query's.
        """
        free = [name for name in self.names if name not in taken]
        for name in free:
            is_of_query = self.ranks and (self._has_lists or has_catalogue) and not self.varies(name)
            rows = self._one_for_each_list if is_of_query else self._one_for_each_document
            # What differs between the rows of one document, such as its BM25, belongs to the pair.
            if len({repr(row.get(name)) for row in rows[:_RUN]}) < 2:
                rows = self.rows
            if not any(map(holds_objects, self.values(name))):
                yield ColumnSample(name, name, is_of_query, rows, self.rows)

    @functools.cached_property
    def _one_for_each_list(self) -> list[Values]:
        return list(dict(zip(self.lists.tolist(), self.rows, strict=True)).values())

    @functools.cached_property
    def _one_for_each_document(self) -> list[Values]:
        key = self.args.doc_key_column_name
        return list({repr(row.get(key, id(row))): row for row in self.rows}.values())

    def joined_columns(self, side: SideTable) -> Iterator[ColumnSample]:
        """Yields the columns of a side table, but its key and the query's text."""
        args, query = self.args, self.args.query_column_name
        key = (args.uid_column_name or query) if side.is_of_query else args.doc_key_column_name
        keys, own_key = _loose_keys(self.values(key)), side.key_for(key)
        picker, wanted, by_key = Picker(_JOINED_ROWS, 1), set(keys), dict[str, Values]()
        for block in side.blocks(side.context.new_pass()):
            picker.add(block)
            listed = {
                at: one for at, one in enumerate(_loose_keys(cells_of(block, own_key))) if one in wanted
            }
            rows = rows_at(block, [*listed], with_lists=False)  # No list is tested for leaks.
            by_key |= zip(listed.values(), (row.values for row in rows), strict=True)
        sampled = [row.values for row in picker.runs + picker.others]
        judged = [by_key.get(one, {}) for one in keys]
        columns = dict.fromkeys(itertools.chain(*sampled))
        others = {name for row in sampled for name, value in row.items() if holds_objects(value)}
        others |= {own_key, (side.is_of_query and side.source_of(query, columns, query)) or ""}
        for name in columns:
            if name not in others:
                yield ColumnSample(name, name, side.is_of_query, sampled, judged, side)


def _loose_keys(keys: list[Any]) -> list[str]:
    return [loosely(key_of(single_value(key))) for key in keys]


def numbered(values: Iterable[Any]) -> np.ndarray:
    """Returns a number for each value, from 0 in the order of first appearance. Equal values share one."""
    return distinct(map(repr, values))[1]


def ranges(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns the largest value less the smallest, for each of the numbered groups that has several."""
    size = groups.max(initial=0) + 1
    lows, highs = np.full(size, np.inf), np.full(size, -np.inf)
    np.fmin.at(lows, groups, values)
    np.fmax.at(highs, groups, values)
    return np.asarray((highs - lows)[np.bincount(groups, ~np.isnan(values), size) > 1])
