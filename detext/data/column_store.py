"""Columns that may exceed the memory: they are appended to files, and then mapped from those."""

import os
import weakref
from typing import Any

import numpy as np
import pyarrow as pa

from detext import memory
from detext.data.packed import Packed
from detext.data.table import bytes_of, strings_in

_HELD_BYTES = 64 << 20  # So much is collected before it is written.
_MAPPED_BYTES = 1 << 20  # A smaller file is simply read.

# For each column, its kind and the file, type and shape of each of its arrays. It can be stored as JSON.
Layout = dict[str, tuple[str, list[Any]]]

_mapped: "weakref.WeakValueDictionary[int, np.ndarray]" = weakref.WeakValueDictionary()


class _Array:
    """An array that grows at its end. Its latest `parts` are in memory."""

    def __init__(self, file: str, like: np.ndarray) -> None:
        self.file, self.dtype, self.row_shape = file, like.dtype, like.shape[1:]
        self.parts, self.length = [like[:0]], 0

    def append(self, values: np.ndarray) -> None:
        self.parts.append(values.astype(self.dtype, order="C"))  # A copy, as a view would hold all its base.
        self.length += len(values)

    def flush(self, folder: str) -> None:
        with open(os.path.join(folder, self.file), "ab") as file:
            file.writelines(part.tobytes() for part in self.parts)
        self.parts = []


class ColumnStore:
    """Collects NumPy arrays, Arrow strings and `Packed` sequences in parts, by name."""

    def __init__(self, folder: str | None) -> None:
        """`folder` is an empty one for the files. Without it, everything stays in memory."""
        self._folder, self._held, self._is_written = folder, 0, False
        self._columns: dict[str, tuple[str, list[_Array]]] = {}

    def append(self, name: str, column: Any, start: int = 0) -> None:
        """Adds rows to a column. If it has fewer than `start` so far, blank ones come between."""
        kind = "numbers" if isinstance(column, np.ndarray) else "packed"
        if isinstance(column, pa.Array):
            kind, column = "strings", bytes_of(column)
        given = [column] if kind == "numbers" else [column.values, column.splits]
        if name not in self._columns:
            files = (f"{len(self._columns)}-{part}" for part in ("values", "splits"))
            self._columns[name] = kind, list(map(_Array, files, given))
        self.pad(name, start)
        values, *splits = self._columns[name][1]
        for array in splits:
            array.append(column.splits[1:] + values.length)
        values.append(given[0])
        self._held += sum(array.nbytes for array in given)
        if self._folder and self._held > _HELD_BYTES:
            self.write()

    def pad(self, name: str, length: int) -> None:
        """Fills a column up to this length with empty sequences, NaN or zeros."""
        values, *splits = self._columns[name][1]
        for array in splits:
            array.append(np.full(max(length + 1 - array.length, 0), values.length))
        if not splits and length > values.length:
            blank = np.nan if values.dtype.kind == "f" else 0
            values.append(np.full((length - values.length, *values.row_shape), blank))

    def names(self) -> list[str]:
        return list(self._columns)

    def write(self) -> Layout:
        """Writes all that is still in memory, and returns what `read_columns` needs."""
        assert self._folder
        layout: Layout = {}
        for name, (kind, arrays) in self._columns.items():
            layout[name] = kind, []
            for array in arrays:
                array.flush(self._folder)
                dtype = np.lib.format.dtype_to_descr(array.dtype)
                layout[name][1].append([array.file, dtype, [array.length, *array.row_shape]])
        self._held, self._is_written = 0, True
        return layout

    def finish(self) -> dict[str, Any]:
        """Returns the columns: from memory, unless they grew too large for that."""
        if self._folder and self._is_written:
            return read_columns(self._folder, self.write())
        columns = {}
        for name in self.names():
            kind, arrays = self._columns.pop(name)
            columns[name] = _column(kind, [np.concatenate(array.parts) for array in arrays])
        return columns


def read_columns(folder: str, layout: Layout) -> dict[str, Any]:
    """Returns the columns of a store. They stay valid if the folder is removed."""

    def array(file: str, dtype: Any, shape: list[int]) -> np.ndarray:
        return _content(os.path.join(folder, file)).view(np.lib.format.descr_to_dtype(dtype)).reshape(shape)

    return {name: _column(kind, [array(*one) for one in arrays]) for name, (kind, arrays) in layout.items()}


def release_pages() -> None:
    """Drops all the mapped columns from the process's resident memory. What is read again comes back."""
    for content in list(_mapped.values()):
        memory.release_mapped(content.ctypes.data, content.nbytes)


def _content(path: str) -> np.ndarray:
    if os.path.getsize(path) < _MAPPED_BYTES:
        return np.fromfile(path, np.uint8)
    with pa.memory_map(path) as file:  # Unlike Python's map, it keeps no file open.
        content = np.frombuffer(file.read_buffer(), np.uint8)
    _mapped[id(content)] = content
    return content


def _column(kind: str, arrays: list[np.ndarray]) -> Any:
    if kind == "numbers":
        return arrays[0]
    return strings_in(Packed(*arrays)) if kind == "strings" else Packed(*arrays)
