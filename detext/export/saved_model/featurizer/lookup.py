"""The featurizer's tables. They are variables, which are saved much faster than constants or hash tables."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

_LAST_KEY = 2**63 - 1


class Array(tf.Module):
    """An array of 4-byte or 8-byte numbers, held as int32, which stays on the CPU wherever it is loaded."""

    def __init__(self, values: np.ndarray) -> None:
        super().__init__()
        self._dtype, words = tf.as_dtype(values.dtype), np.ascontiguousarray(values).view(np.int32)
        with tf.device("/CPU:0"):
            shape = (*values.shape, 2) if values.itemsize == 8 else values.shape
            self._words = tf.Variable(words.reshape(shape), trainable=False)

    def __call__(self) -> tf.Tensor:
        return tf.bitcast(self._words, self._dtype)


class Lookup(tf.Module):
    """Maps int64 keys, or strings by their 63-bit hashes, to `values`, and any other key to `default`."""

    def __init__(self, keys: Sequence[str] | np.ndarray, values: np.ndarray, default: int) -> None:
        super().__init__()
        numbers = keys if isinstance(keys, np.ndarray) else _hashed(tf.constant(keys, tf.string)).numpy()
        order, self._absent = numbers.argsort(), len(numbers)
        self._keys = Array(np.append(numbers[order], _LAST_KEY))
        self._values = Array(np.append(values[order], values.dtype.type(default)))

    @classmethod
    def numbering(cls, keys: Sequence[str] | np.ndarray, start: int = 0) -> "Lookup":
        """Returns the table that numbers the keys from `start`, and gives any other key `start` - 1."""
        return cls(keys, np.arange(start, start + len(keys), dtype=np.int32), start - 1)

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        """Looks a vector of keys up."""
        known, keys = self._keys(), _hashed(keys) if keys.dtype == tf.string else keys
        places = lower_bounds(known, keys)
        return tf.gather(self._values(), tf.where(tf.gather(known, places) == keys, places, self._absent))


def lower_bounds(ascending: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Returns tf.searchsorted of two vectors, in a third of its ops."""
    rows = tf.expand_dims(ascending, 0), tf.expand_dims(values, 0)
    return tf.squeeze(tf.raw_ops.LowerBound(sorted_inputs=rows[0], values=rows[1]), 0)


def _hashed(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, _LAST_KEY)
