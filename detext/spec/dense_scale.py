"""How dense features are brought to a common scale. `features.numbers` applies it."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

LARGEST = 1e300  # Values are clipped to this, so that their differences are finite.
# A standardised feature is clipped at this many deviations. No training value is this far out, and beyond it
# products could overflow.
FARTHEST = 1e4

# A feature's curve starts with this many knots, and each round halves the pieces that miss by too much.
_FIRST_KNOTS, _ROUNDS, _TOLERANCE = 17, 3, 0.03
# Outliers lie this many spreads outside the bulk. If they take only a few values, those are stand-ins.
_FENCE, _MOST_STAND_INS = 20, 4
_NORMAL_SCORES = np.linspace(-6, 6, 1201)
_NORMAL_SHARES = np.array([NormalDist().cdf(score) for score in _NORMAL_SCORES])


@dataclass
class StandardScale:
    """The scale (x − mean) / deviation, for each feature: that of --std_file, and of models in format 1.

    Where knee > 0, x first becomes asinh(x / knee).
    """

    knees: list[float]
    means: list[float]
    deviations: list[float]
    often_missing: list[int]  # Features that were missing in training; each gets an indicator.

    @property
    def features(self) -> int:
        return len(self.means)


@dataclass
class RankScale:
    """The scale that maps each feature to its rank in training, expressed as a normal score.

    So neither an outlier nor the feature's unit and shape can flatten it. Between two knots the map is a
    line. At a distance d beyond the last it goes on by log(1 + log(1 + d / spread)), and so keeps the order.
    """

    knots: list[list[float]]  # For each feature, ascending values.
    levels: list[list[float]]  # What each knot maps to. In training they have mean 0 and deviation 1.
    spreads: list[float]  # The width of the bulk of each feature's values.
    outlying: list[int]  # Features that had a stand-in, such as 999999999, far beyond their knots.
    often_missing: list[int]  # Features that were missing in training; each gets an indicator.

    @classmethod
    def fit(cls, sample: np.ndarray) -> "RankScale":
        """Fits the scale to `sample` [documents, features], which has NaN where a value is missing."""
        scale = cls([], [], [], [], np.flatnonzero(np.isnan(sample).any(0)).tolist())
        for number, feature in enumerate(sample.T):
            known = feature[~np.isnan(feature)].clip(-LARGEST, LARGEST)
            values, counts = np.unique(known if known.size else [0.0], return_counts=True)
            usual, spread = _without_stand_ins(values)
            knots, levels = _knots(values[usual], _normal_scores(counts[usual]))
            scale.knots.append(knots.tolist())
            scale.levels.append(levels.round(6).tolist())
            scale.spreads.append(spread)
            scale.outlying += [] if usual.all() else [number]
        return scale

    @property
    def features(self) -> int:
        return len(self.knots)

    def usual_ranges(self) -> dict[int, tuple[float, float]]:
        """Returns the lowest and highest level of each `outlying` feature. Its stand-ins lie outside them."""
        return {number: (self.levels[number][0], self.levels[number][-1]) for number in self.outlying}


DenseScale = StandardScale | RankScale


def _without_stand_ins(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns which of the distinct ascending `values` are no stand-ins, and the spread of their bulk."""
    margin = -(-(len(values) - 1) // 10)
    low, high = values[margin], values[-1 - margin]
    usual = np.ones(len(values), bool)
    if low >= high:
        return usual, float(np.diff(values).min()) if len(values) > 1 else 1.0
    for is_far in (values < low - _FENCE * (high - low), values > high + _FENCE * (high - low)):
        if is_far.sum() <= _MOST_STAND_INS:
            usual &= ~is_far
    return usual, float(high - low)


def _normal_scores(counts: np.ndarray) -> np.ndarray:
    """Returns the standardised normal score of the middle rank of each value, given how often each occurs."""
    scores = np.interp((counts.cumsum() - counts / 2) / counts.sum(), _NORMAL_SHARES, _NORMAL_SCORES)
    scores -= scores @ counts / counts.sum()
    return scores / (np.sqrt(scores**2 @ counts / counts.sum()) or 1.0)


def _knots(values: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a few of the points of a rising curve, such that the lines between them stay close to it.

    Evenly spaced knots alone would not do: a line across a wide gap flattens the values on both its sides.
    """
    is_knot = np.zeros(len(values), bool)
    is_knot[np.searchsorted(scores, np.linspace(scores[0], scores[-1], _FIRST_KNOTS))] = True
    for _ in range(_ROUNDS):
        misses = np.abs(np.interp(values, values[is_knot], scores[is_knot]) - scores)
        worst = np.maximum.reduceat(misses, np.flatnonzero(is_knot))[is_knot.cumsum() - 1]
        is_knot |= (misses == worst) & (misses > _TOLERANCE)
    return values[is_knot], scores[is_knot]
