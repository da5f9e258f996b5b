"""What a model has to beat, on the same lists."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from detext.ingest.records.record import Record
from detext.spec.schema import Schema
from detext.text.bm25 import bm25

RANDOM, FILE_ORDER, BM25, COMMONEST = "random", "file order", "BM25", "commonest class"

_LAST = -3e38  # For a document that the existing ranker did not score.


def of_ranker(records: Sequence[Record], schema: Schema) -> dict[str, np.ndarray]:
    """Name → scores [N]. Metrics take the mean over the orders of a tie, so equal scores are random ones."""
    places = np.concatenate([np.arange(record.size) for record in records])
    scores = {RANDOM: np.zeros(len(places)), FILE_ORDER: -places.astype(float)}
    if all(np.all(np.diff(np.sign(record.columns[schema.label])) <= 0) for record in records):
        del scores[FILE_ORDER]  # Positives were put first, as in triples and mined lists. That is no ranker.
    if schema.query and schema.doc_text:
        queries = [record.columns[schema.query][0] for record in records]
        scores[BM25] = bm25(
            queries, [list(map(b" ".join, one.documents(schema.doc_text))) for one in records]
        )
    if schema.baseline:
        existing = np.concatenate([record.notes[schema.baseline] for record in records])
        scores[column_title(schema.baseline)] = np.nan_to_num(existing, nan=_LAST)
    return scores


def column_title(column: str) -> str:
    return f"column {column}"


def of_classifier(labels: list[list[int]]) -> dict[str, list[list[int]]]:
    [(commonest, _)] = Counter(map(tuple, labels)).most_common(1)
    return {COMMONEST: [list(commonest)] * len(labels)}
