"""The parts of a score beside the network, as plain arrays: a linear model, and boosted trees.

Both read the same F features of a document: its signals, its scaled numbers, and its task.
"""

from typing import NamedTuple

import numpy as np

from detext.spec.weights import Weights

MAX_DEPTH = 8  # No leaf is further from its root.
MISSING = -1e6  # What trees see in place of a missing number: it is below every scaled one.
NETWORK, LINEAR, TREES = "network", "linear", "trees"  # The names of the parts.
_PREFIX = "blend/"


class Blend(NamedTuple):
    """A document goes from a node to `children`[node], or to the node after that if its feature is higher.

    A leaf is its own child, and has an infinite threshold. The names of the fields are stored.
    """

    network: np.ndarray  # [1]: what the network's score is multiplied by.
    linear: np.ndarray  # [F]
    roots: np.ndarray  # [trees] int32
    features: np.ndarray  # [nodes] int32
    thresholds: np.ndarray  # [nodes]
    children: np.ndarray  # [nodes] int32
    values: np.ndarray  # [nodes]: what a leaf adds to the score.

    @classmethod
    def of_network(cls, features: int) -> "Blend":
        """Returns the blend whose score is the network's alone."""
        whole, real = np.zeros(0, np.int32), np.zeros(0, np.float32)
        return cls(np.ones(1, np.float32), np.zeros(features, np.float32), whole, whole, real, whole, real)

    @classmethod
    def within(cls, weights: Weights) -> "Blend | None":
        """Returns the blend among a model's weights; None for those of a network alone."""
        return cls(*(weights[_PREFIX + name] for name in cls._fields)) if has_blend(weights) else None

    def named(self) -> Weights:
        return {_PREFIX + name: values for name, values in self._asdict().items()}


def has_blend(weights: Weights) -> bool:
    return f"{_PREFIX}network" in weights


def without_blend(weights: Weights) -> Weights:
    return {name: values for name, values in weights.items() if not name.startswith(_PREFIX)}
