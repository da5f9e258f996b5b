import csv

import pyarrow.parquet
import pytest

from detext import DetextError
from detext.inference.prediction_files import writer_for
from test.support import read_jsonl

RANKED = [
    {"uid": "q1", "doc_id": "é", "score": -0.1234567890123, "rank": 2},
    {"uid": "q1", "doc_id": "b", "score": 3.0, "rank": 1},
]
CLASSIFIED = [
    {"uid": 0, "label": [], "probabilities": [0.25, 0.125]},
    {"uid": 1, "label": ["=a", "b"], "probabilities": [0.75, 1.0]},
]
READERS = {"jsonl": read_jsonl, "parquet": lambda path: pyarrow.parquet.read_table(path).to_pylist()}


def written(path, rows):
    assert writer_for(str(path))(iter(rows)) == len(rows)
    return path


def cells(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("rows", [RANKED, CLASSIFIED, []])
def test_rows_come_back_as_they_were(suffix, rows, tmp_path):
    assert READERS[suffix](written(tmp_path / f"out.{suffix}", rows)) == rows


def test_csv_keeps_numbers_and_writes_lists_as_json(tmp_path):
    assert cells(written(tmp_path / "a.csv", RANKED))[:2] == [
        [*RANKED[0]],
        ["q1", "é", "-0.1234567890123", "2"],
    ]
    assert cells(written(tmp_path / "b.CSV", CLASSIFIED))[2] == ["1", '["=a", "b"]', "[0.75, 1.0]"]


@pytest.mark.parametrize("key", ["=1+1", "+1", "-a", "@a", "\t=1", "\r=1", "\n=1", "'a"])
def test_csv_disarms_formulas(key, tmp_path):
    assert cells(written(tmp_path / "out.csv", [RANKED[1] | {"doc_id": key}]))[1] == [
        "q1",
        "'" + key,
        "3.0",
        "1",
    ]


def test_trec(tmp_path):
    text = written(tmp_path / "out.trec", RANKED).read_text(encoding="utf-8")
    assert text == "q1 Q0 é 2 -0.1234567890123 detext\nq1 Q0 b 1 3.0 detext\n"


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("out.txt", RANKED, r"must end in one of \.jsonl"),
        ("out.trec", CLASSIFIED, "is a classifier"),
        ("out.trec", [*RANKED, RANKED[0] | {"doc_id": "a b"}], "cannot hold the key 'a b'"),
        ("out.parquet", [*RANKED, RANKED[0] | {"uid": 7}], "keys of one type"),
    ],
)
def test_a_refusal_leaves_the_earlier_file(name, rows, message, tmp_path):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(DetextError, match=message):
        written(tmp_path / name, rows)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
