"""The lists and requests that are timed. A model may cache what it has read, so their texts do not recur."""

import csv
import gzip
import itertools
import json
import random
from collections.abc import Iterator
from typing import Any

from benchmarks.common import public_data, read_lists

DOCUMENTS_IN_REQUEST = 20

Row = dict[str, Any]


def judged_lists(split: str) -> list[Row]:
    """Returns the WikiQA lists that have an answer."""
    return [one for one in read_lists(public_data("wikiqa", f"{split}.jsonl")) if any(one["label"])]


def without_shared_texts(lists: list[Row]) -> list[Row]:
    """Leaves out each list that has a document of an earlier one."""
    seen: set[str] = set()
    kept = []
    for one in lists:
        if seen.isdisjoint(one["doc_text"]):
            kept.append(one)
        seen.update(one["doc_text"])
    return kept


def rerank_requests() -> Iterator[Row]:
    """Yields requests without end. Once WikiQA's sentences are used up, each returns with a new last word."""
    lists = read_lists(public_data("wikiqa", "train.jsonl"))
    sentences = list(dict.fromkeys(text for one in lists for text in one["doc_text"]))
    random.Random(0).shuffle(sentences)
    numbered = (f"{text} {number}" for number, text in enumerate(itertools.cycle(sentences)))
    texts = itertools.chain(sentences, numbered)
    for one in itertools.cycle(lists):
        yield {"query": one["query"], "documents": list(itertools.islice(texts, DOCUMENTS_IN_REQUEST))}


def films() -> list[Row]:
    """Returns the rows of the movies catalogue, shuffled."""
    with gzip.open(public_data("movies", "corpus.jsonl.gz")) as lines:
        rows = [json.loads(line) for line in lines]
    random.Random(0).shuffle(rows)
    return rows


def film_queries() -> list[str]:
    with gzip.open(public_data("movies", "test.tsv.gz"), "rt", encoding="utf-8") as lines:
        return list(dict.fromkeys(row["query"] for row in csv.DictReader(lines, delimiter="\t")))
