import itertools
import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from detext.export.saved_model.featurizer import lexical
from detext.export.saved_model.featurizer.lexical import Lexical
from detext.export.saved_model.featurizer.words import split_words
from detext.spec.model_spec import FEATURE_VERSION, Analyzer
from detext.spec.signals import signal_names
from detext.spec.vocabularies import Corpus, Vocabularies

# The corpus has not seen the last four words.
WORDS = ["the", "lamp", "lamps", "lampshade", "東", "ласточка", "ласточки", "lámp"]
TITLES, BODIES = {"the": 9, "lamp": 3, "lamps": 1, "lampshade": 1}, {"the": 4, "東": 2}
TRIGRAMS = {"lam": 5, "e l": 2}
KNOWN = Vocabularies(
    corpus=Corpus(10, TITLES, {"title": 2.5, "body": 4.0}),
    trigrams=Corpus(10, TRIGRAMS, {"title": 12.0, "body": 20.0}),
)
texts = st.lists(st.sampled_from(WORDS), max_size=6)


def signals(queries, docs, lists, known=KNOWN, version=FEATURE_VERSION):
    """`queries` has each field's texts, and `docs` each column's. A text is a list of words."""
    everything = [" ".join(text) for field in (*queries, *docs.values()) for text in field]
    asked, read = np.split(np.arange(len(everything), dtype=np.int32), [len(queries) * len(queries[0])])
    indices = (tf.constant(one.reshape(len(side), -1)) for one, side in ((asked, queries), (read, docs)))
    return Lexical(known, list(docs), version)(
        split_words(tf.constant(everything), Analyzer()), *indices, tf.constant(lists)
    )


def share(weights, present):
    return sum(weight for term, weight in weights.items() if term in present) / (sum(weights.values()) or 1)


def plain_bm25(idfs, doc, mean_length):
    saturation = 1.2 * (0.25 + 0.75 * len(doc) / mean_length)
    return sum(
        weight * doc.count(term) * 2.2 / (doc.count(term) + saturation) for term, weight in idfs.items()
    )


def trigrams(words):
    line = f" {' '.join(words)} "
    return [line[start : start + 3] for start in range(len(line) - 2)]


def cosine(idfs, doc, idf):
    weights = {term: doc.count(term) * idf(term) for term in doc}
    norms = math.hypot(*idfs.values()) * math.hypot(*weights.values())
    return sum(weight * weights.get(term, 0) for term, weight in idfs.items()) / (norms or 1)


def plain(spelled_query, spelled_doc, prior):
    def idf(term, frequencies=TITLES):
        return math.log(1 + (10 - frequencies.get(term, 0) + 0.5) / (frequencies.get(term, 0) + prior))

    query, doc = ([word.replace("á", "a") for word in text] for text in (spelled_query, spelled_doc))
    idfs = {word: idf(word) for word in query}
    bm25 = plain_bm25(idfs, doc, 2.5)
    parts = {trigram: idf(trigram, TRIGRAMS) for trigram in trigrams(query)}
    # A stem weighs as the first word that has it.
    stems = {word[:4]: idf(word) for word in reversed(query)}
    runs = (" ".join(query[at : at + 3]) for at in range(len(query)))
    phrase = bool(query) and all(f" {run} " in f" {' '.join(doc)} " for run in runs)
    matched = [query.index(word) + 1 for word in query if word in doc]
    return {
        "overlap": share(dict.fromkeys(query, 1), doc),
        "idf_overlap": share(idfs, doc),
        "stem_overlap": share(stems, {word[:4] for word in doc}),
        "bigram_overlap": share(dict.fromkeys(itertools.pairwise(query), 1), set(itertools.pairwise(doc))),
        "bm25": math.log1p(bm25),
        "relative_bm25": bm25 / (sum(idfs.values()) or 1),
        "first_match": next((1 / place for place, word in enumerate(doc, 1) if word in query), 0),
        "length": math.log((len(doc) + 1) / 3.5),
        "exact_overlap": share(dict(zip(spelled_query, map(idf, query), strict=True)), spelled_doc),
        "trigram_overlap": share(parts, trigrams(doc)),
        "trigram_bm25": 4 * plain_bm25(parts, trigrams(doc), 12) / (sum(parts.values()) or 1),
        "coverage": share(dict.fromkeys(doc, 1), query),
        "idf_coverage": share({word: idf(word) for word in doc}, query),
        "cosine": cosine(idfs, doc, idf),
        "trigram_coverage": share(dict.fromkeys(trigrams(doc), 1), parts),
        "trigram_cosine": cosine(parts, trigrams(doc), lambda term: idf(term, TRIGRAMS)),
        "phrase": phrase,
        "equal": phrase and set(doc) == set(query),
        "query_start": 1 / min(matched, default=math.inf),
        "query_end": max(matched, default=0) / (len(query) or 1),
        "query_idf": math.log1p(sum(idfs.values())) / 4,
    }


@pytest.mark.parametrize(("version", "prior"), [(1, 0.5), (FEATURE_VERSION, 15)])
@settings(max_examples=20)
@given(st.lists(st.tuples(texts, st.lists(texts, min_size=1, max_size=3)), min_size=1, max_size=3))
@example([([], [[]])])
@example(
    [(["東", "ласточка"], [["the", "東", "ласточка"], ["東", "ласточка"], ["ласточка", "東"], ["ласточки"]])]
)
def test_signals_equal_a_plain_calculation(version, prior, lists):
    owners = [index for index, (_, docs) in enumerate(lists) for _ in docs]
    titles = [doc for _, docs in lists for doc in docs]
    found = signals([[query for query, _ in lists]], {"title": titles}, owners, version=version)
    expected = [plain(query, doc, prior) for query, docs in lists for doc in docs]
    np.testing.assert_allclose(
        found, [[one[name] for name in signal_names(version)] for one in expected], atol=1e-5
    )


def test_each_field_has_its_own_statistics_and_all_together_are_one_more():
    def known(frequencies, lengths, by_column=None):
        return Vocabularies(corpus=Corpus(10, frequencies, lengths, by_column or {}), trigrams=KNOWN.trigrams)

    def bm25s(docs, vocabularies):
        found = signals([[["the", "東", "lamp"]]], docs, [0], vocabularies).numpy()
        return found.reshape(-1, len(names))[:, names.index("bm25")].tolist()

    names, title, body, both = (
        signal_names(FEATURE_VERSION),
        ["the", "lamp"],
        ["東", "the"],
        TITLES | {"東": 2},
    )
    apart = known(both, {"title": 2.5, "body": 4.0}, {"title": TITLES, "body": BODIES})
    apart.trigrams = Corpus(10, TRIGRAMS, KNOWN.trigrams.mean_lengths, {"title": {}, "body": {}})
    alone = [(title, TITLES, 2.5), (body, BODIES, 4.0), (title + body, both, 6.5)]
    expected = [bm25s({"title": [text]}, known(counts, {"title": mean}))[0] for text, counts, mean in alone]
    assert bm25s({"title": [title], "body": [body]}, apart) == pytest.approx(expected)


def test_punctuation_matches_nothing_and_parts_no_phrase():
    found = signals([[["spider-man?"]]], {"title": [["Spider", "Man"], ["what?"]]}, [0, 0]).numpy()
    named = dict(zip(signal_names(FEATURE_VERSION), found.T.tolist(), strict=True))
    assert named["equal"] == named["overlap"] == [1, 0]


def test_each_pair_of_fields_has_its_own_signals():
    queries = [[["lamp"], ["the", "東"]], [[], ["lamps"]]]
    docs = {
        "title": [["the", "lamp"], [], ["東"]],
        "body": [["lamps"], ["lamp", "lamp"], ["the", "東", "lamps"]],
    }
    alone = [signals([query], {name: docs[name]}, [0, 0, 1]) for query in queries for name in docs]
    np.testing.assert_allclose(signals(queries, docs, [0, 0, 1]), np.hstack(alone), atol=1e-6)


@pytest.mark.parametrize("lookups", [1, 9])
def test_signals_are_the_same_in_any_number_of_parts(lookups, monkeypatch):
    queries, lists = [[WORDS[:3], WORDS[4:]]], [0, 0, 1, 1, 1]
    docs = {"title": [WORDS[n:] for n in (3, 0, 7, 1, 2)], "body": [WORDS[:n] for n in range(5)]}
    whole = signals(queries, docs, lists)
    monkeypatch.setattr(lexical, "_LOOKUPS_IN_PART", lookups)
    np.testing.assert_allclose(signals(queries, docs, lists), whole, rtol=1e-6)  # Logarithms round by place.
