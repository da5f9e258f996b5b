"""MiniLM-L6 beside sentence-transformers and ONNX Runtime on WikiQA. Rates are of pairs."""

import contextlib
import json
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from benchmarks.common import (
    DETEXT,
    ROOT,
    list_metric,
    measure,
    peer_python,
    public_data,
    read_lists,
    train,
    write_lists,
)
from benchmarks.quality import BI, CROSS
from benchmarks.speed.turns import Figures, Results, compared, in_turns
from benchmarks.speed.with_ours import in_new_process

TRAINED_LISTS, SCORED_LISTS = 200, 60


class Bert:
    """Both sides train for one pass over the same lists, and score the same dev lists."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._train, self._dev = (
            [one for one in read_lists(public_data("wikiqa", f"{split}.jsonl")) if any(one["label"])][:count]
            for split, count in (("train", TRAINED_LISTS), ("dev", SCORED_LISTS))
        )
        self._files = [
            str(write_lists(Path(folder, name), lists))
            for name, lists in (("train", self._train), ("dev", self._dev))
        ]
        self._flags = [f"--train_file={self._files[0]}", f"--dev_file={self._files[1]}", "--noreport"]
        self._flags.append("--max_len=256")  # Where the peers cut.

    @cached_property
    def precisions(self) -> list[str]:
        return list(in_new_process("machine"))

    @cached_property
    def _peer(self) -> str:
        return peer_python("torch")

    def our_training(self, model: str, precision: str, detext: Sequence[str] = DETEXT) -> Figures:
        length = ["--train_batch_size=4", "--num_epochs=1", "--num_eval_rounds=1"]
        flags = [*self._flags, *model.split(), f"--precision={precision}", *length]
        metrics, run = train(flags, (*detext, "train"))
        rate = metrics["train"]["lists_per_second"] * statistics.mean(
            len(one["label"]) for one in self._train
        )
        return {"rate": rate, "peak_gb": run.peak_gb, "dev_map": metrics["dev"]["map"]}

    def our_scoring(self, precision: str) -> Figures:
        if not (model := Path(self._folder, "untrained")).exists():
            train([*self._flags, *CROSS.split(), "--num_train_steps=0"], out_dir=model)
        script = ROOT / "benchmarks/speed/with_ours.py"
        return self._run([sys.executable, str(script), "score", str(model), precision, self._files[1]])

    def theirs(self, work: str, precision: str) -> Figures:
        script = ROOT / "benchmarks/peers/with_torch.py"
        return self._run([self._peer, str(script), work, precision, *self._files, "."])

    def _run(self, argv: list[str]) -> Figures:
        run = measure(argv, self._folder)
        lines = re.findall(r'^\{"rate".*', run.output, re.MULTILINE)
        if not lines:
            sys.exit(f"{argv[1:4]} failed:\n{run.output}")
        found = json.loads(lines[-1])
        quality = list_metric("map", self._dev, np.array(found["scores"]))
        return {"rate": found["rate"], "peak_gb": run.peak_gb, "dev_map": quality}


@contextlib.contextmanager
def prepared() -> Iterator[Bert]:
    with tempfile.TemporaryDirectory() as folder:
        yield Bert(folder)


def training(rounds: int) -> Results:
    """Each ratio is the lowest among the machine's precisions, and that of memory among both models too."""
    results: Results = {}
    memory = []
    with prepared() as bert:
        for key, model in (("cross_train", CROSS), ("bi_train", BI)):
            rates = []
            for precision in bert.precisions:
                sides = {
                    f"{key} {precision} theirs": partial(bert.theirs, key, precision),
                    f"{key} {precision} ours": partial(bert.our_training, model, precision),
                }
                theirs, ours = in_turns(sides, rounds).values()
                rates.append(compared(theirs, ours, "rate") | {"precision": precision})
                memory.append(compared(theirs, ours, "peak_gb") | {"precision": precision, "of": key})
            results[key] = min(rates, key=lambda one: one["ratio"])
    return results | {"bert_memory": min(memory, key=lambda one: one["ratio"])}


def scoring(rounds: int) -> Results:
    """Compares each side's fastest way that is not quantised, and then float32 alone."""
    with prepared() as bert:
        sides = {"score float32 theirs, onnx": partial(bert.theirs, "onnx", "float32")}
        for precision in bert.precisions:
            sides[f"score {precision} theirs"] = partial(bert.theirs, "score", precision)
            sides[f"score {precision} ours"] = partial(bert.our_scoring, precision)
        found = in_turns(sides, rounds)

    def fastest(side: str) -> Figures:
        return max((one for name, one in found.items() if side in name), key=lambda one: one["rate"])

    return {
        "cross_score": compared(fastest("theirs"), fastest("ours"), "rate"),
        "cross_score_float32": compared(fastest("float32 theirs"), fastest("float32 ours"), "rate"),
    }
