"""`int8_score`: pairs a second from raw text, against the stock ways to run the same cross-encoder."""

import json
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import list_metric, peer_python, write_lists
from benchmarks.peers.with_runtimes import WAYS
from benchmarks.serving.bench import PEERS, Bench
from benchmarks.serving.texts import Row, judged_lists, without_shared_texts
from detext import load_model

WARM_UP_LISTS, TIMED_LISTS, CALIBRATION_LISTS = 3, 40, 30
TARGET_RATIO, LARGEST_MAP_CHANGE = 1.2, 0.005

Pass = dict[str, Any]  # The rate and the scores of one pass over the timed lists.


class StockRuntimes:
    """Runs benchmarks/peers/with_runtimes.py."""

    def __init__(self, bench: Bench, warm_up: list[Row], timed: list[Row]) -> None:
        self._bench, self._folder = bench, bench.stock_cross_encoder()
        self._script = peer_python("openvino"), PEERS / "with_runtimes.py"
        self._files = self._written("warm_up", warm_up), self._written("timed", timed)
        if not (self._folder / "nncf.xml").exists():
            examples = self._written("calibration", judged_lists("train")[:CALIBRATION_LISTS])
            bench.run(*self._script, "calibrate", self._folder, examples)

    def passes(self, way: str) -> dict[str, Pass]:
        """Returns a pass for each batch size."""
        output = self._bench.scratch / "passes.json"
        self._bench.run(*self._script, way, self._folder, *self._files, output)
        return json.loads(output.read_text())

    def _written(self, name: str, lists: list[Row]) -> Path:
        return write_lists(self._bench.scratch / f"{name}.jsonl", lists)


def our_pass(model_dir: Path, warm_up: list[Row], timed: list[Row]) -> Pass:
    """Loads the model anew, so that it has seen none of the timed texts."""
    model = load_model(model_dir)
    list(model.predict(warm_up))
    start = time.perf_counter()
    scores = [row["score"] for row in model.predict(timed)]
    return {"rate": len(scores) / (time.perf_counter() - start), "scores": scores}


def summary(passes: list[Pass], timed: list[Row]) -> dict[str, float]:
    return {
        "pairs_per_second": statistics.median(one["rate"] for one in passes),
        "map_of_timed_lists": list_metric("map", timed, np.array(passes[0]["scores"])),
    }


def at_best_batch_size(rounds: list[dict[str, Pass]], timed: list[Row]) -> dict[str, float]:
    sizes = [summary([one[size] for one in rounds], timed) | {"batch_size": int(size)} for size in rounds[0]]
    return max(sizes, key=lambda one: one["pairs_per_second"])


def run(bench: Bench) -> dict[str, Any]:
    exports = {"float32": bench.onnx("cross"), "int8": bench.onnx("cross", int8=True)}
    distinct = without_shared_texts(judged_lists("dev"))
    warm_up, timed = distinct[:WARM_UP_LISTS], distinct[WARM_UP_LISTS:][: bench.count(TIMED_LISTS)]
    stock = StockRuntimes(bench, warm_up, timed)
    rounds: dict[str, list[Any]] = defaultdict(list)
    for number in range(bench.rounds):
        print(f"int8_score, round {number + 1}", file=sys.stderr)
        for way in WAYS:
            rounds[way].append(stock.passes(way))
            # Our pass is short, so it follows every peer's, and sees the same drift as they do.
            rounds["int8"].append(our_pass(exports["int8"], warm_up, timed))
        rounds["float32"].append(our_pass(exports["float32"], warm_up, timed))
    test = judged_lists("test")
    test = test[: bench.count(len(test))]
    ours = {
        name: summary(rounds[name], timed)
        | {"test_map": load_model(folder).evaluate(test, "map").metrics["map"]}
        for name, folder in exports.items()
    }
    return compared(ours, {way: at_best_batch_size(rounds[way], timed) for way in WAYS})


def compared(ours: dict[str, dict[str, float]], peers: dict[str, dict[str, float]]) -> dict[str, Any]:
    fastest = max(peers, key=lambda way: peers[way]["pairs_per_second"])
    ratio = ours["int8"]["pairs_per_second"] / peers[fastest]["pairs_per_second"]
    change = ours["int8"]["test_map"] - ours["float32"]["test_map"]
    return {
        "ratio": ratio,
        "fastest_peer": fastest,
        "map_change": change,
        "target_met": ratio >= TARGET_RATIO and abs(change) <= LARGEST_MAP_CHANGE,
        "ours": ours,
        "peers": peers,
    }
