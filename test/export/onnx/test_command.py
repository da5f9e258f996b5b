"""`detext export --format onnx` on the README's model, and everything that uses its folder."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from detext import DetextError, load_model
from detext.cli.main import main
from detext.export.onnx import int8, layers
from detext.export.stored import read_export
from detext.spec import model_json
from detext.spec.blend import Blend
from test.export.onnx.exporting import export
from test.stored import refusal, stored  # noqa: F401
from test.support import SAMPLES, read_jsonl, train, write_jsonl

CATALOGUE, TEST = SAMPLES / "shop/catalogue.jsonl", SAMPLES / "shop/test.tsv"
PRODUCTS = read_jsonl(CATALOGUE)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("guides")]


@pytest.fixture(scope="module")
def shop(readme_folder, tmp_path_factory):
    """The run, and its ONNX export."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(readme_folder)
        return readme_folder / "runs/first", export("runs/first", tmp_path_factory.mktemp("onnx"))


@pytest.fixture(scope="module")
def expected(shop):
    return scores(load_model(shop[0]))


def scores(model):
    return [
        [row["score"], row["probability"]]
        for row in model.predict(TEST, corpus_file=CATALOGUE, probabilities=True)
    ]


def embedded(model_dir, path):
    main(["embed", f"--model_dir={model_dir}", f"--input_file={CATALOGUE}", f"--output_file={path}"])
    return path


def test_the_export_has_the_runs_scores_and_probabilities(shop, expected):
    assert len(Blend.within(read_export(str(shop[0])).weights).roots)
    model = load_model(shop[1])
    np.testing.assert_allclose(scores(model), expected, atol=1e-4)
    assert scores(model) == scores(model)  # Now from what it remembers of the documents.
    recorded = json.loads((shop[0] / "metrics.json").read_text())["test"]
    assert model.evaluate(TEST, corpus_file=CATALOGUE).metrics == pytest.approx(recorded)


def test_it_explains_as_the_run_does(shop):
    theirs, ours = (load_model(one).explain("navy blue couch", PRODUCTS[:2]) for one in shop)
    assert ours[0]["contributions"] == pytest.approx(theirs[0]["contributions"], abs=1e-4)


def test_either_kind_of_export_takes_the_others_vectors(shop, expected, tmp_path):
    for writer, reader in (shop, shop[::-1]):
        model = load_model(
            reader, document_vectors_file=embedded(writer, tmp_path / f"{writer.name}.parquet")
        )
        np.testing.assert_allclose(scores(model), expected, atol=1e-4)


def test_int8_prints_the_dev_metric_and_has_vectors_of_its_own(
    shop, readme_folder, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(readme_folder)
    folder = export(shop[0], tmp_path / "int8", "--quantize=int8")
    printed = re.search(r"dev ndcg@10 on \d+ lists: (\S+) in float32, (\S+) in int8", capsys.readouterr().out)
    dev = (
        load_model(one).evaluate(SAMPLES / "shop/dev.tsv", corpus_file=CATALOGUE) for one in (shop[1], folder)
    )
    assert list(printed.groups()) == [f"{one.metrics['ndcg@10']:.4f}" for one in dev]
    with pytest.raises(DetextError, match="another model"):
        load_model(folder, document_vectors_file=embedded(shop[1], tmp_path / "vectors.parquet"))


def test_a_changed_document_is_scored_anew(shop):
    seen, fresh = load_model(shop[1]), load_model(shop[1])
    before = seen.rank("blue torch", PRODUCTS[:1])
    for change in ({"title": "blue torch"}, {"colour": "Blue"}, {"price": 1e4}):
        changed = [PRODUCTS[0] | change]
        assert (
            before
            != seen.rank("blue torch", changed)
            == pickle.loads(pickle.dumps(fresh)).rank("blue torch", changed)
        )


def test_threads_share_a_model_whose_folder_is_gone(shop, tmp_path):
    model, alone = load_model(shutil.copytree(shop[1], tmp_path / "copy")), load_model(shop[1])
    shutil.rmtree(tmp_path / "copy")
    requests = [(one["title"], PRODUCTS[index : index + 20]) for index, one in enumerate(PRODUCTS[:40])]
    with ThreadPoolExecutor(4) as pool:
        for request, rows in zip(requests, pool.map(model.rank, *zip(*requests, strict=True)), strict=True):
            assert [row["score"] for row in rows] == pytest.approx(
                [row["score"] for row in alone.rank(*request)], abs=1e-5
            )


def test_two_passes_and_a_fork_work_without_tensorflow(stored):  # noqa: F811
    for name in ("cnn", "bert"):
        export(name, f"{name}.onnx")
    code = """if True:
        import json, multiprocessing, os, sys
        from detext import load_model
        model = load_model("bert.onnx", first_pass_model_dir="cnn.onnx", rerank_top=3)
        def scores():
            return [row["score"] for row in model.predict("data.jsonl")]
        found = scores()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(scores) == found
        assert not {"tensorflow", "keras", "onnx", "scipy"} & sys.modules.keys()
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        print(json.dumps(found))
    """
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    expected = load_model("bert", first_pass_model_dir="cnn", rerank_top=3).predict("data.jsonl")
    np.testing.assert_allclose(json.loads(done.stdout), [row["score"] for row in expected], atol=1e-4)


def test_without_its_data_a_run_is_checked_on_made_up_input(stored, logged):  # noqa: F811
    rows = read_jsonl("data.jsonl")
    shutil.move("data.jsonl", "elsewhere.jsonl")
    model = load_model(export("lstm", "out", "--quantize=int8"))
    assert any("made-up input alone" in line and "data.jsonl" in line for line in logged)
    recorded = [row["score"] for row in read_jsonl("lstm.jsonl")]
    np.testing.assert_allclose([row["score"] for row in model.predict(rows)], recorded, atol=0.02)


def test_an_export_that_differs_is_not_written(stored, monkeypatch, capsys):  # noqa: F811
    command = "export --model_dir cnn --format onnx --output_dir out"
    with monkeypatch.context() as patch:
        patch.setattr(model_json, "_encode_corpus", lambda corpus: vars(corpus) | {"documents": 1000})
        assert "differs from the trained model" in refusal(command, capsys)
    with monkeypatch.context() as patch:
        patch.setattr(layers.Layer, "dense", lambda layer, values: values @ layer["kernel"] + 0.001)
        assert "differs from the trained model" in refusal(command, capsys)
    monkeypatch.setattr(int8, "_LARGEST_WEIGHT", 1e-3)  # Every weight becomes 0.
    assert "without --quantize" in refusal(f"{command.replace('cnn', 'bert')} --quantize int8", capsys)


def test_mistakes_get_a_remedy(stored, capsys):  # noqa: F811
    folder = Path(export("cnn", "out"))
    predict = "predict --model_dir out --input_file data.jsonl --output_file scores.csv"
    assert "Remove --precision" in refusal(f"{predict} --precision bfloat16", capsys)
    assert "Name the run" in refusal("export --model_dir out --format onnx --output_dir again", capsys)
    assert "--format onnx" in refusal(
        "export --model_dir bert --format huggingface --quantize int8 --output_dir hf", capsys
    )
    assert "empty" in refusal("export --model_dir cnn --format onnx --output_dir out", capsys)
    for path in list(folder.iterdir()):
        content = path.read_bytes()
        path.write_bytes(content[:-1] + b"?")
        assert "damaged" in refusal(predict, capsys)
        path.unlink()
        assert "damaged" in refusal(predict, capsys)
        path.write_bytes(content)


def test_int8_is_measured_on_held_out_lists_by_the_runs_own_metric(stored, capsys):  # noqa: F811
    """Only test has the baseline, and only a teacher has labelled the rest."""
    rows = read_jsonl("data.jsonl")
    unlabelled = [
        {name: row[name] for name in row.keys() - {"label"}} | {"query": f"{row['query']} {n}"}
        for n, row in enumerate(rows * 8)
    ]
    test = write_jsonl("test.jsonl", [row | {"bm25": row["label"]} for row in rows])
    files = {"train_file": write_jsonl("unlabelled.jsonl", unlabelled), "dev_file": "", "test_file": test}
    run = train("student", **files, teacher="lstm", baseline_column_name="bm25")
    shutil.rmtree("lstm")
    export("student", "out", "--quantize=int8")
    assert run.pmetric == "teacher_agreement"
    assert f"lists: {run.dev[run.pmetric]:.4f} in float32" in capsys.readouterr().out
