"""Where the featurizer's ops run."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf


@contextlib.contextmanager
def on_the_cpu() -> Iterator[None]:
    """Keeps ops on the CPU. Strings cannot leave it, so a GPU would get every other op, and its copies."""
    with tf.device("/CPU:0"):
        yield
