"""A whole input as `Lists`, however it is cut into chunks and wherever its columns are held."""

import json
import operator
import tempfile

import numpy as np
import pytest

from detext.args.flag import InMemory
from detext.data import column_store, list_store
from detext.data.lists import LIST_KEY
from detext.ingest.inputs.input import Input
from detext.ingest.lists import assembly
from detext.ingest.lists.stored import read_lists
from test.ingest.reading import input_of, roles_of
from test.support import write_jsonl

ROWS = [
    {
        "query": f"query {number % 5}",
        "doc_title": [f"good {number % 7}", "bad", ""][: 2 + number % 2],
        "dense_features": [[1.5, float(number)], [0.0, -2.0], [1.0, 1.0]][: 2 + number % 2],
        "label": [2.0, 0.0, 1.0][: 2 + number % 2],
    }
    for number in range(40)
]


@pytest.fixture
def read(tmp_path):
    def lists_and_counts(data, **flags):
        args, schema, _ = roles_of(data, **flags)
        return read_lists(input_of(data, **flags).read_as(args), schema, tempfile.mkdtemp(dir=tmp_path))

    return lists_and_counts


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(assembly, "_CHUNK_DOCUMENTS", 7)
    monkeypatch.setattr(column_store, "_HELD_BYTES", 100)
    monkeypatch.setattr(column_store, "_MAPPED_BYTES", 1)


def assert_holds_the_rows(lists):
    assert lists.sizes.tolist() == [len(row["label"]) for row in ROWS]
    assert lists.list_column("query").to_pylist() == [row["query"].encode() for row in ROWS]
    assert lists.column("doc_title").to_pylist() == [one.encode() for row in ROWS for one in row["doc_title"]]
    for name in ("dense_features", "label"):
        assert lists.column(name).tolist() == [one for row in ROWS for one in row[name]]


def test_a_document_or_a_query_is_stored_once(read, small_chunks):
    lists, counts = read(ROWS)
    column_store.release_pages()
    assert_holds_the_rows(lists)
    assert (lists.queries.size, lists.documents.size) == (5, 9)
    assert (counts.records, counts.documents, counts.positives, counts.grades) == (40, 100, 60, [0, 2])
    assert counts.filled == dict.fromkeys(["query", "doc_title", "dense_features"], 40)
    assert json.loads(json.dumps(counts.counts())) == counts.counts()


def test_a_forgotten_row_is_stored_again(read, small_chunks, monkeypatch):
    monkeypatch.setattr(list_store, "_REMEMBERED_ROWS", 4)
    lists, _ = read(ROWS)
    assert_holds_the_rows(lists)
    assert lists.documents.size > 9


def test_a_column_that_only_some_lists_have_is_blank_in_the_others(read, small_chunks):
    lists, _ = read([row | {"uid": "u"} if number == 20 else row for number, row in enumerate(ROWS)])
    assert lists.of_lists[LIST_KEY].to_pylist() == [b""] * 20 + [b"u"] + [b""] * 19


def test_the_cache_gives_the_same_lists(read, tmp_path, logged):
    sparse = {
        "wide_ftrs_sp_indices0": [1, 0],
        "wide_ftrs_sp_indices1": [3, 4],
        "wide_ftrs_sp_values": [0.5, 2],
    }
    flags = {"doc_text_column_names": "doc_title", "dense_ftrs_column_names": "dense_features"}
    flags |= {"sparse_ftrs_column_names": "wide_ftrs_sp"}
    path = write_jsonl(tmp_path / "a", [row | sparse for row in ROWS])
    (_, counts), (again, same) = (read(path, **flags) for _ in range(2))
    assert sum("earlier conversion" in line for line in logged) == 1
    assert_holds_the_rows(again)
    assert counts == same
    assert [part.tolist() for part in again.take(np.array([9])).entries("wide_ftrs_sp")] == [
        [0, 1],
        [4, 3],
        [2, 0.5],
    ]


@pytest.mark.parametrize("text_bytes, width", [(100_000, 1), (1, 20_000)])
def test_only_a_few_large_lists_are_held_at_a_time(text_bytes, width):
    row = {
        "query": "hat",
        "doc_text": ["a" * text_bytes, "b" * text_bytes],
        "dense_features": [[0.5] * width] * 2,
        "label": [1, 0],
    }
    args, schema, _ = roles_of([row] * 2)
    rows = iter([row] * 1000)
    next(assembly.read_chunks(Input(args, [], InMemory.of(rows, "data")), schema))
    assert operator.length_hint(rows) > 700
