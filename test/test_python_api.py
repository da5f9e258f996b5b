"""What programs pass to the public calls: it has its plain meaning, or gives a DetextError."""

import collections
import contextlib
import enum
import functools
import subprocess
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import detext
from detext import DetextArg, DetextError, load_model
from detext.run_detext import main, run_detext
from test.odd_values import odd_values
from test.support import ROOT, read_jsonl

pytestmark = pytest.mark.xdist_group("python_api")

STORED = ROOT / "test/fixtures/format-1"
LISTS = read_jsonl(STORED / "data.jsonl")
FIRST = LISTS[0]
COLUMNS = {name: FIRST[name] for name in ("doc_id", "doc_title", "docId_brand", "dense_features")}
DOCUMENTS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
USER = {"usrId_segment": FIRST["usrId_segment"]}
TEXTS = FIRST["doc_title"]
NEEDED = {"train_file": "a.csv", "out_dir": "run"}


@functools.cache
def model(name, **options):
    """cnn reads text, ids and numbers, and lstm reads one text."""
    return load_model(STORED / name, **options)


def assert_as_recorded(ranking, name, keys):
    """The ranking of the first list has the scores that were stored with the model."""
    scores = [row["score"] for row in read_jsonl(STORED / f"{name}.jsonl")]
    expected = dict(zip(keys, scores, strict=False))
    assert {row["doc_id"]: row["score"] for row in ranking} == pytest.approx(expected, abs=1e-5)


def structured(columns):
    kinds = [(name, "f8", 3) if name == "dense_features" else (name, "U40") for name in columns]
    return np.array(list(zip(*columns.values(), strict=True)), kinds)


TABLES = {
    "pandas": pd.DataFrame,
    "pandas, indexed": lambda columns: pd.DataFrame(columns).set_index("doc_id"),
    "pandas, respelled": lambda columns: pd.DataFrame(columns).rename(columns=str.upper),
    "named tuples": lambda columns: pd.DataFrame(columns).itertuples(),
    "Polars": pl.DataFrame,
    "Polars, of objects": lambda columns: pl.DataFrame(columns, schema_overrides={"doc_title": pl.Object}),
    "Arrow": pa.table,
    "Arrow reader": lambda columns: pa.table(columns).to_reader(),
    "Arrow structs": lambda columns: pa.table(columns).to_struct_array(),
    "DuckDB": lambda columns: duckdb.from_arrow(pa.table(columns)),
    "structured array": structured,
    "Series of dicts": lambda columns: pd.Series(pa.table(columns).to_pylist()),
    "array of dicts": lambda columns: np.array(pa.table(columns).to_pylist()),
    "generator": lambda columns: (row for row in pa.table(columns).to_pylist()),
}


@pytest.mark.parametrize("kind", TABLES)
def test_the_rows_of_any_table_are_ranked_and_predicted(kind):
    ranking = model("cnn").rank(FIRST["query"], TABLES[kind](COLUMNS), **USER)
    assert_as_recorded(ranking, "cnn", FIRST["doc_id"])
    of_list = {name: [FIRST[name]] * len(TEXTS) for name in ("query", *USER)}
    assert_as_recorded(model("cnn").predict(TABLES[kind](COLUMNS | of_list)), "cnn", FIRST["doc_id"])


@pytest.mark.parametrize(
    "kind",
    [
        *(tuple, iter, np.array, pd.Series, pd.Index, pd.Categorical, pl.Series, pa.array),
        lambda texts: pa.chunked_array([texts]),
        lambda texts: dict(enumerate(texts)).values(),
        lambda texts: dict.fromkeys(texts).keys(),
        lambda texts: [text.encode() for text in texts],
        lambda texts: list(pa.array(texts)),
        lambda texts: list(enum.Enum("Title", {text: text for text in texts}, type=str)),
    ],
)
def test_any_sequence_of_texts_is_ranked(kind):
    assert_as_recorded(model("lstm").rank(FIRST["query"], kind(TEXTS)), "lstm", range(len(TEXTS)))


@pytest.mark.parametrize("kind", [str.encode, np.str_, np.array, pa.scalar, pd.Series, lambda text: [text]])
def test_a_query_is_its_text_in_any_wrapping(kind):
    assert_as_recorded(model("lstm").rank(kind(FIRST["query"]), TEXTS), "lstm", range(len(TEXTS)))


@pytest.mark.parametrize("gap", [np.nan, pd.NA, pd.NaT, np.datetime64("NaT"), np.ma.masked, pa.scalar(None)])
def test_every_missing_value_is_a_null(gap):
    def scores(null):
        document = {"doc_title": null, "docId_brand": null, "dense_features": [1.0, null, 2.0]}
        [ranked] = model("cnn").rank("rug", [document], usrId_segment=null)
        [predicted] = model("cnn").predict([document | {"query": "rug", "usrId_segment": null}])
        return ranked["score"], predicted["score"]

    assert scores(gap) == scores(None)
    with pytest.raises(DetextError, match="reads a query"):
        model("lstm").rank(gap, TEXTS)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_long_ids_stay_whole_beside_floats(kind):
    keys = [2**62 + 1, 2**62 + 2]
    table = kind({"doc_id": keys, "doc_title": [0.5, 1.5]})
    assert sorted(row["doc_id"] for row in model("lstm").rank("rug", table)) == keys


def test_a_tables_sparse_columns_are_ranked_in_either_layout(tmp_path):
    subprocess.run(["tar", "-xf", f"{STORED}-kinds/ids_and_sparse.tar.xz", "-C", tmp_path], check=True)
    sparse = load_model(tmp_path / "ids_and_sparse")
    rank = functools.partial(sparse.rank, "rug", usrId_segment="s0")
    table = {"docId_brand": ["a", "a"], "dense_features": [[1, 2, 3]] * 2}
    rows = pa.table(table).to_pylist()
    expected = rank([rows[0] | {"tags": {1: 2.0, 3: 1.0}}, rows[1]])
    assert expected != rank(rows)
    maps = pa.array([[(1, 2.0), (3, 1.0)], None], pa.map_(pa.int8(), pa.float32()))
    assert rank(pa.table(table | {"tags": maps})) == expected
    assert (
        rank(pd.DataFrame(table | {"tags_indices0": [[1, 3], None], "tags_values": [[2, 1], None]}))
        == expected
    )
    for value in odd_values():
        for entries in (value, {1: value}):
            with contextlib.suppress(DetextError):
                rank([rows[0] | {"tags": entries}])


def test_a_model_of_numbers_passes_over_a_query_that_is_an_array(tmp_path):
    subprocess.run(["tar", "-xf", f"{STORED}-kinds/tasks.tar.xz", "-C", tmp_path], check=True)
    numbers, row = load_model(tmp_path / "tasks"), {"dense_features": np.eye(3), "task": 3}
    assert list(numbers.predict([row | {"query": np.full(3, 7)}])) == list(numbers.predict([row]))


def titled(*keys):
    return [
        {"doc_title": TEXTS[at]} | ({} if key is None else {"doc_id": key}) for at, key in enumerate(keys)
    ]


@pytest.mark.parametrize(
    ("query", "documents", "message"),
    [
        ("rug", b"red sofa", "got a single one"),
        ("rug", bytearray(b"red sofa"), "got a single one"),
        ("rug", None, "got None"),
        ("rug", set(TEXTS), "no order"),
        ("rug", pd.DataFrame({"name": TEXTS}), "document 0 lacks"),
        (None, TEXTS, "reads a query, and got None"),
        ([None], TEXTS, "reads a query"),
        (np.array(["rug", "lamp"]), TEXTS, "needs one value"),
        ("rug", titled(1, None), "document 1 has no 'doc_id', and its index is the id of another"),
        ("rug", titled(None, "0"), "document 0 has no 'doc_id'"),
        ("rug", titled("a", "b", "a"), "documents 0 and 2 differ"),
        ("rug", titled(13, 13.0), "documents 0 and 1 differ"),
    ],
)
def test_rank_refuses_what_it_would_misread(query, documents, message):
    with pytest.raises(DetextError, match=message):
        model("lstm").rank(query, documents)


def test_ids_that_name_one_document_each_are_kept():
    def keys(documents):
        return collections.Counter(row["doc_id"] for row in model("lstm").rank("", documents))

    assert keys(titled("a", None)) == {"a": 1, 1: 1}
    assert keys(titled("a", "b") * 2) == {"a": 2, "b": 2}


@pytest.mark.parametrize("second", ["doc_title", " doc_title"])
@pytest.mark.parametrize("kind", [pa.Table.to_pandas, lambda table: table])
def test_a_column_that_a_table_has_twice_is_refused(kind, second, tmp_path):
    names = ["query", "label", "doc_title", second]
    table = kind(pa.table([["rug"], [1], ["rug"], ["lamp"]], names))
    for call in (
        functools.partial(model("lstm").rank, "rug"),
        lambda data: list(model("lstm").predict(data)),
        model("lstm").evaluate,
        lambda data: run_detext({"train_file": data, "out_dir": tmp_path}),
    ):
        with pytest.raises(DetextError, match="'doc_title' twice"):
            call(table)


def test_options_are_read_as_flags_are():
    expected = model("lstm").evaluate(LISTS, ["map", "precision@20"], trec_eval=False)
    assert expected != model("lstm").evaluate(LISTS, ["map", "precision@20"], trec_eval="True")
    for metrics in (iter(["map", "precision@20"]), np.array(["map", "precision@20"]), "map,precision@20"):
        assert model("lstm").evaluate(LISTS, metrics, trec_eval="False") == expected
    two = model("lstm", first_pass_model_dir=bytes(STORED / "lstm"), rerank_top="5")
    alone = model("lstm").rank("rug", TEXTS)
    same = [
        a["score"] == pytest.approx(b["score"]) for a, b in zip(two.rank("rug", TEXTS), alone, strict=True)
    ]
    assert same == [True] * 5 + [False] * 4


def test_flags_take_pythons_own_forms():
    expected = DetextArg(**NEEDED, max_len=9, feature_names=["query", "text"], label_map=["Good=1"])
    words = ["--train_file", Path("a.csv"), "--out_dir", b"run", "--max_len", 9, "--label_map", "Good=1"]
    assert DetextArg.__from_argv__(iter([*words, "--feature_names=query,text"])) == expected
    assert DetextArg.__from_argv__(expected.command().removeprefix("detext-train")) == expected
    given = {"train_file": iter([Path("a.csv")]), "feature_names": iter(["query", "text"])}
    assert DetextArg(**given, out_dir="run", max_len=np.int8(9), label_map={"Good": 1}) == expected
    assert expected.replace(num_hidden=b"64").num_hidden == [64]
    assert expected.replace(ltr="pairwise").ltr_loss_fn == "pairwise"


@pytest.mark.parametrize("name", [[], ["train.py"]])
def test_main_loses_no_flag_without_the_programs_name(name, capsys):
    with pytest.raises(SystemExit):
        main([*name, "--max_len=0", "--train_file", Path("a.csv"), "--out_dir=run"])
    assert "--max_len must be at least 3" in capsys.readouterr().err


@pytest.mark.slow
def test_a_dict_of_flags_trains_on_tables_that_can_be_read_only_once(tmp_path):
    rows = [{key: one[key] for key in ("uid", "dense_features", "label")} for one in LISTS]
    files = {"train_file": iter(rows), "dev_file": pa.Table.from_pylist(rows).to_reader()}
    result = detext.run_detext({**files, "out_dir": tmp_path, "num_train_steps": 1, "report": False})
    assert load_model(result.out_dir).evaluate(rows).metrics == pytest.approx(result.dev)
