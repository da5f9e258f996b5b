"""Tests whether a difference between two systems, measured on the same lists, is more than noise.

scipy.stats has both tests, and ours are checked against it. It takes several times as long.
"""

import math
from dataclasses import dataclass

import numpy as np

RESAMPLES = 10_000
MOST_RESAMPLED = 2_000  # With more lists, the normal approximation replaces resampling.
LEVEL = 0.05

_Z = 1.959964
_TIE = 1e-9
_BLOCKS = 10


@dataclass(frozen=True)
class Paired:
    """The result of a paired test: both means, their difference, and the lists won, tied and lost."""

    model: float
    baseline: float
    difference: float
    interval: tuple[float, float]  # The 95% confidence interval of the difference.
    p_value: float
    wins: int
    ties: int
    losses: int

    @property
    def verdict(self) -> str:
        """The model's standing: "better" or "worse" if p and the interval agree, else "within noise"."""
        low, high = self.interval
        if self.p_value >= LEVEL or low <= 0 <= high:
            return "within noise"
        return "better" if self.difference > 0 else "worse"


def paired(model: np.ndarray, baseline: np.ndarray, queries: np.ndarray | None = None) -> Paired:
    """Compares two systems, given each one's metric on every list: [L].

    The interval is a percentile bootstrap, and the p-value is from a two-sided sign-flip test. Lists with the
    same number in `queries` [L] are drawn and flipped together, since a repeat is no new evidence.
    """
    gains = np.where(np.abs(model - baseline) > _TIE, model - baseline, 0.0)
    counts = (int(np.sum(np.sign(gains) == sign)) for sign in (1, 0, -1))
    means = (float(values.mean()) for values in (model, baseline, gains))
    owners = np.arange(len(gains)) if queries is None else np.unique(queries, return_inverse=True)[1]
    sums, sizes = np.bincount(owners, gains), np.bincount(owners)
    return Paired(*means, _interval(sums, sizes), _p_value(sums), *counts)  # type: ignore[call-arg, arg-type]


def margin(values: np.ndarray) -> float:
    """Returns half the width of the mean's 95% interval, by the normal approximation."""
    return float(_Z * values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0


def _interval(sums: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """Returns the interval of the lists' mean gain, from each query's total gain and number of lists, [Q]."""
    if len(sums) > MOST_RESAMPLED:
        mean = float(sums.sum() / sizes.sum())
        half = margin((sums - mean * sizes) / sizes.mean())
        return mean - half, mean + half
    rng, shape = np.random.default_rng(0), (RESAMPLES // _BLOCKS, len(sums))
    draws = (rng.integers(len(sums), size=shape) for _ in range(_BLOCKS))
    means = [sums[drawn].sum(1) / sizes[drawn].sum(1) for drawn in draws]
    low, high = np.quantile(means, [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)


def _p_value(gains: np.ndarray) -> float:
    """Returns the two-sided sign-flip p-value: for equal systems, each gain is as likely to be negated."""
    gains = gains[gains != 0]
    observed = abs(gains.sum())
    if len(gains) > MOST_RESAMPLED:
        return math.erfc(observed / math.sqrt(2 * float(gains @ gains)))
    is_exact = 2 ** len(gains) <= RESAMPLES
    if is_exact:
        flips = np.arange(2 ** len(gains))[:, None] >> np.arange(len(gains)) & 1
    else:
        flips = np.random.default_rng(0).integers(2, size=(RESAMPLES, len(gains)), dtype=np.int8)
    as_far = int(np.sum(np.abs(2 * (flips @ gains) - gains.sum()) >= observed - _TIE))
    return as_far / len(flips) if is_exact else (as_far + 1) / (RESAMPLES + 1)
