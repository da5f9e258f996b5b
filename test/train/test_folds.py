"""--num_folds: every query is scored by a model that never saw it, and the export has seen them all."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from detext import DetextArg, DetextError, load_model
from detext.cli.main import main
from detext.report.evidence import Evidence
from detext.train.folds.splitting import fold_setup, folds_of
from detext.train.folds.stored_fold import load_fold, load_fold_scorer
from detext.train.preparation.job import first_job
from detext.train.run_directory.directory import RunDirectory
from test.ingest.reading import records_in
from test.priced import NUMBERS, priced_lists, train_priced
from test.stored import contents
from test.support import write_jsonl

pytestmark = pytest.mark.xdist_group("folds")

# Each of 30 queries has two lists, spelled in two ways.
LISTS = [one | {"query": f"{'qQ'[n // 30]} {n % 30}"} for n, one in enumerate(priced_lists(60))]
FLAGS = NUMBERS | {"num_folds": 3, "num_eval_rounds": 3, "trees": True, "report": True}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return train_priced(tmp_path_factory.mktemp("folds"), LISTS, **FLAGS)


def evidence_in(folder):
    return Evidence.from_bytes(Path(folder, "evidence.json.gz").read_bytes(), "")


@pytest.mark.parametrize("dev", [None, LISTS, priced_lists(5, seed=1), LISTS[:1]])
def test_a_folds_queries_are_in_neither_its_training_nor_its_dev_data(tmp_path, dev):
    files = {
        "train_file": write_jsonl(tmp_path / "a", LISTS),
        "dev_file": dev and write_jsonl(tmp_path / "b", dev),
    }
    job = first_job(DetextArg(**files, **FLAGS, out_dir=tmp_path / "run"), str(tmp_path))
    setup, folds, held = job.setup, folds_of(job), []

    def queries(source):
        return [one.notes["query"][0].lower() for one in records_in(source)]

    for number in range(3):
        data = fold_setup(setup, folds, number, str(tmp_path)).data
        train, own_dev, test = map(queries, (data.train, data.dev, data.test))
        assert len(test) == 20 and own_dev and set(test).isdisjoint(train + own_dev)
        assert len(train) == data.train.count
        held += test
    assert sorted(held) == sorted(queries(setup.data.train))


def test_cv_and_the_report_are_the_folds_models_on_their_own_queries(result):
    evidence, run = evidence_in(result.out_dir), RunDirectory(result.out_dir)
    assert (evidence.split, evidence.titles) == ("out-of-fold", [one["query"] for one in LISTS])
    scores, labels = (np.reshape(one, (60, 6)) for one in (evidence.scores["model"], evidence.labels))
    folds, counted = np.array(evidence.slices["fold"], int) - 1, labels.any(1)
    figures = [
        ndcg_score(labels[own], scores[own], k=10) for own in ((folds == n) & counted for n in range(3))
    ]
    cv = result.cv["ndcg@10"]
    assert cv["folds"] == pytest.approx(figures) and cv["mean"] == pytest.approx(np.mean(figures))
    values = [ndcg_score([y], [s], k=10) for y, s in zip(labels[counted], scores[counted], strict=True)]
    margin = 1.96 * np.std(values, ddof=1) / len(values) ** 0.5
    assert cv["interval"] == pytest.approx([cv["mean"] - margin, cv["mean"] + margin], abs=1e-4)
    assert result.comparison["baselines"]["random"]["model"] == pytest.approx(np.mean(values))
    assert result.cv.keys() == result.dev.keys() and cv["mean"] > 0.9

    predictor = load_model(result.out_dir)._predictor
    [batch] = predictor.batches(predictor.input(LISTS[:1], {}), labelled=True)
    assert load_fold_scorer(run, folds[0]).outputs(batch.lists)[:, 0] == pytest.approx(scores[0], abs=1e-5)


def test_the_export_has_learned_from_every_list_for_as_long_as_the_folds_did(result):
    run = RunDirectory(result.out_dir)
    assert [(one["name"], one["records"]) for one in evidence_in(run.path).data] == [("train", 60)]
    assert result.best_step == result.steps == np.median([30 * load_fold(run, n).progress for n in range(3)])
    lists = priced_lists(200, seed=9)
    chances = [row["probability"] for row in load_model(run.path).predict(lists, probabilities=True)]
    assert np.mean(chances) == pytest.approx(np.mean([one["label"] for one in lists]), abs=0.06)


@pytest.mark.slow
def test_resuming_trains_only_the_missing_fold_and_refuses_other_flags(result, tmp_path, logged):
    shutil.copytree(Path(result.out_dir).parent, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "run/checkpoints/fold-2")
    before = contents(tmp_path / "run")
    with pytest.raises(
        DetextError, match=r"folds were trained otherwise: --learning_rate was 0.02 and is 0.5"
    ):
        train_priced(tmp_path, LISTS, **FLAGS, resume_training=True, learning_rate=0.5)
    assert contents(tmp_path / "run") == before
    kept = (tmp_path / "run/checkpoints/fold-1/manifest.json").stat().st_mtime_ns
    assert train_priced(tmp_path, LISTS, **FLAGS, resume_training=True).cv == result.cv
    assert (tmp_path / "run/checkpoints/fold-1/manifest.json").stat().st_mtime_ns == kept
    (tmp_path / "run/evidence.json.gz").unlink()
    main(["report", str(tmp_path / "run")])
    assert f"on {result.comparison['lists']} out-of-fold lists" in (tmp_path / "run/report.html").read_text()


def test_too_few_queries_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(DetextError, match=r"--num_folds 31 needs 31 distinct queries, and .* has 30"):
        train_priced(tmp_path, LISTS, **FLAGS | {"num_folds": 31})
    assert not (tmp_path / "run").exists()


def test_a_small_dev_set_is_called_so(tmp_path, logged):
    train_priced(tmp_path, LISTS, **NUMBERS, num_train_steps=1)
    assert any("Dev is too small to trust" in line and "--num_folds" in line for line in logged)


@pytest.mark.slow
def test_random_labels_score_as_chance_though_a_model_can_learn_them_by_heart(tmp_path):
    lists = [
        one | {"title": [f"own{n}x{doc}" for doc in range(6)]}
        for n, one in enumerate(priced_lists(60, noise=99))
    ]
    lists += [one | {"uid": f"again {one['uid']}"} for one in lists]
    flags = {
        "doc_text_column_names": ["title"],
        "emb_sim_func": "concat",
        "num_train_steps": 60,
        "dropout": 0,
    }
    found = train_priced(tmp_path, lists, lists, **flags, num_folds=3, report=True)
    assert found.dev["ndcg@10"] > 0.95
    assert found.comparison["baselines"]["random"]["difference"] == pytest.approx(0, abs=0.06)


@pytest.mark.slow
def test_a_folds_labels_have_no_effect_on_its_scores(tmp_path):
    """Not through the history, the trees, the best step or the blend."""
    flags = FLAGS | {"num_folds": 2, "all_columns": True, "emb_sim_func": "lexical", "report": False}
    lists = [
        one
        | {
            "query": f"{one['query']} word1",
            "title": ["word1 a", "b", "c", "d", "e", "f"],
            "size": [1, 2, 3] * 2,
        }
        for one in LISTS
    ]
    before = load_fold(RunDirectory(train_priced(tmp_path, lists, **flags).out_dir), 0)
    assert json.loads((tmp_path / "run/checkpoints/model.json").read_text())["history"]
    changed = [
        one | {"label": one["label"][::-1]} if n in before.outputs else one for n, one in enumerate(lists)
    ]
    after = load_fold(RunDirectory(train_priced(tmp_path, changed, **flags).out_dir), 0)
    assert after.metrics != before.metrics and after.outputs.keys() == before.outputs.keys()
    np.testing.assert_array_equal(list(after.outputs.values()), list(before.outputs.values()))


@pytest.mark.slow
def test_a_classifier_is_cross_validated(tmp_path):
    examples = [
        {"text": f"{colour} thing {n}", "label": colour} for n in range(15) for colour in ("red", "blue")
    ]
    found = train_priced(
        tmp_path, examples, num_folds=2, report=True, all_metrics="accuracy,macro_f1,confusion_matrix"
    )
    assert found.cv.keys() == {"accuracy", "macro_f1"} and found.cv["accuracy"]["mean"] > 0.8
    assert found.comparison["lists"] == 30
    assert json.loads((tmp_path / "run/metrics.json").read_text())["cv"] == found.cv
