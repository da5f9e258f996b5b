"""The ways in which transformers tell a token's position.

In the shapes, there are T tokens, and D is the width of a token's vector.
"""

import numpy as np
import tensorflow as tf

from detext.model.encoders.attention import HIDDEN
from detext.model.layers import Table
from detext.pipeline.batch import Packed
from detext.spec.transformer import RELATIVE_BUCKETS, TransformerSpec

FURTHEST = 128  # Longer distances share its bucket.


def position_rows(texts: Packed, padding_id: int | None) -> tf.Tensor:
    """Returns each token's row in the position table, [T]."""
    if padding_id is None:
        return texts.positions
    # A text has the padding token only where somebody typed it.
    counts = tf.cast(texts.values != padding_id, tf.int32)
    before = tf.cumsum(counts, exclusive=True)
    within = before - tf.gather(before, tf.gather(texts.splits, texts.rows))
    return (within + 1) * counts + padding_id


class Rotation:
    """Rotary positions: it turns pairs of a head's numbers by angles that grow with the token's position."""

    def __init__(self, positions: tf.Tensor, base: float, spec: TransformerSpec) -> None:
        half = spec.width // spec.heads // 2
        self._shape = [-1, spec.heads, 2, half]
        frequencies = 1 / np.float32(base) ** (np.arange(half, dtype=np.float32) / half)
        angles = tf.reshape(tf.cast(positions, tf.float32), [-1, 1, 1, 1]) * frequencies
        self._cosines, self._sines = tf.cos(angles), tf.sin(angles) * [[-1.0], [1.0]]

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        """Turns queries or keys, [T, D]."""
        halves = tf.reshape(values, self._shape)
        cosines, sines = (tf.cast(one, values.dtype) for one in (self._cosines, self._sines))
        return tf.reshape(halves * cosines + tf.reverse(halves, [2]) * sines, [-1, values.shape[1]])


def window_bias(window: int, distances: tf.Tensor) -> tf.Tensor:
    """Returns the attention bias that hides the tokens beyond `window`, in the shape of `distances`."""
    return tf.where(tf.abs(distances) <= window, 0.0, HIDDEN)


def relative_bias(table: Table, distances: tf.Tensor) -> tf.Tensor:
    """Returns each head's learned attention bias, [heads, L, L], for the `distances` [L, L] to the keys."""
    places = tf.clip_by_value(distances, -FURTHEST, FURTHEST) + FURTHEST
    return tf.gather(tf.transpose(table(tf.constant(relative_buckets(), tf.int32))), places, axis=1)


def relative_buckets() -> np.ndarray:
    """Returns the bucket of each distance from −FURTHEST to FURTHEST.

    Each direction has half of the buckets. Half of those hold one distance each, and the rest grow.
    """
    signed, exact = np.arange(-FURTHEST, FURTHEST + 1), RELATIVE_BUCKETS // 4
    size = np.abs(signed)
    grown = exact + exact * np.log2(np.maximum(size / exact, 1)) / np.log2(FURTHEST / exact)
    return np.minimum(size, np.minimum(grown, 2 * exact - 1)).astype(np.int32) + 2 * exact * (signed > 0)
