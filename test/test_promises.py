"""What every later release keeps: the public names, and the stored formats. Only ever add to this file."""

import dataclasses
import inspect
import json
import shutil

import pytest

import detext
from detext import DetextArg, load_model, run_detext
from detext.args.column_roles import KINDS
from detext.args.flag import flags_of
from detext.cli.commands import COMMANDS
from detext.cli.main import main
from detext.objectives.metrics import Evaluation
from detext.server.app import Routes
from detext.server.metrics import Metrics
from detext.train.run_directory.result import RunResult
from detext.trained_model import Model
from test.priced import documents_of, priced_lists
from test.support import ROOT, read_jsonl

FIXTURES = ROOT / "test/fixtures"


def parameters(function):
    return " ".join(inspect.signature(function).parameters)


def test_python_names():
    assert set(detext.__all__) >= {"DetextArg", "DetextError", "__version__", "load_model", "run_detext"}
    assert set(run_detext.__all__) >= {"DetextArg", "main", "run_detext"}
    assert all(hasattr(DetextArg, name) for name in ("__from_argv__", "__to_argv__", "replace"))
    assert parameters(load_model).startswith(
        "model_dir document_vectors_file first_pass_model_dir rerank_top precision"
    )
    assert parameters(Model.rank) == "self query documents columns"
    assert parameters(Model.explain) == "self query documents columns"
    assert parameters(Model.predict) == "self data reading"
    assert parameters(Model.evaluate) == "self data metrics trec_eval reading"
    assert {name for name in vars(Model) if name[0] != "_"} >= {"task_type", "class_names"}
    fields = {kind: {field.name for field in dataclasses.fields(kind)} for kind in (RunResult, Evaluation)}
    assert fields[Evaluation] >= {"metrics", "lists", "left_out"}
    assert fields[RunResult] >= {
        "out_dir",
        "export_dir",
        "pmetric",
        "best_step",
        "steps",
        "lists_per_second",
        "dev",
        "test",
        "comparison",
        "cv",
    }


def test_commands_flags_and_their_choices():
    for command, promised in json.loads((FIXTURES / "flags.json").read_text()).items():
        flags = flags_of(COMMANDS[command].arguments)
        offered = {*flags, *(f"{name}={choice}" for name, flag in flags.items() for choice in flag.choices)}
        assert set(promised) <= offered


def test_the_servers_routes_and_metrics():
    metrics = Metrics()
    routes = {f"{min(one.methods)} {one.path}" for one in Routes(None, None, metrics, b"").app().routes}
    assert routes >= {f"POST /{path}" for path in ("rank", "predict", "rerank", "v1/rerank", "v2/rerank")}
    assert routes >= {f"GET /{path}" for path in ("health", "metrics", "docs", "openapi.json")}
    promised = """requests request_seconds documents batch_requests queued_requests held_body_bytes
        model model_loads model_load_failures model_stale"""
    assert {one.name for one in metrics.registry.collect()} >= {f"detext_{name}" for name in promised.split()}


@pytest.mark.xdist_group("priced")
def test_the_fields_of_a_ranked_and_explained_document(priced_model):
    [one] = priced_lists(1)
    row = priced_model.explain(one["query"], documents_of(one), probabilities=True)[0]
    assert row.keys() >= {"doc_id", "score", "rank", "probability", "base", "contributions"}


def test_the_roles_and_the_second_distribution():
    assert set(KINDS) >= {
        "text",
        "texts",
        "category",
        "categories",
        "tags",
        "number",
        "boolean",
        "date",
        "vector",
    }
    assert 'name = "detext-serve"' in (ROOT / "packaging/serve/pyproject.toml").read_text()


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format-1", tmp_path / "stored"))


@pytest.mark.parametrize("run", ["cnn", "lstm", "bert"])
def test_a_stored_run_scores_as_it_did_and_resumes(stored, run, logged):
    expected = [row["score"] for row in read_jsonl(f"{run}.jsonl")]
    assert [row["score"] for row in load_model(run).predict("records")] == pytest.approx(expected, abs=1e-5)
    args = DetextArg.__from_argv__(
        [f"@{run}.flags", "--resume_training", "--num_train_steps=3", "--noreport"]
    )
    assert run_detext(args).steps == 3 and "Resuming from step 2." in logged


def test_stored_vectors_and_evidence_open(stored, capsys):
    found = load_model("cnn", document_vectors_file="vectors.parquet").predict("data.jsonl")
    assert [row["score"] for row in found] == pytest.approx(
        [row["score"] for row in read_jsonl("cnn.jsonl")], abs=1e-5
    )
    main(["report", "cnn"])
    assert "file order" in capsys.readouterr().out
