"""The rules by which lists are split: by time where they have one, and else by their query.

The hold-out, the folds and `detext convert --split` all follow them.
"""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detext.data.lists import Lists
from detext.data.packed import distinct
from detext.features.queries import query_key, query_keys
from detext.spec.dates import SECONDS_IN_DAY
from detext.spec.schema import UNREAD_QUERY, Schema

HASHES = 2**32


def query_columns(schema: Schema) -> list[str]:
    """Returns the columns that hold a record's query. Where a classifier has none, its text is one."""
    return [schema.query or UNREAD_QUERY] if schema.ranks or schema.query else schema.doc_text


def query_hash(values: Mapping[str, Any], columns: Sequence[str], seed: int = 0) -> int | None:
    """Returns a hash below HASHES of the query in these columns of a stored record; None if they are blank.

    Never change it: a later release would hold out what an earlier one's models have trained on.
    """
    cells = (one for name in columns for one in values.get(name, ()))
    text = b" ".join(one if isinstance(one, bytes) else str(one).encode() for one in cells)
    return _hash(text, seed) if text.strip() else None


def query_texts(lists: Lists, columns: Sequence[str]) -> list[bytes]:
    """Returns each list's query, which is in these columns. A classifier's text is a document."""
    present = lists.of_lists | lists.queries.strings | lists.documents.strings
    values = [
        (lists.column(name) if name in lists.documents.strings else lists.list_column(name)).to_pylist()
        for name in columns
        if name in present
    ]
    return list(map(b" ".join, zip(*values, strict=True))) if values else [b""] * len(lists)


def query_hashes(lists: Lists, columns: Sequence[str]) -> np.ndarray:
    """Returns each list's `query_hash`, uint32 [L], and 0 for None."""
    texts, places = distinct(query_texts(lists, columns))
    keyed = zip(texts, query_keys(texts), strict=True)
    return np.array([seeded_hash(key.encode(), 0) if text.strip() else 0 for text, key in keyed], np.uint32)[
        places
    ]


@functools.lru_cache(1024)
def _hash(text: bytes, seed: int) -> int:
    return seeded_hash(query_key(text.decode(errors="replace")).encode(), seed)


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
