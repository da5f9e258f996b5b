"""A sample of lists in memory, as a matrix of features.

In the shapes, L lists have N documents with F features.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np

from detext.args.groups import RANKING
from detext.args.metric_names import named
from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.objectives.clicks import Examination
from detext.objectives.metrics import MetricAccumulator, ScoredBatch
from detext.spec.grades import above
from detext.spec.schema import PADDING, Schema

MOST_DOCUMENTS, _MOST_VALUES = 1_000_000, 80_000_000  # Of a sample.
_LONGEST_LIST = 5000  # LightGBM takes up to 10,000 documents in a list.
_VALUES_AT_ONCE = 4_000_000


@dataclasses.dataclass(frozen=True)
class Sample:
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

    def take(self, is_kept: np.ndarray) -> "Sample":
        """Returns the lists for which `is_kept` [L] holds."""
        docs = is_kept[self.owners]
        auxiliary = {role: values[docs] for role, values in self.auxiliary.items()}
        kept = self.features[docs], self.labels[docs], auxiliary, self.sizes[is_kept], self.weights[is_kept]
        return Sample(*kept, self.examination, self.floor)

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


@dataclasses.dataclass(frozen=True)
class TreeData:
    """What samples are drawn from. Its features are computed in batches, and only some are kept."""

    lists: Lists
    schema: Schema
    features: Callable[[Lists], np.ndarray]  # Returns the `blend_features` of some of the lists.
    weights: np.ndarray  # [L]: each list's weight in the loss. As in the metrics, a dev list's is 1.
    examination: Examination | None = None
    floor: float = 0.0

    @functools.cached_property
    def width(self) -> int:
        """The number of features, F."""
        return int(self.features(self.lists.take(np.zeros(1, int))).shape[1])

    def draw(self, width: int, seed: int, most_documents: int = MOST_DOCUMENTS) -> Packed:
        """Returns the indices of the documents of as many lists as fit a sample with `width` features.

        The lists are those whose labels differ, in their order. Their documents are shuffled, since LightGBM
        leaves equal scores in their order, which in a file often follows the labels.
        """
        rng, labels = np.random.default_rng(seed), self.lists.of_pairs[self.schema.label]
        lists = rng.permutation(np.flatnonzero(self.weights > 0))
        lists = lists[_has_order(self.lists.document_rows.with_values(labels))[lists]]
        ends = np.minimum(self.lists.sizes[lists], _LONGEST_LIST).cumsum()
        count = max(1, int(ends.searchsorted(min(most_documents, _MOST_VALUES // width), "right")))
        pairs = self.lists.pairs_of(np.sort(lists[:count]))
        pairs = pairs.where(labels[pairs.values] != PADDING)
        pairs = pairs.with_values(pairs.values[np.argsort(pairs.rows + rng.random(len(pairs.values)) / 2)])
        return _shortened(pairs, labels)

    def batches(self, pairs: Packed, size: int) -> Iterator[Lists]:
        """Yields the lists that were drawn, `size` at a time."""
        for start in range(0, len(pairs), size):
            part = pairs.take(np.arange(start, min(start + size, len(pairs))))
            yield self.lists.take(self.lists_of(part), part)

    def lists_of(self, pairs: Packed) -> np.ndarray:
        """Returns the indices of the lists that were drawn, [L]."""
        return self.lists.document_rows.splits.searchsorted(pairs.values[pairs.splits[:-1]], "right") - 1

    def sample(self, pairs: Packed, columns: np.ndarray) -> Sample:
        """Returns the lists that were drawn, with the features in `columns`."""
        features, end = np.empty((len(pairs.values), len(columns)), np.float32), 0
        for batch in self.batches(pairs, 1 + _VALUES_AT_ONCE * len(pairs) // (len(features) * self.width)):
            start, end = end, end + batch.size
            features[start:end] = self.features(batch).take(columns, 1)
        labels = self.lists.of_pairs[self.schema.label][pairs.values]
        auxiliary = {role: values[pairs.values] for role, values in self.lists.auxiliary(self.schema).items()}
        weights = self.weights[self.lists_of(pairs)]
        return Sample(features, labels, auxiliary, pairs.lengths, weights, self.examination, self.floor)


def _has_order(labels: Packed) -> np.ndarray:
    """Returns whether each list has two different labels, [L]."""
    labels = labels.where(labels.values != PADDING)
    is_other = labels.values != labels.values[labels.splits[labels.rows]]
    return np.bincount(labels.rows, is_other, len(labels)) > 0


def _shortened(pairs: Packed, labels: np.ndarray) -> Packed:
    """Returns the lists with only the highest and lowest labelled documents of a very long one."""
    is_kept = np.ones(len(pairs.values), bool)
    for row in np.flatnonzero(pairs.lengths > _LONGEST_LIST):
        start, end = pairs.splits[row : row + 2]
        ranked = start + np.argsort(labels[pairs.values[start:end]], kind="stable")
        is_kept[ranked[_LONGEST_LIST // 2 : -_LONGEST_LIST // 2]] = False
    return pairs.where(is_kept)
