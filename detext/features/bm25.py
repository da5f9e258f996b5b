"""BM25 without a model: the report's baseline, and the first stage that mines negatives.

In the shapes, Q queries meet D documents of C columns, which have E entries. An entry is a term of some
query that a document has.
"""

import functools

import numpy as np

from detext.compiled import compiled
from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.features.number_table import NumberTable
from detext.features.queries import query_words
from detext.features.term_counts import in_parts, texts_of
from detext.features.words import Words, words_of
from detext.spec.model_spec import Analyzer
from detext.spec.schema import Schema
from detext.spec.signals import BM25_B, BM25_K1, inverse_frequencies


class Bm25:
    """Scores Σ idf · tf / (tf + k1 · (1 − b + b · length / mean length)) over a query's distinct terms.

    The terms are the words as they are spelled, and their trigrams, which forgive the spelling.
    """

    def __init__(self, queries: Words, documents: Words, texts: np.ndarray) -> None:
        """`texts` [C, D] are the documents' indices in `documents`. The statistics are theirs."""
        owners, terms = _terms(queries)
        vocabulary, terms = np.unique(terms, return_inverse=True)
        self._size, self._width = texts.shape[1], len(vocabulary) + 1
        self._queries = self._grouped(np.unique(owners * self._width + terms + 1), len(queries.texts))
        places, keys, counts, lengths = NumberTable(vocabulary), [], [], np.zeros(self._size)
        for first, words in in_parts(documents, texts):
            owners, terms = _terms(words)
            size = len(words.texts) // len(texts)
            owners, terms = np.tile(np.arange(size), len(texts))[owners], places(terms)
            lengths[first : first + size] = np.bincount(owners, minlength=size)
            entries = np.unique(((first + owners) * self._width + terms)[terms > 0], return_counts=True)
            keys.append(entries[0])
            counts.append(entries[1].astype(np.float32))
        self._entries, counted = self._grouped(np.concatenate(keys), self._size), np.concatenate(counts)
        idf = inverse_frequencies(self._size, np.bincount(self._entries.values), prior=0.5)
        saturation = BM25_K1 * (1 - BM25_B + BM25_B * lengths / max(lengths.mean(), 1e-9))
        self._weights = (
            idf[self._entries.values] * counted / (counted + saturation.repeat(self._entries.lengths))
        )

    def of_lists(self, documents: Packed) -> np.ndarray:
        """Returns the scores of each query's own `documents`, given as Q sequences of numbers below D."""
        entries, queries, is_wanted = self._entries, self._queries, np.zeros(self._width, bool)
        return _list_scores(
            entries.values, entries.splits, self._weights, queries.values, queries.splits,
            documents.values, documents.splits, is_wanted,
        )  # fmt: skip

    def of_corpus(self, query: int) -> np.ndarray:
        """Returns the scores of all the documents for one query, [D]."""
        (documents, weights), scores = self._postings, np.zeros(self._size)
        for term in self._queries.values[slice(*self._queries.splits[query : query + 2])]:
            own = slice(*documents.splits[term : term + 2])
            np.add.at(scores, documents.values[own], weights[own])
        return scores

    @functools.cached_property
    def _postings(self) -> tuple[Packed, np.ndarray]:
        """The documents that have each term, and its weights in them."""
        order = self._entries.values.argsort()
        splits = self._entries.values[order].searchsorted(np.arange(self._width + 1))
        return Packed(self._entries.rows[order], splits), self._weights[order]

    def _grouped(self, keys: np.ndarray, count: int) -> Packed:
        """Returns the terms of so many texts, given the ascending text × width + term of each."""
        splits = keys.searchsorted(np.arange(count + 1) * self._width)
        return Packed((keys % self._width).astype(np.int32), splits)


def bm25(lists: Lists, schema: Schema) -> np.ndarray:
    """Returns each document's score for its list's query, [N], by the statistics of the lists' documents."""
    table, columns = lists.documents, schema.matched
    rows, places = np.unique(lists.document_rows.values, return_inverse=True)
    index = Bm25(
        query_words(lists, schema, Analyzer()),
        words_of(table, columns, Analyzer()),
        texts_of(table, len(columns), rows),
    )
    return index.of_lists(lists.document_rows.with_values(places))


def _terms(words: Words) -> tuple[np.ndarray, np.ndarray]:
    """Returns the text of each word and trigram, and its number."""
    parts = words.without_punctuation().each(words.keys[0]), words.trigrams()
    return np.concatenate([part.rows for part in parts]), np.concatenate([part.values for part in parts])


@compiled
def _list_scores(
    terms: np.ndarray,
    splits: np.ndarray,
    weights: np.ndarray,
    query_terms: np.ndarray,
    query_splits: np.ndarray,
    documents: np.ndarray,
    list_splits: np.ndarray,
    is_wanted: np.ndarray,
) -> np.ndarray:
    scores = np.zeros(len(documents))
    for query in range(len(list_splits) - 1):
        wanted = query_terms[query_splits[query] : query_splits[query + 1]]
        for term in wanted:
            is_wanted[term] = True
        for pair in range(list_splits[query], list_splits[query + 1]):
            for entry in range(splits[documents[pair]], splits[documents[pair] + 1]):
                if is_wanted[terms[entry]]:
                    scores[pair] += weights[entry]
        for term in wanted:
            is_wanted[term] = False
    return scores
