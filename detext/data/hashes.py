"""Hashes of documents and lists by their content, which are equal across tables and files.

In the shapes, L lists have N documents.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from farmhash import Fingerprint64

from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.data.table import Table
from detext.spec.schema import Schema

_FACTORS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)


def combined(*parts: np.ndarray) -> np.ndarray:
    """Returns one int64 hash for each row of arrays of whole numbers. Their order matters."""
    hashes = np.zeros(np.broadcast_shapes(*(part.shape for part in parts)), np.uint64)
    for part in parts:
        hashes = (hashes + np.uint64(1) + part.astype(np.uint64)) * _FACTORS[0]
        hashes = (hashes ^ hashes >> np.uint64(29)) * _FACTORS[1]
        hashes ^= hashes >> np.uint64(32)
    return hashes.view(np.int64)


def row_hashes(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Returns a hash of each row's strings in these columns, [rows]."""

    def make() -> np.ndarray:
        each = (
            np.fromiter(map(Fingerprint64, table.strings[name].to_pylist()), np.uint64) for name in columns
        )
        return combined(np.zeros(table.size, np.int64), *each)

    return table.cached((row_hashes, *columns), make)


def number_hashes(numbers: np.ndarray) -> np.ndarray:
    """Returns a hash of each row of numbers: [n, ...] → [n]."""
    bits = np.where(np.isnan(numbers), np.nan, numbers).astype(np.float64).view(np.int64)
    bits = bits.reshape(len(numbers), bits.size // max(1, len(numbers)))
    return np.asarray(combined(bits, np.arange(bits.shape[1])).sum(1))


def document_hashes(lists: Lists, schema: Schema) -> np.ndarray:
    """Returns a hash of each document, [N]. Prices change, so numbers count only if nothing else does."""
    if not schema.doc_strings:
        return number_hashes(lists.dense(schema))
    return np.asarray(row_hashes(lists.documents, schema.doc_strings)[lists.document_rows.values])


def list_hashes(lists: Lists, schema: Schema) -> np.ndarray:
    """Returns a hash of all that training reads of each list, [L]."""
    numbers = (lists.dense(schema), lists.of_pairs[schema.label], *lists.auxiliary(schema).values())
    parts = [row_hashes(lists.documents, schema.doc_strings)[lists.document_rows.values]]
    parts += map(number_hashes, numbers)
    for column in lists.sparse.values():
        entries = combined(column.values["feature"], number_hashes(column.values["value"]))
        parts.append(_in_order(column.with_values(entries)))
    return combined(
        _in_order(lists.document_rows.with_values(combined(*parts))),
        row_hashes(lists.queries, schema.list_strings)[lists.query_rows],
        *(number_hashes(one) for _, one in sorted(lists.of_lists.items()) if isinstance(one, np.ndarray)),
    )


def content_hash(lists: Lists, schema: Schema) -> str:
    """Returns a SHA-256 of the same, for all the lists."""
    return hashlib.sha256(list_hashes(lists, schema).data).hexdigest()


def _in_order(hashes: Packed) -> np.ndarray:
    """Returns one hash for each sequence of hashes."""
    return np.diff(np.r_[0, combined(hashes.values, hashes.places).cumsum()][hashes.splits])
