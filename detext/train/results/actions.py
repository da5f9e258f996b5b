"""What follows an evaluation: logging it, saving the best model, exporting it, and reporting on it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from detext.console import log
from detext.objectives.metrics import Evaluation
from detext.spec.blend import has_blend
from detext.spec.model_spec import is_trees_alone
from detext.train.context import Context
from detext.train.folds.validation import CrossValidation
from detext.train.loop.model_selection import Actions, DevResult, FinalResult
from detext.train.preparation.job import Job
from detext.train.results.reporting import write_report
from detext.train.results.samples import Samples
from detext.train.run_directory import provenance
from detext.train.run_directory.checkpoints import Checkpoint, CheckpointManager
from detext.train.run_directory.directory import METRICS, RunDirectory
from detext.train.run_directory.run_log import EVALUATION, RunLog

_CHECKED_DOCUMENTS = 500
FEWEST_TRUSTED = 100  # With fewer lists, a ranking metric is uncertain by more than most gains.


def actions_of(job: Job, context: Context, folds: CrossValidation | None) -> Actions:
    """Returns this process's actions. When several trainers evaluate together, only the first writes."""
    run, run_log = context.run, context.run_log
    after_evaluation: list[Callable[[DevResult], None]] = []
    if not is_trees_alone(job.args):
        after_evaluation += [partial(log_evaluation, run_log)]
    after_training: list[Callable[[FinalResult], None]] = [partial(log_best, run_log, job.scorer.schema.unit)]
    if context.replicas.rank == 0:
        after_evaluation += [partial(save_best, run.best)]
        after_training += [
            partial(save_blend, run.best),
            partial(warn_of_unused_data, run),
            *([] if folds else [partial(note_small_dev, job.scorer.schema.unit)]),
            partial(publish, job, context, folds),
        ]
    return Actions(after_evaluation, after_training)


def log_evaluation(run_log: RunLog, result: DevResult) -> None:
    if result.dev:
        note = "  (best so far)" * result.is_best
        log.info(f"Step {result.step:,} dev: {result.dev.summary()}{note}", extra=EVALUATION)
        run_log.scalars("eval", result.step, result.dev.metrics)


def save_best(checkpoints: CheckpointManager, result: DevResult) -> None:
    if result.is_best:
        checkpoints.save(Checkpoint(result.step, result.weights, {"dev": _metrics(result.dev)}))


def save_blend(checkpoints: CheckpointManager, result: FinalResult) -> None:
    """Saves the best network again with its blend, so that a resumed run need not fit that anew."""
    if has_blend(result.weights):
        checkpoints.save(
            Checkpoint(result.step, result.weights, {"dev": _metrics(result.evaluations.get("dev"))})
        )


def log_best(run_log: RunLog, unit: str, result: FinalResult) -> None:
    """Logs the best model's metrics on dev and test. `unit` names the records: lists or examples."""
    if "test" in result.evaluations:
        run_log.scalars("test", result.step, result.evaluations["test"].metrics)
    for name, one in result.evaluations.items():
        left_out = f"; {one.left_out:,} with nothing relevant are left out" if one.left_out else ""
        scope = f"{one.lists:,} {unit}{left_out}"
        log.info(f"Best model (step {result.step:,}) on {name}: {one.summary()}  ({scope})", extra=EVALUATION)


def warn_of_unused_data(run: RunDirectory, result: FinalResult) -> None:
    """Says so if the best model is from before the training data changed."""
    newest = provenance.latest(provenance.stored_entries(run), provenance.TRAIN)
    if newest and newest.after_step >= max(result.step, 1):
        log.warning(
            f"The best model is that of step {result.step:,}, so it owes nothing to the steps after "
            f"{newest.after_step:,}, which read {newest.path}."
        )


def note_small_dev(unit: str, result: FinalResult) -> None:
    dev = result.evaluations["dev"]
    if (counted := dev.lists - dev.left_out) < FEWEST_TRUSTED:
        log.info(
            f"Dev is too small to trust: its figures rest on {counted:,} {unit}. "
            "--num_folds 5 measures on all the training data, by cross-validation."
        )


def publish(job: Job, context: Context, folds: CrossValidation | None, result: FinalResult) -> None:
    """Calibrates and exports the final model, and then writes metrics.json and the report.

    It is a run's only export, so whatever watches that folder never sees an unfinished model.
    """
    job.scorer.load(result.weights)
    samples = Samples(job, context.run, folds, result.samples)
    if job.scorer.schema.ranks:
        job.scorer.spec.calibration = samples.calibration()
    _replace_export(job, context.run, result)
    write_metrics(context.run, job.pmetric, folds, result)
    if job.args.report:
        context.run_log.flush()  # The report reads the summaries.
        write_report(samples)


def _replace_export(job: Job, run: RunDirectory, result: FinalResult) -> None:
    """The earlier model's results go at the last moment, so that they never lie beside another model."""
    job.exporter.save(
        run.export, result.step, job.data.choosing.first(_CHECKED_DOCUMENTS), when_whole=run.remove_results
    )
    run.drop_earlier_record()
    log.info(f"Exported the model of step {result.step:,} to {run.export}")


def write_metrics(
    run: RunDirectory, pmetric: str, folds: CrossValidation | None, result: FinalResult
) -> None:
    """Writes metrics.json. Without dev data, `dev` has the means of the folds."""
    evaluations = ({"dev": folds.evaluation()} if folds else {}) | result.evaluations
    stored = {
        "dev": evaluations["dev"].metrics,
        "test": _metrics(evaluations.get("test")),
        **({"cv": folds.summary()} if folds else {}),
        "pmetric": pmetric,
        "best_step": result.step,
        "train": result.training,
        "lists": {name: {"total": one.lists, "left_out": one.left_out} for name, one in evaluations.items()},
    }
    run.write_json(METRICS, stored)


def _metrics(evaluation: Evaluation | None) -> dict[str, Any]:
    return evaluation.metrics if evaluation else {}
