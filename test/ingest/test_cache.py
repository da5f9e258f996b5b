import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from test.ingest.reading import batch_of, lists, source_of
from test.support import write_jsonl


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DETEXT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def labels_of(path, folder, **flags):
    return batch_of(source_of(path, folder, **flags)).column("label").tolist()


def hits(logged):
    return sum("earlier conversion" in line for line in logged)


def test_a_conversion_is_used_again_until_content_or_flags_change(tmp_path, cache, logged):
    path = Path(write_jsonl(tmp_path / "a", lists(2)))
    assert labels_of(path, tmp_path) == labels_of(path, tmp_path) == [1, 0, 1, 0] and hits(logged) == 1
    assert labels_of(path, tmp_path, label_map="1=3") == [3, 0, 3, 0]
    before = path.stat()
    path.write_text(path.read_text().replace('"label": [1.0', '"label": [2.0'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # Size and time are as they were.
    assert labels_of(path, tmp_path) == [2, 0, 2, 0] and hits(logged) == 1


def test_left_out_rows_are_reported_on_every_run(tmp_path, cache, logged):
    path = write_jsonl(tmp_path / "a", [*lists(2), {"query": "q"}])
    for _ in range(2):
        source_of(path, tmp_path, max_bad_rows=1)
    assert hits(logged) == 1 and sum("1 bad rows" in line for line in logged) == 2


def test_a_damaged_or_unusable_cache_costs_only_time(tmp_path, cache, monkeypatch):
    path = write_jsonl(tmp_path / "a", lists(2))
    source_of(path, tmp_path)
    files = list(cache.glob("*/*-values"))
    assert files
    for file in files:
        file.write_bytes(bytes(file.stat().st_size))
    assert labels_of(path, tmp_path) == [1, 0, 1, 0]
    monkeypatch.setenv("DETEXT_CACHE_DIR", f"{path}/below a file")
    assert labels_of(path, tmp_path) == [1, 0, 1, 0]


def test_runs_at_once_share_a_bounded_cache_and_eviction_harms_none(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("DETEXT_CACHE_MB", "0.02")
    paths = [write_jsonl(tmp_path / f"{start}", lists(50, start)) for start in range(6)]
    with ThreadPoolExecutor(4) as pool:
        sources = list(pool.map(lambda path: source_of(path, tmp_path), sorted(paths * 3)))
    assert [int(batch_of(source).list_column("weight")[0]) - 1 for source in sources] == sorted(
        [*range(6)] * 3
    )
    source_of(write_jsonl(tmp_path / "last", lists(50, 9)), tmp_path)
    assert 0 < sum(file.stat().st_size for file in cache.glob("*/*")) <= 0.02 * 2**20
