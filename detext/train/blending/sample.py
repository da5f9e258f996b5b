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
_VALUES_AT_ONCE = 2_000_000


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

    def thinned(self, documents: int) -> "Sample":
        """Returns evenly spaced lists, with about so many documents at most."""
        step = -(-len(self.labels) // documents)
        return self if step == 1 else self.take(np.arange(len(self.sizes)) % step == 0)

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

    @functools.cached_property
    def ordered_lists(self) -> np.ndarray:
        """The indices of the lists that have a weight and two different labels. Others teach nothing."""
        labels = self.lists.document_rows.with_values(self.lists.of_pairs[self.schema.label])
        labels = labels.where(labels.values != PADDING)
        is_other = labels.values != labels.values[labels.splits[labels.rows]]
        return np.flatnonzero((np.bincount(labels.rows, is_other, len(labels)) > 0) & (self.weights > 0))

    def draw(self, columns: np.ndarray, seed: int, most_documents: int = MOST_DOCUMENTS) -> "Drawn":
        """Returns as many of the `ordered_lists` as fit a sample with these features, in their order.

        Their documents are shuffled, since LightGBM leaves equal scores in their order, which in a file
        often follows the labels.
        """
        rng, labels = np.random.default_rng(seed), self.lists.of_pairs[self.schema.label]
        lists = rng.permutation(self.ordered_lists)
        ends = np.minimum(self.lists.sizes[lists], _LONGEST_LIST).cumsum()
        lists = np.sort(
            lists[: max(1, ends.searchsorted(min(most_documents, capacity(len(columns))), "right"))]
        )
        pairs = self.lists.pairs_of(lists)
        pairs = pairs.where(labels[pairs.values] != PADDING)
        pairs = pairs.with_values(pairs.values[np.argsort(pairs.rows + rng.random(len(pairs.values)) / 2)])
        return Drawn(self, lists, _shortened(pairs, labels), columns)


@dataclasses.dataclass(frozen=True)
class Drawn:
    """Some of a data set's lists, documents and features, by their indices there."""

    data: TreeData
    lists: np.ndarray  # [L]
    pairs: Packed  # [N], in L sequences.
    columns: np.ndarray  # [F]

    def batches(self, size: int) -> Iterator[Lists]:
        """Yields the lists, `size` at a time."""
        for rows in np.split(np.arange(len(self.lists)), range(size, len(self.lists), size)):
            yield self.data.lists.take(self.lists[rows], self.pairs.take(rows))

    @functools.cached_property
    def sample(self) -> Sample:
        data, pairs = self.data, self.pairs.values
        features, end = np.empty((len(pairs), len(self.columns)), np.float32), 0
        for batch in self.batches(1 + _VALUES_AT_ONCE * len(self.lists) // (len(pairs) * data.width)):
            start, end = end, end + batch.size
            features[start:end] = data.features(batch).take(self.columns, 1)
        labels, weights = data.lists.of_pairs[data.schema.label][pairs], data.weights[self.lists]
        auxiliary = {role: values[pairs] for role, values in data.lists.auxiliary(data.schema).items()}
        return Sample(features, labels, auxiliary, self.pairs.lengths, weights, data.examination, data.floor)


def capacity(features: int) -> int:
    """Returns the most documents in a sample with so many features."""
    return min(MOST_DOCUMENTS, _MOST_VALUES // features)


def _shortened(pairs: Packed, labels: np.ndarray) -> Packed:
    """Returns the lists with only the highest and lowest labelled documents of a very long one."""
    is_kept = np.ones(len(pairs.values), bool)
    for row in np.flatnonzero(pairs.lengths > _LONGEST_LIST):
        start, end = pairs.splits[row : row + 2]
        ranked = start + np.argsort(labels[pairs.values[start:end]], kind="stable")
        is_kept[ranked[_LONGEST_LIST // 2 : -_LONGEST_LIST // 2]] = False
    return pairs.where(is_kept)
