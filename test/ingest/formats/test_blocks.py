"""Blocks hold what a file holds, with its line numbers, wherever its chunks end."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detext import DetextError
from detext.ingest.formats import grid, lines
from detext.ingest.formats.block import blocks_of, rows_of
from detext.ingest.formats.column import column_of, values_of
from detext.ingest.formats.detection import read_table
from detext.ingest.formats.nesting import flat_block, flattened
from detext.ingest.formats.read_context import ReadContext
from test.ingest.formats.tables import delimited, json_lines
from test.ingest.reading import args_of, records_of

HEADER = ["uid", "doc_title", "label"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("blocks")


def read(path, text=None, size=40, **flags):
    """Returns the file's blocks, from chunks of about `size` characters, and the context."""
    if text is not None:
        path.write_bytes(text.encode())
    context = ReadContext(args_of(path, **flags))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_FIRST_CHARACTERS", size)
        patch.setattr(lines, "_MOST_CHARACTERS", size)
        patch.setattr(grid, "_FIRST_ROWS", 2)
        return list(blocks_of(read_table(str(path), context), context)), context


def cells(blocks, name):
    return [cell for one in blocks for cell in values_of(one.columns.get(name, pa.nulls(one.size)))]


TEXTS = st.sampled_from(["", " ", "red é", 'a "b"', "a,\tb", "two\r\nlines", "total", "uid", "7.0"])
ODD_LINES = st.sampled_from(["", " ", "{0}{0}", "uid{0}doc_title{0}label", "\ufeffuid{0}doc_title{0}label"])
BAD_LINES = st.sampled_from(["short", "q{0}a{0}1{0}long"])


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.just("row"), TEXTS) | st.tuples(st.just("odd"), ODD_LINES | BAD_LINES), max_size=12
    ),
    st.sampled_from(",\t;"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 60),
)
def test_delimited_rows_keep_their_lines_and_ordinals(folder, items, separator, end, size):
    def written(*row):
        return delimited([], row, delimiter=separator, lineterminator="\r\n")[:-2] + end

    text, expected, number, ordinal = written(*HEADER), [], 2, 0
    for kind, item in [("row", "first")] * 3 + items:
        if kind == "row":
            expected.append((number, ordinal, item))
        text += written("q", item, "1") if kind == "row" else item.format(separator) + end
        number += 1 + item.count("\n")
        ordinal += kind == "row" or item.endswith(("short", "long"))
    blocks, context = read(folder / "a", text, size, max_bad_rows=99)
    assert [(row.number, row.ordinal, row.values["doc_title"]) for row in rows_of(blocks)] == expected
    assert cells(blocks, "doc_title") == [title for *_, title in expected]
    assert context.bad_rows == ordinal - len(expected)


@pytest.mark.parametrize("size", range(1, 40, 3))
def test_only_the_last_row_can_be_totals(folder, size):
    blocks, _ = read(folder / "a", "uid,doc_title,label\nq,a,1\nsum,,2\nq,b,0\nTotal,,3\n" + "\n" * 50, size)
    assert cells(blocks, "label") == ["1", "2", "0"]


PRODUCT = {"id": 7, "title": "hat", "date": "2024-01-02", "price": {"net": 1.5}, "tags": ["a"], "new": True}


def test_json_lines_of_steady_types_are_arrow_columns(folder):
    blocks, _ = read(folder / "a", json_lines([PRODUCT] * 20), 300)
    assert len(blocks) > 2 and all(isinstance(column, pa.Array) for column in blocks[-1].columns.values())
    assert {name: cells(blocks, name) for name in PRODUCT} == {
        name: [one] * 20 for name, one in PRODUCT.items()
    }


@pytest.mark.parametrize(
    "change",
    [
        *({"id": one} for one in ("007", 1.5, 2**63, 10**30, True, None, [1])),
        *({"title": one} for one in (7, 1.5, False, "a\tb", "\ud83d", "\udc00", {"en": "hat"})),
        *(
            {"price": one}
            for one in ({"net": 2**53 + 1}, {"net": "1.5"}, {"net": True}, {"net": 1.5, "vat": 1})
        ),
        *({"tags": one} for one in ([], [None, "a"], [1], ["a", 1], "a")),
        {"new": 1},
        {"other": "2024-01-02 03:04:05"},
    ],
    ids=ascii,
)
def test_a_late_json_cell_of_another_type_stays_as_it_is(folder, change):
    rows = [PRODUCT] * 3 + [PRODUCT | change] + [PRODUCT] * 2
    blocks, _ = read(folder / "a", json_lines(rows))
    assert repr([row.values for row in rows_of(blocks)]) == repr(rows)
    [(name, value)] = change.items()
    assert repr(cells(blocks, name)[3]) == repr(value)


@pytest.mark.parametrize(
    "line",
    ['{"id": 1, "id": 2}', '{"id": 1} {"id": 2}', '{"id":\n2}', '{"price": {"net": Inf}}', "null", "{"],
)
def test_a_late_bad_json_line_is_named(folder, line):
    with pytest.raises(DetextError, match="a, line 5 "):
        read(folder / "a", json_lines([PRODUCT] * 4) + line + "\n" + json_lines([PRODUCT]))


def test_a_chunk_may_have_no_object(folder):
    blocks, _ = read(folder / "a", "\n" * 100 + json_lines([PRODUCT] * 2))
    assert [row.number for row in rows_of(blocks)] == [101, 102]


def test_an_omitted_key_is_null_in_the_column_and_absent_in_the_row(folder):
    rows = [PRODUCT, {"id": 1}, {"id": 2, "title": None}]
    blocks, _ = read(folder / "a", json_lines(rows))
    assert cells(blocks, "title") == ["hat", None, None]
    assert [row.values for row in rows_of(blocks)] == rows and blocks[-1].row(0).number > 1


def test_objects_with_ids_as_keys_get_no_field_for_each():
    column = column_of([{str(number): 1.5} for number in range(1000)])
    assert values_of(column)[7] == {"7": 1.5}


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_nested_objects_become_columns(folder, kind):
    full = {"id": 1, "price": {"net": 2, "tax": {"vat": 3}}, "makers": [{"name": "a"}, None, {"name": "b"}]}
    rows = [full, full | {"price": None, "makers": []}, full | {"makers": None}] * 4
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), folder / "a", row_group_size=5)
    blocks = list(map(flat_block, read(folder / "a", json_lines(rows) if kind == "jsonl" else None, 300)[0]))
    for name in ("price.net", "price.tax.vat", "makers.name"):
        expected = [flattened(row).get(name) for row in rows]
        assert cells(blocks, name) == [row.values.get(name) for row in rows_of(blocks)] == expected
    assert cells(blocks, "makers.name")[:3] == [["a", None, "b"], None, None]


@pytest.mark.parametrize(
    "columns",
    [
        {"uid": [1, 2, 1], "doc_id": [7, 8, 7], "price": [1, None, 2**60 + 1]},
        {"uid": [1.0, 2.0, 1.0], "price": np.float32([0.1, np.nan, 3])},
        {"doc_title": pa.array(["a", None, "a"]).dictionary_encode(), "label": [True, False, False]},
        {"doc_title": pa.array(["a", None, "b"], pa.large_string()), "price": ["1", None, "1,234.5"]},
    ],
)
def test_typed_columns_are_read_as_their_rows_are(columns, tmp_path):
    plain = {"uid": list("aba"), "doc_title": list("xyz"), "price": [1, 2, 3], "label": [1, 0, 0]}
    pq.write_table(table := pa.table(plain | columns), path := tmp_path / "rows.parquet")
    flags = {"doc_text_column_names": ["doc_title"], "dense_ftrs_column_names": ["price"]}
    stored, given = (records_of(data, **flags) for data in (path, json.loads(json.dumps(table.to_pylist()))))
    assert [one.rows for one in stored] == [[0, 2], [1]]
    for one, other in zip(stored, given, strict=True):
        np.testing.assert_equal(
            (one.uid, one.doc_keys, one.columns), (other.uid, other.doc_keys, other.columns)
        )


VIEW, TITLES, TAGS = pa.string_view(), ["red hat", None, "shoe"], [["a", "b"], None, ["b"]]


@pytest.mark.parametrize("is_catalogue", [False, True])
@pytest.mark.parametrize(
    "column",
    [
        pa.array(TITLES, VIEW),
        pa.array(TITLES, pa.binary_view()),
        pa.DictionaryArray.from_arrays([1, None, 0], pa.array(["red hat", "shoe"], VIEW)),
        pc.run_end_encode(pa.array(TITLES)),
        pa.array(TAGS, pa.large_list(VIEW)),
        pa.array(TAGS, pa.list_view(VIEW)),
        pa.array([[1.5, 2], None, [3, 4]], pa.large_list_view(pa.float64())),
        pa.array([{"maker": title} for title in TITLES], pa.struct({"maker": VIEW})),
    ],
    ids=lambda column: str(column.type),
)
def test_arrows_views_are_read_as_their_rows_are(column, is_catalogue, tmp_path):
    judged = {"query": ["hat"] * 3, "doc_id": list("xyz"), "label": [1, 0, 0]}
    documents = {"doc_id": pa.array(list("xyz"), VIEW), "price": [1, 2, 4], "doc_title": list("abc")}
    table = pa.table(({} if is_catalogue else judged) | documents | {"about": column})
    tables = [table.to_pylist(), table]
    if not pa.types.is_run_end_encoded(column.type) and not pa.types.is_dictionary(column.type):
        pq.write_table(table, tmp_path / "a")  # Parquet cannot store those two.
        tables.append(tmp_path / "a")
    expected, *others = (
        records_of(pa.table(judged), corpus_file=one) if is_catalogue else records_of(one) for one in tables
    )
    assert any(name.startswith("about") for name in expected[0].columns)
    for [record] in others:
        np.testing.assert_equal(record.columns, expected[0].columns)
