"""Dense and sparse features."""

from typing import Any

import numpy as np
import tensorflow as tf

from detext.args.groups import ScorerArgs
from detext.model.layers import Layer, Rng, Table, normal, weight
from detext.pipeline.batch import Sparse, Wide
from detext.spec.dense_scale import DenseScale

_FARTHEST = 1e4  # Deviations. No training value is this far out, and beyond it products could overflow.


class DenseFeatures(Layer):
    """Standardises, treats NaN as the mean and marks it, then rescales by a learned tanh."""

    def __init__(self, scale: DenseScale, rescale: bool) -> None:
        super().__init__()
        self._knees, self._means, self._deviations = (
            np.array(values, np.float32) for values in (scale.knees, scale.means, scale.deviations)
        )
        self._often_missing = np.array(scale.often_missing, np.int32)
        self.slope = weight(np.ones(len(scale.means))) if rescale else None
        self.shift = weight(np.zeros(len(scale.means))) if rescale else None
        self.width = len(scale.means) + len(scale.often_missing)

    def named_weights(self) -> dict[str, Any]:
        return {"slope": self.slope, "shift": self.shift}

    def call(self, wide: Wide) -> tf.Tensor:
        """→ [N, width]"""
        values, is_missing = wide.dense, tf.math.is_nan(wide.dense)
        if self._knees.any():
            values = tf.where(self._knees > 0, tf.asinh(tf.math.divide_no_nan(values, self._knees)), values)
        values = tf.clip_by_value((values - self._means) / self._deviations, -_FARTHEST, _FARTHEST)
        values = tf.where(is_missing, 0.0, values)
        if self.slope is not None and self.shift is not None:
            values = tf.tanh(values * self.slope.value + self.shift.value)
        return tf.concat([values, tf.cast(tf.gather(is_missing, self._often_missing, axis=1), tf.float32)], 1)


class SparseFeatures(Layer):
    """Each column gives the value-weighted sum, or mean, of its rows in a table of its own."""

    def __init__(self, tables: dict[str, Table], within: str = "sum", across: str = "sum") -> None:
        super().__init__()
        self.tables = list(tables.values())
        self._columns = tuple(tables)
        self._averages, self._concatenates = within == "mean", across == "concat"
        self.width = self.tables[0].width * (len(tables) if self._concatenates else 1)

    @classmethod
    def embedded(cls, sizes: dict[str, int], args: ScorerArgs, parts: int, rng: Rng) -> "SparseFeatures":
        width = args.sparse_embedding_size
        tables = {name: Table(normal(rng, (size, width), 0.01), parts) for name, size in sizes.items()}
        return cls(tables, args.sparse_embedding_same_ftr_combiner, args.sparse_embedding_cross_ftr_combiner)

    @classmethod
    def linear(cls, sizes: dict[str, int], outputs: int, parts: int) -> "SparseFeatures":
        """The shallow tower."""
        return cls(
            {name: Table(np.zeros((size, outputs), np.float32), parts) for name, size in sizes.items()}
        )

    def named_weights(self) -> dict[str, Any]:
        return {"tables": self.tables}

    def call(self, wide: Wide) -> tf.Tensor:
        """→ [N, width]"""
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
