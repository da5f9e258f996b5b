"""Picks a run's best model on dev, and hands each result to a list of actions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detext.objectives.metrics import Evaluation
from detext.spec.blend import without_blend
from detext.spec.weights import Weights
from detext.train.loop.evaluator import Evaluator
from detext.train.run_directory.checkpoints import Checkpoint


@dataclass(frozen=True)
class DevResult:
    """The result of one evaluation on dev during training."""

    step: int
    weights: Weights
    dev: Evaluation | None  # None without dev data.
    is_best: bool


@dataclass(frozen=True)
class FinalResult:
    """The best model and its evaluations, once training has ended."""

    step: int
    weights: Weights
    evaluations: dict[str, Evaluation]  # On "dev" and "test", as far as there is such data.
    samples: dict[str, dict[int, np.ndarray]]  # For the same: the outputs on some lists, by list number.
    training: dict[str, Any]  # The trainer's summary, for metrics.json.


@dataclass(frozen=True)
class Actions:
    """The callbacks that run, in order, after each evaluation and after training."""

    after_evaluation: Sequence[Callable[[DevResult], None]]
    after_training: Sequence[Callable[[FinalResult], None]]


@dataclass(frozen=True, kw_only=True)
class SelectionConfig:
    """The flags that decide which model is best, and when to stop early."""

    pmetric: str
    early_stopping_patience: int
    steps_per_eval: int


class ModelSelection:
    """Keeps the weights that have the highest `pmetric` on dev so far. Without dev, it keeps the latest."""

    def __init__(
        self,
        config: SelectionConfig,
        dev: Evaluator | None,
        test: Evaluator | None,
        actions: Actions,
        best: Checkpoint | None,
        complete: Callable[[Checkpoint], Checkpoint] | None = None,
    ) -> None:
        """`best` is the best model from before the run was resumed. `complete` adds a blend to a network."""
        self._config, self._dev, self._test, self._actions = config, dev, test, actions
        self.best, self._complete = best, complete
        # The earlier best is scored again, because dev_file or pmetric may have changed since.
        self._best_scores = dev.score(without_blend(best.weights)) if best and dev else {}

    def consider(self, step: int, weights: Weights) -> None:
        """Evaluates the weights of this step, and keeps them if they are the best."""
        scores, dev, is_best = {}, None, True
        if self._dev:
            scores = self._dev.score(weights)
            dev = self._dev.measure(scores, weights)
            # The best is measured anew: on clicks, both must be corrected by the same, latest position bias.
            best = self.best and self._dev.measure(self._best_scores, weights)
            is_best = not best or dev.value(self._config.pmetric) > best.value(self._config.pmetric)
        if is_best:
            self.best, self._best_scores = Checkpoint(step, weights, {}), scores
        for action in self._actions.after_evaluation:
            action(DevResult(step, weights, dev, is_best))

    def is_out_of_patience(self, step: int) -> bool:
        """Whether to stop early. It counts the steps since the best, so resuming needs no other state."""
        patience = self._config.early_stopping_patience * self._config.steps_per_eval
        return bool(patience and self.best and step - self.best.step >= patience)

    def finish(self, training: dict[str, Any]) -> None:
        """Evaluates the best model on dev and test, and runs the `after_training` actions."""
        assert self.best is not None
        if self._complete:
            self.best = self._complete(self.best)
        weights, evaluations, samples = self.best.weights, {}, {}
        for name, evaluator in (("dev", self._dev), ("test", self._test)):
            if evaluator:
                is_known = name == "dev" and not self._complete
                scores = self._best_scores if is_known else evaluator.score(weights)
                evaluations[name], samples[name] = (
                    evaluator.measure(scores, weights),
                    evaluator.sample(scores),
                )
        for action in self._actions.after_training:
            action(FinalResult(self.best.step, weights, evaluations, samples, training))
