import bz2
import csv
import gzip
import json
import lzma
import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from test.ingest.formats.tables import (
    DICTS,
    FLAGS,
    HEADER,
    LISTS,
    ROWS,
    as_lists,
    changed,
    delimited,
    json_lines,
    plain,
)
from test.ingest.reading import records_of, refusal, schema_of

CSV = delimited()
WITH_COMMAS = changed("price", lambda price: price and f"{price:,}".translate({44: 46, 46: 44}) + "0")
TEXTS = {
    "csv": CSV.encode(),
    "tsv": delimited(delimiter="\t").encode(),
    "pipes": delimited(delimiter="|").encode(),
    "all quoted": delimited(quoting=csv.QUOTE_ALL, delimiter="\t").encode(),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": delimited(delimiter="\t").encode("utf-16"),
    "utf-16 with no mark": CSV.encode("utf-16-le"),
    "windows-1252": CSV.encode("cp1252"),
    "crlf": delimited(lineterminator="\r\n").encode(),
    "decimal commas": delimited(WITH_COMMAS, delimiter=";").encode(),
    "title": f"Judgments, March\n\n{CSV}".encode(),
    "padded title": f"sep=,\nJudgments,,,,,,\n,,,,,,\n{CSV}".encode(),
    "empty rows": delimited([ROWS[0], [], [""] * 7, *ROWS[1:], []]).encode(),
    "empty columns": delimited([[*row, "", ""] for row in ROWS]).encode(),
    "header case": delimited(
        header=["UID", " Query ", "Doc ID", "DOC_TITLE", "Price", "docid_brand", "Label"]
    ).encode(),
    "joined files": (delimited(ROWS[:3]) + "\ufeff" + delimited(ROWS[3:])).encode(),
    "float labels": delimited(changed("label", float)).encode(),
    "true and false": delimited(
        changed("label", lambda label: {0: "FALSE", 1: "true"}.get(label, label))
    ).encode(),
    "NA for missing": delimited(changed("price", lambda price: price or "NA")).encode(),
    "lists as pandas writes them": pd.DataFrame(as_lists()).to_csv().encode(),
    "json lines": json_lines(DICTS).encode(),
    "json without nulls": json_lines(
        {k: v for k, v in row.items() if v is not None} for row in DICTS
    ).encode(),
    "json with mixed labels": json_lines(
        row | {"label": y} for row, y in zip(DICTS, [True, "0", 0.0, 2, "1", False], strict=True)
    ).encode(),
    "json array": json.dumps(DICTS, indent=2).encode(),
    "json lists": json_lines(as_lists()).encode(),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(json.dumps(DICTS).encode()),
    "zstandard": pa.compress(CSV.encode(), "zstd", asbytes=True),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("kind", TEXTS)
def test_every_way_of_saving_text_gives_the_same_lists(saved, kind):
    assert plain(records_of(saved(TEXTS[kind]), **FLAGS)) == LISTS


@pytest.mark.parametrize("rows", [DICTS, as_lists()], ids=["rows", "lists"])
@pytest.mark.parametrize("make", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_tables_in_memory(make, rows):
    table = pl.from_arrow(pa.Table.from_pylist(rows)) if make is pl.DataFrame else make(rows)
    assert plain(records_of(table, **FLAGS)) == LISTS


def test_pandas_keeps_an_index_and_its_own_null():
    assert plain(records_of(pd.DataFrame(DICTS).convert_dtypes().set_index("uid"), **FLAGS)) == LISTS


@pytest.mark.parametrize("rows", [DICTS, as_lists()], ids=["rows", "lists"])
def test_parquet_also_compressed(tmp_path, saved, rows):
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a", row_group_size=2)
    assert plain(records_of(tmp_path / "a", **FLAGS)) == LISTS
    assert plain(records_of(saved(gzip.compress((tmp_path / "a").read_bytes())), **FLAGS)) == LISTS


def test_spark_parts_with_a_partition_column(tmp_path):
    pq.write_to_dataset(pa.Table.from_pylist(DICTS), tmp_path, partition_cols=["uid"])
    (tmp_path / "_SUCCESS").touch()
    assert plain(records_of(tmp_path, **FLAGS)) == LISTS


def workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Judgments")
    for row in rows:
        sheet.append(row)
    return book, sheet


def test_a_spreadsheet_with_a_title_another_sheet_and_formatted_keys(tmp_path, logged):
    book, sheet = workbook(tmp_path, [["Judgments"], [], HEADER, *changed("doc_id", int)])
    for row in sheet.iter_rows(min_row=4):
        row[2].number_format, row[3].data_type = "00", "s"
    book.save(tmp_path / "a")
    assert plain(records_of(tmp_path / "a", **FLAGS)) == LISTS
    assert any("the sheet 'Judgments' is read" in line for line in logged)


def test_a_formula_without_a_saved_value_is_not_taken_for_empty(tmp_path):
    workbook(tmp_path, [HEADER, *ROWS])[0].save(tmp_path / "a")
    assert "row 5: the formula in D5 has no saved value" in refusal(records_of, tmp_path / "a", **FLAGS)


@pytest.mark.parametrize(
    "texts",
    [['"Foo" is bar', "b", 'a 5" disk'], ['"opens', "between", 'closes"'], ['"whole"', 'he said "no"', "c"]],
)
def test_bare_quotes_in_tsv_are_text(saved, texts):
    path = saved(
        "query\ttext\tlabel\n" + "".join(f"q\t{text}\t{index}\n" for index, text in enumerate(texts))
    )
    assert plain(records_of(path), ["text"])[0][2] == texts


def test_another_alphabet_is_detected_or_named(saved, logged):
    for text, encoding, flags in (("ботинки", "cp1251", {}), ("żółć", "cp1250", {"encoding": "cp1250"})):
        path = saved(f"query,text,label\nq,{text},1\nq,hat,0\n".encode(encoding))
        assert plain(records_of(path, **flags), ["text"])[0][2] == [text, "hat"]
    assert all("read as cp1251, which gives ['ботинки']" in line for line in logged) and logged


@pytest.mark.parametrize(
    ("text", "encoding"), [("ξύλινο τραπέζι", "cp1253"), ("שולחן עץ", "cp1255"), ("طاولة خشبية", "cp1256")]
)
def test_excels_code_pages_for_other_scripts_give_the_right_letters(saved, text, encoding):
    path = saved(f"query,text,label\nq,{text},1\nq,hat,0\n".encode(encoding))
    assert plain(records_of(path), ["text"])[0][2] == [text, "hat"]


def test_a_byte_that_is_not_in_the_files_encoding_is_named(saved):
    rows = "".join(f"q{number},café,1\nq{number},hat,0\n" for number in range(3000))
    message = refusal(records_of, saved(f"query,text,label\n{rows}".encode() + b"q,caf\xe9,1\n"))
    assert "line 6002, column 'text'" in message and "--encoding" in message


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,q,d,t,cheap,b,1", "line 9, column 'price': it needs numbers"),
        ('x,q,d,t,"1,234",b,1', "line 9, column 'price': in '1,234' the mark may be a decimal one"),
        ("x,q,d,t,inf,b,1", "line 9, column 'price': value 1 is infinite"),
        ("x,q,d,t,1,b,", "line 9, column 'label': value 1 is NaN"),
        ("x,q,d,t,1,b,-1", "--label_map=-1=0"),
        ("x,q,d,t,1,b,1e30", "line 9, column 'label': 1e+30 passes the limit"),
        ("x,q,d,t,1,b,Exact", "line 9, column 'label': 'Exact' is not a number"),
        (",q,d,t,1,b,1", "line 9, column 'uid': it is empty"),
        ("x,q,d,t,with,comma,b,1", "line 9 has 8 cells, and the header has 7"),
        ("Total,6", "line 9 has 2 cells"),
        ('x,q,d,"t" u,1,b,1', "line 9 is not valid CSV"),
    ],
)
def test_a_bad_row_is_named_or_counted(saved, logged, row, message):
    path = saved(f"{CSV}{row}\nz,q,d,t,1,b,1\n")
    assert message in refusal(records_of, path, **FLAGS)
    *records, last = records_of(path, max_bad_rows=1, **FLAGS)
    assert plain(records) == LISTS and last.rows == [7]
    assert "1 bad rows are left out" in logged[-1] and message in logged[-1]
    assert "more than --max_bad_rows 1" in refusal(
        records_of, saved(f"{CSV}{row}\n{row}\n"), max_bad_rows=1, **FLAGS
    )


def test_a_thousands_point_among_decimal_commas_is_not_a_decimal_point(saved):
    path = saved(delimited([*WITH_COMMAS, ["x", "q", "d", "t", "1.234", "b", 1]], delimiter=";"))
    assert "in '1.234' the mark may be" in refusal(records_of, path, **FLAGS)


def test_a_list_has_one_query(saved):
    message = refusal(records_of, saved(f"{CSV}7,other,d,t,1,b,1\n"), **FLAGS)
    assert (
        "line 9, column 'query': it is 'other', and 'null' in the same list" in message
        and "line 3" in message
    )


def test_a_later_file_may_not_lack_a_column(saved, tmp_path):
    saved(CSV, "a")
    saved(CSV.replace("doc_title", "title"), "b")
    assert "b, line 2, column 'doc_title': it is missing" in refusal(records_of, tmp_path, **FLAGS)


def test_without_a_key_rows_are_grouped_by_query_and_user():
    rows = [
        {"query": q, "usr_city": c, "text": "t", "label": y}
        for y, (q, c) in enumerate(["bx", "ax", "bx", "by"])
    ]
    assert [(one.uid, one.rows) for one in records_of(rows)] == [("b", [0, 2]), ("a", [1]), ("b", [3])]


def test_weights_tasks_and_sparse_features_in_rows():
    rows = [
        {"uid": 5, "weight": "2", "task_id": 3, "wide_ftrs_sp_idx": idx, "wide_ftrs_sp_val": val, "label": y}
        for idx, val, y in (([4, 2], [0.5, 1.0], 1), ([1], [3.0], 0))
    ]
    [record] = records_of(rows)
    assert record.uid == 5
    assert {name.rpartition("_")[2]: values.tolist() for name, values in record.columns.items()} == {
        "label": [1, 0],
        "weight": [2],
        "id": [3],
        "indices0": [0, 0, 1],
        "indices1": [4, 2, 1],
        "values": [0.5, 1, 3],
    }


def test_a_table_of_numbers_needs_no_flags_and_patterns_name_columns(saved):
    path = saved("qid,f10,f2,position,item_id,relevance\n1,0.5,2,1,9,1\n1,0.1,3,2,8,0\n")
    assert (
        list(schema_of(path).dense)
        == list(schema_of(path, dense_ftrs_column_names="f*").dense)
        == ["f2", "f10"]
    )


def test_named_grades_need_their_numbers(saved):
    path = saved(delimited(changed("label", ["Irrelevant", "partial ", "Exact"].__getitem__)))
    assert "--label_map Exact=2" in refusal(records_of, path, **FLAGS)
    assert plain(records_of(path, label_map="Exact=2,Partial=1,Irrelevant=0", **FLAGS)) == LISTS
    assert "Did you mean exakt?" in refusal(
        records_of, path, label_map="Exakt=2,Partial=1,Irrelevant=0", **FLAGS
    )


def test_class_numbers_in_csv_are_numbers_as_in_parquet(saved):
    path = saved("text,label\n" + "".join(f"t,{label}\n" for label in [*range(12), "1.0", "true"]))
    records = records_of(path, task_type="classification")
    assert [one.columns["label"][0] for one in records] == [*range(12), 1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            lambda: b"query,text,label\n" + b"q,t,1\n" * 100_001,
            "line 2: the list passes the limit of 100,000",
        ),
        (
            lambda: json.dumps({"text": [""] * 100_001, "label": [0] * 100_001}).encode(),
            "passes the limit of 100,000",
        ),
        (lambda: b"query,text,label\nq," + b"x" * (17 << 20) + b",1\n", "a text passes the limit of 16 MB"),
        (lambda: b'{"text": "' + b"x" * (257 << 20), "line 1 is larger than the limit of 256 MB"),
        (lambda: b"label," * 20_001 + b"\n1\n", "passes the limit of 20,000 columns"),
    ],
    ids=["rows", "list", "text", "record", "columns"],
)
def test_limits_hold_inside_a_compressed_file(saved, content, message):
    assert message in refusal(records_of, saved(gzip.compress(content(), 1)))


def test_a_zip_archive_is_not_a_spreadsheet(tmp_path):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("data.csv", CSV)
    assert "is a zip archive" in refusal(records_of, tmp_path / "a")
