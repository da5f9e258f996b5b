"""Every kind of model that a stored format can hold still loads, scores as it did, and resumes."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from detext import DetextArg, load_model, run_detext
from detext.cli.main import main
from test.export.onnx.exporting import export
from test.fixtures import make_files, make_onnx
from test.support import ROOT, read_jsonl

FIXTURES = ROOT / "test/fixtures"
RUNS = {
    f"{path.parent.name}/{run['name']}": run
    for path in sorted(FIXTURES.glob("*/runs.jsonl"))
    for run in read_jsonl(path)
}
FINISHED = [key for key, run in RUNS.items() if run["name"] != "stopped"]


def unpacked(key, tmp_path, monkeypatch):
    """Unpacks the named run beside its data. The checkpoints that it started from are not there."""
    folder, name = key.split("/")
    monkeypatch.chdir(shutil.copytree(FIXTURES / folder, tmp_path / "stored"))
    subprocess.run(["tar", "-xf", f"{name}.tar.xz"], check=True)
    return RUNS[key]


@pytest.fixture
def run(request, tmp_path, monkeypatch):
    return unpacked(request.param, tmp_path, monkeypatch)


def args_of(run, *more):
    return DetextArg.__from_argv__([*run["flags"].split(), *more])


def assert_predicts_as_recorded(run, tolerance=1e-5, model_dir="", data="", **options):
    model, data = load_model(model_dir or run["name"], **options), data or args_of(run).train_file
    outputs = [row.get("probabilities") or [row["score"]] for row in model.predict(data)]
    np.testing.assert_allclose(outputs, run["outputs"], atol=tolerance, rtol=tolerance)
    return model


def assert_measures_as_recorded(run, model):
    """The runs on clicks recorded their corrected metrics, which had the plain names then."""
    args = args_of(run)
    metrics, prefix = model.evaluate(args.dev_file).metrics, ""
    if args.position_column_name or args.propensity_column_name:
        prefix = "corrected_"
    found = {name.removeprefix(prefix): value for name, value in metrics.items() if name.startswith(prefix)}
    assert found == pytest.approx(run["metrics"], abs=1e-5)


def checkpoint(run, step):
    return safetensors.numpy.load_file(f"{run['name']}/checkpoints/step-{step}/weights.safetensors")


@pytest.mark.parametrize("run", FINISHED, indirect=True)
def test_a_stored_model_gives_its_scores_and_metrics(run):
    model = assert_predicts_as_recorded(run)
    assert_measures_as_recorded(run, model)
    if Path(f"{run['name']}.parquet").exists():
        assert_predicts_as_recorded(run, document_vectors_file=f"{run['name']}.parquet")


@pytest.mark.slow
@pytest.mark.parametrize("run", FINISHED, indirect=True)
def test_a_stored_model_exports_to_onnx_with_its_scores_metrics_and_vectors(run, logged):
    model = assert_predicts_as_recorded(run, model_dir=export(run["name"], "onnx"))
    assert not any("made-up input alone" in line for line in logged)
    assert_measures_as_recorded(run, model)
    if Path(f"{run['name']}.parquet").exists():
        assert_predicts_as_recorded(run, model_dir="onnx", document_vectors_file=f"{run['name']}.parquet")


@pytest.fixture
def exported_run(run):
    """The run, with the outputs of its stored ONNX export."""
    subprocess.run(["tar", "-xf", FIXTURES / "format-5/onnx.tar.xz"], check=True)
    return (
        json.loads((FIXTURES / "format-5/catalogue.json").read_text()) if run["name"] == "catalogue" else run
    )


@pytest.mark.parametrize("run", make_onnx.RUNS, indirect=True)
def test_a_stored_onnx_export_gives_its_runs_scores_and_metrics(exported_run):
    run = exported_run
    is_int8 = json.loads(Path("onnx", run["name"], "onnx.json").read_text())["quantize"]
    model = assert_predicts_as_recorded(run, 0.03 if is_int8 else 1e-5, f"onnx/{run['name']}")
    if not is_int8:
        assert_measures_as_recorded(run, model)


@pytest.mark.parametrize("run", make_files.RUNS, indirect=True)
def test_converted_records_and_stored_vectors_give_the_runs_scores(exported_run):
    run = exported_run
    subprocess.run(["tar", "-xf", FIXTURES / "format-5/files.tar.xz"], check=True)
    records, vectors = f"files/{run['name']}", Path(f"files/{run['name']}.parquet")
    stored = (
        {"model_dir": f"onnx/{run['name']}", "document_vectors_file": vectors} if vectors.exists() else {}
    )
    assert_predicts_as_recorded(run, data=records, **stored)
    assert DetextArg.__from_argv__(f"@{records}/_flags --train_file {records} --out_dir new", True)


@pytest.mark.parametrize("run", FINISHED, indirect=True)
def test_a_stored_report_is_rebuilt_with_its_figures(run, capsys):
    main(["report", run["name"]])
    comparison = json.loads(Path(run["name"], "metrics.json").read_text())["comparison"]
    printed = capsys.readouterr().out
    assert comparison["verdict"] in printed
    assert all(f"{one['difference']:+.4f}" in printed for one in comparison["baselines"].values())


@pytest.mark.slow
@pytest.mark.parametrize("run", FINISHED, indirect=True)
def test_a_stored_run_resumes_with_its_weights_and_optimizer_state(run, logged):
    before = checkpoint(run, 2)
    more = ["--resume_training", "--num_train_steps=3", "--noreport", "--learning_rate=0"]
    # With rates this small the weights stay put, and with gradients this small the moments only decay.
    more += ["--max_gradient_norm=1e-12", *["--lr_bert=1e-12"] * ("--lr_bert" in run["flags"])]
    assert run_detext(args_of(run, *more)).steps == 3 and "Resuming from step 2." in logged
    after = checkpoint(run, 3)
    assert after.keys() == before.keys()
    for name, values in before.items():
        decay = 0.11 if name.startswith("optimizer/") else 0
        np.testing.assert_allclose(after[name], values, rtol=decay, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("run", ["format-1-kinds/stopped"], indirect=True)
def test_a_run_that_was_stopped_midway_ends_as_it_would_have(run, logged):
    assert not Path("stopped/export").exists()
    assert run_detext(args_of(run, "--resume_training", "--noreport")).steps == 8
    assert "Resuming from step 6." in logged
    assert_predicts_as_recorded(run, tolerance=1e-4)


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["tar", "-xf", FIXTURES / "format-5/search.tar.xz"], check=True)
    return json.loads((FIXTURES / "format-5/search.json").read_text())


def test_a_stored_calibration_and_profile_serve_as_they_did(search, logged):
    model, lists = load_model("search"), read_jsonl("lists.jsonl")
    outputs = [[row["score"], row["probability"]] for row in model.predict(lists, probabilities=True)]
    np.testing.assert_allclose(outputs, search["outputs"], atol=1e-5)
    assert not logged
    model.evaluate([one | {"price": [1000 * price for price in one["price"]]} for one in lists])
    assert len(logged) == 1 and "column 'price'" in logged[0]


@pytest.mark.slow
def test_a_stored_search_and_its_folds_open(search, logged, capsys):
    table, metrics = Path("search/tuning/trials.csv").read_text(), Path("search/metrics.json").read_text()
    main(search["command"].split())
    assert any("2 trials are done already" in line for line in logged)
    assert Path("search/tuning/trials.csv").read_text() == table
    Path("search/evidence.json.gz").unlink()
    capsys.readouterr()
    main(["report", "search"])
    assert (
        f"{json.loads(metrics)['comparison']['baselines']['random']['difference']:+.4f}"
        in capsys.readouterr().out
    )
