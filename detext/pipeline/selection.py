"""Changes the documents in a training batch's lists: samples long lists, or adds in-batch negatives.

In the shapes, a batch has B lists and N documents.
"""

import dataclasses

import numpy as np
from farmhash import Fingerprint64

from detext.data.hashes import combined
from detext.data.lists import Lists
from detext.data.packed import Packed, splits_of
from detext.data.table import Table
from detext.pipeline.source import Source
from detext.spec.grades import above
from detext.spec.schema import PADDING, Schema


def with_labels(lists: Lists, labels: np.ndarray, schema: Schema) -> Lists:
    return dataclasses.replace(lists, of_pairs=lists.of_pairs | {schema.label: labels})


def from_zero(lists: Lists, floor: float, schema: Schema) -> Lists:
    """Returns the lists with each label counted from the `floor` of `spec.grades`. Padding stays."""
    labels = lists.of_pairs[schema.label]
    return with_labels(lists, np.where(labels > 0, above(labels, floor), labels), schema) if floor else lists


def with_positives(lists: Lists, schema: Schema) -> Lists:
    """Returns the lists that have a positive. The first always stays, so that no batch is empty."""
    is_kept = np.bincount(lists.owners, lists.of_pairs[schema.label] > 0) > 0
    is_kept[0] = True
    return lists if is_kept.all() else lists.take(np.flatnonzero(is_kept))


def shortened(lists: Lists, schema: Schema, size: int, rng: np.random.Generator) -> Lists:
    """Returns the batch with at most `size` documents in each list.

    A list keeps one document with its lowest label, then its positives, then the others. Within each of
    these tiers the choice is random.
    """
    owners, labels, starts = lists.owners, lists.of_pairs[schema.label], lists.document_rows.splits[:-1]
    draws, is_padding = rng.random(lists.size), labels == PADDING
    tiers = np.where(labels > 0, 1, np.where(is_padding, 3, 2))
    # Without one of the lowest, positives alone could fill the list.
    tiers[np.lexsort((draws, np.where(is_padding, np.inf, labels), owners))[starts]] = 0
    ranks = np.lexsort((draws, tiers, owners)).argsort() - starts[owners]
    return lists.where(ranks < size)


class BatchNegatives:
    """In-batch negatives: adds the documents of the batch's other lists to each list, with label 0.

    A document is not added if the training data has it as a positive for that list's query, or if it is
    that query's own text.
    """

    def __init__(self, source: Source, schema: Schema) -> None:
        self._schema = schema
        positives = [self._positives(lists) for _, lists in source.batches(source.chunk_size)]
        self._wanted = np.unique(np.concatenate(positives))

    def __call__(self, lists: Lists) -> Lists:
        labels, (queries, documents) = lists.of_pairs[self._schema.label], self._hashes(lists)
        pairs = combined(queries[:, None], documents)  # [B, N]
        is_wanted = self._wanted.take(self._wanted.searchsorted(pairs), mode="clip") == pairs
        is_wanted |= queries[:, None] == documents
        is_own = np.arange(len(lists))[:, None] == lists.owners
        is_kept = is_own | (~is_wanted & (labels != PADDING))
        longer = lists.take(np.arange(len(lists)), Packed(is_kept.nonzero()[1], splits_of(is_kept.sum(1))))
        return with_labels(longer, np.where(is_own, labels, 0)[is_kept], self._schema)

    def _positives(self, lists: Lists) -> np.ndarray:
        queries, documents = self._hashes(lists)
        return np.asarray(combined(queries[lists.owners], documents)[lists.of_pairs[self._schema.label] > 0])

    def _hashes(self, lists: Lists) -> tuple[np.ndarray, np.ndarray]:
        """Returns hashes of each list's query [B] and of each document [N]."""
        schema = self._schema
        queries = _bare_hashes(lists.queries, [schema.query] if schema.query else schema.list_strings)
        documents = _bare_hashes(lists.documents, schema.doc_strings)
        return queries[lists.query_rows], documents[lists.document_rows.values]


def _bare_hashes(table: Table, columns: list[str]) -> np.ndarray:
    """Returns a hash of each row's strings, whatever their case and whitespace."""

    def make() -> np.ndarray:
        rows = zip(*(table.strings[name].to_pylist() for name in columns), strict=True)
        texts = ("".join(b"|".join(row).decode().lower().split()).strip("|") for row in rows)
        return np.fromiter(map(Fingerprint64, texts), np.uint64)

    return table.cached((_bare_hashes, *columns), make)
