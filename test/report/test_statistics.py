import numpy as np
import pytest
import scipy.stats

from detext.report.statistics import paired


def systems(lists, lead):
    rng = np.random.default_rng(lists)
    baseline = rng.random(lists)
    return baseline + (rng.random(lists) < 0.7) * (rng.exponential(0.2, lists) - 0.2 + lead), baseline


@pytest.mark.parametrize("lists", [243, 3000])
def test_repeats_of_a_query_are_no_new_evidence(lists):
    once = paired(*systems(lists, 0.0))
    repeated = paired(*(np.repeat(one, 5) for one in (*systems(lists, 0.0), np.arange(lists))))
    assert repeated.interval == pytest.approx(once.interval) and repeated.p_value == pytest.approx(
        once.p_value
    )


@pytest.mark.parametrize(("lists", "lead"), [(40, 0.0), (243, 0.03), (243, -0.03), (3000, 0.005)])
def test_the_interval_and_the_test_agree_with_scipy(lists, lead):
    model, baseline = systems(lists, lead)
    found, gains = paired(model, baseline), (model - baseline,)
    interval = scipy.stats.bootstrap(
        gains, np.mean, method="percentile", batch=500, random_state=1
    ).confidence_interval
    assert found.interval == pytest.approx(interval, abs=0.04 * (interval.high - interval.low))
    test = scipy.stats.permutation_test(gains, np.mean, permutation_type="samples", batch=500, random_state=1)
    assert found.p_value == pytest.approx(test.pvalue, rel=0.1, abs=0.005)
    assert (found.wins, found.ties, found.losses) == tuple(
        sum(np.sign(gains[0]) == sign) for sign in (1, 0, -1)
    )


def test_few_lists_get_the_exact_test():
    model, baseline = systems(12, 0.1)
    exact = scipy.stats.permutation_test((model - baseline,), np.mean, permutation_type="samples").pvalue
    assert paired(model, baseline).p_value == pytest.approx(exact)
    assert paired(np.ones(3), np.zeros(3)).verdict == "within noise"  # Three wins of three is p = 0.25.


@pytest.mark.parametrize("lists", [1, 50, 3000])
def test_a_system_gains_exactly_nothing_on_itself(lists):
    found = paired(*[systems(lists, 0)[0]] * 2)
    assert (found.difference, found.interval, found.p_value, found.ties) == (0, (0, 0), 1, lists)
