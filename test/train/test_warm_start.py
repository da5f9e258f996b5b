"""--init_from: the new model starts as the old one, knows more, and is compared with it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from detext import DetextArg, DetextError, load_model, run_detext
from detext.export.stored import load_scorer, read_export
from detext.spec.blend import Blend
from detext.spec.weights import ID_TABLE, WORD_TABLE
from detext.train.preparation.job import first_job
from test.priced import WORDS, priced_lists
from test.support import read_jsonl, write_jsonl
from test.test_stored_runs import FINISHED, FIXTURES, RUNS, args_of, unpacked

priced = pytest.mark.xdist_group("priced")

NEW_WORDS = ["fresh", "café", "cafe", "cafè", "wörd1"]
NEW = priced_lists(60, seed=3, words=WORDS[:5] + NEW_WORDS, brands="abxy")


def retrain(folder, earlier, lists=NEW, **flags):
    file = write_jsonl(folder / "new.jsonl", lists)
    return run_detext(
        DetextArg(**{"train_file": file, "out_dir": folder / "run", "init_from": earlier} | flags)
    )


def outputs(folder, data):
    return [row.get("probabilities") or [row["score"]] for row in load_model(folder).predict(data)]


@priced
def test_without_a_step_it_scores_as_the_old_model_though_its_vocabularies_have_grown(
    priced_run, tmp_path, logged
):
    result = retrain(tmp_path, priced_run.out_dir, num_train_steps=0)
    assert not any("no record of its training lists" in line for line in logged)
    old, new = read_export(priced_run.out_dir), read_export(result.out_dir)
    was, now = old.spec.vocabularies, new.spec.vocabularies
    assert now.tokens[: len(was.tokens)] == was.tokens and {"fresh", "cafe", "café"} <= set(now.tokens)
    assert now.ids[: len(was.ids)] == was.ids and set(now.ids) - set(was.ids) == {"x", "y"}
    for table, count in ((WORD_TABLE, len(was.tokens)), (ID_TABLE, len(was.ids))):
        np.testing.assert_array_equal(new.weights[table][:count], old.weights[table][:count])
    lists = NEW + priced_lists(5, seed=4, words=["never", "seen", "CAFÉ", "cafê"], brands="qx")
    np.testing.assert_allclose(outputs(result.out_dir, lists), outputs(priced_run.out_dir, lists), atol=1e-6)
    earlier = result.comparison["baselines"]["the earlier model"]
    assert (earlier["difference"], earlier["wins"], earlier["losses"]) == (0, 0, 0)


@pytest.mark.slow
def test_it_learns_new_ids_beats_the_old_model_and_resumes_without_it(
    priced_run, priced_model, tmp_path, logged
):
    earlier = shutil.copytree(priced_run.export_dir, tmp_path / "earlier")
    lists = [one | {"grade": [int(brand == "x") for brand in one["brand"]]} for one in NEW]
    flags = {"label_column_name": "grade", "learning_rate": 0.05, "num_eval_rounds": 1}
    flags["test_file"] = write_jsonl(tmp_path / "test.jsonl", lists[:30])
    result = retrain(tmp_path, earlier, lists, num_train_steps=40, **flags)
    found = result.comparison["baselines"]["the earlier model"]
    expected = priced_model.evaluate([one | {"label": one["grade"]} for one in lists[:30]]).metrics["ndcg@10"]
    assert (
        found["verdict"] == "better"
        and found["baseline"] == pytest.approx(expected)
        and found["model"] > 0.95
    )
    with pytest.raises(DetextError, match=r"Cannot resume .* --init_from was"):
        retrain(tmp_path, priced_run.out_dir, lists, num_train_steps=41, resume_training=True, **flags)
    shutil.rmtree(earlier)
    assert retrain(tmp_path, earlier, lists, num_train_steps=41, resume_training=True, **flags).steps == 41
    assert any("goes on without comparing" in line for line in logged)


@priced
@pytest.mark.parametrize(
    ("flags", "change", "message"),
    [
        ({"num_units": 16}, {}, "does not fit: --num_units was 8 and is 16"),
        ({"num_filters": 100}, {}, "--num_filters was 4 and is 100"),  # The flag's default.
        (
            {"ftr_ext": "lstm", "task_type": "classification"},
            {},
            "--task_type was 'ranking' .*; --ftr_ext was",
        ),
        ({"dense_ftrs_column_names": "price"}, {}, r"was \['price', 'rating'\] and is \['price'\]"),
        ({}, {"price": [[1, 2]] * 6}, "'price'.*must fit the model of --init_from"),
        ({}, {"title": None}, "'title'.*must fit the model of --init_from"),
        ({}, {"title": [""] * 6}, "'title': it is empty throughout.*must fit the model of --init_from"),
        ({"init_from": "nowhere"}, {}, "--init_from: nowhere holds no export"),
    ],
)
def test_what_does_not_fit_is_named(priced_run, tmp_path, flags, change, message):
    lists = [{name: value for name, value in (one | change).items() if value} for one in NEW]
    with pytest.raises(DetextError, match=message):
        retrain(tmp_path, priced_run.out_dir, lists, **flags)
    assert not (tmp_path / "run").exists()


@priced
@pytest.mark.parametrize(("factor", "steps"), [(1, 1), (100, 1), (100, 0)])
def test_numbers_on_another_scale_are_named(priced_run, tmp_path, logged, factor, steps):
    lists = [one | {"price": [factor * price for price in one["price"]]} for one in NEW]
    file = write_jsonl(tmp_path / "new.jsonl", lists)
    args = DetextArg(train_file=file, out_dir=tmp_path, init_from=priced_run.out_dir, num_train_steps=steps)
    profile = first_job(args, str(tmp_path)).scorer.spec.profile
    named = [line for line in logged if "or train without --init_from" in line]
    assert len(named) == (factor > 1) and all("column 'price': its values are" in line for line in named)
    # A model that has taken no step must still warn of such input.
    assert profile.sizes["price"][0][1] == pytest.approx(30 * factor**steps, rel=0.1)


@pytest.mark.slow
def test_the_earlier_trees_stay_if_the_new_ones_have_learned_wrong_labels(priced_run, tmp_path, logged):
    lists = [one | {"label": [1 - label for label in one["label"]]} for one in NEW]
    dev = write_jsonl(tmp_path / "dev.jsonl", priced_lists(150, seed=1))
    result = retrain(tmp_path, priced_run.out_dir, lists, dev_file=dev, num_train_steps=1, report=False)
    old, new = (Blend.within(read_export(run.out_dir).weights) for run in (priced_run, result))
    np.testing.assert_equal(new, old)
    assert len(old.roots) and any("The earlier trees are better on dev" in line for line in logged)


@priced
def test_a_run_does_not_replace_the_model_that_it_starts_from(priced_run, tmp_path):
    with pytest.raises(DetextError, match="--init_from is in --out_dir"):
        retrain(tmp_path, priced_run.export_dir, out_dir=priced_run.out_dir)


def test_a_model_of_format_1_scores_as_it_did_and_gains_a_calibration(tmp_path):
    folder = FIXTURES / "format-1"
    lists = read_jsonl(folder / "data.jsonl")
    more = [one | {"query": f"{one['query']} newword"} for one in lists]
    result = retrain(
        tmp_path,
        folder / "cnn",
        lists + more,
        num_train_steps=0,
        report=False,
        dev_file=folder / "data.jsonl",
    )
    rows = list(load_model(result.out_dir).predict(lists, probabilities=True))
    expected = [row["score"] for row in read_jsonl(folder / "cnn.jsonl")]
    assert [row["score"] for row in rows] == pytest.approx(expected, abs=1e-5)
    assert all(0 < row["probability"] < 1 for row in rows)
    assert "newword" in read_export(result.out_dir).spec.vocabularies.tokens


def started_from(name, tmp_path, monkeypatch, last_position=99):
    """Returns the stored model of clicks, and the scorer that starts from it on its first positions."""
    key = next(key for key, run in RUNS.items() if run["name"] == name)
    lists = read_jsonl(args_of(unpacked(key, tmp_path, monkeypatch)).train_file)
    lists = [one | {"position": [min(at, last_position) for at in one["position"]]} for one in lists]
    Path("chances.txt").unlink()
    args = DetextArg(train_file=write_jsonl("new.jsonl", lists), out_dir="new", init_from=name)
    return load_scorer(name), first_job(args, str(tmp_path)).scorer


def test_known_propensities_are_kept_without_their_file(tmp_path, monkeypatch):
    old, new = started_from("propensity_file", tmp_path, monkeypatch)
    assert new.spec.propensities == old.spec.propensities and len(set(old.spec.propensities)) > 1
    assert new.spec.args.propensity_file and not new.spec.positions


def test_a_learned_position_bias_is_kept_for_a_log_of_fewer_positions(tmp_path, monkeypatch):
    old, new = started_from("learned_positions", tmp_path, monkeypatch, last_position=3)
    np.testing.assert_allclose(new.examination().curve, old.examination().curve[:4])
    assert len(old.examination().curve) > 4 and new.examination().curve[3] != 1


KINDS = ("cross_encoder", "ids_and_sparse", "multilabel", "learned_positions", "catalogue")


@pytest.mark.slow
@pytest.mark.parametrize("key", [key for key in FINISHED if RUNS[key]["name"] in KINDS])
def test_a_stored_model_of_any_kind_can_be_started_from(key, tmp_path, monkeypatch):
    run = unpacked(key, tmp_path, monkeypatch)
    data = args_of(run).train_file
    run_detext(
        DetextArg(train_file=data, dev_file=data, out_dir="new", init_from=run["name"], num_train_steps=0)
    )
    np.testing.assert_allclose(outputs("new", data), run["outputs"], atol=1e-5, rtol=1e-5)
    assert "the earlier model" in Path("new/report.html").read_text()
