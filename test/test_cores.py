"""Threads keep to a container's CPU quota. The control groups are files laid out as the kernel has them."""

import json
import os
import subprocess
import sys

import pytest

from detext import cores

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


def lay_out(root, groups, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "9600000 100000\n"}, 64),
        ("0::/pod/a:b\n", {"pod/a:b/cpu.max": "800000 100000\n", "pod/cpu.max": "200000 50000\n"}, 4),
        ("5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/\n", V1 | {"cpu/cpu.cfs_quota_us": "300000\n"}, 3),
        ("4:cpu,cpuacct:/\n", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, 64),
        ("unknown\n", {}, 64),
    ],
)
def test_the_least_quota_counts(tmp_path, monkeypatch, groups, files, expected):
    lay_out(tmp_path, groups, files)
    monkeypatch.setattr(cores, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert (cores.usable(), cores.quota()) == (expected, expected % 64)


POOLS = """
import json, os, pathlib, sys, threading, time
from detext import cores, runtime
cores._ROOT, os.sched_getaffinity = pathlib.Path(sys.argv[1]), lambda _: set(range(64))
runtime.own_process()
with runtime.using_tensorflow():
    import lightgbm, pyarrow, tensorflow as tf, threadpoolctl
from detext.cores import on_all_cores
print(json.dumps({
    "ops": tf.config.threading.get_intra_op_parallelism_threads(),
    "arrow": pyarrow.cpu_count(),
    "encoder": len(set(on_all_cores(lambda _: time.sleep(0.01) or threading.get_ident(), range(8)))),
    **{one["user_api"]: one["num_threads"] for one in threadpoolctl.threadpool_info()},
}))
"""


@pytest.mark.slow
def test_a_commands_pools_keep_to_the_quota(tmp_path):
    lay_out(tmp_path, "0::/\n", {"cpu.max": "100000 100000\n"})
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    found = subprocess.check_output([sys.executable, "-c", POOLS, tmp_path], env=environment)
    assert json.loads(found) == dict.fromkeys(["ops", "arrow", "encoder", "blas", "openmp"], 1)
