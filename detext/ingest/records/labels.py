"""Reads a row's label for each task, as the floats that a record stores."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from detext.args.groups import BINARY, MULTICLASS, MULTILABEL, RANKING
from detext.args.label_map import label_key
from detext.console import log
from detext.errors import DetextError, brief, suggest
from detext.features.normalizing import packaged_normalizer
from detext.ingest.formats.row import Row
from detext.ingest.records import cells
from detext.spec.schema import PADDING, Schema

MAX_CLASSES = 100_000
MAX_GRADE = 1e9  # Past this a gradient could overflow.


def is_name(value: Any) -> bool:
    return isinstance(value, str | bytes)


def classes_in(row: Row, column: str, task: str) -> set[str] | int:
    """Returns the class names in a row or, where its labels are numbers, how many classes they imply."""
    values = cells.items(row, column)
    if any(map(is_name, values)):
        return {_class_name(row, column, value) for value in values}
    if task == MULTILABEL:
        return len(values)
    return int(cells.required_numbers(row, column, values).max(initial=0)) + 1


def find_classes(rows: Iterable[tuple[Row, set[str] | int]], column: str, task: str) -> tuple[list[str], int]:
    """Returns the sorted class names (none where labels are numbers), and the number of classes.

    `rows` pairs each row with its result from `classes_in`.
    """
    names: set[str] = set()
    count = 0
    for row, classes in rows:
        if isinstance(classes, int):
            count = max(count, classes)
        else:
            names |= classes
        if max(count, len(names)) > MAX_CLASSES:
            raise row.error(column, f"it passes the limit of {MAX_CLASSES} classes. Number them from 0.")
    if task != MULTILABEL and (numbered := _as_numbers(names)):
        names, count = set(), max(count, numbered)
    names = _without_respellings(names, column)
    if task == BINARY and len(names) > 2:
        raise DetextError(
            f"Column {column!r} has {len(names)} classes, {brief(sorted(names))}. "
            "Use --task_type classification."
        )
    _warn_of_lookalikes(sorted(names), column)
    return sorted(names), len(names) or count


def _as_numbers(names: set[str]) -> int:
    """Returns how many classes names such as "0", "1.0" and "true" imply when read as class numbers.

    A CSV file stores class numbers so. Returns 0 if the names are not such numbers, or are codes: numbers
    that leave more than half of the classes unused.
    """
    spelled = [{"false": "0", "true": "1"}.get(name.lower(), name) for name in names]
    if not names or not all(re.fullmatch(r"(0|[1-9][0-9]{0,5})(\.0+)?", name) for name in spelled):
        return 0
    count = int(max(map(float, spelled))) + 1
    return count if count <= 2 * len(names) else 0


def _without_respellings(names: set[str], column: str) -> set[str]:
    """Returns the names with "13" and "13.0" as one, if all are codes. Beside "1.1", "1.0" is no code."""
    forms = {name: cells.canonical_key(name) for name in sorted(names)}
    if not all(form.removeprefix("-").isdigit() for form in forms.values()):
        return names
    first_of: dict[str, str] = {}
    if again := [name for name, form in forms.items() if first_of.setdefault(form, name) != name]:
        first = first_of[forms[again[0]]]
        log.warning(f"Column {column!r}: codes such as {first!r} and {again[0]!r} count as one class.")
    return set(first_of.values())


def _class_name(row: Row, column: str, value: Any) -> str:
    """Returns a class name in NFC with single spaces, so that spellings that look the same are one class."""
    written = packaged_normalizer().without_mark_runs(cells.text(row, column, value).decode())
    if name := " ".join(unicodedata.normalize("NFC", written).split()):
        return name
    raise row.error(column, "a class name is empty or null. Give it one, or remove the record.")


def _warn_of_lookalikes(names: list[str], column: str) -> None:
    """Warns of class names such as 'Card' and 'card'. That is usually a slip, but only the user can tell."""
    first_of: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        other = first_of.setdefault(cells.canonical_key(plain), name)
        if other != name:
            log.warning(f"Column {column!r}: {other!r} and {name!r} look alike, and count as two classes.")


class LabelReader:
    """A reader of a row's labels for the schema's task.

    `read(row)` returns float32: grades [documents] for ranking, a class index [1], or for multilabel
    classification 0 or 1 for each class [classes].
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._column = schema.label
        exact = {name: index for index, name in enumerate(schema.class_names)}
        self._index_of = {cells.canonical_key(name): index for name, index in exact.items()} | exact
        readers: dict[str, Callable[[Row], np.ndarray]] = {
            RANKING: self._grades,
            MULTICLASS: functools.partial(self._one_class, classes=schema.num_classes),
            BINARY: functools.partial(self._one_class, classes=2),
            MULTILABEL: self._many_classes,
        }
        self.read = readers[schema.task]

    def _grades(self, row: Row) -> np.ndarray:
        values = cells.cell(row, self._column)
        if self._schema.label_map or self._schema.absent_label is not None:
            values = [self._mapped(row, value) for value in cells.items(row, self._column)]
        try:
            grades = cells.required_numbers(row, self._column, values)
        except DetextError:
            for word in filter(cells.is_word, cells.items(row, self._column)):
                if self._mapped(row, word) is word:
                    problem = f"{brief(word)} is not a number.{suggest(str(word), self._schema.label_map)}"
                    raise row.error(self._column, f"{problem} Give it one: --label_map NAME=2 ...") from None
            raise
        negative = grades[(grades < 0) & ~((grades == PADDING) & row.is_example)]
        if negative.size:
            remedy = f"Give irrelevant documents 0, as --label_map={negative[0]:g}=0 does."
            raise row.error(self._column, f"{negative[0]:g} is negative. {remedy}")
        if grades.max(initial=0) > MAX_GRADE:
            problem = f"{grades.max():g} passes the limit of {MAX_GRADE:g}."
            raise row.error(self._column, f"{problem} Scale the labels down, or take their logarithm.")
        return grades

    def _mapped(self, row: Row, value: Any) -> Any:
        """Returns the label's number in --label_map, or `absent_label` for an empty one, or else `value`."""
        key = label_key(cells.text(row, self._column, value).decode())
        absent = self._schema.absent_label
        return self._schema.label_map.get(key, value if key or absent is None else absent)

    def _one_class(self, row: Row, classes: int) -> np.ndarray:
        value = cells.single(row, self._column)
        if self._index_of:
            return np.array([self._index(row, value)], np.float32)
        index = cells.required_numbers(row, self._column, value)
        if index.size != 1 or index[0] % 1 or not 0 <= index[0] < classes:
            problem = f"{brief(value)} is not a class from 0 to {classes - 1}."
            raise row.error(self._column, f"{problem} Mend it, or check --task_type and --num_classes.")
        return index

    def _many_classes(self, row: Row) -> np.ndarray:
        values = cells.items(row, self._column)
        if self._index_of:
            hot = np.zeros(self._schema.num_classes, np.float32)
            hot[[self._index(row, value) for value in values]] = 1
            return hot
        hot = cells.required_numbers(row, self._column, values)
        if hot.size != self._schema.num_classes or not np.isin(hot, (0, 1)).all():
            wanted = f"class names, or {self._schema.num_classes} values that are 0 or 1"
            raise row.error(self._column, f"it needs {wanted}, and has {brief(values)}.")
        return hot

    def _index(self, row: Row, value: Any) -> int:
        name = _class_name(row, self._column, value)
        name = name if name in self._index_of else cells.canonical_key(name)
        if name not in self._index_of:
            problem = f"{brief(value)} is not a class of the training data.{suggest(name, self._index_of)}"
            raise row.error(self._column, f"{problem} Mend it, or remove the record.")
        return self._index_of[name]
