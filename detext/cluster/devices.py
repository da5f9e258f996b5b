"""Chooses this process's devices, and its share of the host's cores."""

import contextlib
import os
from typing import NamedTuple

import tensorflow as tf

from detext import cores
from detext.args.groups import ClusterArgs
from detext.cluster import gpu_shares, nvidia
from detext.cluster.gpu_shares import Request, Shares, users_of
from detext.cluster.layout import MULTI_WORKER, ONE_MACHINE, Layout
from detext.cluster.team import Team
from detext.console import log
from detext.errors import DetextError
from detext.runtime import owns_process


class DeviceChoice(NamedTuple):
    """The distribution strategy, the GPUs and the all-reduce algorithm that this process uses."""

    strategy: str
    gpus: list[int]  # Indices into the visible GPUs.
    all_reduce: str | None  # None reduces on one device, or in a ring across workers.


def configure(args: ClusterArgs, team: Team, has_small_ops: bool) -> DeviceChoice:
    """Agrees on the GPUs with the other tasks, and sets TensorFlow's devices and threads.

    It must come before the first op, which fixes them. Small ops already run side by side, so with
    `has_small_ops` each gets at most half the cores.
    """
    layout, visible = team.layout, tf.config.get_visible_devices("GPU")
    if args.num_gpu != 0 and layout.me.kind != "ps":
        nvidia.warn_of_unusable_gpu()
    identities = list(map(nvidia.identity, visible))
    choice = choose(args, layout, identities, gpu_shares.agree(team, request_of(args, layout, identities)))
    if len(choice.gpus) < len(visible):
        try:
            tf.config.set_visible_devices([visible[index] for index in choice.gpus], "GPU")
        except RuntimeError:
            raise DetextError(
                "TensorFlow already runs on GPUs that this task must leave alone. Train in a new process."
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


def server_config() -> tf.compat.v1.ConfigProto:
    """Returns what `configure` has set, for a tf.distribute.Server, which would take every GPU otherwise."""
    numbers = [str(nvidia.number_of(gpu)) for gpu in tf.config.get_visible_devices("GPU")]
    return tf.compat.v1.ConfigProto(
        device_count={"GPU": len(numbers)},
        gpu_options={"visible_device_list": ",".join(numbers), "allow_growth": True},
        intra_op_parallelism_threads=tf.config.threading.get_intra_op_parallelism_threads(),
        inter_op_parallelism_threads=tf.config.threading.get_inter_op_parallelism_threads(),
    )


def request_of(args: ClusterArgs, layout: Layout, visible: list[str]) -> Request:
    """Returns what this task asks for, and refuses a --num_gpu that it cannot meet."""
    if layout.me not in layout.computing:
        return Request(visible, int(args.num_gpu != 0 and layout.me.kind != "ps"))
    mirrors = layout.mode in (MULTI_WORKER, ONE_MACHINE) and args.distribution_strategy != "one_device"
    if args.num_gpu is None:
        return Request(visible, None if mirrors else min(1, len(visible)))
    if args.num_gpu > len(visible):
        raise DetextError(
            f"{layout.me} needs {args.num_gpu} GPUs, and {len(visible)} are visible. Lower --num_gpu."
        )
    if args.num_gpu > 1 and not mirrors:
        raise DetextError(
            f"--num_gpu is {args.num_gpu}, but this process trains on one device. Use mirrored, or 1."
        )
    return Request(visible, args.num_gpu)


def choose(args: ClusterArgs, layout: Layout, visible: list[str], shares: Shares) -> DeviceChoice:
    """Picks the strategy and the all-reduce algorithm that suit this task's share, and logs the share."""
    gpus, users = sorted(map(visible.index, shares[str(layout.me)])), users_of(shares)
    if visible and layout.me.kind != "ps":
        _log_share(args, layout, [users.get(gpu, []) for gpu in visible])
    strategy = layout.mode
    if strategy == ONE_MACHINE:
        is_mirrored = len(gpus) > 1 or args.distribution_strategy in ("mirrored", MULTI_WORKER)
        strategy = "mirrored" if is_mirrored else "one_device"
    if layout.me not in layout.trainers:
        return DeviceChoice(strategy, gpus, None)
    is_crowded = any(len(tasks) > 1 for tasks in users.values())
    return DeviceChoice(strategy, gpus, _all_reduce(args.all_reduce_alg, strategy, len(gpus), is_crowded))


def _log_share(args: ClusterArgs, layout: Layout, users: list[list[str]]) -> None:
    """Says who uses each visible GPU, and warns of one that is crowded or left idle without a flag."""
    uses = (f"{index} for {' and '.join(tasks) or 'nobody'}" for index, tasks in enumerate(users))
    if len(layout.tasks) > 1 or not all(users):
        log.info(f"Visible GPUs: {', '.join(uses)}.")
    if any(len(tasks) > 1 and str(layout.me) in tasks for tasks in users):
        log.warning("Several tasks share a GPU, and its memory. Start at most one worker for each GPU.")
    if not all(users) and args.num_gpu is None and layout.me in layout.computing:
        reason = "all workers need the same number" if layout.mode == MULTI_WORKER else "each task uses one"
        log.warning(f"{users.count([])} of {len(users)} visible GPUs stay unused, because {reason}.")


def _all_reduce(asked: str | None, strategy: str, gpus: int, is_crowded: bool) -> str | None:
    offered = {"mirrored": ("nccl", "hierarchical_copy"), MULTI_WORKER: ("nccl", "ring")}.get(strategy, ())
    if asked is None:
        return "nccl" if gpus and offered and not is_crowded else None
    if asked not in offered:
        remedy = f"Use {' or '.join(offered)}, or remove it" if offered else "Remove it"
        raise DetextError(f"--all_reduce_alg {asked} does not go with {strategy}. {remedy}.")
    if asked != "ring" and not gpus:
        raise DetextError(f"--all_reduce_alg {asked} needs GPUs, and this run uses none. Remove it.")
    if asked == "nccl" and is_crowded:
        raise DetextError("--all_reduce_alg nccl cannot join workers that share a GPU. Remove it.")
    return asked


def _threads(tasks_on_host: int) -> int:
    """Returns this task's share of the cores, as a number of threads for each op.

    0 leaves it to TensorFlow: the process is alone, or TF_NUM_INTRAOP_THREADS already gives its share.
    """
    if tasks_on_host == 1 or "TF_NUM_INTRAOP_THREADS" in os.environ:
        return 0
    return max(1, min(cores.usable(), (os.cpu_count() or 1) // tasks_on_host))
