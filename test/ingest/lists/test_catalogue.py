"""A catalogue is read once, and is one table for all the lists."""

import dataclasses
import tempfile

import numpy as np
import pyarrow as pa
import pytest

from detext.data import column_store
from detext.ingest.catalogues.joining import catalogue_rows
from detext.ingest.catalogues.key_index import KeyIndex
from detext.ingest.formats.read_context import Purpose
from detext.ingest.lists.assembly import read_chunks, read_records
from detext.ingest.lists.stored import read_lists
from detext.ingest.records.tabulating import UNKNOWN
from test.ingest.catalogues import CATALOGUE, JOINED, JUDGMENTS, QUERIES, changed, plain, saved
from test.ingest.reading import input_of, records_of, refusal, roles_of

MORE = [one | {"id": 10 * copy + one["id"]} for copy in range(1, 9) for one in CATALOGUE]


def opened(judged, **flags):
    args, schema, _ = roles_of(judged, **flags)
    return input_of(judged, **flags).read_as(args), schema


@pytest.mark.parametrize("is_mapped", [False, True])
def test_all_splits_share_one_table_also_from_the_cache(tmp_path, monkeypatch, logged, is_mapped):
    if is_mapped:
        monkeypatch.setattr(column_store, "_HELD_BYTES", 1)
        monkeypatch.setattr(column_store, "_MAPPED_BYTES", 1)
    files = saved(tmp_path / "train.csv", JUDGMENTS), saved(tmp_path / "dev.csv", JUDGMENTS[1::2])
    flags = {
        "corpus_file": saved(tmp_path / "c.jsonl", CATALOGUE),
        "queries_file": saved(tmp_path / "q.csv", QUERIES),
    }
    for _ in range(2):
        data, schema = opened(files[0], **flags)
        train, dev = (
            read_lists(data.beside(one, "x"), schema, tempfile.mkdtemp(dir=tmp_path))[0] for one in files
        )
        assert train.documents is dev.documents is catalogue_rows(data, schema)[0]
        assert (train.document_rows.values.tolist(), dev.document_rows.values.tolist()) == (
            [0, 2, 3, 1, 0],
            [3, 1],
        )
        assert dev.column("title").to_pylist() == [b"red hat", b"wool hat"]
        assert train.column("age").ravel().tolist() == [30, 30, 41, 41, 41]
    assert sum("earlier conversion" in line for line in logged) == 2


def test_a_fault_in_a_row_that_no_list_has_is_none(tmp_path):
    data, schema = opened(JUDGMENTS, corpus_file=CATALOGUE, queries_file=QUERIES)
    faulty = [MORE[0] | {"price": "ask us"}, MORE[1], MORE[1] | {"price": 9}, *CATALOGUE]
    data = data.read_as(data.args.replace(corpus_file=saved(tmp_path / "a.jsonl", faulty)))
    assert plain(read_records(data, schema)) == JOINED
    assert catalogue_rows(data, schema)[1].tolist() == [1, 3, 4, 5, 6]
    for key, line in ((11, 1), (12, 3)):
        using = data.beside(
            saved(tmp_path / "a.csv", changed(JUDGMENTS, "product_id", [key, 1, 2, 3, 4])), "x"
        )
        assert f"a.jsonl, line {line}, column" in refusal(list, read_records(using, schema))


def test_a_few_lists_to_score_bring_only_their_own_documents():
    data, schema = opened(JUDGMENTS, corpus_file=CATALOGUE + MORE, queries_file=QUERIES)
    [lists] = read_chunks(dataclasses.replace(data, purpose=Purpose.PREDICT), schema)
    assert lists.documents.size == 4


def test_an_unknown_key_is_a_marked_document_without_values():
    data, schema = opened(JUDGMENTS, corpus_file=CATALOGUE, queries_file=QUERIES)
    unknown = input_of(changed(JUDGMENTS, "product_id", [1, 4, 99, 2, 1])).read_as(data.args)
    [lists] = read_chunks(dataclasses.replace(unknown, purpose=Purpose.PREDICT), schema)
    assert lists.column("title").to_pylist()[:2] == [b"red shoe", b""]
    np.testing.assert_array_equal(lists.column("price")[:2, 0], [4.5, np.nan])
    assert lists.of_pairs[UNKNOWN].nonzero()[0].tolist() == [1]


def test_the_lists_own_texts_stand_beside_the_catalogues():
    judged = changed(JUDGMENTS, "doc_snippet", ["a", "b", "c", "d", "e"])
    records = records_of(judged, corpus_file=CATALOGUE, queries_file=QUERIES)
    assert plain(records) == changed(JOINED, "doc_snippet", [["a", "c"], ["b", "d", "e"]])


def test_a_column_of_keys_and_a_request_find_the_same_rows():
    index = KeyIndex(pa.array(["007", "", "013", "007", "120"]))
    keys = ["007", "7", " 13", "13.0", "120", "", "0", "é"]
    assert index.find(pa.array(keys, pa.large_binary())).tolist() == [0, 0, 2, 2, 4, -1, -1, -1]
    assert index.rows_of([*keys, 7, 13.0, "\udc80"]).tolist() == [0, 0, 2, 2, 4, -1, -1, -1, 0, 2, -1]


def rows_of(judged):
    flags = {
        "corpus_file": changed(CATALOGUE, "tags", [["a b", "c"], [], None, ["c"]]),
        "queries_file": QUERIES,
    }
    return catalogue_rows(*opened(judged, **flags))


def test_documents_that_no_list_has_count_too():
    table, rows = rows_of(JUDGMENTS[:3])
    texts = table.take(rows).strings
    assert texts["title"].to_pylist() == [one["title"].encode() for one in CATALOGUE]
    assert texts["tags"].to_pylist() == [b"a b\nc", b"", b"", b"c"]


def test_a_catalogue_does_not_speak_for_texts_that_the_lists_have():
    assert rows_of(changed(JUDGMENTS, "title", "abcde")) is None


def test_a_row_without_its_key_is_named(tmp_path):
    catalogue = saved(tmp_path / "a.jsonl", [*CATALOGUE, {"title": "lost"}])
    error = refusal(records_of, JUDGMENTS, corpus_file=catalogue, queries_file=QUERIES)
    assert f"a.jsonl, line {len(CATALOGUE) + 1}, column 'id': it is missing" in error
