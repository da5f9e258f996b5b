"""Runs a peer or our last release in turn with us, and gives each ratio. Figures are medians."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial

from benchmarks import distributed, trees
from benchmarks.common import report
from benchmarks.speed import bert, release, words
from benchmarks.speed.turns import Figures, Results, compared, in_turns
from benchmarks.speed.with_ours import in_new_process


def movies(rounds: int) -> Results:
    """From the files to the test scores. We also export the model; neither side writes a report."""
    files = trees.files_of("movies")

    def theirs() -> Figures:
        with tempfile.TemporaryDirectory() as folder:
            return trees.peer("rich", files, "ndcg@10", 1, folder)

    def ours() -> Figures:
        return trees.ours(files, "ndcg@10", 1, "--noreport")

    found = in_turns({"movies theirs": theirs, "movies ours": ours}, rounds)
    return {"movies_whole_run": compared(found["movies theirs"], found["movies ours"], "seconds")}


def workers(rounds: int) -> Results:
    return {"two_workers": distributed.scaling(*distributed.WORKLOADS["cnn_batch_256"], rounds)}


PARTS: dict[str, Callable[[int], Results]] = {
    "cnn": words.cnn,
    "lstm": words.lstm,
    "bert_training": bert.training,
    "bert_scoring": bert.scoring,
    "movies": movies,
    "workers": workers,
    "release_cnn": partial(release.words, "cnn"),
    "release_lstm": partial(release.words, "lstm"),
    "release_cross": release.cross,
    "release_workers": release.workers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    results = {key: one for name in options.only for key, one in PARTS[name](options.rounds).items()}
    report(results | {"machine_gflops": in_new_process("machine")}, options.json)


if __name__ == "__main__":
    main()
