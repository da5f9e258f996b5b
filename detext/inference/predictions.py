"""Scores for a stream of records, and the prediction rows that are made of them."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from detext.args.groups import BINARY, MULTILABEL
from detext.inference.prediction_files import UNKNOWN_KEY
from detext.ingest.records import unknown_keys
from detext.ingest.records.record import Record
from detext.spec.schema import PADDING, Schema

Prediction = dict[str, Any]

_BATCH_BYTES = 16 << 20  # Of text. Matching it takes about 75 times as much memory.


class Scored(NamedTuple):
    """A record with the model's outputs for it."""

    record: Record
    outputs: np.ndarray  # [documents, outputs]


def in_batches(
    records: Iterable[Record], size: int, score: Callable[[list[Record]], np.ndarray]
) -> Iterator[Scored]:
    """Scores the records up to `size` at a time, and yields each with its own outputs."""
    remaining = iter(records)
    while batch := list(_within_memory(itertools.islice(remaining, size))):
        ends = np.cumsum([record.size for record in batch])
        yield from map(Scored, batch, np.split(score(batch), ends[:-1]))


def _within_memory(records: Iterable[Record]) -> Iterator[Record]:
    """Yields the records up to the one that fills a batch with text."""
    total = 0
    for record in records:
        yield record
        total += sum(sum(map(len, values)) for values in record.columns.values() if isinstance(values, list))
        if total > _BATCH_BYTES:
            return


def predictions(stream: Iterable[Scored], schema: Schema) -> Iterator[Prediction]:
    """Yields one row for each document or example."""
    for position, scored in enumerate(stream):
        yield from rows_of(scored, position, schema)


def rows_of(scored: Scored, position: int, schema: Schema) -> Iterator[Prediction]:
    """Yields the rows of the record at this `position` in the input."""
    (record, outputs), uid = scored, uid_of(scored.record, position)
    if schema.ranks:
        yield from _ranked(uid, record, outputs[:, 0], schema)
    else:
        yield {"uid": uid, **_classified(outputs[0], schema)}


def real_documents(record: Record, schema: Schema) -> list[int]:
    """Returns the indices of a list's documents that are no padding."""
    return list(np.flatnonzero(record.columns[schema.label] != PADDING).tolist())


def task_of(record: Record, schema: Schema) -> int | None:
    return int(record.columns[schema.task_id][0]) if schema.task_id else None


def uid_of(record: Record, position: int) -> Any:
    """Returns the record's uid, or else its index in the input, or else `position`."""
    return next(key for key in (record.uid, record.index, position) if key is not None)


def keys_of(record: Record) -> Sequence[Any]:
    """Returns the documents' keys, or their positions if they have none."""
    return record.doc_keys or range(record.size)


def ranks_of(uid: Any, keys: Sequence[Any], scores: np.ndarray) -> np.ndarray:
    """Returns each document's rank, from 1.

    Equal scores are ordered by a hash of the keys, because file order often leaks the labels.
    """
    is_tied = len(np.unique(scores)) < len(scores)
    hashes = [hashlib.blake2s(repr((uid, key)).encode()).hexdigest() if is_tied else "" for key in keys]
    return np.argsort(np.lexsort((np.array(hashes), -scores))) + 1


def chosen_classes(logits: np.ndarray, task: str) -> list[int]:
    """Returns the classes that one example's logits predict: one or, for multilabel, any number."""
    if task == MULTILABEL:
        return list(np.flatnonzero(logits > 0).tolist())
    return [int(logits[0] > 0 if task == BINARY else logits.argmax())]


def _ranked(uid: Any, record: Record, scores: np.ndarray, schema: Schema) -> Iterator[Prediction]:
    real = real_documents(record, schema)
    all_keys = keys_of(record)
    keys = [all_keys[doc] for doc in real]
    ranks = ranks_of(uid, keys, scores[real]).tolist()
    unknown = set(unknown_keys.marked(record))
    for doc, key, score, rank in zip(real, keys, scores[real].tolist(), ranks, strict=True):
        row = {"uid": uid, "doc_id": key, "score": score, "rank": rank}
        # Without keys, only its index leads back to a row of a table.
        if record.rows and not record.doc_keys:
            row["row"] = record.rows[doc]
        yield row | {UNKNOWN_KEY: True} if doc in unknown else row


def _classified(logits: np.ndarray, schema: Schema) -> Prediction:
    names: Sequence[Any] = schema.class_names or range(schema.num_classes)
    chosen = [names[index] for index in chosen_classes(logits, schema.task)]
    logits = np.array([0, logits[0]] if schema.task == BINARY else logits, np.float64)
    if schema.task == MULTILABEL:
        return {"label": chosen, "probabilities": np.exp(-np.logaddexp(0, -logits)).tolist()}
    return {"label": chosen[0], "probabilities": np.exp(logits - np.logaddexp.reduce(logits)).tolist()}
