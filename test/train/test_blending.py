"""Trees: the stored arrays against LightGBM itself, what a fit learns, and whole runs."""

import json
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from detext import DetextArg, DetextError, load_model, run_detext
from detext.data.lists import Lists
from detext.data.packed import Packed, splits_of
from detext.data.table import Table
from detext.features.blend import BlendScorer
from detext.objectives.clicks import Examination
from detext.spec.blend import MAX_DEPTH, MISSING
from detext.train.blending import blend, boosting, sample
from detext.train.blending.boosting import as_arrays, boost, import_lightgbm
from detext.train.blending.pilot import run_pilot
from detext.train.blending.sample import Sample, TreeData
from test.support import read_jsonl, write_jsonl

SIZE = 8


def scores_of(found, features):
    return BlendScorer(found)(features)


def data_of(features, labels, sizes, weights=None):
    rows = Packed(np.zeros(len(labels), int), splits_of(np.array(sizes)))
    lists = Lists(Table(1, {}), Table(1, {}), np.zeros(len(sizes), int), rows, {"y": labels, "x": features})
    weights = np.ones(len(sizes)) if weights is None else weights
    return TreeData(
        lists, SimpleNamespace(label="y", auxiliary_roles={}), lambda part: part.column("x"), weights
    )


def drawn(count, seed):
    return np.random.default_rng(seed).normal(size=(count * SIZE, 3)).astype(np.float32)


def lists_of(features, worth, weights=None, signals=None, examination=None):
    """The document of the highest `worth` in each list is the relevant one."""
    worth = worth.reshape(-1, SIZE)
    labels, sizes = (worth == worth.max(1, keepdims=True)).ravel().astype(float), np.full(len(worth), SIZE)
    return Sample(
        features, labels, signals or {}, sizes, sizes * 1.0 if weights is None else weights, examination
    )


def test_the_stored_arrays_give_lightgbms_scores():
    lightgbm, features = import_lightgbm(), drawn(200, 0)
    features[::7, 1], features[::5, 2] = MISSING, 0
    settings = {
        "max_depth": MAX_DEPTH,
        "num_leaves": 99,
        "min_data_in_leaf": 2,
        "verbose": -1,
        "num_threads": 1,
    }
    booster = lightgbm.train(settings, lightgbm.Dataset(features, np.sin(features).sum(1)), 5)
    found = as_arrays([one["tree_structure"] for one in booster.dump_model()["tree_info"]], np.zeros(3))
    at = found.thresholds[np.isfinite(found.thresholds)]  # Values on a threshold, and just above it.
    edges = np.tile(np.concatenate([at, np.nextafter(at, np.float32(np.inf))])[:, None], 3)
    for values in (features, edges):
        np.testing.assert_allclose(scores_of(found, values), booster.predict(values), atol=1e-5)


@pytest.mark.parametrize(
    "damage", [{"roots": [3]}, {"children": [2, 1, 2]}, {"features": [0, -1, 0]}, {"values": [0.0]}]
)
def test_trees_that_lead_outside_their_arrays_are_refused(damage):
    leaves = {"left_child": {"leaf_value": 1}, "right_child": {"leaf_value": 2}}
    stump = as_arrays([{"split_feature": 0, "threshold": 0.5} | leaves], np.zeros(1))
    assert scores_of(stump, np.array([[0.0], [1.0]])).tolist() == [1, 2]
    with pytest.raises(DetextError, match="trees are damaged"):
        BlendScorer(stump._replace(**{name: np.array(values) for name, values in damage.items()}))


def test_trees_learn_what_no_line_can_and_a_small_dev_set_gets_folds():
    train, dev = (lists_of(one, -np.abs(one[:, 0])) for one in (drawn(200, 1), drawn(30, 2)))
    found, scores, held_out = boost(train, dev, "mrr", 0)
    assert held_out == 230 and dev.measure(scores, "mrr").mean() > 0.8
    np.testing.assert_allclose(scores_of(found, dev.features), scores, atol=1e-4)


def test_trees_that_add_nothing_are_left_out():
    features = np.tile(np.arange(SIZE, dtype=np.float32), 50)[:, None]
    lists = lists_of(features, features)
    found, scores, _ = boost(lists, lists, "mrr", 0)
    assert len(found.roots) == 0 and lists.measure(scores, "mrr").mean() == 1


@pytest.mark.parametrize("is_linear", [True, False])
def test_with_many_lists_a_linear_model_is_added_unless_it_harms(monkeypatch, is_linear):
    monkeypatch.setattr(boosting, "MANY_LISTS", 400)
    monkeypatch.setattr(boosting, "_MOST_ROUNDS", 3)
    monkeypatch.setattr(boosting, "_LINEAR_SPREAD", 2)
    train, dev = (
        lists_of(one, one.sum(1) if is_linear else -np.abs(one[:, 0]))
        for one in (drawn(400, 1), drawn(1000, 2))
    )
    found, scores, _ = boost(train, dev, "mrr", 0)
    assert len(found.roots) and found.linear.any() == is_linear
    np.testing.assert_allclose(scores_of(found, dev.features), scores, atol=1e-4)


def test_boosting_ends_when_it_is_told_to_stop():
    lists, stop = lists_of(features := drawn(200, 1), -np.abs(features[:, 0])), threading.Event()
    stop.set()
    assert len(boost(lists, lists, "mrr", 0, stop=stop).blend.roots) == 0


def test_heavy_lists_decide():
    features, is_heavy = drawn(200, 3), np.arange(200) % 4 == 0
    worth = features[:, 0] * np.repeat(np.where(is_heavy, 1, -1), SIZE)
    dev = lists_of(features, features[:, 0])
    even, weighted = (lists_of(features, worth, weights) for weights in (None, np.where(is_heavy, 50.0, 1)))
    assert boost(even, dev, "mrr", 0).blend.linear[0] < 0 < boost(weighted, dev, "mrr", 0).blend.linear[0]


def test_a_feature_that_only_tells_the_position_gets_no_credit_for_clicks():
    features, positions, curve = drawn(600, 4), np.tile(np.arange(SIZE), 600), 1 / np.arange(1, SIZE + 1)
    features[:, 1] = np.log(curve[positions])
    worth = features[:, 0] + features[:, 1] + np.random.default_rng(5).gumbel(size=len(features))
    naive = lists_of(features, worth)
    corrected = lists_of(features, worth, None, {"position": positions}, Examination(curve, 0.02))
    assert boost(naive, naive, "mrr", 0).blend.linear[1] == pytest.approx(1, abs=0.2)
    assert boost(corrected, corrected, "mrr", 0).blend.linear[:2] == pytest.approx([1, 0], abs=0.2)


def test_dev_decides_the_networks_share_and_doubt_leaves_it_at_half():
    good, noise, _ = drawn(300, 6).T
    dev = lists_of(good[:, None], good)
    shares = [blend._share(dev, *pair, "mrr") for pair in ((good, noise), (noise, good), (good, good))]
    assert shares == [1, 0, 0.5]


def test_a_sample_has_no_padding_no_idle_list_no_file_order_and_no_endless_list(monkeypatch):
    monkeypatch.setattr(sample, "_LONGEST_LIST", 10)
    monkeypatch.setattr(sample, "_VALUES_AT_ONCE", 1)
    labels, numbers = np.array([1, 0, -1, 0, 0, -1, 1, 0, 2, *[0] * 30]), np.arange(39.0)[:, None]
    data = data_of(np.c_[-numbers, numbers], labels, [3, 3, 2, 31], np.array([2, 1, 0, 3]))
    lists = data.draw(np.array([1]), 1).sample
    docs = lists.features[:, 0].astype(int)
    assert sorted(docs[:2]) == [0, 1] and len(docs) == 12 and 8 in docs and (np.diff(docs[2:]) < 0).any()
    assert (lists.labels == labels[docs]).all() and lists.weights.tolist() == [2, 3]


def test_the_steps_give_a_blend_that_ranks():
    train, dev = (
        data_of(one, lists_of(one, one[:, 1]).labels, [SIZE] * (len(one) // SIZE))
        for one in (drawn(100, 1), drawn(50, 2))
    )
    pilot = run_pilot(train, dev, DetextArg(train_file="a", out_dir="b", pmetric="mrr"))
    mixed = blend.with_network(pilot, blend.fit_trees(pilot), lambda part: part.column("x")[:, 0], 7, 0.5)
    held = pilot.dev.sample
    assert mixed.network == 0 and held.measure(scores_of(mixed, held.features), "mrr").mean() > 0.9


def test_trees_for_a_classifier_are_refused():
    with pytest.raises(DetextError, match="--trees learn to rank"):
        DetextArg(train_file="a", out_dir="b", trees=True, task_type="classification")


def test_a_run_stores_serves_reports_and_keeps_its_blend(tmp_path, logged):
    for name, count in (("train", 150), ("dev", 60)):
        features = drawn(count, count)
        labels = lists_of(features, -np.abs(features[:, 0])).labels.reshape(count, SIZE).tolist()
        features[::9, 1] = np.nan
        rows = zip(features.reshape(count, SIZE, 3).tolist(), labels, strict=True)
        write_jsonl(tmp_path / name, [{"dense_features": one, "label": label} for one, label in rows])
    files = {"train_file": tmp_path / "train", "dev_file": tmp_path / "dev", "out_dir": tmp_path / "run"}
    args = DetextArg(**files, num_train_steps=2, num_eval_rounds=1)
    result, model = run_detext(args), load_model(tmp_path / "run")
    assert result.dev["mrr"] > 0.8 and model.evaluate(args.dev_file).metrics == pytest.approx(result.dev)

    scores = np.array([row["score"] for row in model.predict(args.dev_file)])
    served = tf.saved_model.load(result.export_dir).signatures["serving_default"]
    dense = tf.constant([row["dense_features"] for row in read_jsonl(args.dev_file)])
    np.testing.assert_allclose(
        served(dense_features=dense)["detext_ranking_scores"].numpy().ravel(), scores, atol=1e-5
    )

    adds = {one["name"]: one["gain"] for one in result.comparison["parts"]}
    assert adds["trees"] > 0.2 and "Parts of the score" in (tmp_path / "run/report.html").read_text()
    assert json.loads((tmp_path / "run/hparams").read_text())["trees"] is True

    best = tmp_path / "run/checkpoints/best-2/weights.safetensors"
    before = best.read_bytes()
    assert len(safetensors.numpy.load(before)["blend/roots"]) > 0
    logged.clear()
    assert run_detext(args.replace(resume_training=True, report=False)).dev == result.dev
    assert best.read_bytes() == before and not any("Boosting" in line for line in logged)
