"""Measures cross-validation, tuning, retraining, calibration and explanations on the public data."""

import argparse
import csv
import gzip
import itertools
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import DETEXT, public_data, read_lists, report, splits, train, write_lists
from benchmarks.trees import peer
from detext.report.comparison import compare, with_rivals
from detext.train.results.stored_evidence import evidence_of

_METRIC, _FOLDS = "ndcg@10", 5


def folds(name: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    """Cross-validates on all the queries, beside LightGBM on the same folds, and with shuffled labels."""
    lists = [
        one for split in ("train", "dev", "test") for one in read_lists(public_data(name, f"{split}.jsonl"))
    ]
    flags = [f"--train_file={folder / 'all.jsonl'}", f"--num_folds={_FOLDS}"]
    write_lists(folder / "all.jsonl", lists)
    ours, _ = train(flags, out_dir=folder / "run")
    numbers = evidence_of(str(folder / "run")).slices["fold"]
    rng, theirs = random.Random(0), []
    for number in sorted(set(numbers)):
        held = [one for one, own in zip(lists, numbers, strict=True) if own == number]
        rest = [one for one, own in zip(lists, numbers, strict=True) if own != number]
        rng.shuffle(rest)
        parts = {"train": rest[len(rest) // 5 :], "dev": rest[: len(rest) // 5], "test": held}
        files = {split: write_lists(folder / f"{split}.jsonl", part) for split, part in parts.items()}
        theirs.append(peer("rich", files, _METRIC, 1, str(folder))["test"])
    write_lists(
        folder / "all.jsonl", (one | {"label": rng.sample(one["label"], len(one["label"]))} for one in lists)
    )
    shuffled, _ = train(flags)
    return {
        "ours": ours["cv"][_METRIC],
        "lightgbm": {"mean": statistics.mean(theirs), "folds": theirs},
        "shuffled": shuffled["cv"][_METRIC],
        "chance": shuffled["comparison"]["baselines"]["random"]["baseline"],
    }


def tune(name: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    """Searches, and compares the winner with the default on test."""
    flags, runs = splits(public_data(name), ".jsonl"), {one: folder / one for one in ("tuned", "default")}
    tuned, cost = train([*flags, f"--max_minutes={options.minutes}"], (*DETEXT, "tune"), runs["tuned"])
    default, _ = train(flags, out_dir=runs["default"])
    with open(runs["tuned"] / "tuning/trials.csv", newline="") as table:
        states = [row["state"] for row in csv.DictReader(table)]
    return {
        "trials": {state: states.count(state) for state in sorted(set(states))},
        "dev": {"default": default["dev"][_METRIC], "tuned": tuned["dev"][_METRIC]},
        "test": _paired(runs["tuned"], runs["default"]),
        "verdict": next(line for line in cost.output.splitlines() if " best of " in line),
        "command": (runs["tuned"] / "tuning/command.sh").read_text().strip(),
        "peak_gb": cost.peak_gb,
    }


def retrain(name: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    """Trains on half of the queries, and then on all of them, afresh and from that model."""
    header, *lines = gzip.decompress(public_data(name, "train.tsv.gz").read_bytes()).splitlines(keepends=True)
    keys = sorted({line.partition(b"\t")[0] for line in lines})
    drawn = set(random.Random(0).sample(keys, len(keys) // 2))
    half = folder / "half.tsv"
    half.write_bytes(b"".join([header, *(line for line in lines if line.partition(b"\t")[0] in drawn)]))
    flags = {"half": [f"--train_file={half}"], "fresh": [], "retrained": [f"--init_from={folder / 'half'}"]}
    runs = {run: train([*_files(name), *own], out_dir=folder / run)[0] for run, own in flags.items()}
    figures = {
        run: {"steps": one["train"]["steps"], "test": one["test"][_METRIC]} for run, one in runs.items()
    }
    return figures | {"against_fresh": _paired(folder / "retrained", folder / "fresh")}


def trust(name: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    """Measures the default model's calibration on test, the warnings there, and its explanations."""
    from detext.inference.explanations.shapley import Explainer
    from detext.inference.loading import BackendConfig, load_predictor

    metrics, _ = train(_files(name), out_dir=folder / "run")
    test, *corpus = (flag.partition("=")[2] for flag in _files(name)[2:])
    reading = {"corpus_file": corpus[0]} if corpus else {}
    predictor = load_predictor(folder / "run", "", "", 10, BackendConfig())
    data = predictor.input(test, reading)
    batches = list(predictor.batches(data, labelled=True))
    start = time.perf_counter()
    count = sum(len(predictor.score(one).outputs) for one in batches)
    seconds = (time.perf_counter() - start) / count
    scored = [(one.lists, predictor.score(one).outputs) for one in itertools.islice(batches[0].singles(), 4)]

    def explained(rounds: int) -> np.ndarray:
        explainer = Explainer(predictor.backend.spec, predictor.backend.score, rounds)
        lists = (explainer.explain(one, range(one.size), outputs[:, 0]) for one, outputs in scored)
        return np.concatenate([one.contributions for one in lists])

    start, usual = time.perf_counter(), explained(1)
    explaining, exact = (time.perf_counter() - start) / len(usual), explained(16)
    return {
        "calibration_error": metrics["calibration"]["error"],
        "warnings": sorted(data.warned),
        "explain_ms": 1000 * explaining,
        "times_a_score": explaining / seconds,
        "sampling_error": float(np.abs(usual - exact).sum() / np.abs(exact).sum()),
    }


def credit(name: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    """Returns each column's share of the contributions, where the labels follow the column `name` alone.

    As a check, it also returns its share of the change in the scores when it is taken from another list.
    """
    from detext import load_model

    rng = np.random.default_rng(0)

    def draw() -> dict[str, Any]:
        words, prices = rng.integers(200, size=(9, 4)), rng.lognormal(3, 0.5, 8).round(2)
        matches = rng.random(8) < 0.3
        words[1:][matches, rng.integers(4)] = words[0, 0]
        query, *titles = (" ".join(f"word{word}" for word in text) for text in words)
        brands, ratings = rng.choice(list("abcdef"), 8).tolist(), rng.uniform(1, 5, 8).round(1).tolist()
        labels = {"price": prices < 16, "title": matches}[name].astype(int).tolist()
        columns = {"title": titles, "brand": brands, "price": prices.tolist(), "rating": ratings}
        return {"query": query.split()[0], **columns, "label": labels}

    data = write_lists(folder / "train.jsonl", (draw() for _ in range(500)))
    train([f"--train_file={data}"], out_dir=folder / "run")
    model, lists = load_model(folder / "run"), [draw() for _ in range(30)]
    rows = list(model.predict(lists, explain=True))
    sizes = {key: sum(abs(row["contributions"][key]) for row in rows) for key in rows[0]["contributions"]}
    changes = {}
    for key in sizes:
        swapped = model.predict([one | {key: lists[index - 1][key]} for index, one in enumerate(lists)])
        changes[key] = sum(abs(new["score"] - old["score"]) for new, old in zip(swapped, rows, strict=True))
    return {"contributions": _shares(sizes), "swaps": _shares(changes)}


def _shares(sizes: dict[str, float]) -> dict[str, float]:
    return {key: size / sum(sizes.values()) for key, size in sizes.items()}


def _paired(run: Path, rival: Path) -> dict[str, Any]:
    """Returns the paired test of two runs on their test lists, as `detext report` makes it."""
    evidence = with_rivals(evidence_of(str(run)), {"rival": evidence_of(str(rival))})
    return dict(compare(evidence).summary()["baselines"]["run rival"])


def _files(name: str) -> list[str]:
    if name != "movies":
        return splits(public_data(name), ".jsonl")
    return [*splits(public_data(name), ".tsv.gz"), f"--corpus_file={public_data(name, 'corpus.jsonl.gz')}"]


EXPERIMENTS: dict[str, tuple[Callable[..., dict[str, Any]], str]] = {
    f"{measure.__name__}_{name}": (measure, name)
    for measure, names in (
        (folds, "mq2008 cranfield"),
        (tune, "mq2008 cranfield wikiqa"),
        (retrain, "movies"),
        (trust, "movies wikiqa mq2008"),
        (credit, "price title"),
    )
    for name in names.split()
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(EXPERIMENTS), default=list(EXPERIMENTS))
    parser.add_argument("--minutes", type=float, default=30, help="the budget of each search")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    parser.add_argument("--json", help="also write the results to this file")
    options, results = parser.parse_args(), {}
    for title in options.only:
        measure, name = EXPERIMENTS[title]
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)).resolve() / title
            folder.mkdir(parents=True, exist_ok=True)
            results[title] = measure(name, folder, options)
        print(f"{title}: {json.dumps(results[title])}", file=sys.stderr)
    report(results, options.json)


if __name__ == "__main__":
    main()
