import numpy as np
from detext.pipeline.term_counts import count_terms

from detext.pipeline import statistics
from detext.spec.model_spec import Analyzer
from test.ingest.reading import lists, source_of
from test.support import write_jsonl, write_tfrecord


def counts_of(source):
    return statistics.count(source, source.counts.schema, Analyzer(), seed=0)


def corpora_of(source):
    return count_terms(statistics.distinct_documents(source, source.counts.schema, 0), Analyzer(), 100)


def test_a_word_counts_once_in_each_document_and_padding_not_at_all(tmp_path):
    row = {
        "query": "Red shoe",
        "doc_title": ["red red shoe", "hat", "pad"],
        "doc_body": ["red", "", ""],
        "docId_brand": ["x y x", "x", "pad"],
        "dense_features": [4.0, 6.0, 0.0],
        "label": [1.0, 0.0, -1.0],
    }
    source = source_of(write_tfrecord(tmp_path / "a", [row]), tmp_path)
    counts, (words, trigrams) = counts_of(source), corpora_of(source)
    assert counts.words == {"red": 2, "shoe": 2, "hat": 1}
    assert words.frequencies == {"red": 1, "shoe": 1, "hat": 1}
    assert words.by_column == {"doc_title": {"red": 1, "shoe": 1, "hat": 1}, "doc_body": {"red": 1}}
    assert set(trigrams.frequencies.items()) > {("red", 1), ("d s", 1), (" ha", 1)}
    assert trigrams.mean_lengths == {"doc_title": 7.5, "doc_body": 1.5}
    assert counts.ids == {"x": 2, "y": 1}
    assert (words.documents, words.mean_lengths) == (2, {"doc_title": 2, "doc_body": 0.5})
    assert np.concatenate(counts.dense).tolist() == [[4], [6]]


def test_a_document_in_many_lists_is_one_document_and_still_gets_embeddings(tmp_path):
    rows = [
        {"query": f"q{n}", "doc_text": ["hat", f"d{n}"], "docId_x": ["a", "b"], "label": [1, 0]}
        for n in range(5)
    ]
    source = source_of(write_jsonl(tmp_path / "a", rows), tmp_path)
    counts, (words, _) = counts_of(source), corpora_of(source)
    assert (words.documents, words.frequencies["hat"]) == (6, 1)
    assert (counts.words["hat"], counts.words["d0"], counts.ids["a"]) == (2, 1, 5)


def test_large_data_is_sampled_and_the_log_says_so(tmp_path, monkeypatch, logged):
    monkeypatch.setattr(statistics, "_MOST_DOCUMENTS", 20)
    counts = counts_of(source_of(write_jsonl(tmp_path / "a", lists(50)), tmp_path))
    assert len(np.concatenate(counts.dense)) == 20
    assert any("a sample of 10 lists" in line for line in logged)
