"""What the benchmarks share: the public data, and running a command under measurement."""

import atexit
import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detext.objectives.metrics import MetricAccumulator, ScoredBatch

ROOT = Path(__file__).parent.parent
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For the peers, which inherit it.
DETEXT = (sys.executable, "-m", "detext")
RELEASE = "1eb5c9f"  # The commit of the last release, beside which our own speed is measured.


class Measured(NamedTuple):
    output: str
    status: int
    seconds: float
    peak_gb: float


def public_data(*names: str) -> Path:
    if not os.environ.get("DETEXT_DATA"):
        sys.exit("Set DETEXT_DATA to the folder of public data sets; see docs/performance.md.")
    return Path(os.environ["DETEXT_DATA"], *names).resolve()


def peer_python(name: str) -> str:
    """Installs a peer in its own environment, if need be, and returns that environment's python."""
    script = ROOT / f"benchmarks/peers/install_{name}.sh"
    return subprocess.run([script], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@functools.cache
def release_source() -> Path:
    """Unpacks the release's package from git, and returns a folder for PYTHONPATH that lasts until exit."""
    archive = subprocess.run(["git", "archive", RELEASE, "detext"], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"This benchmark needs a git clone that has commit {RELEASE}.")
    folder = tempfile.mkdtemp(prefix="detext-release-")
    atexit.register(shutil.rmtree, folder)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    # Otherwise the release's first run would be timed with its compilation.
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return Path(folder)


def release_python() -> tuple[str, ...]:
    """Returns the start of a command whose Python imports the release, unless it runs inside the checkout."""
    return "env", f"PYTHONPATH={release_source()}", sys.executable


def release_detext() -> tuple[str, ...]:
    """Returns the release's counterpart of `DETEXT`."""
    return *release_python(), "-m", "detext"


def splits(folder: Path, suffix: str) -> list[str]:
    return [f"--{split}_file={folder / (split + suffix)}" for split in ("train", "dev", "test")]


def free_addresses(count: int) -> list[str]:
    """Returns loopback addresses that stay reserved for this process's children.

    Linux gives a bound port to nobody who asks for any free one, but lets a server that names it listen.
    """
    held = [socket.socket() for _ in range(count)]
    for one in held:
        one.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        one.bind(("127.0.0.1", 0))
        atexit.register(one.close)
    return [f"127.0.0.1:{one.getsockname()[1]}" for one in held]


def tf_config(workers: Sequence[str], index: int) -> str:
    """For one of the workers at these addresses. A lone one needs none."""
    config = {"cluster": {"worker": workers}, "task": {"type": "worker", "index": index}}
    return json.dumps(config) if len(workers) > 1 else ""


def measure(argv: Sequence[str], folder: str, env: Mapping[str, str] | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(argv, cwd=folder, env=env, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Measured(output.read(), process.returncode, seconds, peak_bytes / 1e9)


def measure_or_exit(argv: Sequence[str], folder: str) -> Measured:
    run = measure(argv, folder)
    if run.status:
        sys.exit(f"The run failed:\n{run.output}")
    return run


def train(
    flags: Sequence[str], launcher: Sequence[str] = (*DETEXT, "train"), out_dir: Path | None = None
) -> tuple[dict[str, Any], Measured]:
    """One run of ours in a new process: its metrics.json, and what it cost."""
    with tempfile.TemporaryDirectory() as folder:
        out_dir = out_dir or Path(folder, "run")
        run = measure_or_exit([*launcher, *flags, f"--out_dir={out_dir}"], folder)
        return json.loads((out_dir / "metrics.json").read_text()), run


def read_lists(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lists(path: Path, lists: Iterable[Mapping[str, Any]]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(one) + "\n" for one in lists)
    return path


def list_metric(name: str, lists: Sequence[Mapping[str, Any]], scores: np.ndarray) -> float:
    """Of anybody's `scores` [N] for the documents of `lists`."""
    owners = np.repeat(np.arange(len(lists)), [len(one["label"]) for one in lists])
    accumulator = MetricAccumulator("ranking", [name])
    accumulator.add(ScoredBatch(scores[:, None], np.concatenate([one["label"] for one in lists]), owners, {}))
    return float(accumulator.result().metrics[name])


def report(results: Mapping[str, Any], json_file: str | None) -> None:
    text = json.dumps(results, indent=2)
    print(text)
    if json_file:
        Path(json_file).write_text(text + "\n")
