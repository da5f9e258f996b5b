"""The baselines that a model is compared with, on the same lists."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from detext.ingest.records.record import Record
from detext.spec.schema import Schema
from detext.text.bm25 import bm25

RANDOM, FILE_ORDER, BM25, COMMONEST = "random", "file order", "BM25", "commonest class"
ORDER_SHOWN = "the order shown"
EARLIER = "the earlier model"  # That of --init_from.

_LAST = np.finfo(float).min  # The score of a document that the existing ranker did not score.


def of_ranker(records: Sequence[Record], schema: Schema, floor: float) -> dict[str, np.ndarray]:
    """Returns each ranking baseline's scores [N], by name.

    The random baseline has equal scores, because the metrics average over all orders of a tie.
    """
    places = np.concatenate([np.arange(record.size) for record in records])
    scores = {RANDOM: np.zeros(len(places)), FILE_ORDER: -places.astype(float)}
    if all(np.all(np.diff(np.sign(record.columns[schema.label] - floor)) <= 0) for record in records):
        del scores[FILE_ORDER]  # Positives were put first, as in triples and mined lists. That is no ranker.
    if schema.position:
        positions = np.concatenate([record.columns[schema.position] for record in records]).astype(float)
        if not np.isnan(positions).all():  # Judgments have none.
            scores = {ORDER_SHOWN: np.nan_to_num(-positions, nan=_LAST), **scores}
    if schema.query and schema.matched:
        queries = [record.columns[schema.query][0] for record in records]
        scores[BM25] = bm25(queries, [list(map(b" ".join, one.documents(schema.matched))) for one in records])
    if schema.baseline:
        existing = np.concatenate([record.notes[schema.baseline] for record in records])
        scores[column_title(schema.baseline)] = np.nan_to_num(existing, nan=_LAST)
    return scores


def column_title(column: str) -> str:
    """Returns the name of the baseline whose scores are in `column`."""
    return f"column {column}"


def of_classifier(labels: list[list[int]]) -> dict[str, list[list[int]]]:
    """Returns a classifier's one baseline, which predicts the commonest label for every example."""
    [(commonest, _)] = Counter(map(tuple, labels)).most_common(1)
    return {COMMONEST: [list(commonest)] * len(labels)}
