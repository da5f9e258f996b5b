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
from test.features.plain_signals import BODIES, KNOWN, TITLES, TRIGRAMS, WORDS, plain, texts


def signals(queries, docs, lists, known=KNOWN, version=FEATURE_VERSION):
    """`queries` has each field's texts, and `docs` each column's. A text is a list of words."""
    everything = [" ".join(text) for field in (*queries, *docs.values()) for text in field]
    asked, read = np.split(np.arange(len(everything), dtype=np.int32), [len(queries) * len(queries[0])])
    indices = (tf.constant(one.reshape(len(side), -1)) for one, side in ((asked, queries), (read, docs)))
    return Lexical(known, list(docs), version)(
        split_words(tf.constant(everything), Analyzer()), *indices, tf.constant(lists)
    )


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


def test_a_text_of_the_mean_length_is_exactly_at_zero_in_an_optimised_graph():
    """LightGBM has a bin's edge at 0, so the slightest rounding there would change a tree's leaf."""
    docs = {f"field{length}": [["lamp"] * length] for length in range(1, 65)}
    lengths = {name: len(texts[0]) for name, texts in docs.items()}
    compute = Lexical(Vocabularies(corpus=Corpus(10, TITLES, lengths)), list(docs), 1)
    texts = tf.constant(["lamp", *(" ".join(text) for [text] in docs.values())])
    indices = tf.constant([[0]]), tf.range(1, 65)[:, None], tf.constant([0])
    found = tf.function(lambda texts: compute(split_words(texts, Analyzer()), *indices), autograph=False)(
        texts
    )
    assert not found.numpy().reshape(64, -1)[:, signal_names(1).index("length")].any()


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
