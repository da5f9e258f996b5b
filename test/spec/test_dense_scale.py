import numpy as np
import pytest

from detext.spec.dense_scale import DenseScale

NAN = np.nan


def test_missing_values_are_left_out_and_noted():
    scale = DenseScale.fit(np.array([[1, 5, NAN, 2], [3, 5, NAN, 2], [NAN, 5, NAN, 8], [NAN, 5, NAN, 8]]))
    assert scale == DenseScale([0, 0, 0, 0], [2, 5, 0, 5], [1, 1, 1, 3], often_missing=[0, 2])


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e25])
def test_a_heavy_tail_does_not_flatten_the_ordinary_values(unit):
    values = (np.random.default_rng(0).lognormal(0, 3, 5000) * unit).astype(np.float32)
    scale = DenseScale.fit(values[:, None])
    scaled = (np.arcsinh(values.astype(float) / scale.knees[0]) - scale.means[0]) / scale.deviations[0]
    assert np.ptp(np.quantile(scaled, [0.25, 0.75])) > 1
    assert np.abs(scaled).max() < 6


def test_normal_features_and_rare_flags_stay_linear():
    sample = np.stack([np.random.default_rng(0).normal(size=2000), np.arange(2000) < 3], 1)
    assert DenseScale.fit(sample).knees == [0, 0]
