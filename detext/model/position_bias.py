"""Position bias: the chance that each position is examined, learned from clicks along with the model."""

from typing import Any

import numpy as np
import tensorflow as tf

from detext.model.layers import Layer, weight


class PositionBias(Layer):
    """A learned curve of the chance of being examined: rank^−slope × exp(offsetᵣ − offset₁) at rank r.

    Rank 1 is the first position in the log. All positions share the power law, which covers the rare ones,
    and each has an offset of its own.
    """

    def __init__(self, positions: list[int]) -> None:
        """Takes the first and the last position in the click log."""
        super().__init__()
        self._first, last = positions
        self._log_ranks = np.log(np.arange(1, last - self._first + 2, dtype=np.float32))
        self.slope = weight(np.zeros(1))
        self.offsets = weight(np.zeros(len(self._log_ranks)))

    def named_weights(self) -> dict[str, Any]:
        return {"slope": self.slope, "offsets": self.offsets}

    def chances(self) -> tf.Tensor:
        """Returns the chance of being examined at each position from 0, relative to the log's first."""
        logs = self.offsets.value - self.offsets.value[0] - self.slope.value * self._log_ranks
        return tf.exp(tf.pad(logs, [[self._first, 0]]))
