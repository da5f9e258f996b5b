"""Runs a training job from start to end. TensorFlow is imported only after the flags and `out_dir` pass."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from detext import storage
from detext.args import DetextArg
from detext.cluster.heartbeats import HeartbeatFolder
from detext.cluster.interrupts import Interrupts
from detext.cluster.layout import Layout, find_layout
from detext.cluster.team import Team
from detext.runtime import using_tensorflow
from detext.train.run_directory.directory import HEARTBEATS, RunDirectory
from detext.train.run_directory.result import RunResult, read_result

if TYPE_CHECKING:
    from detext.train.context import Context


def run_detext(args: DetextArg) -> RunResult:
    """Trains, picks the best model on dev, exports it and scores it on test."""
    args = without_credentials(args.replace())  # The copy checks fields that were set after construction.
    layout = find_layout(args)
    run = RunDirectory(args.out_dir, args.keep_checkpoint_max)
    if run.is_from_this_application():
        args = args.replace(resume_training=True)
    run.check_is_ours(will_clear=layout.is_chief and not args.resume_training)
    with running(args, layout, run, run.claimed(layout.file_name(layout.me))) as context:
        from detext.train.roles import run_role

        run_role(args, context)
        return read_result(run)


@contextlib.contextmanager
def running(
    args: DetextArg, layout: Layout, run: RunDirectory, claim: contextlib.AbstractContextManager[None]
) -> Iterator["Context"]:
    """Takes the `claim`, imports TensorFlow, joins the other tasks, and yields this process's handles."""
    with (
        Interrupts().handled() as interrupts,
        claim,
        Team(layout, HeartbeatFolder(run.join(HEARTBEATS)), args.cluster_timeout) as team,
        using_tensorflow(args.verbose),
        storage.scratch_folder() as scratch,
        contextlib.ExitStack() as cleanup,
    ):
        from detext.cluster.connect import connect
        from detext.train.context import Context
        from detext.train.run_directory.run_log import RunLog

        with RunLog(run).listening() as run_log:
            replicas = connect(args, team, _has_small_ops(args))
            with interrupts.handled():  # Again, because a multi-worker strategy takes SIGTERM for itself.
                yield Context(run, run_log, team, replicas, interrupts, scratch, cleanup)


def without_credentials(args: DetextArg) -> DetextArg:
    texts = {name: storage.admit(value) for name, value in vars(args).items() if type(value) is str}
    return args.replace(**{name: text for name, text in texts.items() if text != getattr(args, name)})


def _has_small_ops(args: DetextArg) -> bool:
    """Whether the model's ops lose more by being split over every core than they gain."""
    flags = RunDirectory(args.init_from).as_finished().hparams() if args.init_from else vars(args)
    encoder, is_narrow = (
        flags.get("ftr_ext"),
        not flags.get("we_file") and (flags.get("num_units") or 0) <= 128,
    )
    return not args.teacher and (encoder == "cnn" or (encoder == "lstm" and is_narrow))
