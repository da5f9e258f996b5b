"""Counts of words, ids and trigrams."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from detext.data.table import Table, strings_of
from detext.features import history_counts, statistics
from detext.features.history_counts import count_history
from detext.features.term_counts import count_terms
from detext.ingest.records.tabulating import lists_of
from detext.spec.history import EIGHTHS
from detext.spec.model_spec import Analyzer
from test.ingest.reading import lists, records_of, schema_of

RECURRING = [
    {"query": f"q{n}", "doc_text": ["hat", f"d{n}"], "docId_x": ["a", f"b{n}"], "label": [1, 0]}
    for n in range(5)
]


def tabulated(rows):
    schema = schema_of(rows)
    return lists_of(records_of(rows), schema), schema


def counted(chunks, schema):
    documents = [(one.documents, one.document_rows.values) for one in chunks]
    return statistics.count(chunks, schema, Analyzer()), *count_terms(
        documents, schema.matched, Analyzer(), 100
    )


def test_a_word_counts_once_in_each_document_and_an_unused_one_not_at_all():
    row = {
        "query": "Red shoe",
        "doc_title": ["red red shoe", "hat", "pad"],
        "doc_body": ["red", "", ""],
        "docId_brand": ["x y x 13 13.0", "x", "pad"],
        "dense_features": [4.0, 6.0, 0.0],
        "label": [1.0, 0.0, 0.0],
    }
    whole, schema = tabulated([row])
    counts, words, trigrams = counted([whole.where(np.array([True, True, False]))], schema)
    assert counts.words == {"red": 2, "shoe": 2, "hat": 1}
    assert words.frequencies == {"red": 1, "shoe": 1, "hat": 1}
    assert words.by_column == {"doc_title": {"red": 1, "shoe": 1, "hat": 1}, "doc_body": {"red": 1}}
    assert set(trigrams.frequencies.items()) > {("red", 1), ("d s", 1), (" ha", 1)}
    assert trigrams.mean_lengths == {"doc_title": 7.5, "doc_body": 1.5}
    assert counts.ids == {"x": 2, "y": 1, "13": 1}
    assert (words.documents, words.mean_lengths) == (2, {"doc_title": 2, "doc_body": 0.5})
    assert np.concatenate(counts.dense).tolist() == [[4], [6]]


def test_a_document_in_many_lists_is_one_document_and_still_gets_embeddings():
    whole, schema = tabulated(RECURRING)
    counts, words, _ = counted([whole], schema)
    assert (words.documents, words.frequencies["hat"]) == (6, 1)
    assert (counts.words["hat"], counts.words["d0"], counts.ids["a"]) == (2, 1, 5)


def test_neither_chunks_nor_the_rows_of_other_lists_change_the_counts():
    whole, schema = tabulated(RECURRING)
    shared, fresh = [whole.take(np.arange(4))], [whole.take(np.array([n])).compacted() for n in range(4)]
    (counts, *corpora), (expected, *expected_corpora) = counted(shared, schema), counted(fresh, schema)
    assert (counts.words, counts.ids, corpora) == (expected.words, expected.ids, expected_corpora)
    assert not {"q4", "d4", "b4"} & {*counts.words, *counts.ids, *corpora[0].frequencies}
    histories = (count_history(chunks, schema, Analyzer(), 0.0) for chunks in (shared, fresh))
    assert all(map(np.array_equal, *histories))


@given(st.lists(st.tuples(*[st.text("ab ", max_size=9)] * 2), min_size=1, max_size=5, unique=True))
def test_the_frequencies_are_those_of_sets_of_terms(documents):
    def trigrams_of(text):
        line = f" {' '.join(text.split())} "
        return {line[start : start + 3] for start in range(len(line) - 2)}

    columns = {
        name: strings_of([one[place].encode() for one in documents]) for place, name in enumerate("xy")
    }
    rows = np.arange(len(documents))
    corpora = count_terms([(Table(len(rows), columns), rows)], ["x", "y"], Analyzer(), 1000)
    for corpus, terms_of in zip(corpora, (lambda text: set(text.split()), trigrams_of), strict=True):
        assert corpus.frequencies == Counter(term for x, y in documents for term in terms_of(x) | terms_of(y))
        assert corpus.by_column["y"] == Counter(term for _, y in documents for term in terms_of(y))


def test_many_numbers_are_sampled_from_all_the_lists(monkeypatch):
    monkeypatch.setattr(statistics, "_MOST_DENSE_VALUES", 200)
    whole, schema = tabulated(lists(500))
    sample = np.concatenate(statistics.count([whole], schema, Analyzer()).dense)
    assert 100 < sample.size < 300 and sample.max() > 400


def test_the_history_has_the_first_lists_that_fit_and_none_without_weight(monkeypatch):
    def history(rows):
        whole, schema = tabulated(rows)
        return count_history([whole], schema, Analyzer(), 0.0)

    first_two = history(RECURRING[:2])
    assert len(first_two.keys) == 8 and first_two.relevant.sum() == 4 * EIGHTHS
    weighted = [row | {"weight": float(number < 2)} for number, row in enumerate(RECURRING)]
    assert all(map(np.array_equal, history(weighted), first_two))
    monkeypatch.setattr(history_counts, "_MOST_KEYS", 7)
    assert all(map(np.array_equal, history(RECURRING), first_two))
