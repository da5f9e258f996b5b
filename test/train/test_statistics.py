from detext.spec.model_spec import Analyzer
from detext.train.preparation import statistics
from test.ingest.reading import source_of
from test.support import write_jsonl


def test_the_statistics_of_large_data_come_from_a_sample_of_all_of_it(tmp_path, monkeypatch, logged):
    monkeypatch.setattr(statistics, "_MOST_DOCUMENTS", 40)
    rows = [{"query": "early" if n < 50 else "late", "text": ["a", "b"], "label": [1, 0]} for n in range(100)]
    source = source_of(write_jsonl(tmp_path / "a", rows), tmp_path)
    words = statistics.TrainingStatistics(source, source.counts.schema, 0).counts(Analyzer()).words
    assert words["early"] + words["late"] == 20 and min(words["early"], words["late"]) > 2
    assert any("a sample of 20 lists" in line for line in logged)
