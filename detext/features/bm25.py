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
        query_terms = _terms(queries)
        vocabulary = np.unique(query_terms.values)
        self._size, self._width, self._places = texts.shape[1], len(vocabulary) + 1, NumberTable(vocabulary)
        self._queries, _, _ = self._counted(query_terms, len(queries.texts))
        parts = (
            self._counted(_terms(words), len(words.texts) // len(texts))
            for words in in_parts(documents, texts)
        )
        entries, counts, lengths = zip(*parts, strict=True)
        self._entries = Packed.concat(list(entries))
        frequencies, length = np.concatenate(counts), np.concatenate(lengths)
        idf = inverse_frequencies(self._size, np.bincount(self._entries.values, minlength=1), prior=0.5)
        saturation = BM25_K1 * (1 - BM25_B + BM25_B * length / max(length.mean(), 1e-9))
        self._weights = idf[self._entries.values] * frequencies
        self._weights /= frequencies + saturation.repeat(self._entries.lengths)

    def of_lists(self, documents: Packed) -> np.ndarray:
        """Returns the scores of each query's own `documents`, given as Q sequences of numbers below D."""
        entries, queries = self._entries, self._queries
        return _list_scores(
            entries.values, entries.splits, self._weights, queries.values, queries.splits,
            documents.values, documents.splits, self._width,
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

    def _counted(self, texts: Packed, rows: int) -> tuple[Packed, np.ndarray, np.ndarray]:
        """Returns the entries of so many rows, how often each occurs, and the rows' lengths in terms.

        The `texts` lie one column after another.
        """
        terms, counts, splits = _entries(self._places(texts.values), texts.splits, rows, self._width)
        return Packed(terms.copy(), splits), counts.copy(), texts.lengths.reshape(-1, rows).sum(0)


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


def _terms(words: Words) -> Packed:
    """Returns the words of each text as numbers, and then the trigrams of each."""
    return Packed.concat([words.without_punctuation().each(words.keys[0]), words.trigrams()])


@compiled
def _entries(
    terms: np.ndarray, splits: np.ndarray, rows: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each row's distinct terms other than 0, their counts, and the splits of both."""
    distinct, counts = np.empty(len(terms), np.int32), np.zeros(len(terms), np.int32)
    ends, entry_of, size = np.zeros(rows + 1, np.int64), np.full(width, -1), 0
    for row in range(rows):
        for text in range(row, len(splits) - 1, rows):
            for term in terms[splits[text] : splits[text + 1]]:
                if term:
                    if entry_of[term] < ends[row]:
                        entry_of[term], distinct[size] = size, term
                        size += 1
                    counts[entry_of[term]] += 1
        ends[row + 1] = size
    return distinct[:size], counts[:size], ends


@compiled
def _list_scores(
    terms: np.ndarray,
    splits: np.ndarray,
    weights: np.ndarray,
    query_terms: np.ndarray,
    query_splits: np.ndarray,
    documents: np.ndarray,
    list_splits: np.ndarray,
    width: int,
) -> np.ndarray:
    """Returns the scores of `Bm25.of_lists`. All the terms are below `width`."""
    scores, is_in_query = np.zeros(len(documents)), np.zeros(width)
    for query in range(len(list_splits) - 1):
        own_terms = query_terms[query_splits[query] : query_splits[query + 1]]
        for term in own_terms:
            is_in_query[term] = 1
        for pair in range(list_splits[query], list_splits[query + 1]):
            score = 0.0
            for entry in range(splits[documents[pair]], splits[documents[pair] + 1]):
                score += is_in_query[terms[entry]] * weights[entry]
            scores[pair] = score
        for term in own_terms:
            is_in_query[term] = 0
    return scores
