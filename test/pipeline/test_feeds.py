import numpy as np
import tensorflow as tf

from detext.model.scorer import Scorer
from detext.pipeline import feeds, tf_data
from test.ingest.reading import source_of
from test.model.building import Built
from test.support import SAMPLES, TINY, read_jsonl


def test_precomputed_records_give_the_featurizers_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "_PIECE_BYTES", 3000)
    monkeypatch.setattr(feeds, "_CHUNK_BYTES", 1000)
    rows = read_jsonl(SAMPLES / "dev.jsonl")[:20]
    rows[3] |= {"query": "", "doc_title": [""] * len(rows[3]["label"])}
    scorer = Scorer(Built(tmp_path, rows, **TINY).spec)
    live = scorer.feed(source_of(tmp_path / "rows.jsonl", tmp_path))
    stored = feeds.precomputed(live, scorer.batch_spec.features, scorer.featurizer.scaled, str(tmp_path))
    assert len(list(feeds._chunks(live, 1))) > 1
    batches = [one.decode(tf.constant(list(tf_data.first_records(one.source, 99)))) for one in (live, stored)]
    tf.nest.assert_same_structure(*batches)
    for expected, found in zip(*map(tf.nest.flatten, batches), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)
