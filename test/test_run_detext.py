"""Whole runs, through the library."""

import json
import logging
import sys
import time

import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from data_samples.generate import generate
from detext import DetextArg, DetextError, load_model, run_detext
from detext.pipeline.table_source import TableSource
from detext.train.loop import meter
from detext.train.run_directory.directory import RunDirectory
from detext.train.run_directory.result import read_result
from test.support import SAMPLES, read_jsonl, train, write_jsonl

pytestmark = pytest.mark.xdist_group("guides")

FILES = {f"{split}_file": SAMPLES / f"{split}.jsonl" for split in ("train", "dev", "test")}


@pytest.fixture(scope="module")
def default_run(readme_folder):
    return read_result(RunDirectory(str(readme_folder / "runs/first")))


def numeric_lists(count):
    """Identical texts; the label follows one numeric column."""
    values = [[(7 * row + 3 * doc) % 11 for doc in range(4)] for row in range(count)]
    return [
        {
            "query": "q",
            "doc_text": ["same"] * 4,
            "dense_features": row,
            "label": [int(v == max(row)) for v in row],
        }
        for row in values
    ]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_samples_are_what_their_script_generates(tmp_path):
    generate(tmp_path)
    for path in [*FILES.values(), SAMPLES / "clicks.csv"]:
        assert (tmp_path / path.name).read_text() == path.read_text()


@pytest.mark.slow
def test_default_flags_learn_the_samples(default_run):
    assert list(default_run.test) == ["ndcg@10", "map", "mrr", "precision@1"]
    # Telling the right kind of product needs the synonyms, and the grades need categories and numbers too.
    assert default_run.test["map"] > 0.93
    assert default_run.test["ndcg@10"] > 0.94
    assert {one["name"] for one in default_run.comparison["parts"]} >= {"network", "trees"}


@pytest.mark.slow
def test_default_flags_learn_a_single_table(tmp_path):
    result = run_detext(DetextArg(**FILES, out_dir=tmp_path, report=False))
    assert result.test["map"] > 0.97
    assert result.test["ndcg@10"] > 0.96
    hparams = json.loads((tmp_path / "hparams").read_text())
    assert (hparams["doc_id_column_names"], hparams["nums_dense_ftrs"]) == (["docId_brand"], [3])


@pytest.mark.slow
def test_the_run_directory_holds_the_result(default_run):
    run = RunDirectory(default_run.out_dir)
    with open(run.join("metrics.json")) as file:
        metrics = json.load(file)
    assert (metrics["dev"], metrics["test"]) == (default_run.dev, default_run.test)
    assert (metrics["best_step"], metrics["train"]["steps"]) == (default_run.best_step, default_run.steps)
    with open(run.join("hparams")) as file:
        hparams = json.load(file)
    assert (hparams["format_version"], hparams["versions"]["tensorflow"]) == (6, tf.__version__)
    assert {"title=text", "brand=category", "price=number"} < set(hparams["column_roles"])
    with open(run.join("logging.txt")) as log, open(run.join("eval_log.txt")) as evaluations:
        assert "named as a text" in log.read()
        assert f"on test: ndcg@10 {default_run.test['ndcg@10']:.4f}" in evaluations.read()
    assert len(run.checkpoints.steps()) == 5


@pytest.mark.slow
def test_the_export_is_the_best_model_that_tensorboard_shows(default_run):
    curve = EventAccumulator(f"{default_run.out_dir}/summaries/eval").Reload().Scalars("ndcg@10")
    assert max(curve, key=lambda point: point.value).step == default_run.best_step
    model = load_model(default_run.out_dir)
    for split, metrics in (("dev", default_run.dev), ("test", default_run.test)):
        found = model.evaluate(SAMPLES / f"shop/{split}.tsv", corpus_file=SAMPLES / "shop/catalogue.jsonl")
        assert found.metrics == pytest.approx(metrics, abs=1e-9)


@pytest.mark.slow
def test_a_seed_fixes_the_result_and_the_caller_is_left_alone(tmp_path, monkeypatch, capsys, logged):
    monkeypatch.setattr(logging.root, "handlers", [])
    stdout, level = sys.stdout, logging.root.level
    first = train(tmp_path, dev_file="", num_train_steps=10)
    tf.random.set_seed(5)
    second = train(tmp_path, dev_file="", num_train_steps=10, test_batch_size=7)
    assert first.dev == second.dev != train(tmp_path, dev_file="", num_train_steps=10, random_seed=2).dev
    assert first.steps == 10
    assert any("held out as dev" in line for line in logged)
    assert (sys.stdout, logging.root.handlers, logging.root.level) == (stdout, [], level)
    assert capsys.readouterr().out == ""


def test_a_number_alone_can_decide_and_patience_ends_the_run(tmp_path):
    data = write_jsonl(tmp_path / "data.jsonl", numeric_lists(64))
    flags = {"train_file": data, "dev_file": data, "num_train_steps": 1000, "num_eval_rounds": 50}
    result = train(tmp_path / "run", **flags, early_stopping_patience=2, learning_rate=0.05)
    assert result.dev["ndcg@10"] == 1
    assert result.steps == result.best_step + 2 * 20


def test_a_worse_model_does_not_replace_the_export_after_a_restart(tmp_path):
    rows = numeric_lists(64)
    good = write_jsonl(tmp_path / "good.jsonl", rows)
    inverted = write_jsonl(
        tmp_path / "bad.jsonl", [{**row, "label": [1 - y for y in row["label"]]} for row in rows]
    )
    flags = {
        "dev_file": good,
        "dense_ftrs_column_names": "dense_*",
        "learning_rate": 0.05,
        "num_eval_rounds": 0,
        "steps_per_eval": 40,
    }
    first = train(tmp_path / "run", train_file=good, num_train_steps=40, **flags)
    second = train(tmp_path / "run", train_file=inverted, num_train_steps=120, resume_training=True, **flags)
    assert (second.steps, second.best_step, second.dev) == (120, 40, first.dev)
    assert load_model(second.out_dir).evaluate(good).metrics == first.dev


def test_a_loss_that_is_not_finite_exports_nothing(tmp_path):
    with pytest.raises(DetextError, match="stopped being finite"):
        train(tmp_path, optimizer="sgd", learning_rate=1e38, max_gradient_norm=0, num_train_steps=20)
    assert not (tmp_path / "export").exists()
    assert RunDirectory(str(tmp_path)).checkpoints.steps() == []
    assert "stopped being finite" in (tmp_path / "logging.txt").read_text()


def test_a_trace_of_some_steps_and_a_word_on_slow_input(tmp_path, monkeypatch, logged):
    original = TableSource.training_batches
    monkeypatch.setattr(
        TableSource, "training_batches", lambda *given: (time.sleep(0.1) or one for one in original(*given))
    )
    monkeypatch.setattr(meter, "_SECONDS_TO_TELL", 0)
    train(tmp_path, profile_steps=[2, 3], emb_sim_func="inner", num_train_steps=20)
    [trace] = tmp_path.glob("summaries/train/plugins/profile/*/*.xplane.pb")
    assert b"MatMul" in trace.read_bytes()
    assert sum("Input is the bottleneck" in line for line in logged) == 1
    RunDirectory(str(tmp_path)).clear()  # The trace is ours to remove.


class TestAnEarlierRun:
    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("earlier")
        train(folder)
        return folder

    @pytest.mark.parametrize("flag", ["train_file", "dev_file", "test_file"])
    def test_survives_bad_data(self, folder, tmp_path, flag):
        rows = read_jsonl(SAMPLES / "dev.jsonl")
        rows[120]["label"][1] = float("nan")
        before = contents(folder)
        with pytest.raises(DetextError, match=r"bad\.jsonl, line 121, column 'label': value 2 is NaN"):
            train(folder, **{flag: write_jsonl(tmp_path / "bad.jsonl", rows)})
        assert contents(folder) == before

    @pytest.mark.parametrize("name", ["notes.txt", "export/notes.txt", "checkpoints/step-4/notes.txt"])
    def test_is_not_cleared_once_someone_adds_to_it(self, folder, name):
        (folder / name).write_text("mine")
        before = contents(folder)
        with pytest.raises(DetextError, match=f"holds {name}"):
            train(folder)
        assert contents(folder) == before
        (folder / name).unlink()

    def test_names_the_flags_that_keep_it_from_resuming(self, folder):
        with pytest.raises(DetextError, match=r"--num_units was 8 and is 16; --num_filters was 4 and is 5\."):
            train(folder, resume_training=True, num_units=16, num_filters=5)


@pytest.mark.parametrize("name", ["metrics.json", "hparams", "export/saved_model.pb", "thesis.tex"])
@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_that_is_no_run_is_refused_untouched(tmp_path, name, resume):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(DetextError, match="Nothing was touched"):
        train(tmp_path, resume_training=resume)
    assert set(tmp_path.rglob("*")) == before
