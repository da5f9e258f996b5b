"""WikiQA: a CNN that a trained cross-encoder teaches, against the same CNN alone."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import DETEXT, public_data, read_lists, report, splits, train
from benchmarks.quality import CROSS
from detext import load_model

STUDENT = "--emb_sim_func inner lexical maxsim knrm --dropout 0.5 --num_epochs 4 --num_eval_rounds 6"
STUDENT += " --notrees"
TEACHING = "--use_teacher_embeddings --teacher_loss margin_mse --teacher_temperature 4"


def pairs_per_second(model_dir: Path) -> float:
    """The median of three passes over dev, from raw text."""
    model, lists = load_model(model_dir), read_lists(public_data("wikiqa", "dev.jsonl"))
    list(model.predict(lists[:8]))
    rates = []
    for _ in range(3):
        start = time.perf_counter()
        rates.append(sum(1 for _ in model.predict(lists)) / (time.perf_counter() - start))
    return statistics.median(rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teacher", type=Path, help="a finished run of the quality benchmark's wikiqa_cross")
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    data = splits(public_data("wikiqa"), ".jsonl")
    with tempfile.TemporaryDirectory() as folder:
        teacher, student = (options.teacher or Path(folder, "teacher")).resolve(), Path(folder, "student")
        if not options.teacher:
            subprocess.run(
                [*DETEXT, "train", *data, *CROSS.split(), "--random_seed=1", f"--out_dir={teacher}"],
                check=True,
            )
        variants = {"alone": [], "taught": [f"--teacher={teacher}", *TEACHING.split()]}
        results = {}
        for name, flags in variants.items():
            runs = [
                train([*data, *STUDENT.split(), *flags, f"--random_seed={seed}"], out_dir=student)[0]
                for seed in (1, 2, 3)
            ]
            print(name, [run["test"]["map"] for run in runs], file=sys.stderr)
            results[f"{name}_map"] = statistics.mean(run["test"]["map"] for run in runs)
        rates = {
            "student_pairs_per_second": pairs_per_second(student),
            "teacher_pairs_per_second": pairs_per_second(teacher),
        }
    report(
        results
        | rates
        | {"times_faster": rates["student_pairs_per_second"] / rates["teacher_pairs_per_second"]},
        options.json,
    )


if __name__ == "__main__":
    main()
