"""Keeps what was computed for recent documents, since a service ranks the same ones again and again."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np

from detext.data.packed import Packed, integers, splits_of

Document = tuple[bytes, ...]  # The values of its text and id columns. A changed document is another one.
Description = dict[str, Packed]  # By name, one sequence for each document.
Describe = Callable[[Sequence[Document]], Description]

MOST_BYTES = 128 << 20
_OVERHEAD = 64  # Python's bytes for each piece.
_AT_ONCE = 256  # Their work fits in the processor's cache.


class DocumentCache:
    """Remembers the descriptions of documents, and forgets those unused for longest. Threads may share it."""

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self._room = most_bytes
        # As bytes, which join quickly, and do not keep the rest of their batch alive as views would.
        self._held: OrderedDict[Document, tuple[bytes, ...]] = OrderedDict()
        self._items: dict[str, np.dtype] = {}  # The type and the shape of each sequence's items.
        self._lock = threading.Lock()

    def __call__(self, documents: list[Document], describe: Describe) -> Description:
        """Returns the description of one or more distinct documents. `describe` is always the same."""
        with self._lock:
            found = {one: self._held[one] for one in documents if one in self._held}
            for one in found:
                self._held.move_to_end(one)
        new = [one for one in documents if one not in found]
        for start in range(0, len(new), _AT_ONCE):
            found |= self._add(new[start : start + _AT_ONCE], describe)
        by_name = zip(self._items.items(), zip(*map(found.__getitem__, documents), strict=True), strict=True)
        return {
            name: Packed(
                np.frombuffer(b"".join(pieces), item), splits_of(integers(map(len, pieces)) // item.itemsize)
            )
            for (name, item), pieces in by_name
        }

    def _add(self, documents: list[Document], describe: Describe) -> dict[Document, tuple[bytes, ...]]:
        described = describe(documents)
        self._items = {
            name: np.dtype((one.values.dtype, one.values.shape[1:])) for name, one in described.items()
        }
        pieces = [_pieces(one, self._items[name].itemsize) for name, one in described.items()]
        added = dict(zip(documents, zip(*pieces, strict=True), strict=False))
        with self._lock:
            for document, own in added.items():
                self._room -= 0 if document in self._held else _size(document, own)
                self._held[document] = own
            while self._room < 0:
                self._room += _size(*self._held.popitem(last=False))
        return added or dict.fromkeys(documents, ())


def _pieces(sequences: Packed, item_bytes: int) -> list[bytes]:
    content, bounds = sequences.values.tobytes(), (sequences.splits * item_bytes).tolist()
    return [content[start:end] for start, end in itertools.pairwise(bounds)]


def _size(document: Document, pieces: tuple[bytes, ...]) -> int:
    return sum(map(len, document + pieces)) + _OVERHEAD * (2 + len(document) + len(pieces))
