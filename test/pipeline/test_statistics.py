import numpy as np

from detext.pipeline import statistics
from detext.spec.model_spec import Analyzer
from test.ingest.reading import lists, source_of
from test.support import write_jsonl, write_tfrecord


def counts_of(source):
    return statistics.count(source, source.census.schema, Analyzer(), seed=0)


def test_a_word_counts_once_in_each_document_and_padding_not_at_all(tmp_path):
    row = {
        "query": "Red shoe",
        "doc_title": ["red red shoe", "hat", "pad"],
        "doc_body": ["red", "", ""],
        "docId_brand": ["x y x", "x", "pad"],
        "dense_features": [4.0, 6.0, 0.0],
        "label": [1.0, 0.0, -1.0],
    }
    counts = counts_of(source_of(write_tfrecord(tmp_path / "a", [row]), tmp_path))
    assert counts.words == {"red": 2, "shoe": 2, "hat": 1}
    assert counts.doc_words.frequencies == {"red": 1, "shoe": 1, "hat": 1}
    assert set(counts.doc_trigrams.frequencies.items()) > {("red", 1), ("d s", 1), (" ha", 1)}
    assert counts.doc_trigrams.lengths == {"doc_title": 15, "doc_body": 3}
    assert counts.ids == {"x": 2, "y": 1}
    assert (counts.doc_words.documents, counts.doc_words.lengths) == (2, {"doc_title": 4, "doc_body": 1})
    assert np.concatenate(counts.dense).tolist() == [[4], [6]]


def test_large_data_is_sampled_and_the_log_says_so(tmp_path, monkeypatch, logged):
    monkeypatch.setattr(statistics, "_MOST_DOCUMENTS", 20)
    assert counts_of(source_of(write_jsonl(tmp_path / "a", lists(50)), tmp_path)).doc_words.documents == 20
    assert any("a sample of 10 lists" in line for line in logged)
