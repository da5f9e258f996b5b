"""Runs a search from start to end. TensorFlow is imported only after the flags and `out_dir` pass."""

import contextlib

from detext import storage
from detext.args.flag import narrow
from detext.args.tune_args import TuneArgs, parse_ranges
from detext.cluster.layout import find_layout
from detext.errors import DetextError
from detext.train.run import running, without_credentials
from detext.train.run_directory.directory import RunDirectory
from detext.train.run_directory.result import RunResult


def tune(args: TuneArgs) -> tuple[RunResult, str]:
    """Searches, trains the winner into `out_dir`, and returns its result and the search's verdict."""
    given, ranges = without_credentials(args.training()), parse_ranges(args.ranges)
    layout, run = find_layout(given), RunDirectory(given.out_dir, given.keep_checkpoint_max)
    if len(layout.tasks) > 1:
        raise DetextError(
            "A trial runs in one process. Start several detext tune with one --out_dir instead."
        )
    if storage.is_remote(run.path):
        raise DetextError(f"--out_dir {run.path}: a search needs a local or mounted folder, for its locks.")
    run.check_is_ours(will_clear=True)
    with running(given, layout, run, contextlib.nullcontext()) as context:  # Processes share the folder.
        from detext.tuning.loop import search
        from detext.tuning.study import Budget

        return search(given, ranges, narrow(args, Budget), context)
