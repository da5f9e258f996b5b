"""Joins this process to the others, in the way that the layout and the devices call for."""

import contextlib
import faulthandler
import sys
from collections.abc import Iterator

import tensorflow as tf

from detext.args.groups import ClusterArgs
from detext.cluster import devices
from detext.cluster.dispatcher import notice_dead_connections
from detext.cluster.layout import EVALUATOR, HOROVOD, MULTI_WORKER, PARAMETER_SERVER, Layout
from detext.cluster.parameter_server import ParameterServers, start_server
from detext.cluster.replicas import Replicas
from detext.cluster.synchronous import Horovod, Mirrored, import_horovod
from detext.cluster.team import Team
from detext.console import log
from detext.errors import DetextError

_servers: list[object] = []  # TensorFlow cannot stop a server, so it stays until the process ends.


def connect(args: ClusterArgs, team: Team, has_small_ops: bool) -> Replicas:
    """Sets up the devices, waits for the other tasks, and returns this process's replicas.

    It must be called before TensorFlow runs its first op.
    """
    layout = team.layout
    choice = devices.configure(args, team, has_small_ops)
    asked = "as asked; " if args.distribution_strategy == choice.strategy or args.use_horovod else ""
    place = "" if team.is_alone else f" This is {layout.me}."
    log.info(f"Strategy: {choice.strategy} ({asked}{layout.reason}; {len(choice.gpus)} GPUs in use).{place}")
    if layout.mode == HOROVOD:
        import_horovod()
    team.assemble()
    if layout.me == EVALUATOR or choice.strategy == "one_device":
        return Replicas()
    if choice.strategy == "mirrored":
        return Mirrored.on_one_machine(choice)
    with _bounded(args.cluster_timeout, layout.addresses), _explaining_a_taken_port(layout):
        if choice.strategy == MULTI_WORKER:
            return Mirrored.across_workers(choice, layout)
        if choice.strategy != PARAMETER_SERVER:
            return Horovod(layout)
        if layout.is_chief:
            notice_dead_connections(args.cluster_timeout)
            servers = ParameterServers(layout)
            team.let_workers_come_and_go()
            return servers
        _servers.append(start_server(layout))
        return Replicas()


@contextlib.contextmanager
def _explaining_a_taken_port(layout: Layout) -> Iterator[None]:
    try:
        yield
    except tf.errors.UnknownError as error:
        if "Could not start gRPC server" not in error.message:
            raise
        address = layout.addresses[layout.me.kind][layout.me.number]
        raise DetextError(
            f"{layout.me} cannot listen at {address}. If another program has that port, end it, or "
            "choose another port in TF_CONFIG."
        ) from error


@contextlib.contextmanager
def _bounded(seconds: float, addresses: dict[str, list[str]]) -> Iterator[None]:
    """Ends the process if the block takes longer than `seconds`.

    TensorFlow holds the interpreter's lock while it connects, so only faulthandler can end the wait.
    """
    log.info(f"Waiting up to {seconds:g} s to connect to {addresses or 'the other ranks'}.")
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
