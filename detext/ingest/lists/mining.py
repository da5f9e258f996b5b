"""Mines negatives for lists that have only positives: the other documents that BM25 ranks highest."""

import itertools
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from detext.args.composites import DataArgs
from detext.console import log
from detext.data.lists import DOCUMENT_KEY, LIST_KEY, Lists
from detext.data.packed import Packed, distinct, integers, splits_of
from detext.data.table import taken
from detext.features.bm25 import Bm25
from detext.features.queries import query_keys, query_words
from detext.features.term_counts import texts_of
from detext.features.words import Words, words_of
from detext.ingest.records.cells import canonical_key
from detext.spec.model_spec import Analyzer
from detext.spec.schema import TEACHER_SCORE, Schema


def negatives_per_list(args: DataArgs) -> int:
    """Returns the number of negatives to mine for each list: --num_negatives, or 15."""
    return 15 if args.num_negatives is None else args.num_negatives


def can_mine(schema: Schema) -> bool:
    """Whether negatives can be mined: the model ranks by a query, and needs only a document's text."""
    has_more = schema.doc_ids or schema.dense or schema.all_sparse or set(schema.auxiliary) - {TEACHER_SCORE}
    return bool(schema.ranks and schema.query and schema.doc_text and not has_more)


def lack_negatives(lists: Lists, schema: Schema) -> np.ndarray:
    """Returns whether each list has only positives, [L]."""
    return np.minimum.reduceat(lists.of_pairs[schema.label], lists.document_rows.splits[:-1]) > 0


def negatives(lists: Lists, schema: Schema, count: int, pool: np.ndarray) -> Packed:
    """Returns up to `count` negatives, the best first, for each list that has only positives.

    They are rows of the lists' documents, from the `pool`. None is in any list of the same query.
    """
    lacking = np.flatnonzero(lack_negatives(lists, schema)).tolist()
    miner, mined = _Miner(lists, schema, pool), [np.zeros(0, np.int64)] * len(lists)
    log.info(f"{len(lacking):,} lists have only positives. BM25 adds negatives, of {len(miner):,} documents.")
    for number in lacking:
        mined[number] = miner.best(number, count)
    return Packed(np.concatenate(mined), splits_of(integers(map(len, mined))))


class _Miner:
    """The pool's distinct documents, and those that cannot be the negatives of each query."""

    def __init__(self, lists: Lists, schema: Schema, pool: np.ndarray) -> None:
        table, columns = lists.documents, schema.doc_text
        queries, words = query_words(lists, schema, Analyzer()), words_of(table, columns, Analyzer())
        fields = _identities(words, texts_of(table, len(columns), pool))
        wholes, numbers = distinct(map(b"".join, fields))
        self._rows = np.zeros(len(wholes), np.int64)
        self._rows[numbers] = pool
        self._index = Bm25(queries, words, texts_of(table, len(columns), self._rows))
        self._tie_breaks = np.random.default_rng(0).random(2 * len(self)) * 1e-6
        self._keys = query_keys(lists.list_column(schema.query).to_pylist())

        self._excluded: dict[str, set[int]] = defaultdict(set)  # By the query's key.
        of_wholes = dict(zip(wholes, itertools.count()))
        rows, places = np.unique(lists.document_rows.values, return_inverse=True)
        listed = map(b"".join, _identities(words, texts_of(table, len(columns), rows)))
        in_pool = integers(of_wholes.get(whole, -1) for whole in listed)[places]
        for owner, number in np.c_[lists.owners, in_pool][in_pool >= 0].tolist():
            self._excluded[self._keys[owner]].add(number)
        questions = [identity for (identity,) in _identities(queries, np.arange(len(lists))[None])]
        for owner, place in _own_texts(lists, questions, fields, pool):
            self._excluded[self._keys[owner]].add(int(numbers[place]))

    def __len__(self) -> int:
        return len(self._rows)

    def best(self, number: int, count: int) -> np.ndarray:
        """Returns the rows of the top `count` documents for the list with this number."""
        key = self._keys[number]
        # Ties are broken at random, differently for each query, so that no document is everybody's negative.
        start = zlib.crc32(key.encode()) % len(self)
        scores = self._index.of_corpus(number) + self._tie_breaks[start : start + len(self)]
        scores[list(self._excluded[key])] = -np.inf
        count = min(count, len(self) - len(self._excluded[key]))
        best = np.argpartition(-scores, count - 1)[:count]
        return self._rows[best[np.argsort(-scores[best])]]


def _identities(words: Words, texts: np.ndarray) -> list[tuple[bytes, ...]]:
    """Returns bytes for each field of `texts` [fields, n] that no case, spacing or punctuation changes."""
    own = words.first(sys.maxsize, texts.ravel()).without_punctuation().each(words.keys[0])
    identities = [own.values[start:end].tobytes() for start, end in itertools.pairwise(own.splits.tolist())]
    size = texts.shape[1]
    return [tuple(identities[row::size]) for row in range(size)]


def _own_texts(
    lists: Lists, queries: list[bytes], documents: list[tuple[bytes, ...]], pool: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yields each list and place in the pool where a corpus of questions holds the query itself.

    There it is a document's whole text, or one field, or the start of the document that has its key.
    """
    by_text = dict(zip(queries, itertools.count()))
    for place, fields in enumerate(documents):
        yield from ((by_text[text], place) for text in (b"".join(fields), *fields) if text in by_text)
    if LIST_KEY in lists.of_lists and DOCUMENT_KEY in lists.documents.strings:
        by_key = dict(zip(_keys(lists.of_lists[LIST_KEY]), itertools.count()))
        for place, key in enumerate(_keys(taken(lists.documents.strings[DOCUMENT_KEY], pool))):
            query = queries[by_key[key]] if key and key in by_key else b""
            if query and b"".join(documents[place]).startswith(query):
                yield by_key[key], place


def _keys(column: Any) -> Iterator[str]:
    return (canonical_key(key.decode()) for key in column.to_pylist())
