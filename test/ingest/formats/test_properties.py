"""Round trips and fuzzing of the parsers that we write."""

import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from detext import DetextError
from detext.ingest.formats import json_text
from detext.ingest.lists import grouping
from test.ingest.formats.tables import delimited
from test.ingest.formats.test_tables import TEXTS
from test.ingest.reading import input_of, records_of


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


CELLS = st.text(st.sampled_from('ab é,;\t"\n|[]0'), max_size=8)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_delimited_round_trip(folder, texts, separator, line_end):
    assume(not any(text.startswith("[") for pair in texts for text in pair))
    rows = [[index, *pair] for index, pair in enumerate(texts)]
    content = delimited(rows, ["label", "query", "text"], delimiter=separator, lineterminator=line_end)
    (folder / "a").write_bytes(content.encode())
    assert [(row.values["query"], row.values["text"]) for row in input_of(folder / "a").rows()] == texts


@given(
    st.lists(st.dictionaries(st.text(), st.text() | st.floats(allow_nan=False) | st.none()), min_size=1),
    st.integers(1, 40),
)
def test_a_json_array_is_read_alike_wherever_its_blocks_end(folder, rows, block):
    (folder / "a").write_text(json.dumps(rows, indent=block % 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "_BLOCK", block)
        assert [row.values for row in input_of(folder / "a").rows()] == rows


@settings(max_examples=15)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=150), st.sampled_from([1, 1 << 20]))
def test_grouping_equals_a_dict_in_memory_and_on_disk(keys, memory):
    expected = {}
    for index, key in enumerate(keys):
        expected.setdefault(key, []).append(index)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grouping, "_CHUNK_ROWS", 7)
        patch.setattr(grouping, "_HELD_BYTES", memory)
        records = records_of([{"uid": key, "wide_ftrs": index, "label": 0} for index, key in enumerate(keys)])
    assert [(one.uid, one.columns["wide_ftrs"].tolist()) for one in records] == list(expected.items())


SEEDS = [
    TEXTS[kind] for kind in ("csv", "tsv", "json array", "decimal commas", "lists as pandas writes them")
]
SEEDS += [
    b"1 qid:1 1:0.5 2:1 #docid = a\n0 qid:1 2:3\n",
    b"301 0 d1 1\n301 0 d2 0\n",
    b"query,positive,negative\nq,a,b\n",
]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 400),
        st.integers(0, 3),
        st.binary(max_size=2) | st.sampled_from([bytes([c]) for c in b'",;:\t\n[]{}-0 ']),
    ),
    max_size=4,
)


@settings(max_examples=200)
@given(st.sampled_from(SEEDS), EDITS)
def test_a_mangled_file_is_read_or_refused_with_its_name(folder, content, edits):
    for place, removed, inserted in edits:
        place %= len(content) + 1
        content = content[:place] + inserted + content[place + removed :]
    (folder / "mangled").write_bytes(content)
    try:
        assert records_of(folder / "mangled")
    except DetextError as error:
        assert "mangled" in str(error) or "olumn" in str(error)
