"""Collects a model's outputs batch by batch, and gives the metrics of the whole data set."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from detext.args.groups import RANKING
from detext.args.metric_names import AGREEMENT, both_ways, is_corrected, named, split_metric
from detext.errors import DetextError
from detext.objectives.class_metrics import Decisions, roc_area
from detext.objectives.clicks import Examination, click_metric
from detext.objectives.ranking_metrics import Ranking, agreement
from detext.registry import CLASS_METRICS, RANKING_METRICS
from detext.spec.schema import PADDING, TEACHER_SCORE

Arrays = dict[str, np.ndarray]


class ScoredBatch(NamedTuple):
    """A model's outputs for N documents or examples, with their labels, lists and auxiliary."""

    outputs: np.ndarray  # [N, outputs]
    labels: np.ndarray  # [N]; for multilabel [N, classes].
    lists: np.ndarray  # [N], ascending from 0: the list that each document belongs to.
    auxiliary: Arrays  # [N] each, by role: positions, propensities and a teacher's scores.

    @classmethod
    def concat(cls, parts: "Sequence[ScoredBatch]") -> "ScoredBatch":
        """Joins batches into one, and renumbers their lists so that they stay apart."""
        firsts = np.cumsum([0, *(part.lists[-1] + 1 for part in parts[:-1])])
        return cls(
            np.concatenate([part.outputs for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.lists + first for part, first in zip(parts, firsts, strict=True)]),
            {role: np.concatenate([part.auxiliary[role] for part in parts]) for role in parts[0].auxiliary},
        )


@dataclass(frozen=True)
class Evaluation:
    """The metrics of one data set, with the number of lists or examples that it has."""

    metrics: dict[str, Any]  # None where the data cannot define a metric.
    lists: int
    left_out: int  # Lists with no relevant document, which no ranking metric counts.

    def summary(self) -> str:
        """Returns the metrics that are single numbers as one line, such as "ndcg@10 0.8123  mrr 0.7000"."""
        figures = (f"{name} {value:.4f}" for name, value in self.metrics.items() if isinstance(value, float))
        return "  ".join(figures)

    def deciding(self, metric: str) -> str:
        """Returns the name of the metric to choose by: the corrected one, if the data has positions."""
        return named(metric, named(metric, corrected=True) in self.metrics)

    def value(self, metric: str) -> float:
        """Returns the figure to choose by; 0 if the data cannot define it."""
        return float(self.metrics[self.deciding(metric)] or 0.0)


class MetricAccumulator:
    """Collects scored batches, and computes the named metrics over all of them."""

    def __init__(
        self,
        task: str,
        names: list[str],
        examination: Examination | None = None,
        counts_every_list: bool = False,
        floor: float = 0.0,
    ) -> None:
        """Starts an empty collection for the metrics in `names`.

        The corrected ones need an `examination`, and data that has positions or propensities. With
        `counts_every_list`, a list with nothing relevant counts as 0 instead of being left out. Only labels
        above the `floor` are relevant.
        """
        self._task, self._names = task, list(dict.fromkeys(names))
        self._examination, self._counts_every_list, self.floor = examination, counts_every_list, floor
        self._chunks: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, batch: ScoredBatch) -> Arrays:
        """Adds a batch, and returns each ranking metric's value for each list; NaN for a list left out."""
        if self._task != RANKING:
            self._keep(outputs=batch.outputs, labels=batch.labels)
            return {}
        real = batch.labels != PADDING
        scores, labels = batch.outputs[real, 0], batch.labels[real]
        auxiliary = {role: values[real] for role, values in batch.auxiliary.items()}
        ranking = Ranking(scores, labels, batch.lists[real], int(batch.lists[-1]) + 1, self.floor)
        weights = self._examination.weights(auxiliary) if self._examination else None
        clicks = ranking.above_floor * (1 if weights is None else weights[ranking.order])
        self._keep(
            has_gain=(ranking.sums(clicks) > 0) | self._counts_every_list,
            clicks=ranking.sums(clicks),
            has_chances=np.array([weights is not None]),
        )
        if "auc" in self._names:  # AUC is over all documents, not list by list, as in DeText.
            self._keep(outputs=scores[ranking.order], relevant=ranking.relevant > 0)
        values = {
            name: self._list_values(name, ranking, clicks, auxiliary) for name in self._names if name != "auc"
        }
        self._keep(**values)
        return {name: one for name, one in values.items() if weights is not None or not is_corrected(name)}

    def result(self, gather: Callable[[Arrays], list[Arrays]] | None = None) -> Evaluation:
        """Returns the metrics of all the batches so far.

        `gather` exchanges arrays with the processes that hold the rest of the data.
        """
        own = {key: np.concatenate(chunks) for key, chunks in self._chunks.items()}
        shares = [share for share in (gather(own) if gather else [own]) if share]
        if not shares:
            raise DetextError("There are no records to evaluate.")
        arrays = {key: np.concatenate([share[key] for share in shares]) for key in shares[0]}
        if self._task == RANKING:
            names = [name for name in self._names if arrays["has_chances"].any() or not is_corrected(name)]
            values = {name: _ranking_value(name, arrays) for name in names}
            lists, left_out = len(arrays["has_gain"]), int((~arrays["has_gain"]).sum())
        else:
            decisions = Decisions(self._task, arrays["outputs"], arrays["labels"])
            values = {name: CLASS_METRICS[name](decisions) for name in self._names}
            lists, left_out = len(arrays["labels"]), 0
        defined = {name: None if value != value else value for name, value in values.items()}  # NaN → None
        return Evaluation(defined, lists, left_out)

    def contributions(self, name: str) -> np.ndarray:
        """Returns a value for each list so far. Their mean, without the NaNs, is the metric `name`."""
        values, clicks = (np.concatenate(self._chunks[key]) for key in (name, "clicks"))
        counted = ~np.isnan(values)
        return values * clicks / clicks[counted].mean() if is_corrected(name) and counted.any() else values

    def _list_values(
        self, metric: str, ranking: Ranking, clicks: np.ndarray, auxiliary: Arrays
    ) -> np.ndarray:
        """Returns a ranking metric's value for each list. A corrected one is of the weighted `clicks`."""
        name, cutoff = split_metric(metric)
        if name == AGREEMENT:
            return agreement(ranking, auxiliary.get(TEACHER_SCORE))
        if is_corrected(metric):
            return click_metric(RANKING_METRICS[name], cutoff, ranking, clicks)
        values = RANKING_METRICS[name].compute(ranking, cutoff)
        values = np.where(ranking.sums(clicks) > 0, values, np.nan)  # The floor has a gain, but no order.
        return np.nan_to_num(values) if self._counts_every_list else values

    def _keep(self, **arrays: np.ndarray) -> None:
        for key, values in arrays.items():
            self._chunks[key].append(values)


def reported(names: Sequence[str], examination: Examination | None) -> list[str]:
    """Returns the metrics to report. A model that knows a position bias has each plain, and corrected too."""
    return both_ways(names) if examination else list(names)


def is_graded(metric: str) -> bool:
    """Whether a metric, such as "ndcg@10", also counts labels between 0 and 1."""
    name, _ = split_metric(metric)
    return name in RANKING_METRICS and RANKING_METRICS[name].is_graded


def _ranking_value(name: str, arrays: Arrays) -> float:
    """Returns a ranking metric of the whole data set: the mean over its lists, by clicks if corrected.

    AUC is the exception: it compares all the documents, of whichever list.
    """
    if name == "auc":
        return roc_area(arrays["outputs"], arrays["relevant"])
    counted = ~np.isnan(arrays[name])
    weights = arrays["clicks"][counted] if is_corrected(name) else np.ones(counted.sum())
    # Sorted, so that no order changes the sums.
    return (
        float(np.sort(arrays[name][counted] * weights).sum() / np.sort(weights).sum())
        if counted.any()
        else np.nan
    )


def finite(outputs: Any) -> np.ndarray:
    """Returns a model's outputs as an array, or raises an error if any is NaN or infinite."""
    values = np.asarray(outputs)
    if not np.isfinite(values).all():
        raise DetextError("The model gave a score that is not finite. Check the data for huge values.")
    return values
