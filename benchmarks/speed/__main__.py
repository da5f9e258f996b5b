"""Runs the peers and us in turn, and gives each comparison's ratio. Figures are medians."""

import argparse
import tempfile
from collections.abc import Callable

from benchmarks import distributed, trees
from benchmarks.common import report
from benchmarks.speed import bert, words
from benchmarks.speed.turns import Figures, Results, compared, in_turns
from benchmarks.speed.with_ours import asked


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
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    results = {key: one for name in options.only for key, one in PARTS[name](options.rounds).items()}
    report(results | {"machine_gflops": asked("machine")}, options.json)


if __name__ == "__main__":
    main()
