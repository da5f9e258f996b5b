"""Counts how each document has fared with the training queries, for the signals of `features.history`.

In the shapes, L lists have N documents.
"""

from collections.abc import Iterable

import numpy as np

from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.features.history import distinct_words, document_keys, pair_keys
from detext.features.queries import query_words
from detext.features.words import words_of
from detext.spec.grades import above
from detext.spec.history import EIGHTHS, History
from detext.spec.model_spec import Analyzer
from detext.spec.schema import Schema

_MOST_KEYS = 2_000_000


def count_history(chunks: Iterable[Lists], schema: Schema, analyzer: Analyzer, floor: float) -> History:
    """Returns the history of the first lists, as many as fit. They have no padding.

    A document's relevance is its label above the `floor`, as a share of the highest in its list.
    """
    documents, relevances, queries, room = [], [], [], _MOST_KEYS
    for lists in chunks:
        words = distinct_words(query_words(lists, schema, analyzer), np.arange(len(lists)))
        keys = lists.sizes * (1 + words.lengths)
        is_counted = (keys.cumsum() - keys <= room) & (lists.weights(schema) > 0)
        pairs = lists.pairs_of(is_counted.nonzero()[0]).values
        rows, places = np.unique(lists.document_rows.values[pairs], return_inverse=True)
        documents.append(document_keys(words_of(lists.documents, schema.matched, analyzer), rows)[places])
        relevances.append(_relevances(lists, schema, floor)[pairs])
        queries.append(words.take(lists.owners[pairs]))
        if (room := room - keys.sum()) < 0:
            break
    return _summed(np.concatenate(documents), np.concatenate(relevances), Packed.concat(queries))


def _relevances(lists: Lists, schema: Schema, floor: float) -> np.ndarray:
    labels = above(lists.of_pairs[schema.label], floor)
    highest = np.maximum.reduceat(labels, lists.document_rows.splits[:-1]).repeat(lists.sizes)
    return labels / np.where(highest > 0, highest, 1)


def _summed(documents: np.ndarray, relevances: np.ndarray, queries: Packed) -> History:
    """Counts each pair of a document and a query once, with its mean relevance, and adds it to its words.

    `documents` [N] are keys, and `queries` has the distinct words of each one's query.
    """
    pairs, firsts, places = np.unique(
        pair_keys(documents, -1 - queries.sums()), return_index=True, return_inverse=True
    )
    relevant = np.ceil(np.bincount(places, relevances) / np.bincount(places) * EIGHTHS - 1e-6)
    words = queries.take(firsts)
    keys, places = np.unique(pair_keys(documents[firsts][words.rows], words.values), return_inverse=True)
    return History(
        np.r_[pairs, keys],
        np.r_[np.ones(len(pairs)), np.bincount(places)].astype(np.int32),
        np.r_[relevant, np.bincount(places, relevant[words.rows])].astype(np.int32),
    )
