"""Trains on WikiQA under each distribution mode, and times two one-core workers against one."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.common import DETEXT, ROOT, free_addresses, public_data, report, splits, tf_config, train
from benchmarks.speed.words import reference_flags

_ON_TWO_LOGICAL_CPUS = """
import tensorflow as tf
from detext.run_detext import main
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
main()
"""
_LOCAL_CLUSTER = str(ROOT / "run_scripts/run_local_cluster.sh")
MODES = {
    "one_device": [sys.executable, "-m", "detext", "train"],
    "mirrored": [sys.executable, "-c", _ON_TWO_LOGICAL_CPUS, "--distribution_strategy=mirrored"],
    "multi_worker_mirrored": [_LOCAL_CLUSTER],
    "parameter_server": [_LOCAL_CLUSTER, "--workers", "2", "--ps", "1", "--no-evaluator"],
    "horovod": [str(ROOT / "run_scripts/run_horovod.sh")],
}

# Each worker has the same batch, so two do twice the work of one in a step.
WORKLOADS = {
    "cnn_batch_32": (200, ["--dropout=0"]),
    "cnn_batch_256": (80, ["--dropout=0", "--train_batch_size=256"]),
}


def quality(seeds: int) -> dict[str, float]:
    """Test MAP of the default network, which is all that the modes train differently."""
    flags = [*splits(public_data("wikiqa"), ".jsonl"), "--notrees"]
    results = {}
    for mode, launcher in MODES.items():
        runs = [train([*flags, f"--random_seed={seed}"], launcher)[0] for seed in range(1, seeds + 1)]
        results[mode] = statistics.mean(run["test"]["map"] for run in runs)
        print(mode, [run["test"]["map"] for run in runs], file=sys.stderr)
    return results


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def pinned(workers: int, flags: list[str], detext: Sequence[str] = DETEXT) -> tuple[float, int]:
    """Lists a second with each worker on a core of its own, and the bytes that they sent in all."""
    addresses, sent = free_addresses(workers), loopback_bytes()
    with tempfile.TemporaryDirectory() as folder:
        processes = []
        for index, core in enumerate(sorted(os.sched_getaffinity(0))[:workers]):
            argv = ["taskset", "-c", str(core), *detext, "train", *flags, f"--out_dir={folder}/run"]
            environment = os.environ | {"TF_CONFIG": tf_config(addresses, index)}
            processes.append(subprocess.Popen(argv, cwd=folder, env=environment, stdout=subprocess.DEVNULL))
        if any([process.wait() for process in processes]):  # noqa: C419
            sys.exit("A worker failed.")
        rate = json.loads(Path(folder, "run/metrics.json").read_text())["train"]["lists_per_second"]
    return rate, loopback_bytes() - sent


def timed_flags(steps: int, extra: list[str]) -> list[str]:
    length = [f"--num_train_steps={steps}", f"--steps_per_eval={steps}", f"--steps_per_stats={steps}"]
    return [*reference_flags(), "--distribution_strategy=None", "--noreport", *extra, *length]


def scaling(steps: int, extra: list[str], rounds: int) -> dict[str, Any]:
    flags = timed_flags(steps, extra)
    pairs = [(pinned(1, flags), pinned(2, flags)) for _ in range(rounds)]
    one, two = (statistics.median(rate for rate, _ in side) for side in zip(*pairs, strict=True))
    # A one-step run sends all that is sent only once, such as the initial weights.
    sent = (pairs[-1][1][1] - pinned(2, timed_flags(1, extra))[1]) / (steps - 1) / 2
    return {
        "ratio": two / one,
        "one_worker": one,
        "two_workers": two,
        "bytes_per_worker_step": round(sent),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["quality", "scaling"])
    parser.add_argument("--rounds", type=int, default=3, help="seeds of each mode, and turns of each timing")
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    results: dict[str, Any] = {}
    if options.only != "scaling":
        results["test_map"] = quality(options.rounds)
    if options.only != "quality":
        results |= {name: scaling(*workload, options.rounds) for name, workload in WORKLOADS.items()}
    report(results, options.json)


if __name__ == "__main__":
    main()
