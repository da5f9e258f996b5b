"""Trains a run's folds, and sums them up."""

import contextlib
import dataclasses
import functools
import statistics
from typing import Any

import numpy as np
import scipy.special

from detext import storage
from detext.console import log, quietly
from detext.errors import DetextError
from detext.objectives.metrics import Evaluation
from detext.report.statistics import LEVEL, margin
from detext.spec.blend import Blend
from detext.train.context import Context
from detext.train.fitting import Measurement, fit, plan_of
from detext.train.folds.splitting import fold_setup, folds_of
from detext.train.folds.stored_fold import Fold, has_fold, load_fold, save_fold
from detext.train.loop.evaluator import evaluator_of
from detext.train.plan import Plan
from detext.train.preparation.job import Job, new_job
from detext.train.run_directory import provenance
from detext.train.run_directory.directory import RunDirectory
from detext.train.run_directory.run_log import EVALUATION
from detext.train.splits.folds import Folds


class CrossValidation:
    """The folds of a run. The chief trains them alone, and any task can then read them from the run."""

    def __init__(self, job: Job, run: RunDirectory) -> None:
        self._job, self._run, self._numbers = job, run, range(job.args.num_folds)
        self._finished: dict[int, Fold] = {}

    def check(self) -> None:
        """Refuses too few queries, and a resumed run whose finished folds had other flags or data."""
        job, run = self._job, self._run
        self._dealt = folds_of(job)
        self._recipe = provenance.recipe(job.args, job.data.by_name())
        for number in (one for one in self._numbers if job.is_resumed and has_fold(run, one)):
            with contextlib.suppress(storage.DamagedBundle):  # It is trained again.
                self._finished[number] = load_fold(run, number)
        for fold in self._finished.values():
            if changed := provenance.changes(fold.recipe, self._recipe):
                raise DetextError(
                    f"Cannot resume {run.path}, whose folds were trained otherwise: {changed}. "
                    "Restore these, or use another --out_dir."
                )
        if self._dealt.go_forward:
            log.info(
                f"The folds go forward by {job.args.time_column_name!r}: each learns from earlier lists."
            )
        if job.args.teacher:
            log.warning("If the --teacher has learned from these labels, the folds' figures are too high.")

    def train(self, context: Context) -> None:
        """Trains and stores the folds that are missing. It follows `check`."""
        for number in self._numbers:
            if number not in self._finished:
                with storage.scratch_folder() as scratch, quietly():
                    self._finished[number] = self._train(self._dealt, number, context, scratch)
            fold = self._finished[number]
            figures = Evaluation(fold.metrics, fold.lists, fold.left_out).summary() or "nothing relevant"
            scope = f"{fold.lists:,} {self._job.scorer.schema.unit}"
            log.info(f"Fold {number + 1}/{len(self._numbers)}: {figures}  ({scope})", extra=EVALUATION)

    def settled(self, plan: Plan) -> Plan:
        """Returns the plan, cut short at the folds' median best step if they are to stand in for dev."""
        if self._job.data.dev or len(self._finished) < len(self._numbers):
            return plan
        return plan.ending_after(statistics.median(fold.progress for fold in self.folds))

    @functools.cached_property
    def folds(self) -> list[Fold]:
        return [self._finished.get(number) or load_fold(self._run, number) for number in self._numbers]

    @property
    def share(self) -> float:
        """The network's share of the score, by the folds' median."""
        return statistics.median(fold.share for fold in self.folds)

    def summary(self) -> dict[str, Any]:
        """Returns `cv` of metrics.json: each metric's mean over the folds, 95% interval, and folds."""
        shared = (name for name in self.folds[0].metrics if all(name in one.metrics for one in self.folds))
        names = [name for name in shared if name != "confusion_matrix"]
        return {name: _summary(name, self.folds) for name in names}

    def evaluation(self) -> Evaluation:
        """Returns the means, and the number of lists in all the folds."""
        means = {name: one["mean"] for name, one in self.summary().items()}
        return Evaluation(means, sum(f.lists for f in self.folds), sum(f.left_out for f in self.folds))

    def _train(self, dealt: Folds, number: int, context: Context, scratch: str) -> Fold:
        whole = dataclasses.replace(self._job.setup, args=self._job.args)
        job = new_job(fold_setup(whole, dealt, number, scratch), scratch, is_resolved=True)
        model, evaluator = fit(job, context), evaluator_of(job, "test")
        scores, blend = evaluator.score(model.weights), Blend.within(model.weights)
        held = Measurement(job.args, list(scores.values()), job.scorer.examination(), evaluator.floor)
        evaluation, places = held.evaluation(), np.flatnonzero(dealt.of_records == number)
        by_list = [name for name in evaluation.metrics if name == "accuracy" or job.scorer.schema.ranks]
        sample = evaluator.sample(scores, whole.data.training)
        fold = Fold(
            recipe=self._recipe,
            progress=model.step / (plan_of(job, context).steps or 1),
            share=float(blend.network[0]) if blend else 1.0,
            metrics=evaluation.metrics,
            lists=evaluation.lists,
            left_out=evaluation.left_out,
            values={name: held.list_values(name) for name in by_list if name != "auc"},
            outputs={int(places[index]): outputs for index, outputs in sample.items()},
        )
        save_fold(self._run, number, fold, job.scorer.spec, model.weights)
        return fold


def _summary(metric: str, folds: list[Fold]) -> dict[str, Any]:
    """The interval is from the lists' values, which are many. A metric without any takes the folds'."""
    figures = [fold.metrics[metric] for fold in folds]
    known = np.array([one for one in figures if one is not None])
    if not len(known):
        return {"mean": None, "interval": None, "folds": figures}
    mean, half = float(known.mean()), 0.0
    if all(metric in fold.values for fold in folds):
        values = np.concatenate([fold.values[metric] for fold in folds])
        half = margin(values[~np.isnan(values)])
    elif len(known) > 1:
        quantile = scipy.special.stdtrit(len(known) - 1, 1 - LEVEL / 2)
        half = float(quantile * known.std(ddof=1) / np.sqrt(len(known)))
    return {"mean": mean, "interval": [mean - half, mean + half], "folds": figures}
