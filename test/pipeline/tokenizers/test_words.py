import pytest
import tensorflow as tf

from detext.pipeline.ids import IdLookup
from detext.pipeline.tokenizers.words import WordLookup, split_words
from detext.spec.vocabularies import UNKNOWN_WORD_ROWS


@pytest.mark.parametrize(
    ("text", "normalize", "words"),
    [
        (" Café,  it's\t$5\n", False, ["Café,", "it's", "$5"]),
        (" Café,  it's\t$5\n", True, ["cafe", ",", "it", "'", "s", "$", "5"]),
        ("STRASSE Straße ＡＢ\xa0ﬁn", True, ["strasse", "strasse", "ab", "fin"]),
        ("東京ガス 한국어 हिन्दी", True, ["東", "京", "ガ", "ス", "한국어", "हिन्दी"]),
        ("", True, []),
    ],
)
def test_splitting(text, normalize, words):
    assert split_words(tf.constant([text, ""]), normalize).to_list() == [
        [word.encode() for word in words],
        [],
    ]


def test_unknown_words_still_match_each_other():
    [[known, new, other, again]] = WordLookup(["a", "b"])(
        tf.ragged.constant([["b", "x", "y", "x"]])
    ).to_list()
    assert known == 1
    assert new == again != other
    assert 2 <= new < 2 + UNKNOWN_WORD_ROWS


def test_ids_keep_their_case_and_stop_at_a_hundred():
    rows = IdLookup(["a", "[UNK]"], "[UNK]")(tf.constant(["a A", "", "a " * 101])).to_list()
    assert rows == [[0, 1], [], [0] * 100]
