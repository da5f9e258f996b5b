import itertools
import math

import numpy as np
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from detext.pipeline.lexical import SIGNALS, Lexical
from detext.spec.vocabularies import Corpus
from test.model.formulas import packed

# The corpus has not seen the last three words.
WORDS = ["the", "lamp", "lamps", "lampshade", "東京", "ёлочка", "ёлочки"]
CORPUS = Corpus(10, {"the": 9, "lamp": 3, "lamps": 1, "lampshade": 1}, {"title": 2.5, "body": 4.0})
LEXICAL = Lexical(CORPUS)
texts = st.lists(st.sampled_from(WORDS), max_size=6)


def idf(word):
    frequency = CORPUS.frequencies.get(word, 0)
    return math.log(1 + (10 - frequency + 0.5) / (frequency + 0.5))


def share(weights, present):
    return sum(weight for term, weight in weights.items() if term in present) / (sum(weights.values()) or 1)


def plain(query, doc):
    idfs = {word: idf(word) for word in query}
    saturation = 1.2 * (0.25 + 0.75 * len(doc) / 2.5)
    bm25 = sum(
        weight * doc.count(word) * 2.2 / (doc.count(word) + saturation) for word, weight in idfs.items()
    )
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
    }


@given(st.lists(st.tuples(texts, st.lists(texts, min_size=1, max_size=3)), min_size=1, max_size=3))
@example([([], [[]])])
@example([(["東京", "ёлочка"], [["the", "東京", "ёлочка"], ["東京"], ["ёлочка"], ["ёлочки"]])])
def test_signals_equal_a_plain_calculation(lists):
    owners = [index for index, (_, docs) in enumerate(lists) for _ in docs]
    queries = packed([query for query, _ in lists], tf.string)
    titles = packed([doc for _, docs in lists for doc in docs], tf.string)
    expected = [[plain(query, doc)[name] for name in SIGNALS] for query, docs in lists for doc in docs]
    np.testing.assert_allclose(
        LEXICAL([queries], {"title": titles}, tf.constant(owners)), expected, atol=1e-5
    )


def test_each_pair_of_fields_has_its_own_signals():
    queries = [packed(field, tf.string) for field in ([["lamp"], ["the", "東京"]], [[], ["lamps"]])]
    docs = {
        "title": packed([["the", "lamp"], [], ["東京"]], tf.string),
        "body": packed([["lamps"], ["lamp", "lamp"], ["the", "東京", "lamps"]], tf.string),
    }
    lists = tf.constant([0, 0, 1])
    alone = [LEXICAL([query], {name: docs[name]}, lists) for query in queries for name in docs]
    np.testing.assert_allclose(LEXICAL(queries, docs, lists), np.hstack(alone), atol=1e-6)
