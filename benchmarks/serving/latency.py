"""`latency`: rank() of 100 films by the default movies model, beside the last release's."""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.common import release_python, write_lists
from benchmarks.serving.bench import Bench
from benchmarks.serving.figures import percentiles
from benchmarks.serving.texts import Row, film_queries, films

DOCUMENTS, WARM_UP, REQUESTS, TARGET_RATIO = 100, 5, 90, 4
TIMED_RANK = Path(__file__).with_name("timed_rank.py")


def film_requests(count: int) -> list[Row]:
    """Returns `count` requests that share no film, and then the same films with other queries."""
    rows = films()
    lists = [rows[start : start + DOCUMENTS] for start in range(0, count * DOCUMENTS, DOCUMENTS)]
    return [{"query": query, "documents": own} for query, own in zip(film_queries(), lists * 2, strict=False)]


def run(bench: Bench) -> dict[str, Any]:
    count = WARM_UP + bench.count(REQUESTS)
    requests, output = (
        write_lists(bench.scratch / "films.jsonl", film_requests(count)),
        bench.scratch / "times",
    )
    sides = {
        "release": (release_python(), bench.onnx("movies", of_release=True)),
        "onnx": ((sys.executable,), bench.onnx("movies")),
        "tensorflow": ((sys.executable,), bench.trained("movies")),
    }
    new, seen = ({name: list[float]() for name in sides} for _ in range(2))
    for _ in range(bench.rounds):
        for name, (python, model_dir) in sides.items():
            bench.run(*python, TIMED_RANK, model_dir, requests, output)
            seconds = json.loads(output.read_text())
            new[name] += seconds[WARM_UP:count]
            seen[name] += seconds[count:]
    results = {"new_documents": _compared(new), "seen_documents": _compared(seen)}
    return {"target_met": results["new_documents"]["ratio"] >= TARGET_RATIO, **results}


def _compared(times: dict[str, list[float]]) -> dict[str, Any]:
    sides = {name: percentiles(seconds) for name, seconds in times.items()}
    return {"ratio": sides["release"]["p50_ms"] / sides["onnx"]["p50_ms"], **sides}
