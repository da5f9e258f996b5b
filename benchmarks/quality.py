"""Trains on the public data sets and reports test metrics, as means over seeds."""

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import public_data, report, splits, train
from benchmarks.tuned_peer import tuned_peer

CROSS = "--ftr_ext bert --bert_hub_url cross-encoder/ms-marco-MiniLM-L6-v2"
BI = "--ftr_ext bert --bert_hub_url sentence-transformers/all-MiniLM-L6-v2"


class Experiment(NamedTuple):
    data: str
    flags: str = ""
    seeds: int = 3


EXPERIMENTS = {
    "wikiqa_cnn": Experiment("wikiqa", "--notrees"),
    "wikiqa_lstm": Experiment("wikiqa", "--ftr_ext lstm", seeds=1),
    "wikiqa_cross_untrained": Experiment("wikiqa", f"{CROSS} --num_train_steps 0", seeds=1),
    "wikiqa_cross": Experiment("wikiqa", CROSS),
    "wikiqa_bi_untrained": Experiment("wikiqa", f"{BI} --num_train_steps 0", seeds=1),
    "wikiqa_bi": Experiment("wikiqa", BI, seeds=1),
    "mq2008": Experiment("mq2008", "--notrees"),
    "cranfield_both": Experiment("cranfield", "--notrees"),
    "cranfield_text": Experiment(
        "cranfield", "--doc_text_column_names doc_title doc_author doc_text --notrees"
    ),
    "cranfield_dense": Experiment("cranfield", "--dense_ftrs_column_names dense_features --notrees"),
    "banking77_cnn": Experiment("banking77"),
    "banking77_minilm": Experiment("banking77", BI, seeds=1),
    "goemotions_cnn": Experiment("goemotions", seeds=1),
}
PEER = "wikiqa_cross_peer"


def run(name: str, keep: Path | None) -> dict[str, Any]:
    if name == PEER:
        return tuned_peer(CROSS.split()[-1])
    experiment = EXPERIMENTS[name]
    flags = [*splits(public_data(experiment.data), ".jsonl"), *experiment.flags.split()]
    tests, seconds = [], []
    for seed in range(1, experiment.seeds + 1):
        metrics, cost = train([*flags, f"--random_seed={seed}"], out_dir=keep and keep.resolve() / name)
        print(
            f"{name}, seed {seed}: dev {metrics['dev']}, test {metrics['test']}, {cost.seconds:.0f} s",
            file=sys.stderr,
        )
        tests.append(metrics["test"])
        seconds.append(cost.seconds)
    means = {metric: statistics.mean(test[metric] for test in tests) for metric in tests[0]}
    return {"mean": means, "seeds": tests, "seconds": statistics.mean(seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*EXPERIMENTS, PEER], default=[*EXPERIMENTS, PEER])
    parser.add_argument("--keep", type=Path, help="a folder for the last run of each experiment")
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    report({name: run(name, options.keep) for name in options.only}, options.json)


if __name__ == "__main__":
    main()
