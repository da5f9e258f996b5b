import bz2
import gzip
import lzma
from pathlib import Path

import numpy as np
import pytest

from detext.ingest import shards
from detext.ingest.inputs import sampling
from test.ingest.reading import batch_of, lists, refusal, schema_of, source_of
from test.support import write_jsonl, write_tfrecord

ROWS = lists(6)
NAN, INF = float("nan"), float("inf")


def compressed(path, compress):
    Path(path).write_bytes(compress(Path(path).read_bytes()))
    return path


def two_files(folder, first=write_tfrecord, second=write_tfrecord):
    return first(folder / "part-0", ROWS[:4]), second(folder / "part-1", ROWS[4:])


def write_gzip(path, rows):
    return write_tfrecord(path, rows, "GZIP")


def spark_folder(folder):
    two_files(folder)
    for name, content in {"_SUCCESS": "{}", ".part-0.crc": "crc", "part-2": ""}.items():
        (folder / name).write_text(content)
    return folder


def glob(folder):
    two_files(folder)
    (folder / "notes").write_text("not data")
    return folder / "part-*"


def joined_gzip(folder):
    parts = two_files(folder, write_gzip, write_gzip)
    (folder / "both").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    return folder / "both"


LAYOUTS = {
    "jsonl": lambda folder: write_jsonl(folder / "a", ROWS),
    "jsonl gzip": lambda folder: compressed(write_jsonl(folder / "a", ROWS), gzip.compress),
    "jsonl bzip2": lambda folder: compressed(write_jsonl(folder / "a", ROWS), lambda b: bz2.compress(b, 1)),
    "tfrecord": lambda folder: write_tfrecord(folder / "a", ROWS),
    "tfrecord gzip": lambda folder: write_gzip(folder / "a", ROWS),
    "tfrecord xz": lambda folder: compressed(write_tfrecord(folder / "a", ROWS), lzma.compress),
    "integer labels": lambda folder: write_tfrecord(folder / "a", [row | {"label": [1, 0]} for row in ROWS]),
    "joined gzip": joined_gzip,
    "folder": spark_folder,
    "glob": glob,
    "commas": lambda folder: ",".join(two_files(folder)),
    "mixed formats": lambda folder: ",".join(two_files(folder, second=write_jsonl)),
    "mixed compression": lambda folder: ",".join(two_files(folder, second=write_gzip)),
}


@pytest.mark.parametrize("as_stream", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_batch(tmp_path, layout, as_stream):
    (tmp_path / "data").mkdir()
    source = source_of(LAYOUTS[layout](tmp_path / "data"), tmp_path / "cache", as_stream=as_stream)
    batch = batch_of(source)
    assert (source.count, source.is_exact, source.counts.documents) == (6, True, 12)
    assert batch.list_column("query").to_pylist() == [row["query"].encode() for row in ROWS]
    titles = [title.encode() for row in ROWS for title in row["doc_title"]]
    assert batch.column("doc_title").to_pylist() == titles
    assert batch.column("dense_features").tolist() == [doc for row in ROWS for doc in row["dense_features"]]
    assert batch.owners.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert batch.column("label").tolist() == [1, 0] * 6
    assert batch.list_column("weight").tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("write", [write_tfrecord, write_gzip])
def test_large_tfrecord_is_not_copied(tmp_path, monkeypatch, write):
    monkeypatch.setattr(sampling, "FULL_SCAN_BYTES", 10)
    path = write(tmp_path / "a", ROWS)
    assert [shard.path for shard in source_of(path, tmp_path / "cache").shards] == [path]
    assert not list((tmp_path / "cache").iterdir())


def test_conversion_keeps_the_order_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_BYTES", 200)
    source = source_of(write_jsonl(tmp_path / "a", lists(30)), tmp_path, as_stream=True)
    assert len(source.shards) > 10
    assert batch_of(source).list_column("weight").tolist() == list(range(1, 31))


def test_null_and_nan_mean_missing(tmp_path):
    rows = lists(3)
    rows[0] |= {"dense_features": [[None, 1], [NAN, 2]], "doc_title": [None, 7.0]}
    rows[1] |= {"dense_features": [None, [3, 4]], "query": None}
    rows[2] |= {"dense_features": None}
    batch = batch_of(source_of(write_jsonl(tmp_path / "a", rows), tmp_path))
    expected = [[NAN, 1], [NAN, 2], [NAN, NAN], [3, 4], [NAN, NAN], [NAN, NAN]]
    np.testing.assert_array_equal(batch.column("dense_features"), expected)
    assert batch.column("doc_title").to_pylist()[:2] == [b"", b"7"]
    assert batch.list_column("query").to_pylist()[1] == b""


def test_ids_may_be_text_numbers_or_lists(tmp_path):
    row = {"usrId_seen": ["a", 7], "docId_tags": ["x y", ["z", 3.0], 5, []], "label": [1, 0, 0, 0]}
    batch = batch_of(source_of(write_jsonl(tmp_path / "a", [row]), tmp_path))
    assert batch.list_column("usrId_seen").to_pylist() == [b"a 7"]
    assert batch.column("docId_tags").to_pylist() == [b"x y", b"z 3", b"5", b""]


@pytest.mark.parametrize(("write", "unit"), [(write_jsonl, "line"), (write_tfrecord, "record")])
@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [
        ("doc_title", ..., "it is missing"),
        ("label", ..., "it is missing"),
        ("doc_title", ["one"], "1 values for 2 documents"),
        ("query", ["a", "b"], "one value for the whole record"),
        ("dense_features", [1.0, 2.0, 3.0], "needs 2 for each of 2 documents"),
        ("dense_features", [[1.0, 2.0], [INF, 3.0]], "value 3 is infinite"),
        ("dense_features", [["a", "b"], ["c", "d"]], "needs numbers"),
        ("label", [1.0, NAN], "value 2 is NaN"),
        ("label", [1.0, -2.0], "-2 is negative"),
        ("label", ["1", "good"], "is not a number"),
        ("label", [], "no documents"),
        ("weight", -1.0, "0 or more"),
        ("weight", NAN, "NaN"),
    ],
)
def test_a_bad_value_is_named_by_file_record_and_column(tmp_path, write, unit, column, value, problem):
    rows = lists(5)
    rows[2] = {name: cell for name, cell in (rows[2] | {column: value}).items() if cell is not ...}
    write(tmp_path / "part-0", lists(2))
    path = write(tmp_path / "part-1", rows)
    message = refusal(source_of, tmp_path / "part-*", tmp_path / "cache")
    assert message.startswith(f"{path}, {unit} 3, column {column!r}: ")
    assert problem in message


def test_text_in_another_encoding_is_named(tmp_path):
    (tmp_path / "a").write_bytes('{"text": ["café", "b"], "label": [1, 0]}'.encode("cp1252"))
    assert "line 1, column 'text'" in refusal(source_of, tmp_path / "a", tmp_path, encoding="utf-8")


def test_dev_data_must_fit_the_training_schema(tmp_path):
    schema = schema_of(write_jsonl(tmp_path / "train", [row | {"task_id": 1} for row in ROWS]))
    dev = write_jsonl(tmp_path / "dev", [ROWS[0] | {"task_id": 2}])
    assert refusal(source_of, dev, tmp_path, schema).startswith(f"{dev}, line 1, column 'task_id'")


def test_a_missing_file_is_named(tmp_path):
    good = write_jsonl(tmp_path / "a", ROWS)
    assert f"no file at {tmp_path / 'b'}" in refusal(source_of, f"{good},{tmp_path / 'b'}", tmp_path)


@pytest.mark.parametrize("content", [b"", b"\n \n", gzip.compress(b"", mtime=0)])
def test_an_empty_file_is_named(tmp_path, content):
    (tmp_path / "empty").write_bytes(content)
    schema = schema_of(write_jsonl(tmp_path / "train", ROWS))
    for known in (None, schema):
        assert f"{tmp_path / 'empty'} is empty" in refusal(source_of, tmp_path / "empty", tmp_path, known)
