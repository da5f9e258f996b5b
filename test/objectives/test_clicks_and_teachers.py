import itertools
import math

import numpy as np
import pytest
import scipy.special
import tensorflow as tf

from detext import DetextArg
from detext.args.flag import narrow
from detext.objectives.clicks import Examination
from detext.objectives.losses import LossConfig, batch_loss
from detext.objectives.metrics import MetricAccumulator, ScoredBatch
from detext.pipeline.batch import Batch, Features, Targets, Wide
from detext.registry import RANKING_LOSSES
from detext.spec.schema import POSITION, PROPENSITY, TEACHER_SCORE

SCORES, TEACHER, OWNERS = [0.5, -1.0, 2.0, 0.3, 0.1, 7.0], [4.0, 1.0, -2.0, 0.0, 3.0, 1.0], [0, 0, 0, 1, 1, 2]
LISTS = [slice(0, 3), slice(3, 5), slice(5, 6)]


def loss_of(labels, chances=None, signals=None, part=slice(None), scores=SCORES, **flags):
    args = narrow(DetextArg(train_file="-", out_dir="-", task_type="ranking", **flags), LossConfig)
    owners = np.int32(OWNERS[part]) - OWNERS[part][0]
    given = {role: tf.constant(values[part]) for role, values in (signals or {}).items()}
    targets = Targets(tf.constant(labels[part], tf.float32), tf.ones(owners[-1] + 1), given)
    batch = Batch(Features(None, None, Wide(tf.constant(owners), None, None, {})), targets)
    return [
        float(one)
        for one in batch_loss(
            args, tf.constant(scores[part])[:, None], batch, chances and tf.constant(chances)
        )
    ]


def test_a_learned_chance_explains_a_click_and_a_known_one_weights_it():
    labels, chances = [0, 1, 0, 0, 0, 0], [1.0, 0.01, 0.5, 1.0, 1.0, 1.0]
    shares = np.exp(SCORES[:3]) * chances[:3]
    assert loss_of(labels, chances, position_column_name="p")[0] == pytest.approx(
        -math.log(shares[1] / shares.sum())
    )
    for name in set(RANKING_LOSSES) - {"pointwise", "approx_ndcg"}:
        known = loss_of(labels, chances, propensity_column_name="p", min_propensity=0.1, ltr_loss_fn=name)
        assert known[0] == pytest.approx(10 * loss_of(labels, ltr_loss_fn=name)[0])


def plain_kl(scores, teacher):
    return scipy.special.rel_entr(scipy.special.softmax(teacher), scipy.special.softmax(scores)).sum()


def plain_margin_mse(scores, teacher):
    pairs = itertools.combinations(range(len(scores)), 2)
    return np.mean([((scores[i] - scores[j]) - (teacher[i] - teacher[j])) ** 2 for i, j in pairs] or [0])


@pytest.mark.parametrize("label_loss", RANKING_LOSSES)
@pytest.mark.parametrize(("name", "plain"), [("kl", plain_kl), ("margin_mse", plain_margin_mse)])
def test_labels_and_teacher_are_mixed_list_by_list(name, plain, label_loss):
    labels = [2, 1, 0, 0, 0, 1]  # The second list teaches with no positive.
    flags = {
        "teacher_loss": name,
        "teacher_weight": 0.75,
        "teacher_temperature": 2,
        "ltr_loss_fn": label_loss,
    }
    taught = sum(plain(SCORES[one], np.array(TEACHER[one]) / 2) for one in LISTS)
    alone = (loss_of(labels, part=one, ltr_loss_fn=label_loss) for one in LISTS)
    expected = 0.75 * taught + 0.25 * sum(total / max(count, 1) for total, count in alone)
    assert loss_of(labels, signals={TEACHER_SCORE: TEACHER}, **flags) == pytest.approx(
        [expected, 3], rel=1e-5
    )


def measured(name, scores, labels, owners, signals, curve=None):
    accumulator = MetricAccumulator("ranking", [name], Examination(curve, 0.05))
    accumulator.add(
        ScoredBatch(
            np.float32(scores)[:, None],
            np.float32(labels),
            np.array(owners),
            {r: np.float32(v) for r, v in signals.items()},
        )
    )
    assert np.nanmean(accumulator.contributions(name)) == pytest.approx(accumulator.result().metrics[name])
    return accumulator.result().metrics[name]


def test_corrected_metrics_weight_each_click():
    labels, chances = (
        [1, 1, 0, 0, 1, 0],
        [0.5, 0.01, 1, 1, 1, 1],
    )  # Ranks 2, 3 and 2, with weights 2, 20 and 1.
    assert measured("corrected_mrr", SCORES, labels, OWNERS, {PROPENSITY: chances}) == pytest.approx(
        (2 / 2 + 20 / 3 + 1 / 2) / 23
    )
    assert measured("corrected_ndcg@2", SCORES, labels, OWNERS, {PROPENSITY: chances}) == pytest.approx(
        3 / math.log2(3) / 23
    )
    assert measured("mrr", SCORES, labels, OWNERS, {PROPENSITY: chances}) == 0.5


def test_correction_prefers_the_better_ranker_to_the_one_that_made_the_log():
    rng, searches = np.random.default_rng(0), 20_000
    appeal, curve = np.tile([0.3, 0.5], searches), np.array([1, 1, 0.4])  # The log shows the worse one first.
    positions, owners = np.tile([1, 2], searches), np.repeat(np.arange(searches), 2)
    clicks = rng.random(2 * searches) < appeal * curve[positions]
    assert measured("mrr", appeal, clicks, owners, {}) < measured("mrr", -positions, clicks, owners, {})
    assert measured("corrected_mrr", appeal, clicks, owners, {POSITION: positions}, curve) == pytest.approx(
        0.65 / 0.8, abs=0.01
    )
    assert measured(
        "corrected_mrr", -positions, clicks, owners, {POSITION: positions}, curve
    ) == pytest.approx(0.55 / 0.8, abs=0.01)


def test_agreement_is_1_for_the_teachers_own_order_and_needs_no_label():
    assert measured("teacher_agreement", TEACHER, [0] * 6, OWNERS, {TEACHER_SCORE: TEACHER}) == pytest.approx(
        1
    )
    low, discount = math.exp(-3), 1 / math.log2(3)
    found = measured("teacher_agreement", [1, 0], [0, 0], [0, 0], {TEACHER_SCORE: [0, 3]})
    assert found == pytest.approx((low + discount) / (1 + low * discount))
