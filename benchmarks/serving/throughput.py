"""`http`: requests a second from 8 clients, against infinity-emb on the same cross-encoder."""

import itertools
import shutil
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from scipy.stats import spearmanr

from benchmarks.common import peer_python
from benchmarks.serving.bench import Bench
from benchmarks.serving.figures import percentiles
from benchmarks.serving.servers import CLIENTS, Command, detext_serve, scores_in, serving
from benchmarks.serving.texts import Row, rerank_requests

REQUESTS, TARGET_RATIO = 120, 1.5
LEAST_AGREEMENT = 0.9  # Of two sides' scores, as a rank correlation. Each has its own rounding to int8.

# Settings of infinity-emb, of which the fastest counts. Its optimum engine runs the optimized int8 ONNX file.
RECIPES = {
    "optimum_int8_batch_2": "--engine=optimum --batch-size=2",
    "optimum_int8_batch_4": "--engine=optimum --batch-size=4",
    "optimum_int8_batch_16": "--engine=optimum --batch-size=16",
    "torch_int8_batch_16": "--engine=torch --dtype=int8 --batch-size=16",
}


class Turn(NamedTuple):
    rate: float
    seconds: list[float]
    scores: list[float]


def infinity_serve(bench: Bench, flags: str) -> Command:
    """It picks an ONNX file itself, so its folder has no other. It finds one only by the path `.`."""
    folder, others = bench.scratch / "infinity", shutil.ignore_patterns("float32*", "optimized*", "nncf*")
    if not folder.exists():
        shutil.copytree(bench.stock_cross_encoder(), folder, ignore=others)
    program = Path(peer_python("infinity")).with_name("infinity_emb")
    usual = ["--device=cpu", "--onnx-disable-optimize", "--no-model-warmup", "--log-level=warning"]
    return Command([str(program), "v2", "--model-id=.", *usual, *flags.split()], folder)


def turn(command: Command, warm_up: list[Row], timed: list[Row]) -> Turn:
    """Each side runs alone, because an idle server may still use a core."""
    with serving(command) as server:
        server.await_answer(warm_up[0])
        server.closed_loop(warm_up[1:])
        rate, answers = server.closed_loop(timed)
    scores = itertools.chain.from_iterable(map(scores_in, answers, timed))
    return Turn(rate, [one.seconds for one in answers], list(scores))


def summary(turns: list[Turn]) -> dict[str, float]:
    seconds = [value for one in turns for value in one.seconds]
    return {"requests_per_second": statistics.median(one.rate for one in turns), **percentiles(seconds)}


def agreement(theirs: Turn, ours: Turn) -> float:
    """Returns the rank correlation of two sides' scores, and ends the benchmark if they are unrelated."""
    found = float(spearmanr(theirs.scores, ours.scores).statistic)
    if not found >= LEAST_AGREEMENT:
        sys.exit(f"The two servers do not run the same model: their scores correlate by {found:.2f}.")
    return found


def run(bench: Bench) -> dict[str, Any]:
    commands = {name: infinity_serve(bench, flags) for name, flags in RECIPES.items()}
    commands["ours"] = detext_serve(bench.onnx("cross", int8=True))
    requests = rerank_requests()
    turns: dict[str, list[Turn]] = defaultdict(list)
    for _ in range(bench.rounds):
        warm_up, timed = (list(itertools.islice(requests, n)) for n in (CLIENTS + 1, bench.count(REQUESTS)))
        for name, command in commands.items():
            turns[name].append(turn(command, warm_up, timed))
            print("http", name, summary(turns[name][-1:]), file=sys.stderr)
    ours = summary(turns["ours"])
    peers = {
        name: summary(turns[name]) | {"agreement_with_ours": agreement(turns[name][0], turns["ours"][0])}
        for name in RECIPES
    }
    fastest = max(peers, key=lambda name: peers[name]["requests_per_second"])
    ratio, p99_ratio = (ours[key] / peers[fastest][key] for key in ("requests_per_second", "p99_ms"))
    return {
        "ratio": ratio,
        "p99_ratio": p99_ratio,
        "fastest_peer": fastest,
        "target_met": ratio >= TARGET_RATIO and p99_ratio <= 1,
        "ours": ours,
        "peers": peers,
    }
