"""Chooses this process's devices, and its share of the host's cores."""

import contextlib
import os
from typing import NamedTuple

import tensorflow as tf

from detext.args.groups import ClusterArgs
from detext.cluster.layout import HOROVOD, MULTI_WORKER, ONE_MACHINE, Layout
from detext.console import log
from detext.errors import DetextError
from detext.runtime import owns_process


class DeviceChoice(NamedTuple):
    """The distribution strategy, the GPUs and the all-reduce algorithm that this process uses."""

    strategy: str
    gpus: range  # Indices into the visible GPUs.
    all_reduce: str | None  # None reduces on one device.


def choose(args: ClusterArgs, layout: Layout, visible_gpus: int) -> DeviceChoice:
    """Picks the strategy and the GPUs, and refuses flags that the visible devices cannot meet."""
    trains = layout.me in layout.trainers
    mirrors = trains and (
        layout.mode == MULTI_WORKER
        or (layout.mode == ONE_MACHINE and args.distribution_strategy != "one_device")
    )
    usable = visible_gpus if mirrors else min(visible_gpus, layout.me.kind != "ps")
    wanted = usable if args.num_gpu is None else args.num_gpu if trains else min(args.num_gpu, usable)
    first = layout.place_on_host if wanted else 0
    if first + wanted > visible_gpus:
        raise DetextError(
            f"This host needs {first + wanted} GPUs, and {visible_gpus} are visible. Lower --num_gpu."
        )
    if wanted > usable:
        raise DetextError(
            f"--num_gpu is {wanted}, but this process trains on one device. Use mirrored, or 1."
        )
    if trains and wanted < visible_gpus and not (layout.mode == HOROVOD and wanted):
        log.warning(f"{visible_gpus - wanted} of {visible_gpus} visible GPUs stay unused. See --num_gpu.")

    strategy = layout.mode
    if strategy == ONE_MACHINE:
        is_mirrored = wanted > 1 or args.distribution_strategy in ("mirrored", MULTI_WORKER)
        strategy = "mirrored" if is_mirrored else "one_device"
    return DeviceChoice(
        strategy,
        range(first, first + wanted),
        _all_reduce(args.all_reduce_alg, strategy, wanted) if trains else None,
    )


def _all_reduce(asked: str | None, strategy: str, gpus: int) -> str | None:
    offered = {"mirrored": ("nccl", "hierarchical_copy"), MULTI_WORKER: ("nccl", "ring")}.get(strategy, ())
    if asked is None:
        return "nccl" if gpus and offered else None
    if asked not in offered:
        remedy = f"Use {' or '.join(offered)}, or remove it" if offered else "Remove it"
        raise DetextError(f"--all_reduce_alg {asked} does not go with {strategy}. {remedy}.")
    if asked != "ring" and not gpus:
        raise DetextError(f"--all_reduce_alg {asked} needs GPUs, and this run uses none. Remove it.")
    return asked


def configure(args: ClusterArgs, layout: Layout, has_small_ops: bool) -> DeviceChoice:
    """Sets TensorFlow's devices and threads. It must come before the first op, which fixes them.

    Small ops already run side by side, so with `has_small_ops` each gets at most half the cores.
    """
    visible = tf.config.get_visible_devices("GPU")
    choice = choose(args, layout, len(visible))
    if len(choice.gpus) < len(visible):
        try:
            tf.config.set_visible_devices([visible[index] for index in choice.gpus], "GPU")
        except RuntimeError:
            raise DetextError(
                "TensorFlow already runs on other GPUs than --num_gpu asks for. Start anew."
            ) from None
    with contextlib.suppress(RuntimeError, ValueError):  # The caller started TensorFlow, and has decided.
        for index in choice.gpus:
            tf.config.experimental.set_memory_growth(visible[index], True)
        if threads := _threads(max(layout.on_host, 2 if owns_process() and has_small_ops else 1)):
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            if layout.on_host > 1:
                log.info(
                    f"{layout.on_host} tasks share this host, so each computes on {threads} of its cores."
                )
    return choice


def _threads(tasks_on_host: int) -> int:
    """Returns this task's share of the cores, as a number of threads for each op.

    0 leaves it to TensorFlow: the process is alone, or TF_NUM_INTRAOP_THREADS already gives its share.
    """
    cores = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    if tasks_on_host == 1 or "TF_NUM_INTRAOP_THREADS" in os.environ:
        return 0
    return max(1, min(allowed, cores // tasks_on_host))
