"""The layers for dense and sparse features. In the shapes, N is the number of documents in a batch."""

from typing import Any

import numpy as np
import tensorflow as tf

from detext.args.groups import ScorerArgs
from detext.model.layers import Layer, Rng, Table, normal, weight
from detext.pipeline.batch import Sparse, Wide
from detext.spec.dense_scale import DenseScale, RankScale


class DenseFeatures(Layer):
    """The layer that takes the scaled dense features, and treats NaN as their mean.

    With `rescale`, it applies a learned tanh(slope·x + shift). Each feature that had missing values in
    training adds a column that marks them. Each that had outlying ones adds two, for those below and above
    the rest: a stand-in such as 999999999 says nothing about the size of the true value.
    """

    def __init__(self, scale: DenseScale, rescale: bool) -> None:
        super().__init__()
        self._often_missing = np.array(scale.often_missing, np.int32)
        ranges = scale.usual_ranges() if isinstance(scale, RankScale) else {}
        self._outlying = np.array(list(ranges), np.int32)
        self._lowest, self._highest = np.array(list(ranges.values()), np.float32).reshape(-1, 2).T
        self.slope = weight(np.ones(scale.features)) if rescale else None
        self.shift = weight(np.zeros(scale.features)) if rescale else None
        self.width = scale.features + len(scale.often_missing) + 2 * len(ranges)

    def named_weights(self) -> dict[str, Any]:
        return {"slope": self.slope, "shift": self.shift}

    def call(self, wide: Wide) -> tf.Tensor:
        """Returns the features, and then the marks of missing and of outlying values, [N, width]."""
        is_missing = tf.math.is_nan(wide.dense)
        values = tf.where(is_missing, 0.0, wide.dense)
        marks = [tf.cast(tf.gather(is_missing, self._often_missing, axis=1), tf.float32)]
        if self._outlying.size:
            outlying = tf.gather(values, self._outlying, axis=1)
            marks += [tf.nn.relu(self._lowest - outlying), tf.nn.relu(outlying - self._highest)]
        if self.slope is not None and self.shift is not None:
            values = tf.tanh(values * self.slope.value + self.shift.value)
        return tf.concat([values, *marks], 1)


class SparseFeatures(Layer):
    """The layer that embeds sparse features, with one table for each column.

    A column gives the value-weighted sum or mean (`within`) of its features' rows. The columns are then
    summed or concatenated (`across`).
    """

    def __init__(self, tables: dict[str, Table], within: str = "sum", across: str = "sum") -> None:
        super().__init__()
        self.tables = list(tables.values())
        self._columns = tuple(tables)
        self._averages, self._concatenates = within == "mean", across == "concat"
        self.width = self.tables[0].width * (len(tables) if self._concatenates else 1)

    @classmethod
    def embedded(cls, sizes: dict[str, int], args: ScorerArgs, parts: int, rng: Rng) -> "SparseFeatures":
        """Returns the layer whose embeddings feed the head. `sizes` is each column's number of features."""
        width = args.sparse_embedding_size
        tables = {name: Table(normal(rng, (size, width), 0.01), parts) for name, size in sizes.items()}
        return cls(tables, args.sparse_embedding_same_ftr_combiner, args.sparse_embedding_cross_ftr_combiner)

    @classmethod
    def linear(cls, sizes: dict[str, int], outputs: int, parts: int) -> "SparseFeatures":
        """Returns the shallow tower: a linear model, starting at zero, whose output adds to the score."""
        return cls(
            {name: Table(np.zeros((size, outputs), np.float32), parts) for name, size in sizes.items()}
        )

    def named_weights(self) -> dict[str, Any]:
        return {"tables": self.tables}

    def call(self, wide: Wide) -> tf.Tensor:
        """Returns each document's combined embedding, [N, width]."""
        pairs = zip(self._columns, self.tables, strict=True)
        columns = [self._combine(wide.sparse[name], table, tf.size(wide.lists)) for name, table in pairs]
        return tf.concat(columns, 1) if self._concatenates else tf.add_n(columns)

    def _combine(self, entries: Sparse, table: Table, docs: tf.Tensor) -> tf.Tensor:
        values = tf.where(tf.math.is_nan(entries.values), 0.0, entries.values)
        if self._averages:
            values = tf.maximum(values, 0.0)
            totals = tf.math.unsorted_segment_sum(values, entries.docs, docs)
            values = tf.math.divide_no_nan(values, tf.gather(totals, entries.docs))
        return tf.math.unsorted_segment_sum(table(entries.features) * values[:, None], entries.docs, docs)
