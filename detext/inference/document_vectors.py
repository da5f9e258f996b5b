"""Scores with the vectors of documents that were encoded before: by `detext embed`, or for a recent list."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from detext.data.lists import Lists
from detext.data.packed import Packed, integers, splits_of
from detext.data.table import Table, taken
from detext.inference.backend import SplitBackend
from detext.inference.stored_vectors import Content, StoredVectors, Vectors

MOST_BYTES = 128 << 20
_OVERHEAD = 64  # Python's bytes for each object.
_AT_ONCE = 256  # Their work fits in the processor's cache.


class DocumentVectors:
    """A `Backend` that encodes only the documents whose vectors are neither stored nor recent.

    A vector is found by its document's content, so a document that has changed is encoded anew.
    """

    def __init__(
        self, backend: SplitBackend, stored: StoredVectors | None = None, most_bytes: int = MOST_BYTES
    ) -> None:
        """Beyond `most_bytes`, the recent documents that were unused for longest are forgotten."""
        self.spec, self.examination = backend.spec, backend.examination
        self.stored, self._backend, self._room = stored, backend, most_bytes
        self._columns = list(dict.fromkeys(backend.spec.schema.doc_strings))
        # As bytes, which join quickly, and do not keep the rest of their batch alive as views would.
        self._recent: OrderedDict[Content, Vectors] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return DocumentVectors, (self._backend, self.stored)

    def prepare(self, documents: Table) -> None:
        """Also encodes the first documents, while half of the room lasts. A transformer is too slow."""
        self._backend.prepare(documents)
        spare = self._room // 2
        for start in range(0, documents.size, _AT_ONCE):
            if self.stored or self.spec.transformer or not self._backend.widths or self._room < spare:
                return
            self._vectors_of(documents, np.arange(start, min(start + _AT_ONCE, documents.size)))

    def score(self, lists: Lists) -> np.ndarray:
        if not (widths := self._backend.widths):
            return self._backend.score(lists)
        rows, places = np.unique(lists.document_rows.values, return_inverse=True)
        by_kind = zip(widths.items(), zip(*self._vectors_of(lists.documents, rows), strict=True), strict=True)
        return self._backend.score(
            lists, {kind: _padded(pieces, width)[places] for (kind, width), pieces in by_kind}
        )

    def _vectors_of(self, documents: Table, rows: np.ndarray) -> list[Vectors]:
        columns = (taken(documents.strings[name], rows).to_pylist() for name in self._columns)
        contents, stored = list(zip(*columns, strict=True)), self.stored.vectors if self.stored else {}
        with self._lock:
            vectors = [stored.get(content) or self._recalled(content) for content in contents]
        new = [place for place, one in enumerate(vectors) if not one]
        for places in (new[start : start + _AT_ONCE] for start in range(0, len(new), _AT_ONCE)):
            encoded = self._backend.encode(documents, rows[places])
            pieces = zip(*(_pieces(encoded[kind]) for kind in self._backend.widths), strict=True)
            with self._lock:
                for place, own in zip(places, pieces, strict=True):
                    # Another thread's may have come first, and would differ by rounding.
                    vectors[place] = self._recalled(contents[place]) or self._added(contents[place], own)
        return vectors

    def _recalled(self, content: Content) -> Vectors:
        if vectors := self._recent.get(content, ()):
            self._recent.move_to_end(content)
        return vectors

    def _added(self, content: Content, vectors: Vectors) -> Vectors:
        self._recent[content] = vectors
        self._room -= _size(content, vectors)
        while self._room < 0:
            self._room += _size(*self._recent.popitem(last=False))
        return vectors


def _pieces(vectors: Packed) -> list[bytes]:
    """Returns the bytes of each document's vectors."""
    content, bounds = vectors.values.tobytes(), (vectors.splits * 4 * vectors.values.shape[1]).tolist()
    return list(map(content.__getitem__, map(slice, bounds, bounds[1:])))


def _padded(pieces: Sequence[Any], width: int) -> np.ndarray:
    """Returns the vectors in n buffers as [n, longest, width], with zeros for padding."""
    lengths = integers(memoryview(piece).nbytes for piece in pieces) // (4 * width)
    return Packed(np.frombuffer(b"".join(pieces), np.float32).reshape(-1, width), splits_of(lengths)).padded()


def _size(content: Content, vectors: Vectors) -> int:
    return sum(map(len, content + vectors)) + _OVERHEAD * (2 + len(content) + len(vectors))
