"""On a scale without a 0, the lowest grade is irrelevant in the metrics, the losses and the calibration."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score

from detext import load_model
from detext.cli.main import main
from test.support import train

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("grades")]

FLAGS = {"ltr_loss_fn": "pointwise", "num_train_steps": 40, "learning_rate": 0.02, "trees": True}


def graded(count, lowest=1, seed=0):
    """Five grades, of which about half are the lowest. The first number tells, with noise."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(count, 4, 2))
    labels = np.ceil(numbers[..., 0] + rng.normal(size=(count, 4))).clip(0, 4) + lowest
    return [{"dense_features": x.tolist(), "label": y.tolist()} for x, y in zip(numbers, labels, strict=True)]


def scores_of(model, lists):
    return np.reshape([row["score"] for row in model.predict(lists)], (len(lists), -1))


def mean_precision(model, lists, floor):
    relevant = np.array([one["label"] for one in lists]) > floor
    pairs = zip(relevant, scores_of(model, lists), strict=True)
    return np.mean([average_precision_score(truth, scores) for truth, scores in pairs if truth.any()])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = {"train_file": graded(300), "dev_file": graded(200, seed=1), "test_file": graded(300, seed=2)}
    metrics = ["map", "traditional_ndcg", "auc"]
    return train(tmp_path_factory.mktemp("grades"), **data, **FLAGS, all_metrics=metrics, report=True)


@pytest.fixture(scope="module")
def model(run):
    return load_model(run.out_dir)


def test_training_evaluate_and_the_report_agree_on_what_is_relevant(run, model):
    lists = graded(300, seed=2)
    labels, scores = np.array([one["label"] for one in lists]), scores_of(model, lists)
    counted = labels.max(1) > 1
    expected = {
        "map": mean_precision(model, lists, floor=1),
        "traditional_ndcg": ndcg_score(labels[counted], scores[counted]),
        "auc": roc_auc_score(labels.ravel() > 1, scores.ravel()),
    }
    evaluation = model.evaluate(lists)
    assert run.test == pytest.approx(expected) and evaluation.metrics == pytest.approx(expected)
    assert evaluation.left_out == (~counted).sum() > 0
    chance = run.comparison["baselines"]["random"]
    assert chance["model"] == pytest.approx(expected["map"]) and chance["baseline"] < 0.75
    assert "relevant means above the lowest grade, 1." in Path(run.out_dir, "report.html").read_text()


def test_a_probability_is_that_of_a_grade_above_the_lowest(model):
    lists = graded(300, seed=3)
    chances = [row["probability"] for row in model.predict(lists, probabilities=True)]
    assert np.mean(chances) == pytest.approx(
        np.mean([np.greater(one["label"], 1) for one in lists]), abs=0.05
    )


def test_grades_from_1_teach_what_grades_from_0_do(model, tmp_path):
    data = {"train_file": graded(300, lowest=0), "dev_file": graded(200, lowest=0, seed=1)}
    from_zero, lists = load_model(train(tmp_path, **data, **FLAGS, pmetric="map").out_dir), graded(20)
    np.testing.assert_allclose(scores_of(model, lists), scores_of(from_zero, lists), atol=1e-5)


def test_the_scale_is_trainings_unless_a_file_has_another(model):
    without_lowest = [one for one in graded(300) if min(one["label"]) > 1]
    assert model.evaluate(without_lowest, "map").metrics == {"map": pytest.approx(1)}
    late_zero = [*graded(600), *graded(1, lowest=0, seed=5)]
    for lists, floor in ((graded(50, lowest=0), 0), (graded(50, lowest=10), 10), (late_zero, 0)):
        assert model.evaluate(lists, "map").metrics["map"] == pytest.approx(
            mean_precision(model, lists, floor)
        )


@pytest.mark.parametrize(("flags", "expected"), [([], 0.5), (["--trec_eval"], 1.0)])
def test_a_run_file_follows_the_rule_unless_trec_eval_is_asked_for(tmp_path, capsys, flags, expected):
    (tmp_path / "qrels").write_text("q 0 a 1\nq 0 b 3\n")
    (tmp_path / "run").write_text("q Q0 a 1 2.0 x\nq Q0 b 2 1.0 x\n")
    files = ["--input_file", str(tmp_path / "qrels"), "--run_file", str(tmp_path / "run")]
    main(["evaluate", *files, "--all_metrics", "mrr", "--json", *flags])
    assert json.loads(capsys.readouterr().out) == {"mrr": expected}
