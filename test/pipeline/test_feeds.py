import itertools
import threading

import numpy as np
import pytest
import tensorflow as tf

from detext.pipeline import feeds, table_source
from detext.pipeline.feeds import Feeds, prefetched
from detext.pipeline.tensors import targets_of
from test.ingest.reading import source_of
from test.model.building import Built
from test.support import SAMPLES, TINY, read_jsonl


@pytest.mark.parametrize("way", ["matrix", "too many signals", "large table", "stream"])
def test_every_way_gives_the_same_batches(tmp_path, monkeypatch, way):
    rows = read_jsonl(SAMPLES / "dev.jsonl")[:20]
    rows[3] |= {"query": "", "doc_title": [""] * len(rows[3]["label"])}
    built = Built(tmp_path, rows, **TINY)
    if way == "too many signals":
        monkeypatch.setattr(feeds, "_MOST_VALUES", 10)
    if way == "large table":
        monkeypatch.setattr(table_source, "MOST_ANALYSED_BYTES", 10)
    source = source_of(tmp_path / "rows.jsonl", tmp_path, as_stream=way == "stream")
    fed = Feeds(built.spec, {"dev": source.part(np.arange(20) > 1)})["dev"]
    for number, lists in fed.batches(7):
        assert (feeds._SIGNALS in lists.of_pairs) == (way == "matrix")
        own = rows[2 + 7 * number :][:7]
        features = built.scorer.features(lists)
        tf.nest.assert_same_structure(features, built.scorer.batch_spec.features)
        for found, expected in zip(*map(tf.nest.flatten, (features, built.features(own))), strict=True):
            np.testing.assert_array_equal(found, expected)
        labels = targets_of(lists, built.spec.schema).labels
        assert labels.numpy().tolist() == [label for row in own for label in row["label"]]
    assert number == 2


def test_prefetching_keeps_the_order_passes_an_error_on_and_ends_its_thread():
    assert list(prefetched(range(20))) == list(range(20))
    failing = prefetched(6 // number for number in (3, 2, 0))
    assert [next(failing), next(failing)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(failing)
    endless = prefetched(itertools.count())
    assert next(endless) == 0
    endless.close()
    assert "batches" not in [thread.name for thread in threading.enumerate()]
