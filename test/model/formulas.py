"""Compares a layer with a plain formula."""

import numpy as np
import tensorflow as tf

from detext.model import weights
from detext.pipeline.batch import Packed


def packed(rows, dtype=tf.int32):
    return Packed.of(tf.ragged.constant(rows, dtype, ragged_rank=1))


def shaken(layer):
    """The layer's variables, moved off their initial values, among which are zeros and repeats."""
    rng = np.random.default_rng(1)
    variables = [part for parts in weights.variables_of(layer).values() for part in parts]
    for variable in variables:
        variable.assign_add(rng.normal(0, 0.3, variable.shape).astype(np.float32))
    return variables


def assert_same(ours, plain, variables):
    """The two functions give the same values, and the same gradient for each variable."""
    results = []
    for function in (ours, plain):
        with tf.GradientTape() as tape:
            values = function()
            total = tf.reduce_sum(values * np.random.default_rng(2).normal(size=values.shape))
        results.append([values, *tape.gradient(total, variables)])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(tf.convert_to_tensor(found), tf.convert_to_tensor(expected), 1e-4, 2e-5)
