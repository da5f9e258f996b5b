"""The rules by which lists are split: by time where they have one, and else by their query.

The hold-out, the folds and `detext convert --split` all follow them.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detext.data.lists import Lists
from detext.data.packed import Packed, distinct
from detext.features.queries import query_keys, query_words
from detext.spec.dates import SECONDS_IN_DAY
from detext.spec.model_spec import Analyzer
from detext.spec.schema import UNREAD_QUERY, Schema

HASHES = 2**32
_QUERIES_AT_ONCE = 1024


def query_columns(schema: Schema) -> list[str]:
    """Returns the columns that hold a record's query. Where a classifier has none, its text is one."""
    return [schema.query or UNREAD_QUERY] if schema.ranks or schema.query else schema.doc_text


def query_text(values: Mapping[str, Any], columns: Sequence[str]) -> bytes:
    """Returns the query in these columns of a stored record, as valid UTF-8; b"" if they are blank."""
    cells = (one for name in columns for one in values.get(name, ()))
    text = b" ".join(one if isinstance(one, bytes) else str(one).encode() for one in cells)
    return text.strip().decode(errors="replace").encode()


def query_texts(lists: Lists, columns: Sequence[str]) -> list[bytes]:
    """Returns each list's query, which is in these columns. A classifier's text is a document."""
    present = lists.of_lists | lists.queries.strings | lists.documents.strings
    values = [
        (lists.column(name) if name in lists.documents.strings else lists.list_column(name)).to_pylist()
        for name in columns
        if name in present
    ]
    return list(map(b" ".join, zip(*values, strict=True))) if values else [b""] * len(lists)


def query_hashes(lists: Lists, schema: Schema) -> np.ndarray:
    """Returns a hash of each list's query, uint32 [L], and 0 where it is blank."""
    if not schema.query:
        return text_hashes(query_texts(lists, query_columns(schema)))
    _, firsts, places = np.unique(lists.query_rows, return_index=True, return_inverse=True)
    each_once = lists.take(firsts, Packed(firsts[:0], np.zeros(len(firsts) + 1, np.int64)))
    texts = query_texts(each_once, [schema.query])
    return _of_keys(texts, query_keys(texts, query_words(each_once, schema, Analyzer())), 0)[places]


class QueryHashes:
    """Gathers the same hashes for queries that come one by one. Hashing many at once is quicker."""

    def __init__(self, seed: int = 0) -> None:
        self._seed, self._waiting, self._hashed = seed, list[bytes](), list[np.ndarray]()

    def add(self, text: bytes) -> None:
        self._waiting.append(text)
        if len(self._waiting) == _QUERIES_AT_ONCE:
            self._hashed.append(text_hashes(self._waiting, self._seed))
            self._waiting.clear()

    def result(self) -> np.ndarray:
        return np.concatenate([*self._hashed, text_hashes(self._waiting, self._seed)])


def text_hashes(queries: list[bytes], seed: int = 0) -> np.ndarray:
    """Returns the same hashes for texts."""
    texts, places = distinct(queries)
    return _of_keys(texts, query_keys(texts), seed)[places]


def _of_keys(texts: list[bytes], keys: list[str], seed: int) -> np.ndarray:
    """Never change them: a later release would hold out what an earlier one's models have trained on."""
    keyed = zip(texts, keys, strict=True)
    return np.array(
        [seeded_hash(key.encode(), seed) if text.strip() else 0 for text, key in keyed], np.uint32
    )


def seeded_hash(content: bytes, seed: int) -> int:
    """Returns a hash below HASHES."""
    digest = hashlib.blake2s(content, digest_size=4, salt=seed.to_bytes(8, "big")).digest()
    return int.from_bytes(digest, "big")


def differ_in_time(times: np.ndarray) -> bool:
    """Whether lists with these `times` [n], NaN where there is none, can be split by them at all."""
    return len(np.unique(times[~np.isnan(times)])) > 1


def parts_in_time(times: np.ndarray, shares: Sequence[float]) -> np.ndarray | None:
    """Cuts lists into consecutive parts of about these shares, and returns each list's part, [n].

    A model is served on later days, so the cuts fall at midnight if they can. A list without a time, NaN in
    `times` [n], goes with the earliest. Returns None if there are fewer distinct times than parts.
    """
    if np.isnan(times).all():
        return None
    times = np.fmax(times, np.nanmin(times))
    by_day = _parts(times // SECONDS_IN_DAY, shares)
    is_fair = by_day is not None and np.mean(by_day == 0) >= shares[0] / 2
    return by_day if is_fair else _parts(times, shares)


def _parts(periods: np.ndarray, shares: Sequence[float]) -> np.ndarray | None:
    """Gives each part whole periods, from the last part to the first, which takes what is left."""
    _, places, counts = np.unique(periods, return_inverse=True, return_counts=True)
    if len(counts) < len(shares):
        return None
    ends, lasts = np.cumsum(counts) / len(periods), [len(counts) - 1]
    for part in range(len(shares) - 1, 0, -1):
        options = np.arange(part - 1, lasts[0])  # For the last period of the part before.
        sizes = ends[lasts[0]] - ends[options]
        lasts.insert(0, options[np.abs(np.log(sizes / shares[part])).argmin()])
    return np.searchsorted(lasts, places)
