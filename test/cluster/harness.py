"""Starts real tasks on loopback, and reads what they leave behind."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import common
from detext import DetextArg
from detext.train.run_directory.directory import RunDirectory
from test.pretrained.tiny_models import TINY_RANKER
from test.support import ON_LOOPBACK, SAMPLES, TINY, read_jsonl, write_jsonl

BASE = {
    "train_file": SAMPLES / "dev.jsonl",
    "dev_file": SAMPLES / "test.jsonl",
    "train_batch_size": 8,
    "report": False,
    "emb_sim_func": "inner",  # Match signals have no state, and take each task seconds to trace.
    **TINY,
}
MATCHING = {"emb_sim_func": ["inner", "concat", "lexical"]}
HOROVODRUN = [Path(sys.executable).with_name("horovodrun"), "-np", "2", "-H", "localhost:2", "--gloo"]
HOROVODRUN += ["--network-interface", "lo"]
ENDLESS = {"num_train_steps": 10**6, "steps_per_eval": 10**6, "steps_per_stats": 5}


def argv_of(out_dir, **flags):
    return DetextArg(**{**BASE, "out_dir": out_dir, **flags}).__to_argv__()


def tiny_bert(folder):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "red", "blue", "green", "sofa", "rug", "mug", "##s"]
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    (folder / "vocab.txt").write_text("\n".join(words))
    (folder / "config.json").write_text(
        json.dumps({**sizes, "vocab_size": len(words), "max_position_embeddings": 32})
    )
    files = {"bert_config_file": folder / "config.json", "vocab_file": folder / "vocab.txt"}
    return {"ftr_ext": "bert", "use_bert_dropout": True, **files}


def pretrained_ranker(folder):
    """Flags under which the transformer reads each batch twice, since one document in a list is positive."""
    rows = [row for row in read_jsonl(BASE["train_file"]) if len(row["label"]) >= 4]
    rows = [row | {"label": [1] + [0] * (len(row["label"]) - 1)} for row in rows]
    file = write_jsonl(folder / "one_positive.jsonl", rows)
    return {"ftr_ext": "bert", "bert_hub_url": TINY_RANKER, "num_bert_layers": 1, "train_file": file}


def newest(out_dir):
    return RunDirectory(str(out_dir)).checkpoints.newest()


def metrics_of(out_dir):
    return json.loads((out_dir / "metrics.json").read_text())


def assert_same_state(first, second, tolerance):
    first, second = newest(first), newest(second)
    assert (first.step, first.metadata["lists"]) == (second.step, second.metadata["lists"])
    assert first.weights.keys() == second.weights.keys()
    for name, values in first.weights.items():
        np.testing.assert_allclose(values, second.weights[name], atol=tolerance, rtol=0, err_msg=name)


def wait_until(condition, seconds=300, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)


def free_addresses(**counts):
    return {kind: common.free_addresses(count) for kind, count in counts.items()}


class Tasks:
    """The processes of one test, by name. All are ended with the test."""

    def __init__(self, folder, forks):
        self._folder, self._forks = folder, forks
        self.processes = {}

    def spawn(self, name, argv, **environment):
        with open(self._folder / f"{name}.log", "w") as log:
            self.processes[name] = subprocess.Popen(
                [ON_LOOPBACK, *argv], env=os.environ | environment, stdout=log, stderr=log
            )

    def start(self, name, cluster, argv, fork=True):
        """`name` is such as worker-1; with no `cluster` the process runs alone. See forks.py on `fork`."""
        kind, _, index = name.partition("-")
        config = cluster and json.dumps({"cluster": cluster, "task": {"type": kind, "index": int(index)}})
        words, environment = ["train", *argv], {"TF_CONFIG": config or ""}
        if fork:
            self.processes[name] = self._forks.start(words, self._folder / f"{name}.log", **environment)
        else:
            self.spawn(name, [sys.executable, "-m", "detext", *words], **environment)

    def start_all(self, cluster, argv, fork=True):
        for kind, addresses in cluster.items():
            for index in range(len(addresses)):
                self.start(f"{kind}-{index}", cluster, argv, fork)

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def wait_for_line(self, name, text):
        wait_until(lambda: text in self.log(name) or self.processes[name].poll() is not None)
        assert text in self.log(name), self._logs()

    def statuses(self, names=None, seconds=400):
        """Waits for the tasks to end."""
        processes = {name: self.processes[name] for name in names or self.processes}
        try:
            wait_until(lambda: all(process.poll() is not None for process in processes.values()), seconds)
        except AssertionError:
            raise AssertionError(f"Still running after {seconds} s.\n{self._logs()}") from None
        return {name: process.returncode for name, process in processes.items()}

    def assert_all_end_with(self, status):
        assert set(self.statuses().values()) == {status}, self._logs()
        assert "Traceback" not in self._logs(), self._logs()

    def end(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def _logs(self):
        return "\n".join(
            f"--- {name} ({one.poll()})\n{self.log(name)}" for name, one in self.processes.items()
        )
