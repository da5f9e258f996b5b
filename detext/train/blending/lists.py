"""Lists in memory, as a matrix of features. In the shapes, L lists have N documents with F features."""

import dataclasses
import functools

import numpy as np

from detext.args.groups import RANKING
from detext.args.metric_names import named
from detext.objectives.clicks import Examination
from detext.objectives.metrics import MetricAccumulator, ScoredBatch
from detext.spec.grades import above


@dataclasses.dataclass(frozen=True)
class Lists:
    """Lists that each have a relevant document and another, and no padding."""

    features: np.ndarray  # [N, F]
    labels: np.ndarray  # [N]
    auxiliary: dict[str, np.ndarray]  # [N] each: positions or propensities.
    sizes: np.ndarray  # [L]
    weights: np.ndarray  # [L]
    examination: Examination | None
    floor: float = 0.0  # Only labels above it are relevant.

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The list of each document, [N]."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def targets(self) -> np.ndarray:
        """The labels that a fit reads, [N], with 0 for an irrelevant document."""
        return above(self.labels, self.floor)

    @functools.cached_property
    def bias(self) -> np.ndarray:
        """The log of the chance that each document was examined, [N]. A fit adds it to the score."""
        weights = self.examination.weights(self.auxiliary) if self.examination else None
        return np.zeros(len(self.labels)) if weights is None else -np.log(weights)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Returns for each document the sum of `values` over its list, [N]."""
        return np.bincount(self.owners, values)[self.owners]

    def take(self, is_kept: np.ndarray) -> "Lists":
        """Returns the lists for which `is_kept` [L] holds."""
        docs = is_kept[self.owners]
        auxiliary = {role: values[docs] for role, values in self.auxiliary.items()}
        kept = self.features[docs], self.labels[docs], auxiliary, self.sizes[is_kept], self.weights[is_kept]
        return Lists(*kept, self.examination, self.floor)

    def measure(self, scores: np.ndarray, metric: str) -> np.ndarray:
        """Returns a value for each list that the metric counts. Their mean is the metric.

        It is corrected if these lists have positions, which dev may lack where the training data has them.
        """
        metric = named(
            metric, bool(self.examination and self.examination.weights(self.auxiliary) is not None)
        )
        accumulator = MetricAccumulator(RANKING, [metric], self.examination, floor=self.floor)
        accumulator.add(ScoredBatch(scores[:, None], self.labels, self.owners, self.auxiliary))
        values = accumulator.contributions(metric)
        return np.asarray(values[~np.isnan(values)])

    def spread(self, scores: np.ndarray) -> float:
        """Returns the standard deviation of the scores within a list."""
        return float(np.std(scores - self.sums(scores) / self.sizes[self.owners]))
