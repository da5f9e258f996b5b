"""Static hash tables, which the export carries in its graph."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf


def lookup_table(
    keys: Sequence[str | int] | np.ndarray, values: tf.Tensor, default: float, absent: str | int = " "
) -> tf.lookup.StaticHashTable:
    """Returns a static table from `keys` to `values`, which gives `default` for any other key.

    `absent` is a key of the same type that is never looked up. TensorFlow has no empty table.
    """
    if not len(keys):
        keys, values = [absent], tf.constant([default], values.dtype)
    stored = tf.constant(keys, tf.string if isinstance(absent, str) else tf.int64)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(stored, values), default)
