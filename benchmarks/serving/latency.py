"""`latency`: rank() of 100 films by the default movies model, through ONNX Runtime and through TensorFlow."""

import time
from collections.abc import Iterable
from typing import Any

from benchmarks.serving.bench import Bench
from benchmarks.serving.figures import percentiles
from benchmarks.serving.texts import Row, film_queries, films
from detext import load_model
from detext.trained_model import Model

DOCUMENTS, WARM_UP, REQUESTS, TARGET_RATIO = 100, 3, 90, 3

Times = dict[str, list[float]]


def in_turns(models: dict[str, Model], queries: Iterable[str], lists: list[list[Row]], times: Times) -> None:
    """Has each model rank each list, and appends the seconds to its `times`."""
    for documents, query in zip(lists, queries, strict=False):
        for name, model in models.items():
            start = time.perf_counter()
            model.rank(query, documents)
            times.setdefault(name, []).append(time.perf_counter() - start)


def compared(times: Times) -> dict[str, Any]:
    sides = {name: percentiles(seconds) for name, seconds in times.items()}
    ratio = sides["tensorflow"]["p50_ms"] / sides["onnx"]["p50_ms"]
    return {"ratio": ratio, "target_met": ratio >= TARGET_RATIO, **sides}


def run(bench: Bench) -> dict[str, Any]:
    folders = {"tensorflow": bench.trained("movies"), "onnx": bench.onnx("movies")}
    rows, queries = films(), iter(film_queries())
    lists = [rows[n * DOCUMENTS :][:DOCUMENTS] for n in range(WARM_UP + bench.count(REQUESTS))]
    times: dict[str, Times] = {"new_documents": {}, "seen_documents": {}}
    for _ in range(bench.rounds):
        models = {name: load_model(folder) for name, folder in folders.items()}
        in_turns(models, queries, lists[:WARM_UP], {})
        for found in times.values():  # The second pass has the documents of the first, and other queries.
            in_turns(models, queries, lists[WARM_UP:], found)
    return {case: compared(found) for case, found in times.items()}
