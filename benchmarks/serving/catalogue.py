"""`keys` and `start`: a server with a catalogue, beside the last release's. Each has its own model."""

import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import DETEXT, public_data, read_lists, release_detext, write_lists
from benchmarks.serving.bench import SHOP, Bench
from benchmarks.serving.figures import percentiles
from benchmarks.serving.latency import DOCUMENTS, REQUESTS, film_requests
from benchmarks.serving.servers import Command, detext_serve, serving
from benchmarks.serving.texts import Row

KEYS_TARGET_RATIO, START_TARGET_RATIO = 3, 8


def commands(bench: Bench, name: str, corpus: Path) -> dict[str, Command]:
    flag = f"--corpus_file={corpus}"
    return {
        "release": detext_serve(bench.onnx(name, of_release=True), release_detext(), flag),
        "ours": detext_serve(bench.onnx(name), DETEXT, flag),
    }


def keys(bench: Bench) -> dict[str, Any]:
    """Times /rank for 100 keys from one client. The ratio is of the release's seen films to our new ones."""
    count, sides = bench.count(REQUESTS), commands(bench, "movies", public_data("movies", "corpus.jsonl.gz"))
    requests = [
        one | {"documents": [film["id"] for film in one["documents"]]} for one in film_requests(count)
    ]
    rounds: dict[str, list[list[float]]] = {name: [] for name in sides}
    for _ in range(bench.rounds):
        for name, command in sides.items():
            with serving(command) as server:
                server.await_answer(requests[0] | {"documents": []})
                rounds[name].append(server.seconds_to_rank(requests))
    results: dict[str, Any] = {
        name: {
            "first_request": percentiles([seconds[0] for seconds in own]),
            "new_documents": percentiles([one for seconds in own for one in seconds[:count]]),
            "seen_documents": percentiles([one for seconds in own for one in seconds[count:]]),
        }
        for name, own in rounds.items()
    }
    ratio = results["release"]["seen_documents"]["p50_ms"] / results["ours"]["new_documents"]["p50_ms"]
    return {"ratio": ratio, "target_met": ratio >= KEYS_TARGET_RATIO, **results}


def start(bench: Bench) -> dict[str, Any]:
    """Times each server once, from its start to its first answer by key."""
    count, results = bench.count(bench.products), {}
    corpus = bench.kept / f"products-{count}.jsonl"
    if not corpus.exists():
        write_lists(corpus.with_suffix(".partial"), products(count)).rename(corpus)
    request = {"query": "blue torch", "documents": [f"p{number}" for number in range(DOCUMENTS)]}
    for name, command in commands(bench, "shop", corpus).items():
        began = time.perf_counter()
        with serving(command) as server:
            server.await_answer(request)
            seconds, memory = time.perf_counter() - began, psutil.Process(server.process.pid).memory_info()
            results[name] = {"seconds": seconds, "resident_gb": memory.rss / 1e9}
    ratio = results["release"]["seconds"] / results["ours"]["seconds"]
    return {"ratio": ratio, "target_met": ratio >= START_TARGET_RATIO, "products": count, **results}


def products(count: int) -> Iterator[Row]:
    """Yields products whose values are drawn from the README's shop. No two have a text in common."""
    shop, rng = read_lists(SHOP / "catalogue.jsonl"), random.Random(0)
    for number in range(count):
        product = {name: rng.choice(shop).get(name) for name in shop[0]}
        texts = {name: f"{product[name] or ''} No. {number}" for name in ("title", "description")}
        yield product | texts | {"id": f"p{number}"}
