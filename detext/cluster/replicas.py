"""The one interface through which training sees a cluster."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

Arrays = dict[str, np.ndarray]


class TableRows(NamedTuple):
    """The gradient of some rows of a table. A row may come more than once."""

    rows: tf.Tensor  # [n] int32
    values: tf.Tensor  # [n, width] float32


class Parts(NamedTuple):
    """What a replica contributes to a step."""

    summed: dict[str, tf.Tensor]  # float32, added across replicas.
    joined: dict[str, TableRows]  # Concatenated across replicas.


class Replicas:
    """The copies of the model that compute a step. This base class is one device; subclasses distribute."""

    rank = 0  # This process's number among the trainers.
    trainers = 1  # The number of processes that feed batches.
    local = 1  # Replicas in this process.
    table_parts = 1  # How many servers a large table is spread over.

    @property
    def count(self) -> int:
        """The number of replicas whose gradients make one step."""
        return self.trainers * self.local

    def describe(self) -> str:
        """Returns the devices in words, for the log."""
        gpus = tf.config.list_logical_devices("GPU")
        return gpus[0].name if gpus else "the CPU"

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Returns the context in which the model's variables must be created."""
        return contextlib.nullcontext()

    def combine(self, compute: Callable[[Any, tf.Tensor], Parts], inputs: Sequence[Any]) -> Parts:
        """Runs `compute(input, replica number)` on each local replica, and merges all replicas' parts.

        It is called inside the step's graph.
        """
        return compute(inputs[0], tf.constant(0))

    def submit(self, step: Callable[..., tf.Tensor], *arguments: Any) -> list[np.ndarray]:
        """Starts a step, and returns the results of the steps that have ended since the last call."""
        return [step(*arguments).numpy()]

    def drain(self) -> list[np.ndarray]:
        """Waits for the steps that are still running, and returns their results."""
        return []

    def gather(self, arrays: Arrays) -> list[Arrays]:
        """Returns every trainer's `arrays`, in rank order. All trainers must call it."""
        return [arrays]
