"""The baselines that a model is compared with, on the same lists."""

from collections import Counter

import numpy as np

from detext.data.lists import Lists
from detext.features.bm25 import bm25
from detext.spec.schema import Schema

RANDOM, FILE_ORDER, BM25, COMMONEST = "random", "file order", "BM25", "commonest class"
ORDER_SHOWN = "the order shown"
EARLIER = "the earlier model"  # That of --init_from.

_LAST = np.finfo(float).min  # The score of a document that the existing ranker did not score.


def of_ranker(lists: Lists, schema: Schema, floor: float) -> dict[str, np.ndarray]:
    """Returns each ranking baseline's scores [N], by name.

    The random baseline has equal scores, because the metrics average over all orders of a tie.
    """
    scores = {RANDOM: np.zeros(lists.size), FILE_ORDER: -lists.places.astype(float)}
    rises = np.diff(np.sign(lists.of_pairs[schema.label] - floor)) > 0
    if not rises[lists.places[1:] > 0].any():
        del scores[FILE_ORDER]  # Positives were put first, as in triples and mined lists. That is no ranker.
    if schema.position:
        positions = lists.of_pairs[schema.position].astype(float)
        if not np.isnan(positions).all():  # Judgments have none.
            scores = {ORDER_SHOWN: np.nan_to_num(-positions, nan=_LAST), **scores}
    if schema.query and schema.matched:
        scores[BM25] = bm25(lists, schema)
    if schema.baseline:
        existing = lists.column(schema.baseline).astype(float).ravel()
        scores[column_title(schema.baseline)] = np.nan_to_num(existing, nan=_LAST)
    return scores


def column_title(column: str) -> str:
    """Returns the name of the baseline whose scores are in `column`."""
    return f"column {column}"


def of_classifier(labels: list[list[int]]) -> dict[str, list[list[int]]]:
    """Returns a classifier's one baseline, which predicts the commonest label for every example."""
    [(commonest, _)] = Counter(map(tuple, labels)).most_common(1)
    return {COMMONEST: [list(commonest)] * len(labels)}
