"""The first documents of an input with their labels and lists, which is enough to screen its columns."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from detext.args.composites import DataArgs
from detext.args.label_map import label_key, parse_label_map
from detext.ingest import names
from detext.ingest.columns.kinds import is_missing, text_of
from detext.ingest.columns.layout import LIST, Layout, Values
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.sampling import rows_to_inspect
from detext.ingest.records import cells
from detext.spec.schema import PADDING

_CELLS, _FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 500_000, 1000, 8000  # A wide table gives fewer documents.
_ENOUGH = 1000  # Later documents are added until so many have another label than the commonest.
_MOST_SEARCHED = 500_000


class Excerpt:
    """N documents in file order. Nothing is read until it is asked for."""

    def __init__(self, data: Input, first: list[Row], ranks: bool) -> None:
        """`data.args` name the label, the query and the keys. The `first` rows show the layout."""
        self.args, self.ranks, self.first, self._data = data.args, ranks, first[0], data
        self._layout = Layout(first, data.args, ranks)
        self.names = list(dict.fromkeys(str(name) for row in first for name in row.values))

    def all_documents(self) -> Iterator[Values]:
        documents = (one for row in rows_to_inspect(self._data) for one in self._layout.documents(row))
        label, is_padded = self.args.label_column_name, self.first.is_example and self.ranks
        return (one for one in documents if not (is_padded and _is_padding(one.get(label))))

    @functools.cached_property
    def rows(self) -> list[Values]:
        """The documents. Rare clicks, or a file that is sorted by label, need more than the first."""
        documents, label = self.all_documents(), self.args.label_column_name
        count = min(max(_CELLS // max(len(self.names), 1), _FEWEST_DOCUMENTS), _MOST_DOCUMENTS)
        found = list(itertools.islice(documents, count))
        for usual, alike in Counter(repr(one.get(label)) for one in found if label in one).most_common(1):
            others = (
                one for one in itertools.islice(documents, _MOST_SEARCHED) if repr(one.get(label)) != usual
            )
            found += itertools.islice(others, max(_ENOUGH - len(found) + alike, 0))
        return found

    @property
    def columns(self) -> list[str]:
        """The names in all rows, with one for each key of an object."""
        return [str(name) for name in dict.fromkeys(itertools.chain(*self.rows)) if name != LIST]

    @property
    def has_list_keys(self) -> bool:
        """Whether lists are told apart by more than their query."""
        return bool(self.args.uid_column_name or (self.rows and LIST in self.rows[0]))

    def values(self, name: str) -> list[Any]:
        return [row.get(name) for row in self.rows]

    def numbers(self, name: str) -> np.ndarray:
        """Returns a column as float64 [N], with NaN for what is no number."""
        return cells.loose_numbers(self.values(name), self.first.has_decimal_commas)

    @functools.cached_property
    def grades(self) -> np.ndarray:
        return grades_of(self.values(self.args.label_column_name), self.args, self.ranks, self.first)

    @functools.cached_property
    def lists(self) -> np.ndarray:
        """The number of each document's list, [N]."""
        keys = (self._layout.list_key(row) if self.ranks else "" for row in self.rows)
        return numbered(key or at for at, key in enumerate(keys))

    @functools.cached_property
    def documents(self) -> np.ndarray:
        """A number for each document, [N], which its rows share as far as a key or a text shows that."""
        known = [self.args.doc_key_column_name]
        for pattern in (names.DOC_KEYS, names.MAIN_TEXTS):
            known += [name for name in self.names if names.fits(pattern, name)]
        name = next(filter(None, known), "")
        return numbered(self.values(name), repr) if name else np.arange(len(self.rows))


def numbered(values: Iterable[Any], key: Callable[[Any], Any] = lambda value: value) -> np.ndarray:
    """Returns a number for each value, from 0 in the order of first appearance. Equal values share one."""
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(key(value), len(numbers)) for value in values], int)


def ranges(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns the largest value less the smallest, for each of the numbered groups that has several."""
    size = groups.max(initial=0) + 1
    lows, highs = np.full(size, np.inf), np.full(size, -np.inf)
    np.fmin.at(lows, groups, values)
    np.fmax.at(highs, groups, values)
    return np.asarray((highs - lows)[np.bincount(groups, ~np.isnan(values), size) > 1])


def grades_of(labels: list[Any], args: DataArgs, ranks: bool, row: Row) -> np.ndarray:
    """Returns labels as float64 [N], with NaN for a bad one. Classes are numbered from the commonest."""
    if not ranks:
        texts = ["" if is_missing(label) else text_of(label) for label in labels]
        numbers = {text: at for at, (text, _) in enumerate(Counter(filter(None, texts)).most_common())}
        return np.array([numbers.get(text, np.nan) for text in texts], float)
    if mapping := parse_label_map(args.label_map):
        labels = [mapping.get(label_key(text_of(label)), label) for label in labels]
    return cells.loose_numbers(labels, row.has_decimal_commas)


def _is_padding(label: Any) -> bool:
    return isinstance(label, int | float) and label == PADDING
