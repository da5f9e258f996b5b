"""sentence-transformers on WikiQA with the loss and the learning rate that are best on dev."""

import itertools
import json
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import ROOT, list_metric, measure_or_exit, peer_python, public_data, read_lists

LOSSES, RATES, SEEDS = ("listnet", "lambda", "bce"), (2e-5, 6e-5), (1, 2, 3)


class Run(NamedTuple):
    loss: str
    rate: float
    seed: int


def tuned_peer(model: str) -> dict[str, Any]:
    """Returns the test MAP of the best recipe, and what each recipe reached with the first seed."""
    python, data = peer_python("torch"), public_data("wikiqa")
    test = [one for one in read_lists(data / "test.jsonl") if any(one["label"])]

    def maps_of(run: Run) -> dict[str, float]:
        argv = ["env", "OMP_NUM_THREADS=1", python, "tune_cross_encoder.py", model, *map(str, (data, *run))]
        output = measure_or_exit(argv, str(ROOT / "benchmarks/peers")).output
        found = json.loads(next(line for line in output.splitlines() if "test_scores" in line))
        maps = {"dev": found["dev"], "test": list_metric("map", test, np.array(found["test_scores"]))}
        print(f"sentence-transformers, {run}: {maps}", file=sys.stderr)
        return maps

    with ThreadPoolExecutor(os.cpu_count()) as pool:  # A run on each core is faster than one on all.
        runs = [Run(*choice) for choice in itertools.product(LOSSES, RATES, SEEDS[:1])]
        maps = dict(zip(runs, pool.map(maps_of, runs), strict=True))
        best = max(runs, key=lambda run: maps[run]["dev"])
        runs = [best._replace(seed=seed) for seed in SEEDS[1:]]
        tests = [one["test"] for one in (maps[best], *pool.map(maps_of, runs))]
    tried = {f"{run.loss} at {run.rate}": found for run, found in maps.items()}
    return {
        "loss": best.loss,
        "rate": best.rate,
        "map": statistics.mean(tests),
        "seeds": tests,
        "tried": tried,
    }
