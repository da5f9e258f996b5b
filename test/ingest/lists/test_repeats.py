"""A document that a list gives twice is worth a warning in judgments, and none in a click log."""

import random

import pandas as pd
import pytest

from test.ingest.reading import records_of, source_of
from test.support import SAMPLES, write_jsonl, write_tfrecord


def table(keys, labels, label="label", **others):
    return pd.DataFrame({"query": "hat", "doc_id": keys, "doc_title": "a hat", label: labels, **others})


JUDGED = table(["a", "b", "a", "b"], [2, 1, 0, 1])
LIST = {
    "query": "hat",
    "doc_id": ["a", "b", "a", "b"],
    "doc_title": ["a hat"] * 4,
    "label": [2.0, 1.0, 0.0, 1.0],
}


@pytest.mark.parametrize(
    ("write", "first", "again"),
    [
        (lambda path: JUDGED.to_csv(path, index=False), "line 2", "line 4"),
        (JUDGED.to_parquet, "row 1", "row 3"),
        (lambda path: write_jsonl(path, JUDGED.to_dict("records")), "line 1", "line 3"),
        (lambda path: write_jsonl(path, [LIST]), "line 1, document 1", "line 1, document 3"),
        (pd.DataFrame([LIST]).to_parquet, "row 1, document 1", "row 1, document 3"),
        (lambda path: write_tfrecord(path, [LIST]), "record 1, document 1", "record 1, document 3"),
    ],
)
def test_repeats_are_counted_and_placed_also_from_the_cache(tmp_path, logged, write, first, again):
    write(path := tmp_path / "data")
    for _ in range(2):
        assert source_of(path, tmp_path / "scratch").counts.documents == 4
        assert "2 documents repeat an earlier one of the same list, 1 with another label." in logged[-1]
        assert f"'a' at {path}, {first} and {path}, {again}, with labels 2 and 0" in logged[-1]
        logged.clear()


@pytest.mark.parametrize(
    "judgments",
    [
        table(["a", "b", "a"], [1, 0, 0]),
        table([13, "b", "13.0"], [1, 0, 1]),
        table(["a", "b", "a"], [2, 1, 0], position=[1, 2, 3]),
        table([*"abcabc"], [1, 0, 0] * 2),
        table([*"abcabcabc"], [2, 1, 0, 3, 1, 0, 2, 2, 0]),
    ],
)
def test_judgments_are_not_taken_for_a_log(logged, judgments):
    records_of(judgments)
    assert "an earlier one of the same list" in logged[-1]


def test_click_logs_repeat_in_silence(tmp_path, logged):
    shown = random.Random(0)
    pages = [doc for _ in range(4) for doc in shown.sample("abcdefg", 5)]
    table([*"aba"], [1, 0, 0], position=[1, 2, 3]).to_parquet(tmp_path / "log")
    records_of(tmp_path / "log")
    records_of(table(pages, [int(shown.random() < 0.3) for _ in pages]))
    records_of(table([*"aba"], [1, 0, 0], "clicked"))
    records_of(table([*"aba"], [1, 0, 0], search_id=7))
    records_of(table([*"aba"], [2, 0, 0], at=[1, 2, 3]), position_column_name="at")
    clicks = pd.read_csv(SAMPLES / "clicks.csv", nrows=2000).drop(columns="dense_features")
    for unknown in ([], ["uid"], ["uid", "position"]):
        records_of(clicks.drop(columns=unknown))
    assert not logged


def test_triples_padding_and_missing_keys_are_no_repeats(tmp_path, logged):
    records_of([{"query": "hat", "doc_id": 1, "positive": "cap", "negative": other} for other in ("a", "b")])
    records_of(table(["a", None, None], [2, 0, 0]))
    write_tfrecord(tmp_path / "a", [LIST | {"doc_id": ["a", "b", "x", "x"], "label": [2.0, 0.0, -1.0, -1.0]}])
    source_of(tmp_path / "a", tmp_path / "scratch")
    assert not logged


def test_a_repeated_line_of_qrels_counts_once(tmp_path, logged):
    (tmp_path / "qrels").write_text("1 0 a 1\n1 0 b 0\n1 0 a 1\n")
    (tmp_path / "corpus").write_text("a\that\nb\trug\n")
    assert records_of(tmp_path / "qrels", corpus_file=tmp_path / "corpus")[0].doc_keys == ["a", "b"]
    assert "qrels, line 3 repeats" in logged[-1]
