import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from detext.export.saved_model.featurizer.dense import dense_scaler
from detext.spec.dense_scale import RankScale

NAN = np.nan
UNIFORM = np.random.default_rng(0).random(2000)


def scaled(fitted, values=None):
    """The `values` as the network gets them, on the scale of the `fitted` ones."""
    scale = RankScale.fit(np.array(fitted, float)[:, None])
    raw = tf.constant(np.array(fitted if values is None else values, float)[:, None])
    return dense_scaler(scale)(raw).numpy()[:, 0].astype(np.float32)


def test_missing_values_are_left_out_and_noted():
    sample = np.array([[1, 5, NAN, 2], [3, 5, NAN, 2], [NAN, 5, NAN, 8], [NAN, 5, NAN, 8]])
    scale = RankScale.fit(sample)
    assert scale.often_missing == [0, 2]
    expected = [[-1, 0, NAN, -1], [1, 0, NAN, -1], [NAN, 0, NAN, 1], [NAN, 0, NAN, 1]]
    np.testing.assert_allclose(dense_scaler(scale)(tf.constant(sample)), expected, atol=1e-6)


@st.composite
def increasing_maps(draw):
    """UNIFORM after a curve, a change of unit and origin, and a jump."""
    curves = [
        lambda x: x,
        lambda x: x**9,
        np.log,
        lambda x: np.exp(60 * x),
        lambda x: np.tan(3.14 * (x - 0.5)),
    ]
    values = draw(st.sampled_from(curves))(UNIFORM)
    values = values + draw(st.sampled_from([0, 1e3, 1e9])) * (draw(st.floats(0, 1)) < UNIFORM)
    return (values + draw(st.sampled_from([0, -1e3, 1.7e9]))) * 10.0 ** draw(st.integers(-200, 200))


@given(increasing_maps())
@example(1_700_000_000 + 60 * UNIFORM)
def test_any_increasing_map_of_a_feature_gives_its_normal_scores(values):
    scores = scipy.stats.norm.ppf((scipy.stats.rankdata(values) - 0.5) / len(values))
    misses = np.abs(scaled(values) - scipy.stats.zscore(scores))
    # Where rounding leaves only a few values beyond the jump, those are stand-ins and take no rank.
    assert np.quantile(misses, 0.99) < 0.15 or RankScale.fit(values[:, None]).outlying
    assert (np.diff(scaled(values)[np.argsort(values)]) >= 0).all()


@pytest.mark.parametrize(
    "outliers", [[999_999_999], [-1e30], [-1.7e308, 1.7e308], np.geomspace(1e6, 1e12, 40)]
)
def test_outliers_leave_the_other_values_apart(outliers):
    values = np.concatenate([UNIFORM, np.resize(outliers, 40)])
    found = scaled(values)
    assert np.isfinite(found).all() and np.abs(found).max() < 12
    assert np.diff(np.quantile(found[:2000], np.linspace(0, 1, 51))).min() > 0.02
    assert (np.diff(found[np.argsort(values)]) >= 0).all()


def test_a_stand_in_is_marked_and_a_flag_or_a_heavy_tail_is_not():
    is_rare = np.arange(2000) < 40
    tail = np.random.default_rng(1).lognormal(0, 3, 2000)
    sample = np.stack([is_rare, np.where(is_rare, -999, UNIFORM), tail, UNIFORM], 1)
    assert RankScale.fit(sample).outlying == [1]


def test_values_beyond_those_of_training_keep_their_order():
    assert (np.diff(scaled(UNIFORM, [-1e300, -1e6, -2, -1, 0.5, 2, 3, 1e6, 1e300])) > 0).all()
