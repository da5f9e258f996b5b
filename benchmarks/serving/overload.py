"""`overload`: twice the requests that the server can take, which keep coming whether it answers or not."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil

from benchmarks.serving.bench import Bench
from benchmarks.serving.figures import percentiles
from benchmarks.serving.servers import Answer, Server, detext_serve, serving
from benchmarks.serving.texts import Row, rerank_requests

CAPACITY_REQUESTS, LOAD, PERIODS = 300, 2, 10
MOST_CONNECTIONS = 10_000  # Far more than a server queues, so that no request waits for a free client.
LARGEST_GROWTH = 1.02


def open_loop(
    server: Server, requests: Iterator[Row], rate: float, seconds: float
) -> tuple[list[Answer], list[float]]:
    """Sends on a fixed schedule. Returns the answers, and the server's resident MB as each request left."""
    process, start = psutil.Process(server.process.pid), time.monotonic()
    sent, memory = [], []
    with ThreadPoolExecutor(MOST_CONNECTIONS) as clients:
        for number, request in enumerate(itertools.islice(requests, round(rate * seconds))):
            time.sleep(max(0, start + number / rate - time.monotonic()))
            sent.append(clients.submit(server.ask, request))
            memory.append(process.memory_info().rss / 1e6)
            if server.process.poll() is not None:
                break
    return [one.result() for one in sent], memory


def by_status(answers: list[Answer]) -> dict[int | str, dict[str, float]]:
    return {
        status: {"count": count, **percentiles([one.seconds for one in answers if one.status == status])}
        for status, count in Counter(one.status for one in answers).items()
    }


def memory_figures(megabytes: list[float]) -> dict[str, Any]:
    """Growth is from the second tenth of the time to the last, because the queue fills in the first."""
    periods = [float(np.median(part)) for part in np.array_split(megabytes, PERIODS)]
    return {"rss_mb_by_tenth": periods, "peak_rss_mb": max(megabytes), "growth": periods[-1] / periods[1]}


def run(bench: Bench) -> dict[str, Any]:
    requests, seconds = rerank_requests(), bench.count(round(bench.minutes * 60))
    with serving(detext_serve(bench.onnx("cross", int8=True))) as server:
        server.await_answer(next(requests))
        capacity, _ = server.closed_loop(list(itertools.islice(requests, bench.count(CAPACITY_REQUESTS))))
        answers, megabytes = open_loop(server, requests, LOAD * capacity, seconds)
        if server.process.poll() is not None:
            raise RuntimeError(f"The server ended with status {server.process.returncode}.")
        server.await_answer(next(requests))
    statuses, memory = by_status(answers), memory_figures(megabytes)
    problems = [
        f"{one['count']} requests ended in {status}."
        for status, one in statuses.items()
        if status not in (200, 429)
    ]
    return {
        "target_met": not problems and memory["growth"] <= LARGEST_GROWTH,
        "problems": problems,
        "capacity_per_second": capacity,
        "offered_per_second": len(answers) / seconds,
        "statuses": statuses,
        "connection_errors": sum(isinstance(one.status, str) for one in answers),
        **memory,
    }
