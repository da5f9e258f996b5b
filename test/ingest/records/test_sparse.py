import pytest

from detext.ingest.formats.row import Row
from detext.ingest.records.reader import RecordReader
from test.ingest.reading import batch_of, refusal, schema_of, source_of
from test.support import write_jsonl, write_tfrecord

LIST = {"text": ["a", "b"], "label": [1.0, 0.0]}
FLAGS = {"sparse_ftrs_column_names": ["s"], "doc_text_column_names": ["text"]}
INDEXED = {"s_indices0": [0, 0, 1], "s_indices1": [2, 5, 7], "s_values": [0.5, 1.5, 2.0]}
PADDED = {"s_idx": [[2, 5], [7, 0]], "s_val": [[0.5, 1.5], [2.0, 0.0]]}


def entries_of(source):
    return list(zip(*(part.tolist() for part in batch_of(source).entries("s")), strict=True))


@pytest.mark.parametrize("write", [write_jsonl, write_tfrecord])
@pytest.mark.parametrize("layout", [INDEXED, PADDED])
def test_both_layouts_number_documents_across_the_batch(tmp_path, write, layout):
    source = source_of(write(tmp_path / "a", [LIST | layout, LIST, LIST | layout]), tmp_path, **FLAGS)
    assert source.counts.schema.sparse == {"s": 8}
    assert entries_of(source) == [(0, 2, 0.5), (0, 5, 1.5), (1, 7, 2), (4, 2, 0.5), (4, 5, 1.5), (5, 7, 2)]


@pytest.mark.parametrize("entries", [[{"2": 0.5}, {}], [[[2, 0.5]], []]])
def test_the_form_that_rank_takes_is_not_read_as_empty(tmp_path, entries):
    path = write_jsonl(tmp_path / "a", [LIST | INDEXED, LIST | {"s": entries}])
    assert "line 2, column 's': only rank() takes" in refusal(source_of, path, tmp_path, **FLAGS)


def test_padded_values_default_to_one_and_null_is_empty(tmp_path):
    rows = [LIST | {"s_idx": None, "s_val": None}, LIST | {"s_idx": [3, 0, 4, 1]}]
    source = source_of(write_jsonl(tmp_path / "a", rows), tmp_path, **FLAGS)
    assert entries_of(source) == [(2, 3, 1), (3, 4, 1), (3, 1, 1)]


@pytest.mark.parametrize(
    "indices", [{"s_indices0": [2, 5]}, {"s_indices0": [0, 0], "s_indices1": [2, 5]}, {"s_idx": [2, 5]}]
)
def test_a_classifier_takes_every_layout(tmp_path, indices):
    values = {"s_val" if "s_idx" in indices else "s_values": [0.5, 1.5]}
    path = write_tfrecord(tmp_path / "a", [{"text": "a", "label": 1.0} | indices | values] * 2)
    source = source_of(path, tmp_path, task_type="classification", **FLAGS)
    assert entries_of(source) == [(0, 2, 0.5), (0, 5, 1.5), (1, 2, 0.5), (1, 5, 1.5)]


def test_a_list_to_score_may_be_empty(tmp_path):
    reader = RecordReader(schema_of(write_jsonl(tmp_path / "a", [LIST | PADDED]), **FLAGS), labelled=False)
    assert reader.read(Row({"text": [], "s_idx": []}, "here")).size == 0


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        (INDEXED | {"s_values": [1.0]}, "differ in length"),
        (INDEXED | {"s_indices0": [0, 0, 2]}, "a document outside 0 to 1"),
        (INDEXED | {"s_indices1": [2, 5, 10]}, "feature 10 is outside 0 to 9"),
        (INDEXED | {"s_indices1": [2, 5, 1.5]}, "whole numbers"),
        (INDEXED | {"s_values": [1, 1, float("inf")]}, "infinite"),
        ({"s_idx": [1, 2, 3]}, "for each of 2 documents"),
        ({"s_idx": [[1, 2], [3, 4], [5, 6]]}, "for each of 2 documents"),
    ],
)
def test_bad_entries_are_named(tmp_path, columns, problem):
    path = write_jsonl(tmp_path / "a", [LIST | INDEXED, LIST | columns])
    message = refusal(source_of, path, tmp_path, nums_sparse_ftrs=[10], **FLAGS)
    assert message.startswith(f"{path}, line 2, column 's")
    assert problem in message
