"""A query is never its own negative."""

import pytest

from detext.pipeline.selection import BatchNegatives
from test.ingest.reading import batch_of, records_of, source_of
from test.support import write_jsonl

QUESTIONS = [f"How do I clean a {thing}?" for thing in ("rug", "sofa", "lamp", "desk")]
DUPLICATES = [question.replace("How do I", "Ways to") for question in QUESTIONS]


@pytest.mark.parametrize(
    ("own", "flags"),
    [
        (lambda question: {"text": question.lower()}, {}),
        (lambda question: {"title": question, "text": "It is dirty."}, {}),
        (lambda question: {"title": question, "text": "It is dirty."}, {"doc_text_column_names": ["both"]}),
    ],
)
def test_a_corpus_that_holds_the_queries(own, flags, tmp_path):
    queries = [{"_id": f"q{number}", "text": text} for number, text in enumerate(QUESTIONS)]
    corpus = [{"_id": query["_id"], **own(query["text"])} for query in queries]
    corpus += [{"_id": f"d{number}", "text": text} for number, text in enumerate(DUPLICATES)]
    (tmp_path / "qrels").write_text("".join(f"q{number} 0 d{number} 1\n" for number in range(4)))
    files = {
        "queries_file": write_jsonl(tmp_path / "q", queries),
        "corpus_file": write_jsonl(tmp_path / "c", corpus),
    }
    records = records_of(str(tmp_path / "qrels"), **files, **flags)
    assert [sorted(record.doc_keys) for record in records] == [
        sorted({document["_id"] for document in corpus} - {query["_id"]}) for query in queries
    ]


BOTH_WAYS = [
    {"query": one, "positive": other}
    for pair in zip(QUESTIONS, DUPLICATES, strict=True)
    for one, other in (pair, pair[::-1])
]


def test_pairs_that_are_listed_both_ways():
    for record in records_of(BOTH_WAYS):
        assert record.size == 7 and record.columns["query"][0] not in record.columns["doc_text"]


def test_in_batch_negatives(tmp_path):
    source = source_of(write_jsonl(tmp_path / "a", BOTH_WAYS), tmp_path, num_negatives=0)
    batch = BatchNegatives(source, source.counts.schema)(batch_of(source))
    pairs = list(zip(batch.column("query").to_pylist(), batch.column("doc_text").to_pylist(), strict=True))
    assert len(pairs) == 8 * 7 and all(query != text for query, text in pairs)
