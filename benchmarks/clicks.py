"""Simulates biased clicks on judged data, trains on them, and judges by the true labels."""

import argparse
import functools
import json
import statistics
import sys
import tempfile
from typing import Any

import lightgbm
import numpy as np

from benchmarks.common import list_metric, public_data, read_lists, report
from detext import DetextArg, load_model, run_detext
from detext.console import log
from detext.features.queries import plain_texts
from detext.runtime import own_process

Lists = list[dict[str, Any]]

SEARCHES, SHOWN = 50, 20  # For each query, and in each search.
STRAY_CLICKS = 0.1  # The chance of a click on an irrelevant document that is examined.
LOGGER_NOISE = 0.5


def judged(name: str, split: str) -> Lists:
    """LightGBM reads no text, so texts also give numbers, to both sides. Only titles stay as text."""
    lists = []
    for one in read_lists(public_data(name, f"{split}.jsonl")):
        numbers = np.reshape(one["dense_features"], (len(one["label"]), -1))
        texts = [
            _text_features(one["query"], one[column]) for column in ("doc_title", "doc_text") if column in one
        ]
        title = {"doc_title": np.array(one["doc_title"], object)} if texts else {}
        features = np.hstack([numbers, *texts]).astype(np.float32)
        query = one.get("query", str(one["uid"]))
        lists.append({"query": query, **title, "dense_features": features, "label": np.array(one["label"])})
    return lists


def _text_features(query: str, texts: list[str]) -> np.ndarray:
    query_words, *words = plain_texts([text.encode() for text in (query, *texts)])
    asked = set(query_words)
    return np.array([[len(asked & set(found)) / len(asked), np.log1p(len(found))] for found in words])


def logging_ranker(train: Lists, rng: np.random.Generator) -> np.ndarray:
    """Weights for the features: one part a linear fit to the labels, and two parts a random direction."""
    features, labels = (np.concatenate([one[name] for one in train]) for name in ("dense_features", "label"))
    spread = features.std(0) + 1e-3
    standard = (features - features.mean(0)) / spread
    fit = np.linalg.solve(standard.T @ standard + 100 * np.eye(len(spread)), standard.T @ labels)
    fit, random = (one / (standard @ one).std() for one in (fit, rng.normal(size=len(spread))))
    random -= fit * np.corrcoef(standard @ fit, standard @ random)[0, 1]
    weights = fit + 2 * random / (standard @ random).std()
    return np.asarray(weights / (standard @ weights).std() / spread)


def clicks(lists: Lists, weights: np.ndarray, bias: float, searches: int, rng: np.random.Generator) -> Lists:
    """A document at rank r is examined with the chance r ** -bias."""
    top = max(one["label"].max() for one in lists)
    log = []
    for one in lists * searches:
        scores = one["dense_features"] @ weights + rng.normal(0, LOGGER_NOISE, len(one["label"]))
        shown = {
            name: values if name == "query" else values[np.argsort(-scores)[:SHOWN]]
            for name, values in one.items()
        }
        ranks = np.arange(1, len(shown["label"]) + 1)
        appeal = STRAY_CLICKS + (1 - STRAY_CLICKS) * (2.0 ** shown["label"] - 1) / (2.0**top - 1)
        log.append(
            shown | {"position": ranks, "label": (rng.random(len(ranks)) < appeal * ranks**-bias) * 1.0}
        )
    return log


ndcg = functools.partial(list_metric, "ndcg@10")


def ours(train: Any, dev: Any, final: Lists, seed: int, **flags: Any) -> tuple[float, list[float]]:
    """nDCG@10 on the true labels, and the learned curve."""
    with tempfile.TemporaryDirectory() as folder:
        run_detext(
            DetextArg(train_file=train, dev_file=dev, out_dir=folder, random_seed=seed, report=False, **flags)
        )
        model = load_model(folder)
        examination = model._predictor.backend.examination
        curve = examination.curve[1:].tolist() if examination and examination.curve is not None else []
        return ndcg(final, np.array([row["score"] for row in model.predict(final)])), curve


def with_lightgbm(train: Lists, dev: Lists, final: Lists, seed: int) -> float:
    """Its position option. It gets its best number of trees by the true dev labels, which we never see."""

    def joined(lists: Lists, name: str) -> np.ndarray:
        return np.concatenate([one[name] for one in lists])

    sizes, positions = [len(one["label"]) for one in train], joined(train, "position").astype(np.int32) - 1
    data = lightgbm.Dataset(
        joined(train, "dense_features"), joined(train, "label"), group=sizes, position=positions
    )
    settings = {
        "objective": "lambdarank",
        "learning_rate": 0.05,
        "seed": seed,
        "verbose": -1,
        "feature_fraction": 0.8,
    }
    model = lightgbm.train(settings, data, 200)

    def score(lists: Lists, trees: int) -> float:
        return ndcg(lists, np.asarray(model.predict(joined(lists, "dense_features"), num_iteration=trees)))

    return score(final, max((10, 25, 50, 100, 200), key=lambda trees: score(dev, trees)))


def experiment(name: str, seed: int, split: str) -> dict[str, Any]:
    train, dev, final = (judged(name, one) for one in ("train", "dev", split))
    rng = np.random.default_rng(seed)
    weights = logging_ranker(train, rng)
    biased, fair = (
        (clicks(train, weights, bias, SEARCHES, rng), clicks(dev, weights, bias, SEARCHES // 2, rng))
        for bias in (1.0, 0.0)
    )
    length = {"num_epochs": 1, "num_eval_rounds": 10}  # One pass already shows each query 50 times.
    debiased, curve = ours(*biased, final, seed, **length)
    results = {
        "logging_ranker": ndcg(final, np.concatenate([one["dense_features"] @ weights for one in final])),
        "true_labels": ours(train, dev, final, seed)[0],
        "naive": ours(*biased, final, seed, position_column_name="", **length)[0],
        "debiased": debiased,
        "lightgbm_with_positions": with_lightgbm(biased[0], dev, final, seed),
        "no_bias_naive": ours(*fair, final, seed, position_column_name="", **length)[0],
        "no_bias_debiased": ours(*fair, final, seed, **length)[0],
        **{f"chance_at_{rank}": curve[rank - 1] for rank in (2, 3, 5, 10, 20)},
    }
    print(name, seed, json.dumps({key: round(value, 3) for key, value in results.items()}), file=sys.stderr)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["mq2008", "cranfield"], choices=["mq2008", "cranfield"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", default="test", choices=["dev", "test"], help="whose true labels judge")
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    own_process()
    log.setLevel("WARNING")
    results = {}
    for name in options.only:
        runs = [experiment(name, seed, options.split) for seed in range(1, options.seeds + 1)]
        means = {key: statistics.mean(run[key] for run in runs) for key in runs[0]}
        closed = (means["debiased"] - means["naive"]) / (means["true_labels"] - means["naive"])
        results[name] = means | {"gap_closed": closed}
    report(results, options.json)


if __name__ == "__main__":
    main()
