"""Which grades of a data set are relevant. A scale from 1 to 5 has no 0, and its 1 means "irrelevant"."""

from collections.abc import Sequence

import numpy as np


def floor_of(grades: Sequence[float], trained: Sequence[float] = ()) -> float:
    """Returns the grade that a relevant document must exceed: 0, or the lowest if all are 1 or more.

    `grades` are a data set's lowest and highest label, and `trained` those of the model's training data.
    Labels within the latter are on that scale, even if they happen to lack its lowest grade.
    """
    if not grades:
        return 0.0
    is_within = trained and trained[0] <= grades[0] and grades[1] <= trained[1]
    lowest, highest = trained if is_within else grades
    return lowest if 1 <= lowest < highest else 0.0  # With a single grade, the data lists only positives.


def describe_floor(floor: float) -> str:
    return f"No label is 0, so relevant means above the lowest grade, {floor:g}."


def widened(grades: Sequence[float], labels: Sequence[float]) -> list[float]:
    """Returns the lowest and the highest of both; [] if both are empty."""
    return [min(known), max(known)] if (known := [*grades, *labels]) else []


def above(labels: np.ndarray, floor: float) -> np.ndarray:
    """Returns how far each label lies above the floor, [N]."""
    return np.maximum(labels - floor, 0)
