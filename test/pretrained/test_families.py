"""Each family's tokens, states, vectors and scores against transformers and sentence-transformers."""

import numpy as np
import pytest
import tensorflow as tf

from detext import DetextError
from detext.features.fields import PAIR, PAIR_SIDES
from detext.model.layers import Dropout
from test.model.building import all_pairs, unit
from test.pretrained.tiny_models import FAMILIES, LISTS, TEXTS, pretrained, read_by, with_config

pytestmark = pytest.mark.xdist_group("bert")


def encoded_queries(built, dropout=None):
    ids = built.tokens(LISTS)["query"]
    return ids, built.model.deep.encoder([ids], dropout=dropout or Dropout())[0]


@pytest.mark.parametrize("name", read_by("states"))
def test_the_ids_and_the_hidden_states_are_pytorchs(name, oracle, tmp_path):
    place, expected = oracle[name]
    built = pretrained(tmp_path, place)
    for dropout in (Dropout(), Dropout(tf.constant([1, 2], tf.int64))):  # Training has formulas of its own.
        ids, encoded = encoded_queries(built, dropout)
        assert ids.ragged().to_list() == expected["ids"]
        np.testing.assert_allclose(encoded.tokens.values, np.concatenate(expected["states"]), atol=1e-4)
    means = [np.mean(states, 0) for states in expected["states"]]
    np.testing.assert_allclose(encoded.vectors, means, atol=1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_first_layers_can_be_kept_alone(name, oracle, tmp_path):
    place, expected = oracle[name]
    _, encoded = encoded_queries(pretrained(tmp_path, place, num_bert_layers=1))
    np.testing.assert_allclose(encoded.tokens.values, np.concatenate(expected["one_layer"]), atol=1e-4)


@pytest.mark.parametrize("name", read_by("pooled"))
def test_a_classifier_on_a_bare_bert_has_pytorchs_pooled_vectors(name, oracle, tmp_path):
    place, expected = oracle[name]
    rows = [{"text": text, "label": label} for text, label in zip(TEXTS, "abababab", strict=True)]
    built = pretrained(tmp_path, place, rows)
    [encoded] = built.model.deep.encoder([built.tokens(rows)["text"]], dropout=Dropout())
    np.testing.assert_allclose(encoded.vectors, expected, atol=1e-4)


@pytest.mark.parametrize("name", read_by("sentences"))
def test_a_bi_encoder_has_pytorchs_vectors_and_ranks_by_their_cosine(name, oracle, tmp_path):
    place, (queries, documents) = oracle[name]
    built = pretrained(tmp_path, place)
    np.testing.assert_allclose(unit(encoded_queries(built)[1].vectors.numpy()), queries, atol=1e-4)
    np.testing.assert_allclose(
        built.scores(LISTS)[:, 0] / 20, np.inner(queries, documents).ravel(), atol=1e-4
    )


@pytest.mark.parametrize("name", read_by("pairs", "cross_encoder"))
def test_a_cross_encoder_has_pytorchs_scores(name, oracle, tmp_path):
    place, expected = oracle[name]
    built = pretrained(tmp_path, place)
    assert built.spec.args.bert_mode == "cross"
    np.testing.assert_allclose(built.scores(LISTS)[:, 0], expected, atol=1e-4)


def test_a_prefix_is_as_if_the_data_had_it_and_replaces_the_models_own(oracle, tmp_path):
    place = oracle["prompts"][0]
    by_flags = pretrained(tmp_path, place, query_prefix="ask: ", doc_prefix="")
    in_data = pretrained(tmp_path, place, query_prefix="", doc_prefix="")
    rows = [row | {"query": f"ask: {row['query']}"} for row in LISTS]
    np.testing.assert_array_equal(by_flags.scores(LISTS), in_data.scores(rows))
    assert not np.allclose(by_flags.scores(LISTS), in_data.scores(LISTS), atol=1e-3)


def test_a_cross_encoder_reads_two_fields_as_one_text_with_a_space(oracle, tmp_path):
    place = oracle["roberta_ranker"][0]
    two = [{"query": "ice", "doc_title": ["the ice", "a"], "doc_text": ["melts", "cave"], "label": [1, 0]}]
    one = [{"query": "ice", "doc_text": ["the ice melts", "a cave"], "label": [1, 0]}]
    apart = pretrained(
        tmp_path, place, two, doc_prefix="d: ", doc_text_column_names=["doc_title", "doc_text"]
    )
    joined = pretrained(tmp_path, place, one, doc_prefix="d: ")
    for key in (PAIR, PAIR_SIDES):
        assert apart.tokens(two)[key].ragged().to_list() == joined.tokens(one)[key].ragged().to_list()


@pytest.mark.parametrize("name", ["roberta_ranker", "mpnet_ranker", "modern_ranker", "dense"])
def test_every_weight_of_the_encoder_gets_a_gradient(name, oracle, tmp_path):
    built = pretrained(tmp_path, oracle[name][0])
    features = built.features(all_pairs(TEXTS[:3]))
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.square(built.model(features, dropout=Dropout(tf.constant([1, 2], tf.int64)))))
    gradients = tape.gradient(
        loss, {name: part for name, [part] in built.variables.items() if "encoder" in name}
    )
    assert [
        name for name, one in gradients.items() if one is None or not np.any(tf.convert_to_tensor(one))
    ] == []


@pytest.mark.parametrize(
    ("name", "file", "changes", "message"),
    [
        ("dense", "2_Dense/config.json", {"activation_function": "os.system"}, "the activation os.system"),
        ("dense", "2_Dense/config.json", {"use_residual": True}, "2_Dense has a residual"),
        ("dense", "2_Dense/config.json", {"out_features": 5}, "2_Dense/linear.weight has shape"),
        ("roberta", "tokenizer.json", {"post_processor": None}, "between two special tokens"),
        ("modern", "config.json", {"layer_types": ["full_attention"]}, "an entry for each layer"),
    ],
)
def test_a_part_that_we_would_misread_is_refused(name, file, changes, message, oracle, tmp_path):
    with pytest.raises(DetextError, match=message):
        pretrained(tmp_path, with_config(oracle[name][0], tmp_path, file, **changes))
