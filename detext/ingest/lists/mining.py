"""Mines negatives for lists that have only positives: the other documents that BM25 ranks highest."""

import dataclasses
import itertools
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from detext.args.composites import DataArgs
from detext.console import log
from detext.ingest.records.cells import canonical_key
from detext.ingest.records.record import Record
from detext.spec.schema import MINED, TEACHER_SCORE, Schema
from detext.text.plain_words import plain_words, terms

Document = tuple[bytes, ...]  # A document's text columns.
KeyedDocuments = Iterable[tuple[Any, Document]]


def negatives_per_list(args: DataArgs) -> int:
    """Returns the number of negatives to mine for each list: --num_negatives, or 15."""
    return 15 if args.num_negatives is None else args.num_negatives


def can_mine(schema: Schema) -> bool:
    """Whether negatives can be mined: the model ranks by a query, and needs only a document's text."""
    has_more = schema.doc_ids or schema.dense or schema.all_sparse or set(schema.auxiliary) - {TEACHER_SCORE}
    return bool(schema.ranks and schema.query and schema.doc_text and not has_more)


def with_negatives(
    records: Iterable[Record],
    schema: Schema,
    count: int,
    corpus: Callable[[], KeyedDocuments],
    is_judged: bool,
) -> Iterator[Record]:
    """Yields the lists, each with `count` negatives added if all labels are the same positive number.

    With `is_judged` the lists come from qrels, and any that lacks a negative gets them. Where `corpus`
    is empty, the positives of other queries serve.
    """
    remaining, held, grades = iter(records), [], set()
    for record in remaining:
        held.append(record)
        grades.update(record.columns[schema.label].tolist())
        if not is_judged and (len(grades) > 1 or min(grades) <= 0):
            yield from itertools.chain(held, remaining)
            return
    lacking = sum(record.columns[schema.label].min() > 0 for record in held)
    if lacking:
        miner = _Miner(list(corpus()) or _documents_in(held, schema), held, schema)
        log.info(f"{lacking:,} lists have only positives. BM25 adds negatives, of {len(miner):,} documents.")
    for record in held:
        lacks = record.columns[schema.label].min() > 0
        yield marked(miner.completed(record, count), b"BM25") if lacks else record


def marked(record: Record, origin: bytes) -> Record:
    """Returns the list with a note of where its negatives are from, since nobody judged or saw them."""
    return dataclasses.replace(record, notes=record.notes | {MINED: [origin]})


def _documents_in(records: list[Record], schema: Schema) -> KeyedDocuments:
    for record in records:
        yield from zip(
            record.doc_keys or [None] * record.size, record.documents(schema.doc_text), strict=True
        )


def _identity(texts: Iterable[bytes]) -> str:
    """Returns a key that is equal for texts that differ only in case, spacing and punctuation."""
    return " ".join(plain_words(b" ".join(texts)))


def _key(key: Any) -> str:
    return canonical_key(str(key))


def _terms(identity: str) -> list[str]:
    """Returns a text's terms for the index. They are interned, since all documents' are held at once."""
    return list(map(sys.intern, terms(identity.encode()))) or ["-"]


class _Miner:
    """A BM25 index of the corpus's distinct documents, which finds negatives for a query."""

    def __init__(self, corpus: KeyedDocuments, records: list[Record], schema: Schema) -> None:
        import bm25s  # Slow to import, and most data has negatives.

        self._schema = schema
        distinct = {_identity(document): (key, document) for key, document in corpus}
        self._documents = list(distinct.values())
        numbers = {identity: number for number, identity in enumerate(distinct)}
        self._known: dict[str, set[int]] = defaultdict(set)  # For each query, what cannot be its negative.
        for record in records:
            identities = map(_identity, record.documents(schema.doc_text))
            known = self._known[_identity(record.columns[schema.query])]
            known.update(numbers[identity] for identity in identities if identity in numbers)
        self._exclude_own_texts(records)
        self._index = bm25s.BM25()
        # bm25s logs through a logger that it sets to DEBUG itself.
        bm25s.logger.setLevel("WARNING")
        self._index.index(list(map(_terms, distinct)), show_progress=False)
        self._tie_breaks = np.random.default_rng(0).random(2 * len(distinct)) * 1e-6

    def __len__(self) -> int:
        return len(self._documents)

    def _exclude_own_texts(self, records: list[Record]) -> None:
        """Keeps a query from being its own negative, in a corpus of questions that holds it too.

        There it is a document's whole text, or one field, or the start of the document that has its key.
        """
        asked = {_key(record.uid): _identity(record.columns[self._schema.query]) for record in records}
        for number, (key, document) in enumerate(self._documents):
            whole, own = _identity(document), asked.get(_key(key)) if key is not None else None
            forms = [whole, *(_identity([field]) for field in document if len(document) > 1)]
            for query in [*forms, own] if own and whole.startswith(own) else forms:
                if query in self._known:
                    self._known[query].add(number)

    def completed(self, record: Record, count: int) -> Record:
        """Returns the list with up to `count` negatives appended, labelled 0."""
        schema = self._schema
        numbers = self._best(_identity(record.columns[schema.query]), count)
        columns = dict(record.columns)
        for field, name in enumerate(schema.doc_text):
            columns[name] = columns[name] + [self._documents[number][1][field] for number in numbers]
        columns[schema.label] = np.pad(columns[schema.label], (0, len(numbers)))
        notes = dict(record.notes)
        for part, name in ((notes, schema.baseline), (columns, TEACHER_SCORE)):
            if name in part:
                part[name] = np.pad(part[name], (0, len(numbers)), constant_values=np.nan)
        keys = record.doc_keys and record.doc_keys + [self._documents[number][0] for number in numbers]
        size = record.size + len(numbers)
        return dataclasses.replace(record, size=size, columns=columns, notes=notes, doc_keys=keys, rows=None)

    def _best(self, query: str, count: int) -> list[int]:
        """Returns the indices of the top `count` documents that are in none of the query's lists."""
        # Ties are broken at random, differently for each query, so that no document is everybody's negative.
        start = zlib.crc32(query.encode()) % len(self)
        scores = self._index.get_scores(_terms(query)) + self._tie_breaks[start : start + len(self)]
        scores[list(self._known[query])] = -np.inf
        count = min(count, len(self) - len(self._known[query]))
        best = np.argpartition(-scores, count - 1)[:count]
        return list(best[np.argsort(-scores[best])].tolist())
