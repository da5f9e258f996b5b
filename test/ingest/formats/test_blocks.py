"""Reading by columns gives what reading row by row gives: the same lists, warnings and errors."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detext import DetextError
from detext.ingest.formats import tidy_lines
from detext.ingest.formats.block import Block
from detext.ingest.formats.examples import Serializer
from detext.ingest.inputs.input import Input
from detext.ingest.lists.assembly import read_records
from detext.ingest.lists.staging import canonical_keys
from detext.ingest.records.cells import canonical_key
from test.ingest.reading import input_of, roles_of

HEADER = ["uid", "query", "doc_id", "doc_title", "price", "label"]
FLAGS = {"doc_text_column_names": ["doc_title"], "dense_ftrs_column_names": ["price"]}
TIDY = [[f"q{n % 40}", f"hat {n % 40}", str(n), f"red é {n}", f"{n}.25", str(n % 3)] for n in range(210)]
ODD_CELLS = ["", " ", "7.0", " q1", '"q1"', '"a ""b"""', '5" nail', '"a"b', '"a\nb"', '"a,\tb"', "n/a", "1e3"]
ODD_CELLS += ["inf", "-1", "0x1F", "1_0", "\ufeff", "\udce9", "total", "uid", "a,\tb", "\r", "[1]", "\0"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("blocks")


def outcome(path, args, schema):
    data = input_of(path).read_as(args)
    try:
        records = list(read_records(data, schema))
    except DetextError as error:
        return str(error)
    return [
        (Serializer()(one.whole(schema)), one.uid, one.doc_keys, one.rows) for one in records
    ], data.warned


def assert_same_both_ways(path, args, schema):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tidy_lines, "_BLOCK_CHARACTERS", 2000)
        by_columns = outcome(path, args, schema)
        patch.setattr(Input, "blocks", lambda *_: None)
        assert by_columns == outcome(path, args, schema)
    return by_columns


def write(path, rows, separator, end="\n"):
    text = "".join(separator.join(row) + end for row in [HEADER, *rows])
    path.write_bytes(text.encode(errors="surrogateescape"))
    return path


@pytest.mark.parametrize(("separator", "end"), [(",", "\n"), ("\t", "\r\n"), ("|", "\r")])
def test_a_tidy_file_is_read_in_blocks_alone(separator, end, tmp_path):
    quoted = [[*row[:3], f'"{row[3]}{separator} ""xl"""', *row[4:]] for row in TIDY]
    data = input_of(write(tmp_path / "rows", [*quoted, [""]], separator, end))
    [block] = data.blocks(data.reading())
    assert isinstance(block, Block) and list(block.rows()) == list(data.rows())
    assert block.columns["doc_title"][1].as_py() == f'red é 1{separator} "xl"'


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from([1, 150, 209]), st.integers(0, 5), st.sampled_from(ODD_CELLS)), max_size=2
    ),
    st.sampled_from([None, HEADER, [""] * 6, [""], TIDY[0]]),
    st.sampled_from(",\t"),
)
def test_odd_cells_and_lines_are_read_alike(folder, cells, line, separator):
    roles = roles_of(write(folder / "rows", TIDY, separator), **FLAGS)[:2]
    rows = [list(row) for row in TIDY]
    for row, column, cell in cells:
        rows[row][column] = cell
    assert_same_both_ways(
        write(folder / "rows", rows[:170] + [line] * bool(line) + rows[170:], separator), *roles
    )


@pytest.mark.parametrize(
    "columns",
    [
        {"uid": [1, 2, 1], "doc_id": [7, 8, 7], "price": [1, None, 2**60 + 1]},
        {"uid": [1.0, 2.0, 1.0], "doc_id": [7, None, 9], "price": np.float32([0.1, np.nan, 3])},
        {"doc_title": pa.array(["a", None, "a"]).dictionary_encode(), "label": [True, False, False]},
        {"doc_title": pa.array(["a", None, "b"], pa.large_string()), "price": ["1", None, "1,234.5"]},
    ],
)
def test_typed_columns_are_read_alike(columns, tmp_path):
    plain = dict(zip(HEADER, zip(TIDY[0], TIDY[1], TIDY[40], strict=True), strict=True)) | {
        "label": [1, 0, 0]
    }
    pq.write_table(pa.table(plain | columns), path := tmp_path / "rows.parquet")
    lists, _ = assert_same_both_ways(path, *roles_of(path, **FLAGS)[:2])
    assert [rows for *_, rows in lists] == [[0, 2], [1]]


@given(st.lists(st.text(" \t\x1c\x85\xa0\u2003\u200b-0017.\né", max_size=6)))
def test_keys_have_one_canonical_form(keys):
    assert canonical_keys(pa.array(keys, pa.string())).to_pylist() == list(map(canonical_key, keys))
