"""Small layers that the rest is built from.

Layers get their sizes and a seeded generator when they are made, so every process builds the same
weights and no global random state is touched.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

Rng = np.random.Generator

EMBEDDING_DEVIATION = 0.1  # The standard deviation of the initial word and id embeddings.


class Dropout:
    """Stateless dropout. Keras's own draws the same mask on every replica, and cannot be resumed."""

    def __init__(self, seed: tf.Tensor | None = None) -> None:
        """Takes the seed of the masks, int64 [2]. None turns dropout off, for inference."""
        self._seed = seed
        self._uses = 0

    @property
    def is_training(self) -> bool:
        return self._seed is not None

    def __call__(self, values: tf.Tensor, rate: float) -> tf.Tensor:
        if self._seed is None or not rate:
            return values
        self._uses += 1
        noise = tf.random.stateless_uniform(
            tf.shape(values), self._seed + np.array([self._uses << 32, 0]), alg="philox"
        )
        return values * tf.cast(noise >= rate, values.dtype) / (1 - rate)


class Layer(keras.layers.Layer):
    """A Keras layer that is built on construction, and that names its weights itself."""

    def __init__(self) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.built = True

    def named_weights(self) -> dict[str, Any]:
        """Maps a stored name to each weight, sublayer or list of them; None stands for an absent one.

        The names and their order are part of the stored format. Only what is named is trained and saved.
        """
        raise NotImplementedError


def weight(value: np.ndarray) -> keras.Variable:
    """Returns a trainable float32 variable with this initial value."""
    return keras.Variable(value.astype(np.float32, copy=False))


def glorot(rng: Rng, inputs: int, outputs: int) -> np.ndarray:
    """Returns a Glorot-uniform kernel [inputs, outputs], drawn within ±√(6 / (inputs + outputs))."""
    return (rng.random((inputs, outputs), np.float32) * 2 - 1) * np.sqrt(
        6 / (inputs + outputs), dtype=np.float32
    )


def normal(rng: Rng, shape: tuple[int, ...], deviation: float) -> np.ndarray:
    return rng.standard_normal(shape, np.float32) * np.float32(deviation)


class Dense(Layer):
    """A linear layer x·kernel + bias: [n, inputs] → [n, outputs]. The initial kernel sets the sizes."""

    def __init__(self, kernel: np.ndarray, has_bias: bool = True) -> None:
        super().__init__()
        self.kernel = weight(kernel)
        self.bias: Any = weight(np.zeros(kernel.shape[1])) if has_bias else None

    def named_weights(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "bias": self.bias}

    def call(self, values: tf.Tensor, *, scale: float = 1.0, may_fuse: bool = False) -> tf.Tensor:
        """Returns (values·kernel + bias) × scale, in the dtype of `values`.

        `scale` is applied to the weights, which is cheaper than scaling the result.

        `may_fuse` lets TensorFlow fuse a float32 product with the operations that follow it.
        oneDNN takes milliseconds to compile a fused product for each new n, and packed batches keep
        changing n. That pays only before a costly activation, or in bfloat16, which it compiles anyway.
        """
        weights = [one.value for one in (self.kernel, self.bias) if one is not None]
        kernel, *bias = (tf.cast(one if scale == 1 else one * scale, values.dtype) for one in weights)
        product = tf.matmul(values, kernel)
        if values.dtype == tf.float32 and not may_fuse:
            product = tf.ensure_shape(product, product.shape)  # Free, and nothing fuses across it.
        return tf.nn.bias_add(product, *bias) if bias else product


class Table(Layer):
    """An embedding table. Its gradient holds only the rows that were looked up.

    It keeps plain TensorFlow variables, because Keras's cannot be spread over parameter servers.
    """

    SMALLEST_PART_BYTES = 1 << 20

    def __init__(self, rows: np.ndarray, parts: int = 1, trainable: bool = True) -> None:
        super().__init__()
        parts = max(1, min(parts, rows.size * 4 // self.SMALLEST_PART_BYTES, len(rows)))
        self.parts = [tf.Variable(part, trainable, dtype=tf.float32) for part in np.array_split(rows, parts)]
        self.width = rows.shape[1]

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """Returns the row of each of T ids: [T] → [T, width]."""
        return tf.gather(*self.distinct_rows(ids))

    def distinct_rows(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the rows of the distinct ids, [distinct, width], and each id's index among them."""
        distinct, places = tf.unique(ids)
        return tf.nn.embedding_lookup(list(self.parts), distinct), places


def rearranged(values: tf.Tensor, sources: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """Returns values[sources], with a gradient that is one gather instead of a slow scatter.

    Row i must land at `places[i]` of the result, and no gradient may reach any other copy of it.
    """

    @tf.custom_gradient
    def rearrange(values: tf.Tensor) -> tuple[tf.Tensor, Any]:
        return tf.gather(values, sources), lambda upstream: tf.gather(upstream, places)

    return rearrange(values)


def unit_length(vectors: tf.Tensor) -> tf.Tensor:
    """Scales vectors to a Euclidean length of 1 along the last axis. A zero vector stays zero."""
    return tf.math.l2_normalize(vectors, -1, epsilon=1e-8)
