"""Runs a trial: it trains on the data that the search has read, and never sees the test data."""

import dataclasses
import gc
import statistics
import time
from typing import Any

import numpy as np
import optuna
import tensorflow as tf
from optuna.trial import TrialState

from detext import storage
from detext.console import quietly
from detext.errors import DetextError
from detext.objectives.clicks import Examination
from detext.report.gathering import compared_metric
from detext.train.context import Context
from detext.train.fitting import Measurement, fit, measured
from detext.train.folds.splitting import fold_setup, folds_of
from detext.train.loop.model_selection import DevResult
from detext.train.preparation.job import Job, Setup, new_job
from detext.train.run_directory.checkpoints import Checkpoint
from detext.tuning.space import Space
from detext.tuning.study import Study, is_default, lags


class OutOfTime(Exception):
    """The budget ended during a trial."""


class _Watcher:
    """Follows a model's evaluations on dev. It stops a trial that lags behind the others, or is too late."""

    def __init__(self, trial: optuna.Trial, pmetric: str, deadline: float, may_prune: bool) -> None:
        self._trial, self._pmetric, self._deadline, self._may_prune = trial, pmetric, deadline, may_prune
        self._curve: list[float] = []

    def __call__(self, result: DevResult) -> None:
        assert result.dev
        self._curve.append(result.dev.value(self._pmetric))
        if result.is_best:
            self.best = Checkpoint(result.step, result.weights, {})
        if time.monotonic() > self._deadline:
            raise OutOfTime
        if self._may_prune and lags(self._trial, max(self._curve), len(self._curve)):
            raise optuna.TrialPruned


class TrialRunner:
    """Measures flags on dev or, with --num_folds, on the folds."""

    def __init__(self, default: Job, space: Space, context: Context) -> None:
        self._space, self._context, self._pmetric = space, context, default.pmetric
        counts = default.data.choosing.counts
        self.metric = counts.deciding(compared_metric(default.args, bool(counts.top_label)))
        self._setups, self._split = [default.setup], "dev"
        if count := default.args.num_folds:
            folds = folds_of(default)
            self._setups = [fold_setup(default.setup, folds, one, context.scratch) for one in range(count)]
            self._split = "test"  # That of a fold's setup is the fold.

    def run(self, trial: optuna.Trial, study: Study) -> tuple[TrialState, dict[str, Any]]:
        """Returns how the trial ended, and the facts to store with it. It may raise `OutOfTime`."""
        flags: dict[str, Any] = {}
        try:
            flags = {} if is_default(trial) else self._space.changes(trial.params)
            state, facts = self._measure(trial, flags, study)
        # Flags may contradict each other, make training diverge, or ask for too much memory.
        except (DetextError, MemoryError, tf.errors.ResourceExhaustedError) as error:
            if is_default(trial) or storage.is_lack_of_room(error):
                raise
            reason = str(error) if isinstance(error, DetextError) else "it ran out of memory"
            state, facts = TrialState.FAIL, {"error": reason}
        gc.collect()  # TensorFlow's graphs are cycles.
        return state, facts | {"flags": flags}

    def _measure(
        self, trial: optuna.Trial, flags: dict[str, Any], study: Study
    ) -> tuple[TrialState, dict[str, Any]]:
        """Returns the trial's state, its pmetric as `value`, and each list's metric as `values`."""
        deadline = float("inf") if is_default(trial) else time.monotonic() + study.seconds_left()
        figures, values = [], []
        for setup in self._setups:
            watcher = _Watcher(trial, self._pmetric, deadline, may_prune=len(self._setups) == 1)
            found, state = self._train(dataclasses.replace(setup, args=setup.args.replace(**flags)), watcher)
            found = _comparable(found, study)
            figures.append(found.evaluation().metrics.get(self._pmetric))
            values += [round(one, 5) for one in found.list_values(self.metric).tolist() if not np.isnan(one)]
            # A fold says more than an evaluation does, so two are enough for the first rung.
            if len(figures) < len(self._setups) and lags(trial, _mean(figures), len(figures) + 1):
                return TrialState.PRUNED, {"value": _mean(figures), "values": []}
        return state, {"value": _mean(figures), "values": values}

    def _train(self, setup: Setup, watcher: _Watcher) -> tuple[Measurement, TrialState]:
        with storage.scratch_folder() as scratch, quietly():
            job = new_job(setup, scratch)
            try:
                return measured(job, fit(job, self._context, [watcher]), self._split), TrialState.COMPLETE
            except optuna.TrialPruned:
                return measured(job, watcher.best, self._split), TrialState.PRUNED


def _mean(figures: list[float | None]) -> float:
    return statistics.fmean([one for one in figures if one is not None] or [0.0])


def _comparable(found: Measurement, study: Study) -> Measurement:
    """Each trial learns a position bias, and would flatter itself by it. So all take the first one's."""
    own = found.examination
    if own is None or own.curve is None:
        return found
    curve = np.array(study.agreed("examination", own.curve.tolist()))
    return found._replace(examination=Examination(curve, own.min_propensity))
