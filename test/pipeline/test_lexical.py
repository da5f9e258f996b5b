import itertools
import math

import numpy as np
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from detext.pipeline.lexical import Lexical, signal_names
from detext.pipeline.tokenizers.words import split_words
from detext.spec.model_spec import Analyzer
from detext.spec.vocabularies import Corpus, Vocabularies

# The corpus has not seen the last four words.
WORDS = ["the", "lamp", "lamps", "lampshade", "東", "ласточка", "ласточки", "lámp"]
CORPUS = Corpus(10, {"the": 9, "lamp": 3, "lamps": 1, "lampshade": 1}, {"title": 2.5, "body": 4.0})
KNOWN = Vocabularies(corpus=CORPUS, trigrams=Corpus(10, {"lam": 5, "e l": 2}, {"title": 12.0, "body": 20.0}))
texts = st.lists(st.sampled_from(WORDS), max_size=6)


def signals(queries, docs, lists, known=KNOWN):
    """`queries` has each field's texts, and `docs` each column's. A text is a list of words."""
    everything = [" ".join(text) for field in (*queries, *docs.values()) for text in field]
    asked, read = np.split(np.arange(len(everything), dtype=np.int32), [len(queries) * len(queries[0])])
    indices = (tf.constant(one.reshape(len(side), -1)) for one, side in ((asked, queries), (read, docs)))
    return Lexical(known, list(docs))(
        split_words(tf.constant(everything), Analyzer()), *indices, tf.constant(lists)
    )


def idf(term, corpus=CORPUS):
    frequency = corpus.frequencies.get(term, 0)
    return math.log(1 + (10 - frequency + 0.5) / (frequency + 0.5))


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


def plain(spelled_query, spelled_doc):
    query, doc = ([word.replace("á", "a") for word in text] for text in (spelled_query, spelled_doc))
    idfs = {word: idf(word) for word in query}
    bm25 = plain_bm25(idfs, doc, 2.5)
    parts = {trigram: idf(trigram, KNOWN.trigrams) for trigram in trigrams(query)}
    # A stem weighs as the first word that has it.
    stems = {word[:4]: idf(word) for word in reversed(query)}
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
    }


@given(st.lists(st.tuples(texts, st.lists(texts, min_size=1, max_size=3)), min_size=1, max_size=3))
@example([([], [[]])])
@example([(["東", "ласточка"], [["the", "東", "ласточка"], ["東"], ["ласточка"], ["ласточки"]])])
def test_signals_equal_a_plain_calculation(lists):
    owners = [index for index, (_, docs) in enumerate(lists) for _ in docs]
    titles = [doc for _, docs in lists for doc in docs]
    found = signals([[query for query, _ in lists]], {"title": titles}, owners)
    expected = [plain(query, doc) for query, docs in lists for doc in docs]
    np.testing.assert_allclose(
        found, [[one[name] for name in signal_names(KNOWN)] for one in expected], atol=1e-5
    )


def test_each_pair_of_fields_has_its_own_signals():
    queries = [[["lamp"], ["the", "東"]], [[], ["lamps"]]]
    docs = {
        "title": [["the", "lamp"], [], ["東"]],
        "body": [["lamps"], ["lamp", "lamp"], ["the", "東", "lamps"]],
    }
    alone = [signals([query], {name: docs[name]}, [0, 0, 1]) for query in queries for name in docs]
    np.testing.assert_allclose(signals(queries, docs, [0, 0, 1]), np.hstack(alone), atol=1e-6)
