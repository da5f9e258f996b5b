"""What a task does in each role: chief, worker, parameter server or evaluator. A lone process is a chief."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from detext import storage
from detext.args import DetextArg
from detext.args.flag import narrow
from detext.cluster.layout import EVALUATOR
from detext.console import log
from detext.errors import DetextError, Interrupted
from detext.export.stored import load_scorer
from detext.model import weights
from detext.spec.model_spec import is_trees_alone
from detext.train.blending.blend import USUAL_SHARE
from detext.train.context import Context
from detext.train.fitting import plan_of
from detext.train.folds.validation import CrossValidation
from detext.train.loop.completion import completed, start_trees
from detext.train.loop.evaluator import evaluator_of
from detext.train.loop.model_selection import ModelSelection, SelectionConfig
from detext.train.loop.trainer import Trainer
from detext.train.plan import Plan
from detext.train.preparation.job import Job, load_job, prepare
from detext.train.results.actions import actions_of
from detext.train.run_directory.checkpoints import Checkpoint
from detext.train.run_directory.directory import RunDirectory
from detext.train.starting import start_run


def run_role(args: DetextArg, context: Context, job: Job | None = None) -> None:
    """Does this task's part of the run, and returns once the whole run has ended.

    `job` is the chief's, if that has read the data already.
    """
    layout = context.team.layout
    if layout.is_chief:
        _run_chief(args, context, job)
    elif layout.me in layout.trainers:
        _run_worker(args, context)
    else:
        _run_evaluator_or_server(args, context)
    context.team.finish()


def _run_evaluator_or_server(args: DetextArg, context: Context) -> None:
    """Runs the evaluator, or waits while TensorFlow's threads do a server's work, until the run ends."""
    try:
        if context.team.layout.me == EVALUATOR:
            _run_evaluator(args, context)
        context.team.finish()
    except Interrupted as interruption:
        # Leaving now would fail the run before it is saved. So ask the chief to save, and end when it does.
        context.team.note(signal=interruption.signal_number)
        with context.interrupts.held():
            context.team.finish()
        if context.team.is_released():  # A worker that the others can do without.
            raise


def _run_chief(args: DetextArg, context: Context, job: Job | None) -> None:
    run, team = context.run, context.team
    job = job or prepare(args, run, context.scratch, context.cleanup)
    planned, folds = plan_of(job, context), CrossValidation(job, run) if job.args.num_folds else None
    if folds:
        folds.check()
    plan = folds.settled(planned) if folds else planned
    start_run(job, plan, run, args.command(), is_shared=context.replicas.trainers > 1)
    has_evaluator = team.has_joined(EVALUATOR)
    context.run_log.open({"logging.txt": True} | ({} if has_evaluator else {"eval_log.txt": False}))
    if folds:
        log.info(f"Cross-validating in {job.args.num_folds} folds, each with a model of its own.")
        folds.train(context)
        plan = folds.settled(planned)
    team.note(
        start={
            "step": job.start.step,
            "lists": job.lists,
            "plan": dataclasses.asdict(plan),
            "has_evaluator": has_evaluator,
        }
    )
    _train(job, plan, context, has_evaluator)


def _run_worker(args: DetextArg, context: Context) -> None:
    start = _await_start(context)
    job = load_job(args, context.run, context.scratch, context.run.checkpoints.load(start["step"]))
    if job.lists != start["lists"]:
        raise DetextError(
            f"--train_file has {job.lists:,} records here, and {start['lists']:,} on the chief."
        )
    _train(job, Plan(**start["plan"]), context, start["has_evaluator"])


def _train(job: Job, plan: Plan, context: Context, has_evaluator: bool) -> None:
    if not is_trees_alone(job.args):
        log.info(f"Training on {context.replicas.describe()}: {plan.describe()}")
    selection = None if has_evaluator else _model_selection(job, plan, context)
    is_publisher = selection and context.replicas.rank == 0
    if is_publisher:
        start_trees(job, plan, context.cleanup)
    trainer = Trainer(job, plan, context, selection)
    trainer.train()
    summary = {"steps": trainer.position.step, "lists_per_second": trainer.meter.overall_rate}
    if is_publisher:
        _ = job.exporter  # It is traced while the trees still grow.
    if selection:
        selection.finish(summary)
    elif context.team.layout.is_chief:
        context.run_log.flush()  # The evaluator's report reads the summaries.
        context.team.note(trained=summary)
        heard = functools.partial(context.team.heard, EVALUATOR)
        context.team.wait_for("the evaluator to finish", lambda: heard("finished") or heard("signal"))
        if not heard("finished"):
            raise Interrupted(heard("signal"), trainer.position.step)


def _run_evaluator(args: DetextArg, context: Context) -> None:
    """Evaluates the chief's checkpoints as they appear, and then finishes with the best model."""
    run, team = context.run, context.team
    start = _await_start(context)
    if not start["has_evaluator"]:
        log.warning("The trainers began before they knew of this evaluator, and evaluate by themselves.")
        return
    context.run_log.open({"eval_log.txt": True})
    selection = _model_selection(load_job(args, run, context.scratch), Plan(**start["plan"]), context)
    for step in _saved_steps(context, after=selection.best.step if selection.best else -1):
        _evaluate_checkpoint(selection, step, context)
    selection.finish(team.heard(team.layout.chief, "trained"))
    team.note(finished=True)


def _model_selection(job: Job, plan: Plan, context: Context) -> ModelSelection:
    """Builds the run's model selection, with its evaluators and actions."""
    dev, test = (
        evaluator_of(job, one, context) if one in job.data.by_name() else None for one in ("dev", "test")
    )
    best = context.run.best.newest() or _exported(context.run)
    folds = CrossValidation(job, context.run) if job.args.num_folds else None
    complete = functools.partial(
        completed, job, context, resumed=best, share=folds.share if folds else USUAL_SHARE
    )
    return ModelSelection(
        narrow(job.args, SelectionConfig, steps_per_eval=plan.steps_per_eval),
        dev,
        test,
        actions_of(job, context, folds),
        best,
        complete if job.args.trees else None,
    )


def _exported(run: RunDirectory) -> Checkpoint | None:
    """Returns the exported model. If the best checkpoint is lost, a worse model must still not replace it."""
    if not run.owns_export():
        return None
    with contextlib.suppress(DetextError), storage.fetch(run.export) as (folder, manifest):
        if storage.has_shape(manifest, {"step": int}):
            return Checkpoint(manifest["step"], weights.read(load_scorer(folder).variables), {})
    return None


def _saved_steps(context: Context, after: int) -> Iterator[int]:
    """Yields the step of each checkpoint that the chief announces, until it has finished training."""
    heard = functools.partial(context.team.heard, context.team.layout.chief)

    def has_news() -> bool:
        return heard("saved") is not None and heard("saved") > after

    while context.team.wait_for("a checkpoint", lambda: has_news() or heard("trained")) and has_news():
        saved = heard("saved")
        # Step 0 is only where the trainers start, unless it is also where they end.
        yield from [step for step in context.run.checkpoints.steps() if max(after, 0) < step < saved]
        yield saved
        after = saved


def _evaluate_checkpoint(selection: ModelSelection, step: int, context: Context) -> None:
    try:
        checkpoint = context.run.checkpoints.load(step)
    except DetextError:
        if step == max(context.run.checkpoints.steps(), default=step):
            raise
        log.warning(f"The checkpoint of step {step:,} was replaced by newer ones before its evaluation.")
        return
    selection.consider(step, checkpoint.weights)
    context.team.note(is_out_of_patience=selection.is_out_of_patience(step))


def _await_start(context: Context) -> dict[str, Any]:
    """Waits for the chief to prepare the run, and returns what it announces, such as the step and plan."""
    team = context.team
    return dict(team.wait_for("the chief to prepare the run", lambda: team.heard(team.layout.chief, "start")))
