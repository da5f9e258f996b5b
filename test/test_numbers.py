"""Numbers as people have them: with stand-ins, as times, and as scores that differ in the ninth digit."""

import json

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
import tensorflow as tf

from detext import DetextArg, load_model, run_detext
from detext.cli.main import main
from test.ingest.reading import batch_of, schema_of, source_of
from test.support import train, write_jsonl, write_tfrecord

EPOCH = 1_700_000_000


def table(seed, written=lambda x, rng: x, lists=200):
    """Lists of 10, where the document with the largest x is relevant."""
    rng = np.random.default_rng(seed)
    x = rng.random((lists, 10))
    labels = (x == x.max(1, keepdims=True)).astype(int)
    return pd.DataFrame(
        {"qid": np.arange(x.size) // 10, "label": labels.ravel(), "x": written(x.ravel(), rng)}
    )


def times(x, rng):
    return EPOCH + 60 * x


def by_a_random_increasing_map(seed):
    """A line through 12 points whose distances span 12 orders of magnitude."""
    heights = np.cumsum(10 ** np.random.default_rng(seed).uniform(-3, 9, 12))
    return lambda x, rng: np.interp(x, np.linspace(0, 1, 12), heights)


def with_stand_in(stand_in):
    return lambda x, rng: np.where(rng.random(len(x)) < 0.02, stand_in, x)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "least"),
    [
        (times, 0.995),
        *((by_a_random_increasing_map(seed), 0.99) for seed in (0, 1)),
        # A stand-in hides the relevant document in one list of fifty.
        (with_stand_in(999_999_999), 0.97),
        (with_stand_in(-1e300), 0.97),
    ],
)
def test_a_feature_ranks_however_it_is_written(written, least, tmp_path):
    data = {f"{split}_file": table(seed, written) for seed, split in enumerate(["train", "dev", "test"])}
    assert run_detext(DetextArg(**data, out_dir=tmp_path, report=False)).test["ndcg@10"] > least
    assert load_model(tmp_path).evaluate(data["test_file"]).metrics["ndcg@10"] > least
    if written is times:
        frame, serve = data["test_file"], tf.saved_model.load(str(tmp_path / "export"))
        served = serve.signatures["serving_default"](x=frame["x"].to_numpy().reshape(-1, 10, 1))
        expected = [row["score"] for row in load_model(tmp_path).predict(frame)]
        np.testing.assert_allclose(served["detext_ranking_scores"].numpy().ravel(), expected, atol=1e-4)


def as_lists(frame):
    return frame.groupby("qid").agg(list).reset_index().to_dict("records")


@pytest.mark.parametrize("kind", ["csv", "parquet", "lists", "integers", "svmlight", "converted"])
def test_times_reach_the_graph_in_full_from_every_format(kind, tmp_path, logged):
    frame, path = table(0, times, lists=20), tmp_path / "data"
    frame["small"] = np.arange(len(frame)) % 3 / 2
    if kind == "csv":
        frame.to_csv(path, index=False)
    elif kind == "lists":
        write_jsonl(path, as_lists(frame))
    elif kind == "integers":
        frame["x"] = frame["x"].astype(int)
        write_tfrecord(path, as_lists(frame))
    elif kind == "svmlight":
        path.write_text("".join(f"{y} qid:{q} 1:{s} 2:{x!r}\n" for q, y, x, s in frame.itertuples(False)))
    else:
        frame.to_parquet(path)
    if kind == "converted":
        main(["convert", "--input_file", str(path), "--output_dir", str(path := tmp_path / "shards")])
        assert any("float32" in line and "['x']" in line for line in logged)
    source = source_of(str(path), tmp_path / "scratch")
    assert batch_of(source).dense(source.counts.schema).tolist() == frame[["small", "x"]].to_numpy().tolist()


def test_records_without_a_float64_copy_mix_with_those_that_have_one(tmp_path):
    rows = [{"x": [EPOCH + step, EPOCH + 2 * step], "label": [1, 0]} for step in (1, 128, 3, 0)]
    dense = batch_of(source_of(write_jsonl(tmp_path / "a", rows), tmp_path, as_stream=True)).column("x")
    assert dense[:, 0].tolist() == [x for row in rows for x in row["x"]]


def test_ordinary_numbers_stay_float32():
    frame = table(0)
    frame["sums"] = np.resize([0.1 + 0.2, 0.3, 0.7], len(frame))
    frame["days"] = EPOCH + 86_400 * (frame["qid"] % 50)
    assert schema_of(frame).precise == []


def test_times_that_a_file_has_already_rounded_get_a_warning(tmp_path, logged):
    schema_of(write_tfrecord(tmp_path / "a", as_lists(table(0, times, lists=5))))
    assert any("['x'] seem to have been rounded to float32" in line for line in logged)


@pytest.mark.parametrize("scores", [(20.0000002, 20.0000001), (2e-60, 1e-60), (2e60, 1e60)])
def test_a_runs_scores_are_compared_in_full_unless_trec_eval_is_followed(scores, tmp_path, capsys):
    (tmp_path / "qrels").write_text("q 0 a 1\nq 0 b 0\n")
    (tmp_path / "run").write_text("q Q0 a 1 {!r} x\nq Q0 b 2 {!r} x\n".format(*scores))

    def mrr(*flags):
        files = {"input_file": "qrels", "run_file": "run", "output_file": "out.jsonl"}
        main(["evaluate", *(f"--{flag}={tmp_path / name}" for flag, name in files.items()), *flags])
        return json.loads((tmp_path / "out.jsonl").read_text())["mrr"]

    oracle = pytrec_eval.RelevanceEvaluator({"q": {"a": 1, "b": 0}}, {"recip_rank"})
    assert mrr() == 1
    assert (
        mrr("--trec_eval") == oracle.evaluate({"q": dict(zip("ab", scores, strict=True))})["q"]["recip_rank"]
    )


@pytest.mark.slow
def test_a_baselines_scores_are_compared_in_full(tmp_path):
    frame = table(0, lists=30)
    frame["old_score"] = 20 + frame["label"] * 1e-7
    train(tmp_path, train_file=frame, dev_file=frame, baseline_column_name="old_score", report=True)
    baselines = json.loads((tmp_path / "metrics.json").read_text())["comparison"]["baselines"]
    assert baselines["column old_score"]["baseline"] == 1
