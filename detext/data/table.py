"""A table with one row for each distinct document, or for each distinct query."""

import dataclasses
import threading
import weakref
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from detext.data.packed import Packed, distinct, integers, splits_of

Value = TypeVar("Value")

_FEW_ROWS = 1000  # So small a table keeps the `contents` that it was made of.


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """The columns of n rows, which never change. A large table is mapped from disk."""

    size: int
    strings: dict[str, pa.Array]  # Text and id columns: [n] large_binary, valid UTF-8, without nulls.
    numbers: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # Dense columns: [n, width].
    _derived: Any = dataclasses.field(default_factory=weakref.WeakKeyDictionary, init=False, repr=False)
    _lock: Any = dataclasses.field(default_factory=threading.RLock, init=False, repr=False)

    @classmethod
    def of_distinct(cls, columns: Mapping[str, Sequence[bytes]], count: int) -> tuple["Table", np.ndarray]:
        """Returns the distinct ones of `count` rows of strings, and each row's number among them."""
        if not (columns and count):
            return cls(min(count, 1), {name: strings_of([]) for name in columns}), np.zeros(count, np.int64)
        rows, numbers = distinct(zip(*columns.values(), strict=True))
        strings = dict(zip(columns, map(strings_of, zip(*rows, strict=True)), strict=True))
        table = cls(len(rows), strings)
        if len(rows) <= _FEW_ROWS:
            table.cached((Table.contents, *columns), lambda: rows)
        return table, numbers

    @property
    def text_bytes(self) -> int:
        return sum(column.nbytes for column in self.strings.values())

    @property
    def row_bytes(self) -> np.ndarray:
        """The bytes in each row's strings, [n]."""
        lengths = (bytes_of(column).lengths for column in self.strings.values())
        return self.cached("row bytes", lambda: sum(lengths, np.zeros(self.size, np.int64)))

    def contents(self, columns: Sequence[str]) -> list[tuple[bytes, ...]]:
        """Returns each row's strings in these columns, which have no repeats."""
        values = (self.strings[name].to_pylist() for name in columns)
        return self.cached((Table.contents, *columns), lambda: list(zip(*values, strict=True)))

    def take(self, rows: np.ndarray) -> "Table":
        """Returns a new table of these rows."""
        strings = {name: taken(column, rows) for name, column in self.strings.items()}
        return Table(len(rows), strings, {name: column[rows] for name, column in self.numbers.items()})

    def only(self, names: Container[str]) -> "Table":
        """Returns a new table of the columns with these names."""
        kept = (
            {name: one for name, one in part.items() if name in names}
            for part in (self.strings, self.numbers)
        )
        return Table(self.size, *kept)

    def cached(self, key: Hashable, make: Callable[[], Value], owner: object = None) -> Value:
        """Returns what `make` derives from the table. It is called once for each key, by any thread.

        The value goes with the table or with its `owner`, so it must refer to neither.
        """
        derived: dict[Hashable, Value] = self._derived.setdefault(Table if owner is None else owner, {})
        if key not in derived:
            with self._lock:
                if key not in derived:
                    derived[key] = make()
        return derived[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.size, self.strings, self.numbers)


def strings_of(values: Sequence[bytes]) -> pa.Array:
    """Returns the values as a column. `pa.array` would import pandas, which takes half a second."""
    return strings_in(
        Packed(np.frombuffer(b"".join(values), np.uint8), splits_of(integers(map(len, values))))
    )


def strings_in(content: Packed) -> pa.Array:
    """Returns sequences of uint8 as a column, without a copy."""
    buffers = [None, pa.py_buffer(content.splits), pa.py_buffer(content.values)]
    return pa.Array.from_buffers(pa.large_binary(), len(content), buffers)


def bytes_of(strings: pa.Array) -> Packed:
    """Returns a column as sequences of uint8, without a copy."""
    _, offsets, content = strings.buffers()
    splits = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    return Packed(np.frombuffer(content or b"", np.uint8)[splits[0] : splits[-1]], splits - splits[0])


def taken(column: Any, rows: np.ndarray) -> Any:
    """Returns these rows of a NumPy or an Arrow array."""
    if isinstance(column, np.ndarray):
        # `take` is quicker, but would first copy all of a column that is not contiguous.
        return column.take(rows, 0) if column.flags.c_contiguous else column[rows]
    indices = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return column.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, indices]))


def numbered_rows(columns: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the distinct rows of Arrow or whole NumPy columns in the order of their first appearance.

    Returns the index of each number's first row, and each row's number.
    """
    numbers = _numbered(columns[0])
    for column in columns[1:]:
        numbers = _numbered(numbers << 32 | _numbered(column)) if numbers.any() else _numbered(column)
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1)), numbers


def _numbered(column: Any) -> np.ndarray:
    return np.asarray(pa.array(column).dictionary_encode().indices, np.int64)


def joined_columns(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns each NumPy or Arrow column that all the parts have, laid end to end."""
    return {
        name: (np.concatenate if isinstance(first, np.ndarray) else pa.concat_arrays)(
            [one[name] for one in parts]
        )
        for name, first in parts[0].items()
        if all(name in one for one in parts)
    }
