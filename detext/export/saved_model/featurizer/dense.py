"""Applies a `DenseScale` in the graph. It works in float64, since only a centred feature fits in float32.

In the shapes, N documents have F dense features.
"""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from detext.spec.dense_scale import FARTHEST, LARGEST, DenseScale, RankScale, StandardScale


def dense_scaler(scale: DenseScale | None) -> Callable[[tf.Tensor], tf.Tensor]:
    """Returns the function from raw to scaled features, both float64 [N, F]. NaN stays NaN."""
    if isinstance(scale, RankScale):
        return functools.partial(
            _ranked, _padded(scale.knots), _padded(scale.levels), np.array(scale.spreads)
        )
    return functools.partial(_standardized, scale) if scale else tf.identity


def _standardized(scale: StandardScale, values: tf.Tensor) -> tf.Tensor:
    rounded = np.array([scale.knees, scale.means, scale.deviations], np.float32)
    knees, means, deviations = rounded.astype(float)
    if knees.any():
        values = tf.where(knees > 0, tf.asinh(tf.math.divide_no_nan(values, knees)), values)
    scaled = tf.clip_by_value((values - means) / deviations, -FARTHEST, FARTHEST)
    return tf.where(tf.math.is_nan(values), values, scaled)


def _ranked(knots: np.ndarray, levels: np.ndarray, spreads: np.ndarray, raw: tf.Tensor) -> tf.Tensor:
    """Interpolates each feature between its `knots` and `levels`, both [F, K], and goes on beyond them."""
    is_missing = tf.math.is_nan(raw)
    values = tf.where(is_missing, knots[:, 0], tf.clip_by_value(raw, -LARGEST, LARGEST))
    inside = tf.clip_by_value(values, knots[:, 0], knots[:, -1])
    all_knots = tf.constant(knots)
    after = tf.maximum(tf.transpose(tf.searchsorted(all_knots, tf.transpose(inside))), 1)
    after += np.arange(0, knots.size, knots.shape[1], dtype=np.int32)  # As an index into the flat table.
    (left, right), (low, high) = (
        (tf.gather(flat, after - 1), tf.gather(flat, after))
        for flat in (tf.reshape(all_knots, [-1]), tf.constant(levels.ravel()))
    )
    between = low + (high - low) * tf.math.divide_no_nan(inside - left, right - left)
    distance = tf.minimum(tf.math.divide_no_nan(tf.abs(values - inside), spreads), LARGEST)
    beyond = tf.sign(values - inside) * tf.math.log1p(tf.math.log1p(distance))
    return tf.where(is_missing, raw, between + beyond)


def _padded(rows: list[list[float]]) -> np.ndarray:
    """Returns the rows as a matrix of two or more columns, with each row's last value repeated."""
    width = max(2, *map(len, rows))
    return np.array([row + row[-1:] * (width - len(row)) for row in rows])
