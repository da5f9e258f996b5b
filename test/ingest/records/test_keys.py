"""A key matches however its file types it."""

import itertools

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from detext.ingest.lists.assembly import read_records
from detext.ingest.records.cells import canonical_key
from test.ingest.catalogues import plain
from test.ingest.reading import input_of, records_of, refusal, roles_of


@pytest.mark.parametrize("text", ["13", "13.0", "13.00", " 13", "13.0\t"])
def test_a_whole_number_has_one_form(text):
    assert canonical_key(text) == "13"


@pytest.mark.parametrize("text", ["007", "1.10", "007.0", "1.0.0", "v1.0", "1e3", "130", "13.", "١٣.0", ""])
def test_other_keys_stay_as_written(text):
    assert canonical_key(text) == text


def collection(folder, **files):
    for name, content in files.items():
        (folder / name).write_text(content)
    flags = {f"{name}_file": folder / name for name in files if name != "qrels"}
    flags |= {} if "corpus" in files else {"dense_ftrs_column_names": "run_score"}
    records = records_of(folder / "qrels", **flags)
    return [{"uid": one.uid, "doc_id": one.doc_keys} | plain([one])[0] for one in records]


def test_a_collection_joins_in_any_spelling_and_returns_the_runs(tmp_path, logged):
    for qrels, run, texts in itertools.product(["", ".0", ".00"], repeat=3):
        [found] = collection(
            tmp_path,
            qrels=f"1{qrels} 0 13{qrels} 2\n1{qrels} 0 007 1\n",
            run=f"1{run} Q0 13{run} 1 9 x\n1{run} Q0 7{run} 2 8 x\n",
            queries=f"1{texts}\that\n",
            corpus=f"13{texts}\tcap\n7{texts}\trug\n007\tspy\n",
        )
        assert (found["uid"], found["doc_id"]) == (f"1{run}", [f"13{run}", f"7{run}"])
        assert (found["query"], found["doc_text"], found["label"]) == (["hat"], ["cap", "rug"], [2, 0])
    assert not logged


@pytest.mark.parametrize(
    "files",
    [
        {"run": "q Q0 1.0 1 9 x\n", "corpus": "1\tfirst\n1.0\tsecond\n"},
        {"run": "q Q0 1.0 1 9 x\nq Q0 1 2 8 x\n"},
    ],
)
def test_keys_that_a_collection_tells_apart_stay_apart(tmp_path, logged, files):
    [found] = collection(tmp_path, qrels="q 0 1 2\n", **files)
    assert found["label"][0] == 0 and found.get("doc_text", ["second"]) == ["second"]
    assert "has both '1' and '1.0'" in logged[-1]


@pytest.mark.parametrize("key", ["uid", "usrId_segment", "task_id"])
def test_rows_make_one_list_across_files(tmp_path, logged, key):
    rows = pd.DataFrame({key: [13], "query": "hat", "doc_title": "cap", "weight": 2, "label": 1})
    rows.to_parquet(tmp_path / "a")
    rows.assign(label=0).astype({key: float, "weight": float}).to_csv(tmp_path / "b", index=False)
    assert [record.size for record in records_of(tmp_path)] == [2]
    assert not logged


@pytest.mark.parametrize(
    ("query", "lists"), [("hat", [("1", [0, 1, 2])]), ("rug", [("1", [0, 2]), ("1.0", [1])])]
)
def test_two_spellings_in_one_file_are_one_list_unless_the_queries_differ(logged, query, lists):
    rows = pd.DataFrame(
        {"uid": ["1", "1.0", "1"], "query": ["hat", query, "hat"], "text": "a", "label": [0, 1, 2]}
    )
    assert [(record.uid, record.rows) for record in records_of(rows)] == lists
    assert ["Such keys make one list" in line for line in logged] == [True] * (len(lists) == 1)


def test_a_list_whose_rows_disagree_is_bad_rows():
    rows = pd.DataFrame({"uid": [1, 1, 2], "query": ["hat", "rug", "pen"], "text": "a", "label": [0, 1, 2]})
    assert "in the same list" in refusal(records_of, rows)
    assert [record.uid for record in records_of(rows, max_bad_rows=2)] == [2]


def examples(*labels):
    return [{"text": "a", "label": label} for label in labels]


@pytest.mark.parametrize(
    ("trained", "classes", "tested", "expected"),
    [
        (["101", "205"], ["101", "205"], ["205.0", 101.0], [1, 0]),
        (["101.0", "205.0"], ["101.0", "205.0"], ["205", 101], [1, 0]),
        (["101", "205", "101.0"], ["101", "205"], ["101.0"], [0]),
        (["1", "1.0", "1.10"], ["1", "1.0", "1.10"], ["1.0", "1"], [1, 0]),
    ],
)
def test_a_class_matches_in_any_spelling(trained, classes, tested, expected):
    args, schema, _ = roles_of(examples(*trained), task_type="classification")
    assert schema.class_names == classes
    records = read_records(input_of(examples(*tested)).read_as(args), schema)
    assert [record.columns["label"][0] for record in records] == expected


def test_a_slice_has_one_spelling():
    rows = [{"text": ["a"], "label": [1], "shop": shop} for shop in (13, "13.0", "013")]
    records = records_of(rows, slice_column_names="shop")
    assert [record.notes["shop"] for record in records] == [[b"13"], [b"13"], [b"013"]]


def test_parquet_may_not_have_a_column_twice(tmp_path):
    pq.write_table(pa.table([["a"], [1], [0]], ["text", "label", "label"]), tmp_path / "a")
    assert "has the column 'label' twice" in refusal(records_of, tmp_path / "a")
