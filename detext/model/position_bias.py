"""How often each position is examined, learned from clicks beside the model."""

from typing import Any

import numpy as np
import tensorflow as tf

from detext.model.layers import Layer, weight


class PositionBias(Layer):
    """A power of the rank, which rare positions share, times a factor of each position's own."""

    def __init__(self, positions: list[int]) -> None:
        super().__init__()
        self._first, last = positions
        self._log_ranks = np.log(np.arange(1, last - self._first + 2, dtype=np.float32))
        self.slope = weight(np.zeros(1))
        self.offsets = weight(np.zeros(len(self._log_ranks)))

    def named_weights(self) -> dict[str, Any]:
        return {"slope": self.slope, "offsets": self.offsets}

    def chances(self) -> tf.Tensor:
        """The chance at each position from 0, relative to the first that occurs."""
        logs = self.offsets.value - self.offsets.value[0] - self.slope.value * self._log_ranks
        return tf.exp(tf.pad(logs, [[self._first, 0]]))
