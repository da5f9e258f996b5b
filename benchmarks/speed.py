"""Runs the peers and us in turn on WikiQA, and gives our speed as ratios to theirs. Figures are medians."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import (
    ROOT,
    list_metric,
    measure,
    peer_python,
    public_data,
    read_lists,
    report,
    splits,
    train,
    write_lists,
)
from benchmarks.quality import BI, CROSS
from detext.runtime import using_tensorflow

REFERENCE = """--ftr_ext cnn --num_units 64 --num_filters 100 --filter_window_sizes 1 2 3 --num_hidden 100
    --emb_sim_func inner hadamard --ltr_loss_fn softmax --optimizer adamw --learning_rate 0.002
    --train_batch_size 32 --max_len 32 --num_train_steps 135 --steps_per_stats 27 --steps_per_eval 135
    --label_column_name label --query_column_name query --doc_text_column_names doc_text --pmetric ndcg@10
    --distribution_strategy one_device --num_gpu 0 --test_batch_size 9"""
PRECISIONS = ("float32", "bfloat16")
TRAINED_LISTS, SCORED_LISTS = 48, 60

# Multiplications and additions of the plain formulas, for each token, going forward.
_FLOPS = {"cnn": 2 * 64 * 100 * 6, "lstm": 2 * 128 * 256, "bert": 2 * 6 * (4 * 384 * 384 + 2 * 384 * 1536)}

Figures = dict[str, float]
Work = Callable[[], Figures]


def reference_flags() -> list[str]:
    records = public_data("wikiqa", "detext_records")
    return [*REFERENCE.split(), *splits(records, ".tfrecord"), f"--vocab_file={records / 'vocab.txt'}"]


def our_words(encoder: str) -> Figures:
    # DeText has no dropout, no warm-up and no report.
    metrics, run = train(
        [*reference_flags(), f"--ftr_ext={encoder}", "--dropout=0", "--num_warmup_steps=0", "--noreport"]
    )
    rate, quality = metrics["train"]["lists_per_second"], metrics["test"]["ndcg@10"]
    return {"rate": rate, "seconds": run.seconds, "peak_gb": run.peak_gb, "test_ndcg@10": quality}


def their_words(python: str, encoder: str) -> Figures:
    # From an empty folder, so that it imports its own package. Its exit status is 1 even when it succeeds.
    flags = [encoder if word == "cnn" else word for word in reference_flags()]
    with tempfile.TemporaryDirectory() as folder:
        run = measure([python, "-m", "detext.run_detext", *flags, "--out_dir=run"], folder)
    rates = [float(rate) for rate in re.findall(r"TimeHistory: .* ([\d.]+) examples/second", run.output)]
    quality = re.search(r"Test ndcg@10 = ([\d.]+)", run.output)
    if not quality:
        sys.exit(f"DeText 3.2.0 failed:\n{run.output}")
    rate = statistics.harmonic_mean(
        rates[1:]
    )  # Its first interval includes compiling, which ours leaves out too.
    return {"rate": rate, "seconds": run.seconds, "peak_gb": run.peak_gb, "test_ndcg@10": float(quality[1])}


class Bert:
    """Both sides train for one pass over the same lists, and score the same dev lists. Rates are of pairs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        answered = (
            [one for one in read_lists(public_data("wikiqa", f"{split}.jsonl")) if any(one["label"])]
            for split in ("train", "dev")
        )
        self.train, self.dev = next(answered)[:TRAINED_LISTS], next(answered)[:SCORED_LISTS]
        self._files = [
            str(write_lists(folder / name, lists))
            for name, lists in (("train", self.train), ("dev", self.dev))
        ]
        self._flags = [
            f"--train_file={self._files[0]}",
            f"--dev_file={self._files[1]}",
            "--noreport",
            "--num_eval_rounds=1",
        ]
        train([*self._flags, *CROSS.split(), "--num_train_steps=0"], out_dir=folder / "untrained")

    def our_training(self, model: str, precision: str) -> Figures:
        metrics, run = train(
            [
                *self._flags,
                *model.split(),
                f"--precision={precision}",
                "--train_batch_size=4",
                "--num_epochs=1",
            ]
        )
        size = statistics.mean(len(one["label"]) for one in self.train)
        return {
            "rate": metrics["train"]["lists_per_second"] * size,
            "peak_gb": run.peak_gb,
            "dev_map": metrics["dev"]["map"],
        }

    def our_scoring(self, precision: str) -> Figures:
        return self._run(
            [sys.executable, str(ROOT / "benchmarks/with_ours.py"), "untrained", precision, self._files[1]]
        )

    def theirs(self, python: str, work: str, precision: str) -> Figures:
        return self._run(
            [python, str(ROOT / "benchmarks/peers/with_torch.py"), work, precision, *self._files, "."]
        )

    def _run(self, argv: list[str]) -> Figures:
        run = measure(argv, str(self._folder))
        lines = re.findall(r'^\{"rate".*', run.output, re.MULTILINE)
        if not lines:
            sys.exit(f"{argv[1:4]} failed:\n{run.output}")
        found = json.loads(lines[-1])
        return {
            "rate": found["rate"],
            "peak_gb": run.peak_gb,
            "dev_map": list_metric("map", self.dev, np.array(found["scores"])),
        }


def works(bert: Bert) -> dict[str, Work]:
    """Each peer's turn is followed by ours."""
    detext, torch = map(peer_python, ("detext", "torch"))
    found: dict[str, Work] = {}
    for encoder in ("cnn", "lstm"):
        found[f"{encoder} theirs"] = partial(their_words, detext, encoder)
        found[f"{encoder} ours"] = partial(our_words, encoder)
    for precision in PRECISIONS:
        for name, model in (("cross_train", CROSS), ("bi_train", BI)):
            found[f"{name} {precision} theirs"] = partial(bert.theirs, torch, name, precision)
            found[f"{name} {precision} ours"] = partial(bert.our_training, model, precision)
        found[f"cross_score {precision} theirs"] = partial(bert.theirs, torch, "score", precision)
        found[f"cross_score {precision} ours"] = partial(bert.our_scoring, precision)
    return found | {
        f"cross_score {kind} onnx": partial(bert.theirs, torch, "onnx", kind) for kind in ("float32", "int8")
    }


def ratios(sides: dict[str, Figures]) -> Figures:
    def ratio(work: str) -> float:
        return sides[f"{work} ours"]["rate"] / sides[f"{work} theirs"]["rate"]

    def best(*names: str) -> float:
        return max(sides[f"cross_score {name}"]["rate"] for name in names)

    return {
        "cnn_train": ratio("cnn"),
        "lstm_train": ratio("lstm"),
        "cnn_whole_run": sides["cnn theirs"]["seconds"] / sides["cnn ours"]["seconds"],
        **{name: min(ratio(f"{name} {one}") for one in PRECISIONS) for name in ("cross_train", "bi_train")},
        # Each side's fastest way that is not quantised; and then float32 alone.
        "cross_score": best("float32 ours", "bfloat16 ours")
        / best("float32 theirs", "bfloat16 theirs", "float32 onnx"),
        "cross_score_float32": best("float32 ours") / best("float32 theirs", "float32 onnx"),
    }


def shares_of_peak(sides: dict[str, Figures], bert: Bert) -> dict[str, Any]:
    """The plain formulas' products a second, over the machine's. Training counts as three times forward."""
    from detext.pipeline.tokenizers.subwords import build_tokenizer
    from detext.pretrained.hub import HubModel
    from detext.pretrained.tokenizer_files import tokenizer_of

    peak = json.loads(subprocess.check_output([sys.executable, ROOT / "benchmarks/with_ours.py"]))
    pieces = build_tokenizer(*tokenizer_of(HubModel(CROSS.split()[-1], "bert_hub_url")))

    def per_pair(lists: list[dict[str, Any]], is_cross: bool) -> float:
        queries = [one["query"] for one in lists for _ in range(len(one["label"]) if is_cross else 1)]
        docs = [text for one in lists for text in one["doc_text"]]
        return (len(pieces(queries + docs).values) + 2 * len(docs) + (2 - is_cross) * len(queries)) / len(
            docs
        )

    answered = [one for one in read_lists(public_data("wikiqa", "train.jsonl")) if any(one["label"])]
    words = statistics.mean(
        sum(min(len(text.split()) + 2, 32) for text in [one["query"], *one["doc_text"]]) for one in answered
    )
    work = {encoder: (3 * words * _FLOPS[encoder], "float32") for encoder in ("cnn", "lstm")}
    tokens = {
        "cross_train": 3 * per_pair(bert.train, True),
        "bi_train": 3 * per_pair(bert.train, False),
        "cross_score": per_pair(bert.dev, True),
    }
    work |= {
        f"{name} {one}": (count * _FLOPS["bert"], one) for name, count in tokens.items() for one in PRECISIONS
    }
    shares = {
        name: sides[f"{name} ours"]["rate"] * flops / 1e9 / peak[kind] for name, (flops, kind) in work.items()
    }
    return {"machine_gflops": peak, "share_of_machine": shares}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bert = Bert(Path(folder))
        turns = works(bert)
        rounds: dict[str, list[Figures]] = {name: [] for name in turns}
        for name, work in [*turns.items()] * options.rounds:
            rounds[name].append(work())
            print(name, rounds[name][-1], file=sys.stderr)
    sides = {
        name: {key: statistics.median(one[key] for one in found) for key in found[0]}
        for name, found in rounds.items()
    }
    with using_tensorflow():
        report({**ratios(sides), "sides": sides, **shares_of_peak(sides, bert)}, options.json)


if __name__ == "__main__":
    main()
