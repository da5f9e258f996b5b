"""The keys in SVMlight comments, and lines that break their file's layout."""

import pytest

from detext.ingest.formats.detection import format_of
from test.ingest.reading import input_of, records_of, refusal


@pytest.fixture
def saved(tmp_path):
    def save(name, *lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return tmp_path / name

    return save


def ranklib(*comments):
    """Two lists of two documents, whose lines alternate."""
    return [f"{row // 2}\tqid:{row % 2}\t1:0.{row} {comment}" for row, comment in enumerate(comments)]


@pytest.mark.parametrize(
    "comment",
    [
        "# {} rambo",
        "# {}\tRambo III",
        "#\t{}\tRambo",
        "#{}",
        "# {}, rambo",
        "#docid = {} inc = 1",
        "# id={} x",
    ],
)
@pytest.mark.parametrize("has_sizes", [False, True])
def test_comments_name_the_documents(saved, logged, comment, has_sizes):
    path = saved("a", "# qid:0: rambo", "#", *ranklib(*map(comment.format, ["7555", "7555x", "13", "7555"])))
    if has_sizes:
        saved("a.query", 3, 1)
    expected = [["7555", "7555x", "13"], ["7555"]] if has_sizes else [["7555", "13"], ["7555x", "7555"]]
    assert [record.doc_keys for record in records_of(path)] == expected
    assert not logged


@pytest.mark.parametrize(
    ("comments", "warning"),
    [
        (["# rambo", "# rocky", "# rambo", "# rocky"], ""),
        (["# rambo 1", "# rocky 2", "# rambo 3", "# rocky 4"], ""),
        (["", "# check this", "", ""], ""),
        (["# 1 a", "# 2 b", "# 3 a", ""], "a, line 4: it has no comment"),
        (["# Rambo II", "# Rocky", "# Rambo III", "# Creed"], "a, line 3: 'Rambo' starts another comment"),
    ],
)
def test_other_comments_are_no_keys(saved, logged, comments, warning):
    records = records_of(saved("a", *ranklib(*comments)))
    assert [(record.doc_keys, record.rows) for record in records] == [(None, [0, 2]), (None, [1, 3])]
    assert [warning in line for line in set(logged)] == [True] * bool(warning)


def test_a_list_of_one_takes_only_a_key_with_a_digit(saved):
    assert records_of(saved("a", "1 qid:1 1:0.7 # 7555 rambo"))[0].doc_keys == ["7555"]
    assert records_of(saved("a", "1 qid:1 1:0.7 # rambo"))[0].doc_keys is None


def test_all_files_decide_together_on_their_comments(saved, tmp_path):
    saved("a", "1 qid:1 1:1 # 5", "0 qid:1 1:0 # 6")
    saved("b", "1 qid:2 1:1", "0 qid:2 1:0")
    assert [record.doc_keys for record in records_of(tmp_path)] == [None, None]


def test_a_repeated_or_a_broken_line_leaves_the_keys(saved, logged):
    lines = [f"0 qid:1 1:{doc} # {doc} rambo" for doc in range(20)]
    [record] = records_of(saved("a", *lines, "0 qid:1 1:", "2 qid:1 1:3 # 3 rambo"), max_bad_rows=1)
    assert record.doc_keys == [*map(str, range(20)), "3"]
    assert "line 4 and" in logged[-1] and "line 22, with labels 0 and 2" in logged[-1]


@pytest.mark.parametrize("odd", ["1 1:0.5", "qid:1 1:0.5", "1:0.5 2:1"])
@pytest.mark.parametrize("place", [0, 1, 300])
def test_an_svmlight_line_needs_its_qid_and_label(saved, odd, place):
    lines = ["0 qid:1 1:1"] * 300
    path = saved("a", *lines[:place], odd, *lines[place:])
    assert f"a, line {place + 1}" in refusal(records_of, path, input_format="svmlight")
    assert [one.size for one in records_of(path, input_format="svmlight", max_bad_rows=1)] == [300]


def test_a_late_qid_is_a_bad_row(saved):
    assert "line 301 has a qid" in refusal(records_of, saved("a", *["0 1:1"] * 300, "1 qid:1 1:1"))


QRELS = ["q1 0 101 1", "q1 0 103 0"]
RUN = ["q1 Q0 101 1 1 bm25", "q1 Q0 103 2 0 bm25"]


def entries(path, **flags):
    [row] = input_of(path, **flags).rows()
    return row.values["doc_id"], row.values.get("label") or row.values["run_score"]


@pytest.mark.parametrize(
    ("good", "odd"),
    [
        *((QRELS, odd) for odd in ["q1 0 102", "q1 0 d2", "q1 102 1", "q1 0 102 1 1", "q1 Q0 102 1 2.5 run"]),
        *((RUN, odd) for odd in ["q1 Q0 102 3 0.5", "q1 102 3 0.5 bm25", "q1 Q0 doc 102 3 0.5 bm25"]),
        (RUN, "q1 Q0 102 3"),
    ],
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_an_odd_line_of_qrels_or_a_run_is_a_bad_row(saved, good, odd, place):
    path = saved("a", *good[:place], odd, *good[place:])
    assert f"a, line {place + 1}: {odd!r} is not" in refusal(entries, path)
    assert entries(path, max_bad_rows=1) == (["101", "103"], [1, 0])


def test_qrels_of_three_fields_have_one_layout_too(saved):
    good, odd = ["q1\t0\t1", "q1\t103\t0", "q1\t104\t0"], "q1\t0\t102\t1"
    for header, flags in ((["query-id\tcorpus-id\tscore"], {}), ([], {"input_format": "qrels"})):
        path = saved("a", *header, odd, *good)
        assert "is not `query document label`" in refusal(entries, path, **flags)
        assert entries(path, max_bad_rows=1, **flags) == (["0", "103", "104"], [1, 0, 0])


def test_lines_without_a_grade_do_not_outvote_the_others(saved):
    assert "line 2: 'q1 0 102'" in refusal(entries, saved("a", "q1 0 101 1", "q1 0 102", "q2 0 103"))


def test_words_may_follow_a_runs_tag(saved):
    assert entries(saved("a", f"{RUN[0]} more junk", RUN[1])) == (["101", "103"], [1, 0])
    assert entries(saved("a", "q1 Q0 101 1 1 2024 b", "q1 Q0 103 2 0 2024 b")) == (["101", "103"], [1, 0])


@pytest.mark.parametrize("header", [["uid\ta\tb\ty"], ["uid\t0\t1\tlabel"], ["Export 2024", "uid\ta\tb\ty"]])
def test_a_table_of_four_numbers_is_not_qrels(saved, header):
    assert format_of(str(saved("a", *header, *["1\t0\t0.5\t1"] * 9))) == "csv"


@pytest.mark.parametrize("odd", ["102\tstray\ttab", "102 no tab"])
def test_most_lines_set_the_width_of_a_corpus(saved, odd):
    qrels, corpus = saved("qrels", *QRELS), saved("corpus", odd, "101\tred", "103\tblue")
    assert "corpus, line 1 has" in refusal(records_of, qrels, corpus_file=corpus)
    [record] = records_of(qrels, corpus_file=corpus, max_bad_rows=1)
    assert record.columns["doc_text"] == [b"red", b"blue"]
