"""Files that could be taken for something else without any error."""

import decimal
import json

import pytest

from detext.ingest.propensities import read_propensities
from test.ingest.formats.tables import plain
from test.ingest.reading import input_of, records_of, refusal, schema_of


@pytest.fixture
def saved(tmp_path):
    def save(text, name="a"):
        (tmp_path / name).write_bytes(text.encode())
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("['a b' 'c']", ["a b", "c"]),
        ("['a, [b]', \"it's\", 'x\\'\"']", ["a, [b]", "it's", "x'\""]),
        ("[[ 1.  -2.5]\n [ nan  1e-3]]", [[1, -2.5], [None, 0.001]]),
        ("[1] [2]", "[1] [2]"),
        ("[not found]", "[not found]"),
    ],
)
def test_lists_as_numpy_prints_them(saved, cell, expected):
    quoted = cell.replace('"', '""')
    [row] = input_of(saved(f'label,text\n1,"{quoted}"\n')).rows()
    assert row.values["text"] == expected


def test_a_space_after_each_separator(saved):
    path = saved('query, doc_id, text, label\nq, d1, "red, new", 1\nq, d2, hat, 0\n')
    assert plain(records_of(path), ["text"]) == [("q", ["d1", "d2"], ["red, new", "hat"])]


def test_a_row_of_totals_is_left_out(saved, logged):
    records_of(saved("query,text,label\nq,a,1\ntotal,b,0\n"))
    assert not any("totals" in line for line in logged)
    records = records_of(saved("query,text,label\nsum,,1\nq,b,0\nTotal,,1\n"))
    assert [one.columns["query"] for one in records] == [[b"sum"], [b"q"]]
    assert any("line 4 looks like a row of totals" in line for line in logged)


def test_rows_below_a_merged_query_do_not_make_one_list(saved):
    path = saved("query,text,label\nshoe,a,1\n,b,0\nhat,c,1\n,d,0\n")
    assert "line 3, column 'query': it is empty" in refusal(records_of, path)
    path = saved("query,usr_city,text,label\n,x,a,1\n,y,b,0\n,x,c,0\n")
    assert [one.rows for one in records_of(path)] == [[0, 2], [1]]


def test_a_task_may_be_written_as_a_float(saved):
    [record] = records_of(saved("query,text,task_id,label\nq,a,30.0,1\nq,b,30.0,0\n"))
    assert record.columns["task_id"].tolist() == [30]


def test_decimals_are_numeric_features():
    rows = [{"qid": 1, "price": decimal.Decimal("1.5") + at, "stars": 4 - at, "label": at} for at in (0, 1)]
    assert list(schema_of(rows).dense) == ["price", "stars"]


def test_an_absent_negative_is_no_document(saved):
    row = {"query": "q", "positive": "a", "negative_1": "b", "negative_2": float("nan"), "negative_3": " "}
    assert plain(records_of(saved(json.dumps(row))), ["doc_text", "label"])[0][2:] == (["a", "b"], [1, 0])


def test_svmlight_keeps_document_keys_with_a_file_of_sizes(saved):
    saved("2\n", "a.query")
    [record] = records_of(saved("1 1:1 #docid = x\n\ufeff0 1:2 #docid = y\n"))
    assert record.doc_keys == ["x", "y"]


def test_joined_qrels_with_byte_order_marks_and_float_labels(saved):
    [row] = input_of(saved("\ufeff1 0 a 1.0\n\ufeff1 0 b 0.0\n")).rows()
    assert row.values == {"uid": "1", "doc_id": ["a", "b"], "label": [1, 0]}


def test_qrels_with_carriage_returns_alone(saved):
    [row] = input_of(saved("1 0 a 1\r1 0 b 0\r")).rows()
    assert row.values["label"] == [1, 0]


def collection(saved, queries="1\tred shoe\n", corpus="a\tsneaker\nb\that\n", **flags):
    files = {"queries_file": saved(queries, "queries"), "corpus_file": saved(corpus, "corpus")}
    records = records_of(saved("1 0 a 1\n1 0 b 0\n"), **files, **flags)
    return plain(records, ["query", "doc_text"])[0][2:]


@pytest.mark.parametrize("queries", ["1\tred shoe\t\n", "2\that\n1 \tred shoe\t\n", "1\tred shoe\n" * 2])
def test_untidy_queries(saved, queries):
    assert collection(saved, queries) == (["red shoe"], ["sneaker", "hat"])


def test_texts_that_could_be_either_are_refused(saved):
    assert "queries, line 2 has 3 cells" in refusal(collection, saved, "2\that\n1\tred\tshoe\n")
    assert "corpus, line 1 has the key 'a' too, with other values" in refusal(
        collection, saved, corpus="a\tx\nb\ty\na\tz\n"
    )


def test_a_bad_line_of_a_corpus_is_reported(saved, logged):
    collection(saved, corpus='{"_id": "a", "text": "x"}\n{"_id"\n{"_id": "b", "text": "y"}\n', max_bad_rows=1)
    assert any("1 bad rows are left out" in line and "corpus, line 2" in line for line in logged)


def test_a_decimal_comma_in_propensities_is_no_position(saved):
    assert "line 2: '0,5' is laid out unlike" in refusal(read_propensities, saved("1\n0,5\n"))


def test_propensities_from_a_spreadsheet(saved):
    assert read_propensities(saved("position,p,\n1,1.00E+00,\n,,\n2,5.00E-01,\n")) == [1, 1, 0.5]


@pytest.mark.parametrize("header", [",propensity", "k,p", "# position chance"])
def test_headers_of_propensities(saved, header):
    assert read_propensities(saved(f"{header}\n0,1.0\n1,0.5\n"), first=0) == [1, 0.5]
