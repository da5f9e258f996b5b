import random
from itertools import islice
from pathlib import Path

import pytest

from detext.ingest.inputs import sampling
from test.ingest.reading import batch_of, lists, numbers_in, refusal, schema_of, source_of
from test.support import write_jsonl, write_tfrecord


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(sampling, "FULL_SCAN_BYTES", 1000)
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 1000)


@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.parametrize("sizes", [[1300], [900, 0, 10, 500], [130] * 17])
def test_the_estimate_is_close(tmp_path, monkeypatch, compression, sizes):
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 1_000_000)
    noise = random.Random(0)
    for part, size in enumerate(sizes):
        rows = [row | {"spare": noise.randbytes(noise.randint(1500, 2500))} for row in lists(size)]
        write_tfrecord(tmp_path / f"part-{part}", rows, compression)
    source = source_of(tmp_path / "part-*", tmp_path / "cache")
    assert not source.is_exact
    assert source.counts.records < sum(sizes) / 2
    assert source.count == pytest.approx(sum(sizes), rel=0.06)


def test_a_low_estimate_loses_no_record(tmp_path):
    rows = [row | {"spare": b"x" * 600} for row in lists(2)] + lists(2998, start=2)
    source = source_of(write_tfrecord(tmp_path / "a", rows), tmp_path)
    assert source.count < 1000
    stream = numbers_in(islice(source.training_batches(500, 1, 0), 8))
    assert sorted(stream[:3000]) == list(range(3000))
    assert numbers_in(islice(source.training_batches(500, 1, 2500), 3)) == stream[2500:]


SPARSE = {"s_indices0": [1], "s_indices1": [3], "s_values": [1.0], "task_id": 1}
FLAGS = {
    "doc_text_column_names": ["doc_title"],
    "dense_ftrs_column_names": ["dense_features"],
    "sparse_ftrs_column_names": ["s"],
}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"label": [1.0, float("nan")]}, ", column 'label'"),
        ({"doc_title": ["one"]}, ", column 'doc_title'"),
        ({"query": []}, ", column 'query'"),
        ({"dense_features": [1.0, 2.0, 3.0, float("inf")]}, ", column 'dense_features'"),
        ({"s_indices0": [2]}, ", column 's'"),
        ({"s_indices1": [4]}, ", column 's'"),
        ({"task_id": 2}, ", column 'task_id'"),
        ({"label": [1, 0]}, " is stored unlike the rest"),
    ],
)
def test_a_bad_record_beyond_the_sample_is_named_when_it_is_met(tmp_path, change, named):
    rows = [row | SPARSE for row in lists(40)]
    write_tfrecord(tmp_path / "part-0", rows)
    rows[35] |= change
    path = write_tfrecord(tmp_path / "part-1", rows)
    source = source_of(tmp_path / "part-*", tmp_path / "cache", **FLAGS)
    assert refusal(batch_of, source).startswith(f"{path}, record 36{named}")


def test_truncation_beyond_the_sample_is_named(tmp_path):
    path = Path(write_tfrecord(tmp_path / "a", lists(3000)))
    path.write_bytes(path.read_bytes()[:-20])
    assert f"{path}, record 3000 is truncated" in refusal(batch_of, source_of(path, tmp_path))


def test_another_format_beyond_the_sample_is_named(tmp_path):
    for part in range(18):
        (write_jsonl if part == 1 else write_tfrecord)(tmp_path / f"part-{part:02}", lists(10))
    source = source_of(tmp_path / "part-*", tmp_path / "cache")
    assert "part-01, line 1 is stored unlike the rest" in refusal(batch_of, source)


def test_class_names_come_from_all_the_data(tmp_path):
    rows = [{"text": "words", "label": label} for label in ["a", "b"] * 100 + ["rare"]]
    assert schema_of(write_tfrecord(tmp_path / "a", rows)).class_names == ["a", "b", "rare"]


def test_sizes_from_a_sample_get_a_warning(tmp_path, logged):
    path = write_tfrecord(tmp_path / "a", [row | SPARSE for row in lists(40)])
    schema_of(path, nums_sparse_ftrs=[9], task_ids=[1], **FLAGS)
    assert not logged
    schema_of(path, **FLAGS)
    assert "--task_ids, --nums_sparse_ftrs" in logged[0]
