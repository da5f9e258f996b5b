"""BM25 against the library bm25s."""

import bm25s
import numpy as np
import pytest

from detext.data.table import Table, strings_of
from detext.features import term_counts
from detext.features.bm25 import Bm25
from detext.features.words import words_of
from detext.spec.model_spec import Analyzer
from test.features.ranked import bm25_of

TEXTS = ["red red hat", "a long red wool hat for winter", "blue rug", "hat"]
QUERIES = ["red hat", "rug rug", "nothing"]


def expected(query):
    def terms(text):
        trigrams = map("".join, zip(f" {text}", text, f"{text[1:]} ", strict=False))
        return [*(f"={word}" for word in text.split()), *trigrams]

    index = bm25s.BM25(k1=1.2, b=0.75)
    index.index(list(map(terms, TEXTS)), show_progress=False)
    return index.get_scores(list(set(terms(query))))


@pytest.mark.parametrize("words_in_part", [term_counts._WORDS_IN_PART, 2])
def test_each_list_gets_the_librarys_scores(words_in_part, monkeypatch):
    monkeypatch.setattr(term_counts, "_WORDS_IN_PART", words_in_part)
    scores = bm25_of(("Red hat?", TEXTS), ("rug rug", TEXTS[2:]), ("?", TEXTS[:1]))
    assert scores == pytest.approx([*expected("red hat"), *expected("rug rug")[2:], 0], rel=1e-5)


def test_so_does_the_whole_corpus():
    queries, documents = (
        words_of(Table(len(texts), {"text": strings_of(list(map(str.encode, texts)))}), ["text"], Analyzer())
        for texts in (QUERIES, TEXTS)
    )
    index = Bm25(queries, documents, np.arange(len(TEXTS))[None])
    for number, query in enumerate(QUERIES):
        assert index.of_corpus(number) == pytest.approx(expected(query), rel=1e-5)


@pytest.mark.parametrize(("query", "texts"), [("?", TEXTS), ("hat", ["!", "?"]), ("?", ["!"])])
def test_texts_without_words_score_zero(query, texts):
    assert bm25_of((query, texts)).tolist() == [0] * len(texts)
