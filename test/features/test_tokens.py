"""Words, tokens and ids in NumPy against those of the graph."""

import functools
import string

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from detext.args.column_roles import CATEGORY_KINDS
from detext.data.table import strings_of
from detext.export.onnx.characters import graph_characters
from detext.export.saved_model.featurizer import pairs
from detext.export.saved_model.featurizer import words as in_graph
from detext.export.saved_model.featurizer.ids import split_ids
from detext.export.saved_model.featurizer.matching import hashed
from detext.export.saved_model.featurizer.wordpiece import WordPiece
from detext.features import splitting
from detext.features.ids import Ids
from detext.features.number_table import NumberTable
from detext.features.subwords import Subwords, cut_longest_first
from detext.features.words import WordLookup, splitter_of
from detext.pipeline.batch import Packed
from detext.spec.characters import packaged_characters
from detext.spec.ids import category_spellings
from detext.spec.model_spec import Analyzer
from detext.spec.scripts import READ_BYTES
from detext.spec.signals import HASHES
from detext.spec.tokenizer import wordpiece_spec
from test.export.onnx.exporting import TEXTS

ANALYZERS = [
    Analyzer(),
    Analyzer(normalizes=False),
    Analyzer(keeps_marks=False),
    Analyzer(splits_every_script=False),
]
VOCABULARY = ["a", "é", "e", "東", "ab", "-"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"é東σ\u061d\u166d", *string.ascii_letters]
PIECES += [f"##{letter}" for letter in "abAéσ\u061d\u166d"]


def test_the_packaged_characters_are_the_graphs():
    """`python -m detext.export.onnx.characters` writes them anew."""
    assert packaged_characters() == graph_characters()


def assert_same(ours, theirs):
    np.testing.assert_array_equal(ours.splits, theirs.splits)
    np.testing.assert_array_equal(ours.values, theirs.values)


def assert_same_words(texts, analyzer):
    ours = splitter_of(analyzer, packaged_characters())([text.encode() for text in texts])
    theirs = in_graph.split_words(tf.constant(texts), analyzer)
    assert_same(ours.texts, theirs.texts)
    np.testing.assert_array_equal(ours.keys[0] % HASHES, hashed(theirs.spelled))
    np.testing.assert_array_equal(ours.hashes, hashed(theirs.folded))
    assert ours.folded == [word.decode() for word in theirs.folded.numpy()]
    ours_alone, theirs_alone = ours.without_punctuation(), theirs.without_punctuation()
    assert_same(ours_alone.texts, theirs_alone.texts)
    assert_same(ours_alone.trigrams(), theirs_alone.trigrams())
    assert_same(ours.each(WordLookup(VOCABULARY)(ours)), Packed.of(in_graph.WordLookup(VOCABULARY)(theirs)))


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("analyzer", ANALYZERS)
@given(st.lists(TEXTS, min_size=1, max_size=5))
@example(["love🩷you", "a" + "\u0301\u200d" * 40 + "b", "x " * 50, "ᾼ ǅ ﷺ ½ ™ ｶﾞ"])
def test_words_are_the_graphs(analyzer, texts):
    assert_same_words(texts, analyzer)


def test_words_are_the_same_in_any_number_of_batches(monkeypatch):
    monkeypatch.setattr(splitting, "_BYTES_AT_ONCE", 9)
    assert_same_words(["a é ab", "", "b a 東京", "É, ab abc", "", "x" * 30, "b"], Analyzer())


@pytest.mark.slow
@pytest.mark.parametrize("analyzer", [Analyzer(), Analyzer(keeps_marks=False)])
def test_every_character_splits_and_folds_as_in_the_graph(analyzer):
    codes = [
        code
        for code in (*range(0x20100), *range(0x2F800, 0x2FA20), *range(0xE0000, 0xE0200))
        if code >> 11 != 27
    ]
    assert_same_words([f"x{chr(code)}y 東{chr(code)}" for code in codes], analyzer)


@pytest.mark.parametrize("analyzer", [Analyzer(), Analyzer(reads_all=False)])
def test_as_much_of_a_text_is_read_as_in_the_graph(analyzer):
    assert_same_words([" " * (READ_BYTES - 4) + "éébc d", " " * READ_BYTES + "a"], analyzer)


@functools.cache
def tokenizers(is_cased, is_released):
    spec = wordpiece_spec(lower_case=not is_cased, strip_accents=not is_cased)
    if is_released:
        del spec.options["version"]
    return Subwords(PIECES, spec, graph_characters()), WordPiece(PIECES, spec.options)


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("is_cased", [False, True])
@given(st.lists(TEXTS, min_size=1, max_size=5))
@example(["a\u061db a\u166db a$b", "a[SEP]b", "a" + "\u093e" * 70, "a" * 101, "aΣ"])
def test_word_pieces_are_the_graphs(is_cased, is_released, texts):
    ours, theirs = tokenizers(is_cased, is_released)
    assert_same(ours(texts), Packed.of(theirs(tf.constant(texts))))


@given(st.lists(st.lists(st.integers(0, 9), min_size=3, max_size=3), min_size=1), st.integers(0, 20))
def test_a_pair_is_cut_as_in_the_graph(lengths, budget):
    expected = pairs.cut_longest_first(tf.unstack(tf.constant(lengths), axis=1), budget)
    np.testing.assert_array_equal(cut_longest_first(np.array(lengths), budget), np.transpose(expected))


CELLS = st.lists(st.sampled_from([*"a \t\n\r\v,;|\u00a0\u2003é", "2020-01-02", "00:00:00", "T"])).map("".join)


@pytest.mark.parametrize("kind", [None, *CATEGORY_KINDS])
@given(st.lists(CELLS, min_size=1, max_size=3))
@example(["\u00a0\u00a0\n \u00a0a  b \n\u00a0\n", "\u00a0\u00a0", "2020-01-02", "00:00:00"])
def test_cells_have_the_graphs_ids(kind, values):
    cells = tf.constant(values)
    for pattern, replacement in category_spellings(kind):
        cells = tf.strings.regex_replace(cells, pattern, replacement)
    ids = Ids.of(strings_of(list(map(str.encode, values))), kind, respells=True)
    expected = split_ids(cells)
    assert [ids.written[index].encode() for index in ids.texts.values] == expected.values.numpy().tolist()
    np.testing.assert_array_equal(ids.texts.splits, expected.row_splits)


@pytest.mark.usefixtures("either_way")
@given(st.sets(st.integers(-(2**63), 2**63 - 1) | st.integers(-9, 9)), st.integers(0, 2000))
def test_a_number_table_finds_what_a_dict_does(odd, count):
    keys = [*odd, *{number**3 for number in range(10, count)} - odd]
    asked, places = [*keys, *range(-20, 2000)], {key: place for place, key in enumerate(keys, 1)}
    found = NumberTable(np.array(keys, np.int64))(np.array(asked, np.int64))
    assert found.tolist() == [places.get(number, 0) for number in asked]


def test_a_number_table_finds_the_last_of_equal_keys():
    assert NumberTable(np.array([5, 0, 5, 7]))(np.array([5, 0, 6])).tolist() == [3, 2, 0]
