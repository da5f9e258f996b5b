import numpy as np
import pytest
import tensorflow as tf

from detext.features.fields import PAIR, PAIR_SIDES
from detext.features.subwords import cut_longest_first
from detext.spec.signals import signal_names
from test.model.building import Built, all_pairs


def spelt(built, rows, key):
    tokens, vocabulary = built.tokens(rows)[key], built.spec.vocabularies.tokens
    texts = tf.RaggedTensor.from_row_splits(tokens.values, tokens.splits).to_list()
    return [" ".join(vocabulary[index] for index in text) for text in texts]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"filter_window_sizes": [3]}, ["[CLS] [CLS] a b [SEP] [SEP]", "[CLS] [CLS] [SEP] [SEP]"]),
        ({"ftr_ext": "lstm"}, ["[CLS] a b c d [SEP]", "[CLS] [SEP]"]),
    ],
)
def test_a_cut_text_keeps_its_markers(flags, expected, tmp_path):
    rows = all_pairs(["A b c d e", ""])
    assert spelt(Built(tmp_path, rows, max_len=6, **flags), rows, "query") == expected


def test_lexical_signals_read_beyond_max_len(tmp_path):
    rows = [{"query": "z", "doc_text": ["a b c d e z", "a"], "label": [1, 0]}]
    built = Built(tmp_path, rows, max_len=5)
    signals = built.features(rows).signals.numpy()
    assert signals[:, signal_names(built.spec.feature_version).index("overlap")].tolist() == [1, 0]


def test_a_pair_holds_every_field_of_each_side(tmp_path):
    row = {
        "query": "q",
        "usr_bio": "u v",
        "doc_a": ["a b c d e f", ""],
        "doc_b": ["x y", "z"],
        "label": [1, 0],
    }
    built = Built(
        tmp_path, [row], ftr_ext="bert", bert_hub_url="cross-encoder/ms-marco-TinyBERT-L2-v2", max_len=11
    )
    assert spelt(built, [row], PAIR) == ["[CLS] q u v [SEP] a b c x y [SEP]", "[CLS] q u v [SEP] z [SEP]"]
    assert built.tokens([row])[PAIR_SIDES].values.numpy().tolist() == [0] * 5 + [1] * 6 + [0] * 5 + [1] * 2


@pytest.mark.parametrize(
    ("lengths", "kept"), [([1, 2, 3], [1, 2, 3]), ([9, 1, 8], [5, 1, 4]), ([0, 30, 0], [0, 10, 0])]
)
def test_the_longest_fields_are_cut_first(lengths, kept):
    assert cut_longest_first(np.array([lengths]), 10).tolist() == [kept]
