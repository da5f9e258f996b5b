"""The part of a search that needs TensorFlow: its trials, and then the run of its winner."""

import dataclasses

from detext import storage
from detext.args import DetextArg
from detext.args.defaults import SMALL_CNN
from detext.args.flag import flags_of
from detext.args.groups import ColumnArgs
from detext.args.tune_args import Range
from detext.console import log, quietly
from detext.train.context import Context
from detext.train.preparation.job import Job, add_profile, first_job, new_job
from detext.train.results.actions import FEWEST_TRUSTED
from detext.train.roles import run_role
from detext.train.run_directory import provenance
from detext.train.run_directory.directory import REPORT, RunDirectory
from detext.train.run_directory.result import RunResult, read_result
from detext.tuning.findings import Findings
from detext.tuning.outputs import describe, write_outputs
from detext.tuning.space import Space
from detext.tuning.study import Budget, Study, stored_recipe
from detext.tuning.trials import OutOfTime, TrialRunner

_CHOSEN_BY_DEFAULT = (
    *flags_of(ColumnArgs),
    *SMALL_CNN,
    "trees",
    "num_eval_rounds",
    "early_stopping_patience",
)


def search(
    given: DetextArg, ranges: dict[str, Range], budget: Budget, context: Context
) -> tuple[RunResult, str]:
    """Runs this process's trials, and returns the winner's result and the verdict once all have ended."""
    run, stored = context.run, stored_recipe(context.run)
    default = first_job(given, context.scratch)
    if stored and stored["format_version"] <= 5:  # New trials get the defaults and the lists of the earlier.
        kept = {
            name: stored[name] for name in _CHOSEN_BY_DEFAULT if name in stored and not given.is_named(name)
        }
        if provenance.differences(kept, vars(default.args), kept):
            given = given.replace(**kept)
        with quietly():
            default = first_job(given, context.scratch, splits_as_format_5=True)
    space = Space(given, default.scorer.spec, ranges)
    study = Study(
        run, space, provenance.recipe(default.args, default.data.by_name()), budget, given.random_seed
    )
    runner = TrialRunner(default, space, context)
    done = f" {len(study.finished()):,} trials are done already." * bool(study.finished())
    log.info(f"Searching {', '.join(space.ranges)}.{done}")
    if not default.args.num_folds and default.data.choosing.count < FEWEST_TRUSTED:
        log.info(
            "Dev is so small that a search mostly fits its noise. --num_folds 5 measures trials on more."
        )
    with study.excusing():
        for trial in study.trials():
            try:
                study.tell(trial, *runner.run(trial, study))
            except OutOfTime:
                study.postpone(trial)
                log.info("The time ran out during a trial. A larger --max_minutes begins with that one.")
            else:
                log.info(describe(Findings(study.finished(), space), trial.number, default.pmetric))
    with study.exclusively():  # The first process to come here trains the winner.
        findings = Findings(study.finished(), space)
        flags = findings.winner.user_attrs["flags"]
        winning = given.replace(**flags)
        if not _holds(run, winning, default):
            log.info(f"Training the winner: {winning.command()}")
            setup = dataclasses.replace(default.setup, args=default.setup.args.replace(**flags))
            _train(winning, new_job(setup, context.scratch), context)
        result = read_result(run)
        return result, write_outputs(run, findings, winning, result, runner.metric)


def _holds(run: RunDirectory, winning: DetextArg, default: Job) -> bool:
    """Whether `out_dir` has the finished run of these flags, on this data."""
    read = {one.flag: one for one in provenance.stored_entries(run)}
    entries = provenance.entries_of(default.args, default.data.by_name(), 0)
    has_data = all(one.flag in read and one.is_like(read[one.flag]) for one in entries)
    is_same = has_data and run.commands() == winning.command()
    return is_same and run.has_finished() and (not winning.report or storage.exists(run.join(REPORT)))


def _train(winning: DetextArg, job: Job, context: Context) -> None:
    add_profile(job)
    layout = context.team.layout
    with context.run.claimed(layout.file_name(layout.me)):
        run_role(winning, context, job)
