"""A run's first change to `out_dir`: it clears an earlier run or readies this one, and records the flags."""

import dataclasses
from typing import Any

from detext import storage
from detext.args import groups
from detext.args.flag import flags_of
from detext.console import log
from detext.spec import model_json
from detext.spec.stored_flags import encode_flags
from detext.train.plan import Plan
from detext.train.preparation.job import Job
from detext.train.run_directory import provenance
from detext.train.run_directory.directory import RunDirectory

# The flags that matter only after training. The others are not recorded for a run that takes no step.
_MEASURING_FLAGS = (
    *("dev_file", "test_file", "out_dir", "resume_training", "report", "pmetric", "all_metrics"),
    *("test_batch_size", "num_eval_steps", "baseline_column_name", "slice_column_names"),
    *flags_of(groups.InputArgs),
)


def start_run(job: Job, plan: Plan, run: RunDirectory, command: str, is_shared: bool) -> None:
    """Clears `out_dir` or readies it for resuming, and writes `hparams` and the model spec.

    With `is_shared`, it also saves a new run's starting checkpoint for the other trainers to read.
    """
    will_train = not job.is_resumed or _has_steps_left(job, plan, run)
    entries = provenance.entries_of(job.args, job.data.by_name(), job.start.step)
    if job.is_resumed:
        record = provenance.continued(job.record, entries, will_train)
        if will_train:
            run.set_record_aside()
        # Flags that shape the model need not be given again, so the earlier commands are kept too.
        command = "\n".join(dict.fromkeys([*run.commands().splitlines(), *[command] * will_train]))
        log.info(f"Resuming from step {job.start.step:,}.")
    else:
        record = entries + provenance.side_entries(job.args)
        run.clear(spares_others=job.args.resume_training)
    if not run.owns_export():
        log.info(f"The earlier model stays in {run.export}, with its results, until the new one is whole.")
    if job.args.profile_steps and not job.start.step < job.args.profile_steps[1] <= plan.steps:
        log.warning(
            f"--profile_steps: this run takes only the steps {job.start.step + 1:,} to {plan.steps:,}."
        )
    planned = {
        "num_epochs": plan.epochs,
        "num_train_steps": plan.steps,
        "num_warmup_steps": plan.warmup_steps,
        "steps_per_eval": plan.steps_per_eval,
        "steps_per_stats": plan.steps_per_stats,
    }
    flags = encode_flags(job.args) | planned
    if not will_train:
        log.info("The run has no step left to take, so its model is only measured again.")
        flags |= _as_trained(flags, run)
        trained_on = provenance.latest(record, provenance.TRAIN)
        job.scorer.spec.args = job.args.replace(
            train_file=(trained_on and trained_on.path) or job.args.train_file
        )
        flags["train_file"] = job.args.train_file
    facts = {"class_names": job.scorer.schema.class_names, "command": command}
    run.write_hparams(flags | facts | {"data": list(map(dataclasses.asdict, record))})
    job.setup.teacher.save(run)
    storage.write_bytes(run.model_json, model_json.encode(job.scorer.spec))
    if not job.is_resumed:
        run.table.keep(job.start.weights)
        if is_shared or job.args.num_folds or not plan.steps:  # Folds are kept only if the run can resume.
            run.checkpoints.save(job.start)


def _has_steps_left(job: Job, plan: Plan, run: RunDirectory) -> bool:
    """Whether a resumed run has neither reached the end of its plan nor stopped early."""
    step, patience = job.start.step, job.args.early_stopping_patience * plan.steps_per_eval
    # An evaluation that was still due might find a new best, unless the run has written its metrics.
    has_ended = plan.evaluates_after(step) and run.has_finished()
    has_stopped = patience and has_ended and step - max(run.best.steps(), default=step) >= patience
    return step < plan.steps and not has_stopped


def _as_trained(flags: dict[str, Any], run: RunDirectory) -> dict[str, Any]:
    """Returns the recorded values of those `flags` that take effect only in training."""
    return {
        name: value for name, value in run.hparams().items() if name in flags and name not in _MEASURING_FLAGS
    }
