"""How dense features are brought to a common scale."""

from dataclasses import dataclass

import numpy as np

_HEAVY_KURTOSIS = 20.0


@dataclass
class DenseScale:
    """The transform that standardizes dense features, with its parameters for each feature.

    Where knee > 0, x first becomes asinh(x / knee). The result is then (x − mean) / deviation.
    """

    knees: list[float]
    means: list[float]
    deviations: list[float]
    often_missing: list[int]  # Features that were missing in training; each gets an indicator.

    @classmethod
    def fit(cls, sample: np.ndarray) -> "DenseScale":
        """Fits the scale to `sample` [documents, features], which has NaN where a value is missing."""
        knees, means, deviations = [], [], []
        for feature in sample.T:
            known = feature[~np.isnan(feature)].astype(np.float64)
            knees.append(_knee(known))
            values = np.arcsinh(known / knees[-1]) if knees[-1] else known
            means.append(float(values.mean()) if values.size else 0.0)
            deviations.append(float(values.std()) if values.size and np.ptp(values) else 1.0)
        return cls(knees, means, deviations, np.flatnonzero(np.isnan(sample).any(0)).tolist())


def _knee(values: np.ndarray) -> float:
    """Returns the value at which a heavy-tailed feature's scale turns from linear to logarithmic.

    Returns 0 for a feature that is not heavy-tailed, or whose kurtosis asinh would not halve.
    """
    if not values.size or _kurtosis(values) < _HEAVY_KURTOSIS:
        return 0.0
    knee = float(np.quantile(np.abs(values[values != 0]), 0.1))
    return knee if _kurtosis(np.arcsinh(values / knee)) < 0.5 * _kurtosis(values) else 0.0


def _kurtosis(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 4)) if np.ptp(values) else 0.0
