import pytest
import tensorflow as tf

from detext.export.saved_model.featurizer.ids import IdLookup
from detext.export.saved_model.featurizer.words import WordLookup, split_words
from detext.spec.model_spec import Analyzer
from detext.spec.vocabularies import UNKNOWN_WORD_ROWS


@pytest.mark.parametrize(
    ("text", "analyzer", "words"),
    [
        (" Café,  it's\t$5\n", Analyzer(normalizes=False), ["Café,", "it's", "$5"]),
        (" Café,  it's\t$5\n", Analyzer(), ["cafe", ",", "it", "'", "s", "$", "5"]),
        ("STRASSE Straße ＡＢ\xa0ﬁn", Analyzer(), ["strasse", "strasse", "ab", "fin"]),
        ("東京ガス 한국어 हिन्दी", Analyzer(), ["東", "京", "ガ", "ス", "한국어", "हिन्दी"]),
        ("เท้า Đỏ", Analyzer(), ["เ", "ท้", "า", "do"]),
        ("เท้า Đỏ", Analyzer(splits_every_script=False), ["เท้า", "do"]),
        ("เท้า Đỏ 東京", Analyzer(keeps_marks=False), ["เท้า", "đo", "東", "京"]),
        ("", Analyzer(), []),
    ],
)
def test_splitting(text, analyzer, words):
    found = split_words(tf.constant([text, ""]), analyzer)
    assert found.each(found.folded).ragged().to_list() == [[word.encode() for word in words], []]


def test_unknown_words_still_match_each_other():
    words = split_words(tf.constant(["b x y x"]), Analyzer())
    [[known, new, other, again]] = WordLookup(["a", "b"])(words).to_list()
    assert known == 1
    assert new == again != other
    assert 2 <= new < 2 + UNKNOWN_WORD_ROWS


def test_ids_keep_their_case_and_stop_at_a_hundred():
    rows = IdLookup(["a", "[UNK]"], "[UNK]")(tf.constant(["a A", "", "a " * 101])).to_list()
    assert rows == [[0, 1], [], [0] * 100]
