"""An id is the same however its file or caller types it, and ids that a model does not know are reported."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from detext import load_model
from detext.export.saved_model.featurizer.ids import IdLookup, canonical_ids
from detext.spec.ids import canonical_id
from test.support import ROOT, read_jsonl, train, write_jsonl, write_tfrecord

pytestmark = pytest.mark.xdist_group("ids")

NUMBERS = [0, 7, 13, -4, 123456]
BRANDS = [*map(str, NUMBERS), "007", "1.1", "1.10", "True", "2024-05-01", "acme"]
TYPES = [int, float, np.float32, np.int32, str, "{}.0".format, "{}.00".format, decimal.Decimal]
TYPES += [lambda number: decimal.Decimal(f"{number}.000"), lambda number: b"%d.0" % number]


def rows_of(brands):
    return [{"uid": 1, "docId_brand": brand, "label": index % 2} for index, brand in enumerate(brands)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ids")
    data = [row | {"uid": uid} for uid in range(4) for row in rows_of(BRANDS)]
    train(folder, train_file=data, dev_file=data)
    return folder


@pytest.fixture(scope="module")
def model(run):
    return load_model(run)


def scores(model, data):
    return [row["score"] for row in model.predict(data)]


def test_ids_that_are_written_differently_stay_apart(model):
    assert len(set(scores(model, rows_of([*BRANDS, "unseen"])))) == len(BRANDS) + 1


@given(st.lists(st.sampled_from(TYPES), min_size=len(NUMBERS), max_size=len(NUMBERS)))
def test_an_id_scores_the_same_in_each_type(model, types):
    ranked = model.rank(None, [kind(number) for kind, number in zip(types, NUMBERS, strict=True)])
    assert ranked == model.rank(None, list(map(str, NUMBERS)))


def test_booleans_and_dates_score_the_same_in_each_type(model):
    for forms in (
        [True, "true", "TRUE"],
        ["2024-05-01", datetime.date(2024, 5, 1), pd.Timestamp("2024-05-01")],
    ):
        assert scores(model, rows_of(forms)) == pytest.approx(scores(model, rows_of([str(forms[0])] * 3)))


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx", "jsonl", "tfrecord", "frame"])
def test_a_column_with_a_gap_scores_the_same_in_each_format(kind, model, tmp_path):
    frame, path = pd.DataFrame(rows_of([*NUMBERS, None])), tmp_path / f"data.{kind}"
    writers = {
        "csv": lambda: frame.to_csv(path, index=False),
        "parquet": lambda: frame.to_parquet(path),
        "xlsx": lambda: frame.to_excel(path, index=False),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "tfrecord": lambda: write_tfrecord(path, [frame.to_dict("list") | {"uid": 1}]),
        "frame": lambda: None,
    }
    writers[kind]()
    assert scores(model, frame if kind == "frame" else path) == scores(model, rows_of([*BRANDS[:5], ""]))


def test_the_export_respells_ids_too(run, model):
    serve = tf.saved_model.load(str(run / "export")).signatures["serving_default"]
    served = serve(docId_brand=tf.constant([["13.0", "007"]]))["detext_ranking_scores"][0]
    assert served.numpy() == pytest.approx(scores(model, rows_of([13, "007"])), abs=1e-6)


@given(st.text("0137.-eTtrue", max_size=6))
def test_the_graph_respells_as_python_does(written):
    assert canonical_ids(tf.constant(written)).numpy().decode() == canonical_id(written)


def test_a_given_vocabulary_keeps_its_own_distinctions_and_an_older_model_its_scores():
    vocabulary, ids = ["1", "1.0", "13.0", "[UNK]"], tf.constant(["1 1.0 1.00 13 13.0"])
    assert IdLookup(vocabulary, "[UNK]")(ids).to_list() == [[0, 1, 0, 2, 2]]
    assert IdLookup(vocabulary, "[UNK]", respells=False)(ids).to_list() == [[0, 1, 3, 3, 2]]


def test_unknown_ids_are_reported_with_their_column_and_share(model, tmp_path, logged):
    scores(model, rows_of([*BRANDS, "new", "", ""]))
    assert logged == []
    scores(model, write_jsonl(tmp_path / "a", rows_of(["ACME", "ACME", "ACME", "13"])))
    [warning] = logged
    assert "a, column 'docId_brand': 75% of its ids (3 of 4) are unknown" in warning
    assert "such as 'ACME'" in warning and "Training had 'acme'" in warning


def test_rank_reports_them_once(run, logged):
    model = load_model(run)
    for _ in range(3):
        model.rank(None, ["x", "y"])
    assert len(logged) == 1 and "100% of its ids" in logged[0]


def test_a_model_of_format_1_reports_them(logged):
    stored = ROOT / "test/fixtures/format-1"
    rows = read_jsonl(stored / "data.jsonl")
    scores(
        load_model(stored / "cnn"),
        [row | {"docId_brand": [b.upper() for b in row["docId_brand"]]} for row in rows],
    )
    assert any("'docId_brand': 100% of its ids" in line for line in logged)


@pytest.mark.slow
def test_a_run_reports_them_in_its_test_data(tmp_path, logged):
    data = [row | {"uid": uid} for uid in range(4) for row in rows_of(["brand1", "brand2"])]
    train(tmp_path, train_file=data, dev_file=data, test_file=rows_of(["BRAND1", "BRAND2"]))
    assert sum("'docId_brand': 100% of its ids" in line for line in logged) == 1
