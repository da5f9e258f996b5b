"""The dense layers, norms and activations of a transformer, with gradients that take few passes."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from detext.model.layers import Dense, Layer, Rng, normal, weight

INITIAL_DEVIATION = 0.02
ACTIVATIONS = {
    "gelu": tf.nn.gelu,
    "gelu_new": lambda values: tf.nn.gelu(values, approximate=True),
    "gelu_pytorch_tanh": lambda values: tf.nn.gelu(values, approximate=True),
    "relu": tf.nn.relu,
    "silu": lambda values: values * tf.sigmoid(values),
    "sigmoid": tf.sigmoid,
    "tanh": tf.tanh,
    "linear": tf.identity,
}


def dense(rng: Rng, inputs: int, outputs: int, has_bias: bool = True) -> Dense:
    return Dense(normal(rng, (inputs, outputs), INITIAL_DEVIATION), has_bias)


class LayerNorm(Layer):
    """Layer normalisation of each row of [T, D]: (x − mean) / √(variance + ε) × scale + bias."""

    def __init__(self, width: int, epsilon: float, has_bias: bool) -> None:
        super().__init__()
        self.scale = weight(np.ones(width))
        self.bias = weight(np.zeros(width)) if has_bias else None
        self._epsilon = epsilon

    def named_weights(self) -> dict[str, Any]:
        return {"scale": self.scale, "bias": self.bias}

    def call(self, values: tf.Tensor, *, is_training: bool) -> tf.Tensor:
        bias = None if self.bias is None else self.bias.value
        if is_training:
            scaled = _standardized(values, self._epsilon) * self.scale.value
            return scaled if bias is None else scaled + bias
        # In this form TensorFlow runs it as one kernel.
        mean, variance = tf.nn.moments(values, [1], keepdims=True)
        return tf.nn.batch_normalization(values, mean, variance, bias, self.scale.value, self._epsilon)


def _standardized(values: tf.Tensor, epsilon: float) -> tf.Tensor:
    """Returns each row at mean 0 and variance 1. Its gradient takes half the passes of the automatic one."""

    @tf.custom_gradient
    def standardize(values: tf.Tensor) -> tuple[tf.Tensor, Any]:
        centred = values - _row_means(values)
        factor = tf.math.rsqrt(_row_means(tf.square(centred)) + epsilon)
        result = centred * factor
        return result, lambda up: (up - _row_means(up) - result * _row_means(up * result)) * factor

    return standardize(values)


def _row_means(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, 1, keepdims=True)


@tf.custom_gradient
def gelu_in_training(values: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """Computes GELU, x·Φ(x), with a custom derivative Φ(x) + x·φ(x) that takes few passes."""
    scaled = values * math.sqrt(0.5)
    below = tf.math.erf(scaled) * 0.5 + 0.5
    slope = tf.exp(-0.5 * math.log(math.pi) - tf.square(scaled)) * scaled + below
    return values * below, lambda upstream: upstream * slope
