"""Kills training at seeded random moments, resumes it, and compares the end with an undisturbed run's."""

import argparse
import contextlib
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import DETEXT, ROOT, free_addresses, report, splits, tf_config
from detext import storage
from detext.train.run_directory.directory import RunDirectory

CLUSTER_TIMEOUT, LONGEST_WAIT = 30, 600
FLAGS = [
    *splits(ROOT / "data_samples", ".jsonl"),
    *("--num_train_steps=400", "--steps_per_eval=10", "--train_batch_size=8", "--dropout=0.3", "--notrees"),
    *("--early_stopping_patience=0", "--resume_training", f"--cluster_timeout={CLUSTER_TIMEOUT}"),
]
# The moments of one run's kills. Those in training come in a random order.
IN_TRAINING = {"start": 5, "training": 7, "checkpoint": 8}
AT_THE_END = ["export", "export", "results", "export", "export"]  # The last two replace an export.

Condition = Callable[[], object]


class Disk:
    """A run's folder on the local disk."""

    def __init__(self, folder: Path) -> None:
        self.root = str(folder)

    def starts_writing(self, out_dir: str, bundle: str) -> Condition:
        """Returns a condition that holds once a bundle whose name starts with `bundle` is under way."""
        since = time.time()

        def is_under_way() -> bool:
            with contextlib.suppress(FileNotFoundError):
                return any(path.stat().st_mtime > since for path in Path(out_dir).glob(f"{bundle}*.partial"))
            return False

        return is_under_way


class Bucket(Disk):
    """A run's folder on an S3 server, whose log shows each upload."""

    def __init__(self, log: Path) -> None:
        self.root, self._log = "s3://soak", log

    def starts_writing(self, out_dir: str, bundle: str) -> Condition:
        offset = self._log.stat().st_size
        upload = re.compile(rf"PUT {out_dir.removeprefix('s3:/')}/{bundle}\S*(?<!\.json) ".encode())

        def is_under_way() -> bool:
            with self._log.open("rb") as log:
                log.seek(offset)
                return bool(upload.search(log.read()))

        return is_under_way


@contextlib.contextmanager
def s3_server(folder: Path) -> Iterator[Bucket]:
    import boto3

    [address] = free_addresses(1)
    host, port = address.split(":")
    settings = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "DEFAULT_REGION": "us-east-1"}
    settings |= {"ENDPOINT_URL": f"http://{address}", "EC2_METADATA_DISABLED": "true"}
    settings |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update({f"AWS_{name}": value for name, value in settings.items()})

    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0

    argv = [sys.executable, "-m", "moto.server", "-H", host, "-p", port]
    with (folder / "s3.log").open("w") as log, subprocess.Popen(argv, stdout=log, stderr=log) as server:
        try:
            wait_until(is_listening)
            boto3.client("s3").create_bucket(Bucket="soak")
            yield Bucket(folder / "s3.log")
        finally:
            server.kill()


def wait_until(condition: Condition, seconds: float = LONGEST_WAIT) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Nothing happened for {seconds} s.")
        time.sleep(0.001)


class Attempt:
    """The processes of one start of a run."""

    def __init__(self, out_dir: str, workers: int, log: Path) -> None:
        self.started, self._log = time.monotonic(), log
        addresses, argv = free_addresses(workers), [*DETEXT, "train", *FLAGS, f"--out_dir={out_dir}"]
        environments = [os.environ | {"TF_CONFIG": tf_config(addresses, index)} for index in range(workers)]
        with log.open("w") as output:
            self.tasks = [
                subprocess.Popen(argv, env=one, stdout=output, stderr=output) for one in environments
            ]

    def __enter__(self) -> "Attempt":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        for task in self.tasks:
            task.kill()
            task.wait()
        if isinstance(error, Exception):
            sys.exit(f"{error}\n{self._log.read_text()}")

    def says(self, text: str) -> Condition:
        return lambda: text in self._log.read_text()

    def reaches(self, condition: Condition) -> None:
        wait_until(lambda: condition() or any(task.poll() is not None for task in self.tasks))

    def kill(self, victim: int) -> float | None:
        """Returns how long the other tasks took to end by themselves; None if the run was over already."""
        if any(task.poll() for task in self.tasks):
            raise RuntimeError("A task failed before it was killed.")
        self.tasks[victim].kill()
        killed = time.monotonic()
        self.end(LONGEST_WAIT if self.tasks[victim].wait() == 0 else CLUSTER_TIMEOUT + 30)
        return time.monotonic() - killed if self.tasks[victim].returncode == -signal.SIGKILL else None

    def end(self, seconds: float = LONGEST_WAIT) -> list[int]:
        wait_until(lambda: all(task.poll() is not None for task in self.tasks), seconds)
        return [task.returncode for task in self.tasks]


class Soak:
    """The runs of one setup, and what happened in them."""

    def __init__(self, store: Disk, workers: int, seed: int, log: Path) -> None:
        self._store, self._workers, self._log = store, workers, log
        self._rng = random.Random(f"{seed} {type(store).__name__} {workers}")
        self.counts: Counter[str] = Counter()
        self.longest_exit = 0.0
        self._startup = 0.0
        self._expected = self._finish(f"{store.root}/undisturbed-{workers}")

    def run(self, kills: int) -> None:
        """Takes a new run through at most this many kills, and to its end."""
        out_dir = f"{self._store.root}/run-{self._workers}-{self.counts['runs']}"
        moments = list(Counter(IN_TRAINING).elements())
        self._rng.shuffle(moments)
        for moment in [*moments, *AT_THE_END][-kills:]:
            self._kill(out_dir, moment)
        self.counts.update(runs=1, runs_as_undisturbed=self._finish(out_dir) == self._expected)

    def _kill(self, out_dir: str, moment: str) -> None:
        before = unfinished_files(out_dir)
        with Attempt(out_dir, self._workers, self._log) as attempt:
            self._await(attempt, out_dir, moment)
            # Only the first worker writes.
            victim = 0 if moment in ("checkpoint", "export") else self._rng.randrange(self._workers)
            seconds = attempt.kill(victim)
            check_is_whole(out_dir)
        if seconds is not None:
            cut = {re.split("[/.]", name)[0] for name in unfinished_files(out_dir) - before}
            self.counts.update(["kills", *(f"cut_short_{name}" for name in cut)])
            self.longest_exit = max(self.longest_exit, seconds)
        print(out_dir, moment, dict(self.counts), file=sys.stderr)

    def _await(self, attempt: Attempt, out_dir: str, moment: str) -> None:
        fraction = self._rng.random()
        if moment == "start":
            time.sleep(fraction * self._startup)
        elif moment == "export":
            attempt.reaches(self._store.starts_writing(out_dir, "export"))
            time.sleep(fraction * (0.01 if storage.is_remote(out_dir) else 0.2))
        elif moment == "results":
            attempt.reaches(attempt.says("Exported the model"))
            time.sleep(fraction * 0.5)
        else:
            attempt.reaches(attempt.says(" dev: "))
            time.sleep(fraction * 0.5)
            if moment == "checkpoint":
                attempt.reaches(self._store.starts_writing(out_dir, "checkpoints/"))

    def _finish(self, out_dir: str) -> dict[str, Any]:
        with Attempt(out_dir, self._workers, self._log) as attempt:
            attempt.reaches(attempt.says(" dev: "))
            self._startup = self._startup or time.monotonic() - attempt.started
            if any(attempt.end()):
                raise RuntimeError("The run failed.")
        return outcome(out_dir)


def outcome(out_dir: str) -> dict[str, Any]:
    """Returns what must not depend on the kills: the last, best and exported weights, and the metrics."""
    run = RunDirectory(out_dir)
    metrics = json.loads(storage.read_bytes(run.join("metrics.json")))
    with storage.fetch(run.export) as (_, manifest):
        exported = {name: checksum for name, checksum in manifest["files"].items() if ".data-" in name}
    weights = [
        {name: values.tobytes() for name, values in checkpoint.weights.items()}
        for checkpoint in (run.checkpoints.newest(), run.best.newest())
        if checkpoint
    ]
    facts = {name: metrics[name] for name in ("dev", "test", "best_step")}
    return {"weights": weights, "exported": exported, "unfinished": unfinished_files(out_dir), **facts}


def check_is_whole(out_dir: str) -> None:
    """Raises if a checkpoint or export that counts as finished is damaged."""
    run = RunDirectory(out_dir)
    for checkpoints in (run.checkpoints, run.best):
        for step in checkpoints.steps():
            checkpoints.load(step)
    if storage.is_bundle(run.export):
        with storage.fetch(run.export):
            pass


def unfinished_files(out_dir: str) -> set[str]:
    """Returns the folders of checkpoints and exports that are half-written, half-removed, or spare."""
    exports = [one for one in storage.children(out_dir) if one.name.startswith("export")]
    return {
        one.path.removeprefix(f"{out_dir}/")
        for one in storage.children(f"{out_dir}/checkpoints") + exports
        if one.is_folder and ("." in one.name or not storage.exists(f"{one.path}/manifest.json"))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="in all, divided among the four setups")
    parser.add_argument("--only", choices=["disk", "s3"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the children end too.
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, s3_server(Path(folder)) as bucket:
        stores = {"disk": Disk(Path(folder)), "s3": bucket}
        for name in [options.only] if options.only else stores:
            for workers in (1, 2):
                soak = Soak(stores[name], workers, options.seed, Path(folder, "output"))
                while (left := -(-options.kills // 4) - soak.counts["kills"]) > 0:
                    soak.run(left)
                results[f"{name}_{workers}"] = {**soak.counts, "longest_exit_seconds": soak.longest_exit}
    report(results, options.json)
    if any(one["runs_as_undisturbed"] < one["runs"] for one in results.values()):
        sys.exit("A run ended otherwise than the undisturbed one.")


if __name__ == "__main__":
    main()
