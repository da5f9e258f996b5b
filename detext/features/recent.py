"""Keeps the analysis of recent documents, since requests send the same ones again and again."""

import math
import mmap
import threading
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from detext.data.packed import integers
from detext.data.table import Table
from detext.features.lexical import BOUNDS, SIZES, Analysis

_OVERHEAD = 64  # Python's bytes for each object.
_TERM_BYTES = 8


class RecentDocuments:
    """Finds documents by their content, in arrays that only grow. Once those are full, it starts new ones."""

    def __init__(self, columns: Sequence[str], most_bytes: int) -> None:
        self._columns, self._most_bytes = list(dict.fromkeys(columns)), most_bytes
        self._lock = threading.Lock()
        self._pool: _Pool | None = None

    def analysis(self, table: Table, analyze: Callable[[Table], Analysis]) -> Analysis:
        """Returns what `analyze` would, and calls it only on the rows that are new."""
        contents = table.contents(self._columns)
        known = pool.rows if (pool := self._pool) else {}
        new = [row for row, content in enumerate(contents) if content not in known]
        if pool and not new:
            return pool.take(contents)
        analysis = analyze(table if len(new) == table.size else table.take(integers(new)))
        with self._lock:
            pool = pool or _Pool(analysis, self._most_bytes)
            has_room = pool.add([contents[row] for row in new], analysis)
            self._pool = pool if has_room else None
        if len(new) == table.size:
            return analysis
        return pool.take(contents) if has_room else analyze(table)


class _Pool:
    """One analysis of many documents. Its arrays take memory only as they fill."""

    def __init__(self, like: Analysis, most_bytes: int) -> None:
        self._row_bytes = sum(one[:1].nbytes for one in like.columns.values())
        rows, self._room = most_bytes // self._row_bytes, most_bytes
        self._terms, self._term_count, self._size = _empty((most_bytes // _TERM_BYTES,), np.int64), 0, 0
        self._columns = {
            name: _empty((rows, *one.shape[1:]), one.dtype) for name, one in like.columns.items()
        }
        self.rows: dict[tuple[bytes, ...], int] = {}

    def add(self, contents: list[tuple[bytes, ...]], analysis: Analysis) -> bool:
        """Appends the documents, if there is room for them."""
        terms, columns = analysis
        if not isinstance(terms, np.ndarray):  # They are too many to keep.
            return False
        row_bytes = self._row_bytes + _OVERHEAD * (2 + len(contents[0]))
        self._room -= terms.nbytes + int(columns[SIZES].sum()) + row_bytes * len(contents)
        if self._room < 0:
            return False
        start, end = self._size, self._size + len(contents)
        self._terms[self._term_count : self._term_count + len(terms)] = terms
        for name, values in columns.items():
            self._columns[name][start:end] = values + self._term_count if name == BOUNDS else values
        self._size, self._term_count = end, self._term_count + len(terms)
        self.rows.update(zip(contents, range(start, end), strict=True))  # Last, as readers take no lock.
        return True

    def take(self, contents: list[tuple[bytes, ...]]) -> Analysis:
        rows = integers(map(self.rows.__getitem__, contents))
        columns = {name: values.take(rows, 0) for name, values in self._columns.items()}
        return Analysis(self._terms[: self._term_count], columns)


def _empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """`np.empty` would take huge pages, and the request that first touches one would wait milliseconds."""
    pages = mmap.mmap(-1, max(math.prod(shape) * np.dtype(dtype).itemsize, 1), access=mmap.ACCESS_COPY)
    return np.ndarray(shape, dtype, pages)
