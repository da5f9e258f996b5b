"""Compares the quality and the latency of ranking in two passes, at several depths."""

import itertools
import statistics
import time
from collections.abc import Sequence
from typing import Any

from detext.evaluation.stream import evaluator_for
from detext.inference.keyed_lists import KeyedLists
from detext.inference.predictor import Predictor
from detext.ingest.inputs.input import Input

_USUAL_TOPS = (5, 10, 20, 50)
_LISTS_TIMED = 50


def compare_passes(
    predictor: Predictor, data: Input, tops: Sequence[int], metrics: Sequence[str], trec_eval: bool
) -> tuple[dict[str, dict[str, Any]], int]:
    """Measures each pass alone, and the two together with each of `tops` documents reranked.

    Returns each ranker's metrics on all the data with its time for one list, and how many lists were timed.
    """
    first, second = predictor.first, predictor.backend
    assert first
    rankers = {
        "first pass alone": first,
        **{f"top {top}": Predictor(second, first, top) for top in tops or _USUAL_TOPS},
        "second pass alone": Predictor(second),
    }
    singles = (one for keyed in predictor.batches(data, labelled=True) for one in keyed.singles())
    timed = list(itertools.islice(singles, _LISTS_TIMED))
    results = {}
    for name, ranker in rankers.items():
        evaluator = evaluator_for(predictor, metrics, trec_eval)
        quality = evaluator.result(map(ranker.score, predictor.batches(data, labelled=True))).metrics
        times = [_milliseconds(ranker, one) for one in timed]
        results[name] = quality | {"median_ms": statistics.median(times), "slowest_ms": max(times)}
    return results, len(timed)


def _milliseconds(ranker: Predictor, one: KeyedLists) -> float:
    start = time.perf_counter()
    ranker.score(one)
    return (time.perf_counter() - start) * 1000
