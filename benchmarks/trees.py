"""Runs DeText with default flags beside LightGBM's recipes, from the same files to the test scores."""

import argparse
import gzip
import os
import random
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import ROOT, Measured, list_metric, measure_or_exit, public_data, report, train

_SPLITS = ("train", "dev", "test")
_FEW_QUERIES = 300
# Each experiment's folder, the ending of its files, and its metric.
EXPERIMENTS = {
    "movies": ("movies", ".tsv.gz", "ndcg@10"),
    "movies_300": ("movies", ".tsv.gz", "ndcg@10"),
    **{f"xquad_{one}": (f"xquad/{one}", ".jsonl.gz", "ndcg@10") for one in ("en", "de", "zh", "ar")},
    "mq2008": ("mq2008", ".jsonl", "ndcg@10"),
    "wikiqa": ("wikiqa", ".jsonl", "map"),
    "cranfield": ("cranfield", ".jsonl", "ndcg@10"),
}


def with_few_queries(path: Path, seed: int, folder: str) -> Path:
    """Writes the judgments of a few queries, drawn by the seed."""
    header, *lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
    keys = [line.partition(b"\t")[0] for line in lines]
    drawn = set(random.Random(seed).sample(sorted(set(keys)), _FEW_QUERIES))
    few = Path(folder, "few.tsv")
    few.write_bytes(
        b"".join([header, *(line for key, line in zip(keys, lines, strict=True) if key in drawn)])
    )
    return few


def peer(recipe: str, files: dict[str, Path], metric: str, seed: int, folder: str) -> dict[str, float]:
    script, output = ROOT / "benchmarks/peers/with_lightgbm.py", Path(folder, "scores.npz")
    cost = measure_or_exit(
        [sys.executable, *map(str, (script, recipe, seed, output, *files.values()))], folder
    )
    saved = np.load(output)
    lists = [{"label": one} for one in np.split(saved["labels"], np.cumsum(saved["sizes"])[:-1])]
    return _figures(list_metric(metric, lists, saved["scores"]), cost)


def ours(files: dict[str, Path], metric: str, seed: int, *flags: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DETEXT_CACHE_DIR"] = cache  # No run may start from another's converted data.
        named = (f"--{name}_file={path}" for name, path in files.items())
        metrics, cost = train([*named, f"--random_seed={seed}", *flags])
    del os.environ["DETEXT_CACHE_DIR"]
    comparison = metrics.get("comparison", {"parts": [], "baselines": {}})
    # These are from the report, and so by the run's own pmetric.
    adds = {f"{one['name']} adds": one["gain"] for one in comparison["parts"]}
    bm25 = {"BM25": comparison["baselines"]["BM25"]["baseline"]} if "BM25" in comparison["baselines"] else {}
    return _figures(metrics["test"][metric], cost) | {"dev": metrics["dev"][metric]} | bm25 | adds


def _figures(value: float, cost: Measured) -> dict[str, float]:
    return {"test": value, "seconds": cost.seconds, "peak_gb": cost.peak_gb}


def files_of(name: str) -> dict[str, Path]:
    data, ending, _ = EXPERIMENTS[name]
    files = {split: public_data(data, split + ending) for split in _SPLITS}
    return files | ({"corpus": public_data(data, "corpus.jsonl.gz")} if data == "movies" else {})


def run(name: str, recipes: list[str], seeds: int) -> dict[str, Any]:
    metric = EXPERIMENTS[name][2]
    runs: dict[str, list[dict[str, float]]] = {}
    for seed in range(1, seeds + 1):
        with tempfile.TemporaryDirectory() as folder:
            files = files_of(name)
            files |= {"train": with_few_queries(files["train"], seed, folder)} if name == "movies_300" else {}
            found = {recipe: peer(recipe, files, metric, seed, folder) for recipe in recipes}
            found["ours"] = ours(files, metric, seed)
        print(f"{name}, seed {seed}: {found}", file=sys.stderr)
        for system, figures in found.items():
            runs.setdefault(system, []).append(figures)
    means = {system: _means(seeded) for system, seeded in runs.items()}
    ratios = {recipe: means["ours"]["seconds"] / means[recipe]["seconds"] for recipe in recipes}
    return {"metric": metric, **means, "time_ratios": ratios}


def _means(runs: list[dict[str, float]]) -> dict[str, float]:
    """Returns each figure's mean. A part that a run left out adds 0 there."""
    keys = dict.fromkeys(key for one in runs for key in one)
    return {key: statistics.mean(one.get(key, 0.0) for one in runs) for key in keys}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(EXPERIMENTS), default=list(EXPERIMENTS))
    parser.add_argument("--recipes", nargs="+", choices=["plain", "rich"], default=["plain", "rich"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    report({name: run(name, options.recipes, options.seeds) for name in options.only}, options.json)


if __name__ == "__main__":
    main()
