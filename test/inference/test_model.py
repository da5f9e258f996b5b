"""`load_model` and its model, at their edges."""

import shutil
from pathlib import Path

import pytest

from detext import DetextError, load_model
from test.inference.saved import signature_def
from test.support import train, write_jsonl, write_tfrecord

pytestmark = pytest.mark.xdist_group("model")

TITLE = "título del día"  # No tensor can have this name.
ROWS = [
    {"query": "lamp", TITLE: ["lamp", "rug"], "label": [1, 0]},
    {"query": "rug", TITLE: ["lamp", "rug"], "label": [0, 1]},
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    data = write_jsonl(folder / "data.jsonl", ROWS)
    return train(folder / "run", train_file=data, dev_file=data, doc_text_column_names=[TITLE])


@pytest.fixture(scope="module")
def model(run):
    return load_model(Path(run.export_dir))


def test_a_column_with_any_name_is_exported(run):
    assert set(signature_def(run.export_dir).inputs) == {"query", "t_tulo_del_d_a"}


def test_rank_takes_texts_or_dicts(model):
    plain = model.rank("rug", ["lamp", "rug"])
    keyed = model.rank("rug", [{TITLE: "lamp", "doc_id": "p0"}, {TITLE: "rug", "doc_id": "p1"}])
    assert keyed == [row | {"doc_id": f"p{row['doc_id']}"} for row in plain]


def test_a_tie_does_not_follow_the_order_of_the_input(model):
    documents = [{TITLE: "lamp", "doc_id": key} for key in "abcd"]
    forwards, backwards = model.rank("rug", documents), model.rank("rug", documents[::-1])
    assert len({row["score"] for row in forwards}) == 1
    assert forwards == backwards


def test_positions_stand_in_for_keys(model):
    keys = [(row["uid"], row["doc_id"]) for row in model.predict([ROWS[0], ROWS[0] | {"uid": "q"}, ROWS[1]])]
    assert keys == [(0, 0), (0, 1), ("q", 0), ("q", 1), (2, 0), (2, 1)]


def test_a_list_without_documents_gives_no_rows(model):
    assert list(model.predict([{"query": "rug", TITLE: []}])) == []


def test_padding_in_a_tfrecord_is_not_ranked(model, tmp_path):
    row = {"query": "rug", TITLE: ["lamp", "", "rug"], "label": [0.0, -1.0, 1.0]}
    rows = list(model.predict(write_tfrecord(tmp_path / "a.tfrecord", [row])))
    assert [row["doc_id"] for row in rows] == [0, 2]
    assert {row["rank"] for row in rows} == {1, 2}


def test_evaluate_takes_other_metrics(model):
    evaluation = model.evaluate([*ROWS, ROWS[0] | {"label": [0, 0]}], "recall@2")
    assert (evaluation.metrics, evaluation.left_out) == ({"recall@2": 1.0}, 1)


@pytest.mark.parametrize(
    ("data", "metrics", "message"),
    [
        (ROWS, ["accuracy"], "accuracy"),
        ([3], None, "record 0 is a int"),
        ([{"query": "rug", TITLE: ["rug"]}], None, "'label': it is missing"),
        ([], None, "is empty"),
    ],
)
def test_evaluate_explains_mistakes(model, data, metrics, message):
    with pytest.raises(DetextError, match=message):
        model.evaluate(data, metrics)


def test_a_folder_without_an_export_is_explained(tmp_path):
    with pytest.raises(DetextError, match="holds no export"):
        load_model(tmp_path)


@pytest.mark.parametrize("pattern", ["model.json", "variables.index", "variables.data*"])
def test_a_damaged_export_is_explained(pattern, run, tmp_path):
    [file] = Path(shutil.copytree(run.export_dir, tmp_path / "export")).rglob(pattern)
    file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(DetextError, match="damaged"):
        load_model(tmp_path)
