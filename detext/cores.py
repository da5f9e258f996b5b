"""How many cores this process may keep busy. Every pool of threads takes its size from here.

A container sees all of its host's cores. With a thread for each, it would spend its quota in a fraction of
each period, and be stopped for the rest.
"""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path, PurePosixPath
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_ROOT = Path("/")
# OpenMP's variable serves OpenBLAS, Arrow and LightGBM, and Rayon's serves `tokenizers`.
_POOL_SIZES = ("OMP_NUM_THREADS", "RAYON_NUM_THREADS")
_RUNS_IN_TURN = 32  # For each core. After so many of one caller's runs, the others' get their turn.


def usable() -> int:
    """Returns the number of cores, within both the process's affinity and its CPU quota."""
    return quota() or _visible()


def quota() -> int:
    """Returns the CPU quota in whole cores, or 0 if it allows every core. Libraries read 0 that way too."""
    least = min(_quotas(), default=math.inf)
    return math.ceil(least) if least <= _visible() - 1 else 0


def limit_libraries() -> None:
    """Sizes the pools of the native libraries that load from now on, unless the user has."""
    if cores := quota():
        for name in _POOL_SIZES:
            os.environ.setdefault(name, str(cores))


def on_all_cores(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Maps the function on the threads that all callers share, one for each core. Calls must not nest."""
    if len(items) < 2:
        return list(map(function, items))
    pool, size = _pool_of(os.getpid())  # A fork keeps no threads.
    turns = (items[start : start + size] for start in range(0, len(items), size))
    return [result for turn in turns for result in _results([pool.submit(function, item) for item in turn])]


def _results(futures: list[Future[Result]]) -> list[Result]:
    try:
        wait(futures)  # Waking for each result would take a core from the work.
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


@functools.lru_cache(1)
def _pool_of(process: int) -> tuple[ThreadPoolExecutor, int]:
    """Returns the pool, and the number of runs in a turn."""
    threads = usable()
    return ThreadPoolExecutor(threads, "detext-core"), threads * _RUNS_IN_TURN


def _visible() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _quotas() -> Iterator[float]:
    """Yields each limit, in cores, of the process's control groups and of those above them."""
    for folder, names in _control_groups():
        with contextlib.suppress(OSError, ValueError):  # No limit is "max" in version 2, and -1 in version 1.
            time, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            if min(time, period) > 0:
                yield time / period


def _control_groups() -> Iterator[tuple[Path, list[str]]]:
    """Yields the folders that may hold a quota, each with the names of its files."""
    with contextlib.suppress(OSError, ValueError):  # Only Linux has them.
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group, mount = PurePosixPath(path.lstrip("/")), _ROOT / "sys/fs/cgroup"
            # The path may be the host's. The container then has its own group at the top.
            for folder in (group, *group.parents):
                if not controllers:
                    yield mount / folder, ["cpu.max"]
                elif "cpu" in controllers.split(","):
                    yield mount / "cpu" / folder, ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
