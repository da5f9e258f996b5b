"""Trains a model in memory, for a fold or a trial, and measures it. Nothing is written to `out_dir`."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from detext.args import DetextArg
from detext.args.defaults import default_epochs
from detext.args.flag import narrow
from detext.args.groups import RANKING
from detext.cluster.layout import HOROVOD
from detext.cluster.replicas import Replicas
from detext.inference.predictions import chosen_classes
from detext.objectives.clicks import Examination
from detext.objectives.metrics import Evaluation, MetricAccumulator, ScoredBatch, reported
from detext.report.gathering import classes_of
from detext.train.context import Context
from detext.train.loop.completion import completed, start_trees
from detext.train.loop.evaluator import evaluator_of
from detext.train.loop.model_selection import Actions, DevResult, ModelSelection, SelectionConfig
from detext.train.loop.trainer import Trainer
from detext.train.plan import Plan, PlanConfig, make_plan
from detext.train.preparation.job import Job
from detext.train.run_directory.checkpoints import Checkpoint
from detext.train.run_directory.run_log import RunLog


class Measurement(NamedTuple):
    """A model's scores on one data set, with what it takes to measure them."""

    args: DetextArg
    batches: list[ScoredBatch]
    examination: Examination | None
    floor: float = 0.0

    def evaluation(self) -> Evaluation:
        return self._accumulated(reported(self.args.all_metrics, self.examination)).result()

    def list_values(self, metric: str) -> np.ndarray:
        """Returns [L]: each list's metric, NaN if it is left out; for a classifier, 1 where it is right."""
        task = self.args.task_type
        if task == RANKING:
            return self._accumulated([metric]).contributions(metric)
        rows = (row for batch in self.batches for row in zip(batch.outputs, batch.labels, strict=True))
        return np.array(
            [chosen_classes(logits, task) == classes_of(true, task) for logits, true in rows], float
        )

    def _accumulated(self, metrics: list[str]) -> MetricAccumulator:
        accumulator = MetricAccumulator(self.args.task_type, metrics, self.examination, floor=self.floor)
        for batch in self.batches:
            accumulator.add(batch)
        return accumulator


def plan_of(job: Job, context: Context) -> Plan:
    """Returns the plan for training the job on the context's replicas."""
    replicas = context.replicas
    ranks = replicas.trainers if context.team.layout.mode == HOROVOD else 0
    epochs = default_epochs(job.args, job.lists, job.scorer.spec.trains_briefly)
    config = narrow(job.args, PlanConfig, default_epochs=epochs)
    return make_plan(config, job.lists, replicas.count, job.position, ranks)


def fit(
    job: Job, context: Context, after_evaluation: Sequence[Callable[[DevResult], None]] = ()
) -> Checkpoint:
    """Returns the best model on dev, with its blend. One device takes the steps that the replicas would."""
    plan = plan_of(job, context)
    alone = dataclasses.replace(context, replicas=Replicas(), run_log=RunLog(context.run))
    config = narrow(job.args, SelectionConfig, steps_per_eval=plan.steps_per_eval)
    selection = ModelSelection(config, evaluator_of(job, "dev"), None, Actions(after_evaluation, []), None)
    with contextlib.ExitStack() as cleanup:
        start_trees(job, plan, cleanup)
        Trainer(job, plan, alone, selection, saves=False).train()
        assert selection.best
        return completed(job, alone, selection.best) if job.args.trees else selection.best


def measured(job: Job, model: Checkpoint, split: str) -> Measurement:
    evaluator = evaluator_of(job, split)
    batches = list(evaluator.score(model.weights).values())
    return Measurement(job.args, batches, job.scorer.examination(), evaluator.floor)
