"""Tests whether one column alone gives the labels away."""

from collections import Counter
from typing import Any

import numpy as np

_FEWEST_OF_EACH = 10
_SURE = 0.99
_ROWS_FOR_EACH_VALUE = 10  # With fewer, a category could learn the labels by heart.


def gives_away(values: list[Any], labels: list[Any], are_numbers: bool) -> bool:
    """Whether the values order 99% of the pairs of a lowest label and another, or of classes, rightly."""
    grades = np.array([_number(label) for label in labels])
    if np.isnan(grades).all():  # They are names, of grades or of classes.
        grades = (
            np.array([repr(label) for label in labels]) != Counter(map(repr, labels)).most_common(1)[0][0]
        )
    is_high = grades > np.nanmin(grades)
    if min(is_high.sum(), (~is_high).sum()) < _FEWEST_OF_EACH:
        return False
    if are_numbers:
        scores = np.nan_to_num([_number(value) for value in values], nan=-np.inf)
    else:
        distinct, groups = np.unique([repr(value) for value in values], return_inverse=True)
        if len(distinct) * _ROWS_FOR_EACH_VALUE > len(values):
            return False
        scores = (np.bincount(groups, is_high) / np.bincount(groups))[groups]
    lows = np.sort(scores[~is_high])
    beaten = sum(np.searchsorted(lows, scores[is_high], side).mean() for side in ("left", "right"))
    return bool(abs(beaten / len(lows) - 1) >= 2 * _SURE - 1)


def _number(value: Any) -> float:
    try:
        return float({"true": 1, "false": 0}.get(str(value).lower(), value))
    except (TypeError, ValueError, OverflowError):
        return np.nan
