"""The prediction rows that are made of a model's outputs."""

import hashlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from detext.args.groups import BINARY, MULTILABEL
from detext.inference.keyed_lists import KeyedLists, ScoredLists
from detext.inference.prediction_files import UNKNOWN_KEY
from detext.spec.schema import PADDING, Schema

Prediction = dict[str, Any]
# Gives some documents' further fields, from lists, the index of one, their places in it and its outputs.
MoreFields = Callable[[KeyedLists, int, np.ndarray, np.ndarray], list[dict[str, Any]]]


def predictions(scored: ScoredLists, schema: Schema, more: MoreFields | None) -> Iterator[Prediction]:
    """Yields one row for each document or example."""
    for uid, rows in zip(scored.keyed.uids, _rows_by_list(scored, schema, more), strict=True):
        yield from ({"uid": uid, **row} for row in rows)


def best_first(scored: ScoredLists, schema: Schema, more: MoreFields | None) -> list[Prediction]:
    """Returns the rows of a single list by rank, without its uid."""
    [rows] = _rows_by_list(scored, schema, more)
    return sorted(rows, key=operator.itemgetter("rank"))


def ranks_of(uid: Any, keys: Sequence[Any], scores: np.ndarray) -> np.ndarray:
    """Returns each document's rank, from 1.

    Equal scores are ordered by a hash of the keys, because file order often leaks the labels.
    """
    order = np.argsort(-scores, kind="stable")
    ties = np.flatnonzero(scores[order[1:]] == scores[order[:-1]])
    if len(ties):
        places = np.union1d(ties, ties + 1)
        order[places] = sorted(
            order[places].tolist(),
            key=lambda doc: (-scores[doc], hashlib.blake2s(repr((uid, keys[doc])).encode()).digest()),
        )
    return order.argsort() + 1


def chosen_classes(logits: np.ndarray, task: str) -> list[int]:
    """Returns the classes that one example's logits predict: one or, for multilabel, any number."""
    if task == MULTILABEL:
        return list(np.flatnonzero(logits > 0).tolist())
    return [int(logits[0] > 0 if task == BINARY else logits.argmax())]


def _rows_by_list(scored: ScoredLists, schema: Schema, more: MoreFields | None) -> Iterator[list[Prediction]]:
    keyed, outputs = scored
    labels = keyed.lists.of_pairs[schema.label]
    for number, span in enumerate(keyed.spans()):
        if schema.ranks:
            docs = np.flatnonzero(labels[span] != PADDING)
            rows = _ranked(keyed, keyed.uids[number], docs + span.start, outputs[span][docs, 0])
        else:
            docs, rows = np.zeros(1, int), [_classified(outputs[span.start], schema)]
        if more and rows:
            rows = list(map(operator.or_, rows, more(keyed, number, docs, outputs[span])))
        yield rows


def _ranked(keyed: KeyedLists, uid: Any, docs: np.ndarray, scores: np.ndarray) -> list[Prediction]:
    keys = [keyed.keys[doc] for doc in docs.tolist()]
    ranked = zip(keys, scores.tolist(), ranks_of(uid, keys, scores).tolist(), strict=True)
    rows = [{"doc_id": key, "score": score, "rank": rank} for key, score, rank in ranked]
    if rows and keyed.input_rows and keyed.input_rows[docs[0]] is not None:
        for row, doc in zip(rows, docs.tolist(), strict=True):
            row["row"] = keyed.input_rows[doc]
    for place in np.flatnonzero(keyed.is_unknown[docs]).tolist():
        rows[place][UNKNOWN_KEY] = True
    return rows


def _classified(logits: np.ndarray, schema: Schema) -> Prediction:
    names: Sequence[Any] = schema.class_names or range(schema.num_classes)
    chosen = [names[index] for index in chosen_classes(logits, schema.task)]
    logits = np.array([0, logits[0]] if schema.task == BINARY else logits, np.float64)
    if schema.task == MULTILABEL:
        return {"label": chosen, "probabilities": np.exp(-np.logaddexp(0, -logits)).tolist()}
    return {"label": chosen[0], "probabilities": np.exp(logits - np.logaddexp.reduce(logits)).tolist()}
