"""Serving in parts: the export's other signatures, stored vectors, and two passes."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from detext import DetextError, load_model
from detext.cli.main import main
from detext.inference.tensorflow_backend import TensorFlowBackend
from detext.ingest.formats.protos import PredictionLog
from test.inference.cases import OUTPUTS, as_tensors, keywords
from test.inference.saved import meta_graph
from test.support import read_jsonl, write_jsonl, write_tfrecord

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cases")]

EVERYTHING, LSTM, CROSS = "cnn with everything", "lstm, accumulated", "cross-encoder"


def main_output(trained, outputs):
    return outputs[next(iter(OUTPUTS[trained.case.task]))].numpy()


def called(signature, tensors):
    return signature(**{name: tensors[name] for name in signature.structured_input_signature[1]})


def test_split_scores_equal_whole_scores(trained):
    tensors, saved = as_tensors(trained.lists, trained.ranks), trained.saved
    strings = {name: tensor for name, tensor in tensors.items() if tensor.dtype == tf.string}
    if trained.case.flags.get("bert_mode") == "cross":
        assert set(saved.signatures) == {"serving_default", "serving_examples"}
        with pytest.raises(tf.errors.InvalidArgumentError, match="cannot be split"):
            saved.generate_deep_representations(strings)
        return
    whole, wide = main_output(trained, saved(tensors)), {n: t for n, t in tensors.items() if n not in strings}
    encoded = {}
    for name in {"encode_query", "encode_documents"} & set(saved.signatures):
        encoded |= called(saved.signatures[name], strings)
    split = saved.signatures["score_encoded"](**encoded, **keywords(wide))
    np.testing.assert_allclose(main_output(trained, split), whole, atol=1e-5)

    vectors = saved.generate_deep_representations(strings)
    scores = saved.generate_scores_given_deep_representations({**vectors, **wide})
    np.testing.assert_allclose(main_output(trained, scores), whole, atol=1e-5)
    assert vectors["doc_ftrs"].shape[:2] == (12, 4 if trained.ranks else 1) and vectors["doc_ftrs"].ndim == 4
    assert not trained.ranks or vectors["query_ftrs"].shape == (12, vectors["doc_ftrs"].shape[3])


def test_serialized_examples_need_no_labels(trained, tmp_path):
    rows = [{name: value for name, value in row.items() if name != "label"} for row in trained.rows]
    records = [one.numpy() for one in tf.data.TFRecordDataset(write_tfrecord(tmp_path / "a", rows))]
    found = main_output(trained, trained.saved.signatures["serving_examples"](examples=tf.constant(records)))
    whole = main_output(trained, trained.saved(as_tensors(trained.lists, trained.ranks)))
    if trained.ranks:
        whole[~tf.sequence_mask([len(docs) for _, docs, _ in trained.lists]).numpy()] = tf.float32.min
    np.testing.assert_allclose(found, whole, atol=1e-5)
    if len(rows[0]) > 1 and trained.ranks:
        with pytest.raises(tf.errors.InvalidArgumentError, match="is missing"):
            trained.saved.signatures["serving_examples"](examples=tf.constant([records[0], b""]))


def test_every_signature_has_a_warm_up_request_that_runs(trained):
    path = Path(trained.run.export_dir, "assets.extra/tf_serving_warmup_requests")
    requests = [
        PredictionLog.FromString(one.numpy()).predict_log.request for one in tf.data.TFRecordDataset(path)
    ]
    assert sorted(one.model_spec.signature_name for one in requests) == sorted(trained.saved.signatures)
    for request in requests:
        inputs = {
            name: tf.constant(tf.make_ndarray(TensorProto.FromString(one)))
            for name, one in request.inputs.items()
        }
        assert trained.saved.signatures[request.model_spec.signature_name](**inputs)


def test_the_export_uses_only_ops_that_tensorflow_serving_links(trained):
    """Those are TensorFlow's own, and tensorflow-text's ops_lib with its normalize_ops and fast_wordpiece."""
    of_text = {"CaseFoldUTF8", "NormalizeUTF8", "FastWordpieceTokenizeWithOffsets"}
    used = {op.name for op in meta_graph(trained.run.export_dir).meta_info_def.stripped_op_list.op}
    assert "MatMul" in used and used <= {*dir(tf.raw_ops), *of_text} - {
        "PyFunc",
        "PyFuncStateless",
        "EagerPyFunc",
    }


def keyed(trained):
    """Its lists, in which a key names each distinct document."""
    keys = {}
    columns = [name for name in trained.rows[0] if name.startswith("doc")]
    return [
        row
        | {
            "doc_id": [
                keys.setdefault(doc, f"0{len(keys)}") for doc in zip(*map(row.get, columns), strict=True)
            ]
        }
        for row in trained.rows
    ], columns


def embedded(trained, rows, folder):
    files = [
        "--input_file",
        write_jsonl(folder / "docs", rows),
        "--output_file",
        str(folder / "vectors.parquet"),
    ]
    main(["embed", "--model_dir", trained.run.out_dir, *files])
    return folder / "vectors.parquet"


def scores_of(model, rows):
    return [row["score"] for row in model.predict(rows)]


@pytest.mark.parametrize("trained", [EVERYTHING, LSTM], indirect=True)
def test_stored_vectors_give_the_same_scores_without_encoding(trained, trained_as, tmp_path, monkeypatch):
    rows, columns = keyed(trained)
    path = embedded(trained, rows, tmp_path)
    assert pq.read_table(path)["doc_id"].to_pylist() == list(
        dict.fromkeys(k for row in rows for k in row["doc_id"])
    )
    model, expected = (
        load_model(trained.run.out_dir, document_vectors_file=path),
        scores_of(trained.model, rows),
    )
    edited = [
        row | {"doc_title": [f"blue {title}" for title in row["doc_title"]]} for row in rows[:6]
    ] + rows[6:]
    assert scores_of(model, edited) == pytest.approx(scores_of(trained.model, edited), abs=1e-5)

    monkeypatch.delattr(TensorFlowBackend, "encode")
    bare = [{name: value for name, value in row.items() if name not in columns} for row in rows]
    assert scores_of(model, rows) == scores_of(model, bare) == pytest.approx(expected, abs=1e-5)
    shared, docs, _ = trained.lists[0]
    by_key = {name: value for name, value in docs[0].items() if name not in columns} | {"doc_id": "00"}
    assert model.rank(documents=[by_key], **shared)[0]["score"] == pytest.approx(expected[0], abs=1e-5)
    rows = model.rank(documents=[by_key | {"doc_id": "new"}, by_key], **shared)
    assert {row["doc_id"]: row.get("unknown_key") for row in rows} == {"new": True, "00": None}
    other = trained_as(LSTM if trained is trained_as(EVERYTHING) else EVERYTHING)
    with pytest.raises(DetextError, match="another model's vectors"):
        load_model(other.run.out_dir, document_vectors_file=path)


def test_embed_refuses_a_cross_encoder_and_a_key_with_two_texts(trained_as, tmp_path, capsys):
    rows = [{"doc_id": 1, "doc_title": title} for title in ("a", "b")]
    for case, message in ((CROSS, "cannot be split"), (LSTM, "line 2: the key '1' named another document")):
        with pytest.raises(SystemExit):
            embedded(trained_as(case), rows, tmp_path)
        assert message in capsys.readouterr().err and not (tmp_path / "vectors.parquet").exists()


def test_two_passes_reorder_only_the_top_of_the_first(trained_as, tmp_path, capsys):
    first, second = trained_as(LSTM), trained_as(EVERYTHING)
    flags = [
        "--model_dir",
        second.run.out_dir,
        "--first_pass_model_dir",
        first.run.out_dir,
        "--input_file",
        second.file,
    ]
    main(["predict", *flags, "--rerank_top", "2", "--output_file", str(tmp_path / "out.jsonl")])
    found = read_jsonl(tmp_path / "out.jsonl")
    cheap, costly = (list(one.model.predict(second.file)) for one in (first, second))
    for row, picked, rescored in zip(found, cheap, costly, strict=True):
        assert (row["rank"] <= 2) == (picked["rank"] <= 2)
        assert (
            row["score"] == pytest.approx(rescored["score"], abs=1e-5)
            if row["rank"] <= 2
            else row["rank"] == picked["rank"]
        )

    main(["evaluate", *flags, "--rerank_top", "1", "4", "--json"])
    table = json.loads(capsys.readouterr().out)
    assert list(table) == ["first pass alone", "top 1", "top 4", "second pass alone"]
    assert table["top 4"]["map"] == table["second pass alone"]["map"] == pytest.approx(second.run.dev["map"])
    assert table["first pass alone"]["map"] == first.model.evaluate(second.file).metrics["map"]
    assert table["top 1"]["median_ms"] > 0


def test_threads_share_a_model_that_traces_nothing_after_loading(trained_as, monkeypatch):
    model = load_model(trained_as(LSTM).run.out_dir)
    monkeypatch.setattr(tf.__internal__.FuncGraph, "__init__", None)  # Any tracing would fail.
    lists = [[f"red lamp {'rug ' * doc}" for doc in range(size)] for size in range(1, 25)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda docs: model.rank("red", docs), lists * 3))
    assert together == [model.rank("red", docs) for docs in lists] * 3


def test_predict_holds_only_a_batch_of_its_input(trained_as):
    taken = []
    endless = ({"query": "red", "doc_title": [taken.append(n) or "lamp"]} for n in range(10**9))
    predictions = trained_as(LSTM).model.predict(endless)
    assert [next(predictions)["uid"] for _ in range(500)] == list(range(500)) and len(taken) < 700
