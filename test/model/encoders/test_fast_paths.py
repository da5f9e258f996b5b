"""BERT's short cuts against the plain formulas, for values and gradients."""

import numpy as np
import pytest
import tensorflow as tf

from detext.args.composites import NetworkArgs
from detext.model import weights
from detext.model.encoders.attention import _group_sizes
from detext.model.encoders.bert import Bert
from detext.model.encoders.encoder import EncoderConfig, Setting
from detext.model.layers import Dropout
from detext.spec.transformer import TransformerSpec
from test.model.building import Built
from test.model.formulas import assert_same, packed, shaken

TEXTS = [[1, 2, 3], [4], [5, 0, 1, 2, 3, 4, 5, 6, 6], [2, 2], [3, 1, 4, 1], [6]]


# What each of the other families changes.
MPNET = {"padding_id": 1, "positions": 11, "has_relative_bias": True}
MODERN = {"rotary_bases": [9.0, 99.0], "windows": [0, 2], "norms_first": True, "is_gated": True}
MODERN |= dict.fromkeys(["has_attention_bias", "has_inner_bias", "has_norm_bias"], False)


def bert(pooling, precision="float32", skips=False, **changes):
    sizes = {"tokens": 7, "width": 8, "layers": 2, "heads": 2, "inner_width": 12, "positions": 9}
    shape = TransformerSpec(family="bert", pooling=pooling.split(), **sizes | changes)
    setting = Setting(precision, skips_settled_texts=skips)
    config = EncoderConfig(args=NetworkArgs(), token_rows=7, fields=1, transformer=shape, setting=setting)
    return Bert(config, np.random.default_rng(0))


def plain(model, text):
    """One text's last states [L, D], as the paper writes them."""

    def dense(layer, values):
        return values @ layer.kernel.value + layer.bias.value

    def norm(layer, values):
        centred = values - tf.reduce_mean(values, 1, keepdims=True)
        return centred / tf.math.reduce_std(values, 1, keepdims=True) * layer.scale.value + layer.bias.value

    states = norm(model.norm, tf.gather(model.words.parts[0], text) + model.positions.parts[0][: len(text)])
    for block in model.blocks:
        heads = zip(
            *(tf.split(dense(part, states), 2, 1) for part in (block.query, block.key, block.value)),
            strict=True,
        )
        read = tf.concat([tf.nn.softmax(q @ tf.transpose(k) / 2) @ v for q, k, v in heads], 1)
        states = norm(block.attention_norm, states + dense(block.mix, read))
        states = norm(
            block.output_norm, states + dense(block.contract, tf.nn.gelu(dense(block.expand, states)))
        )
    return states


@pytest.mark.parametrize("texts", [TEXTS, TEXTS[:1]])
@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize(
    ("pooling", "pool"),
    [("cls", lambda states: states[0]), ("mean", lambda states: tf.reduce_mean(states, 0))],
)
def test_packed_bert_is_the_papers(texts, is_training, pooling, pool):
    model, seed = bert(pooling), tf.constant([1, 2], tf.int64) if is_training else None
    assert_same(
        lambda: model([packed(texts)], dropout=Dropout(seed))[0].vectors,
        lambda: tf.stack([pool(plain(model, text)) for text in texts]),
        shaken(model),
    )


@pytest.mark.parametrize(
    ("pooling", "family", "compiled"), [("cls", {}, True), ("mean", MPNET, False), ("max", MODERN, False)]
)
def test_the_gradient_skips_just_the_texts_that_add_little_to_it(pooling, family, compiled):
    """Against a model that reads once, and whose settled texts are cut off from the gradient."""
    models = [bert(pooling, skips=skips, **family) for skips in (True, False)]
    shares, seed = np.float32([[1], [0.05], [0.5], [0], [2], [0.4]]), tf.constant([1, 2], tf.int64)
    results = []
    for model, counted in zip(models, (shares, shares * (shares > 0.1)), strict=True):

        def gradients(model=model, variables=shaken(model), counted=counted):  # noqa: B008
            with tf.GradientTape() as tape:
                vectors = model([packed(TEXTS)], dropout=Dropout(seed))[0].vectors
                total = tf.reduce_sum(vectors * np.arange(8) * counted)
            return [vectors, *map(tf.convert_to_tensor, tape.gradient(total, variables))]

        results.append((tf.function(gradients, autograph=False) if compiled else gradients)())
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, 1e-3, 1e-4)


@pytest.mark.parametrize("family", [{}, MPNET, MODERN])
def test_bfloat16_is_near_float32_and_keeps_float32_weights(family):
    results = []
    for compute in (tf.float32, "bfloat16"):
        model = bert("mean", compute, **family)
        variables = shaken(model)
        with tf.GradientTape() as tape:
            vectors = model([packed(TEXTS)], dropout=Dropout(tf.constant([1, 2], tf.int64)))[0].vectors
            total = tf.reduce_sum(tf.sin(vectors))
        gradients = [tf.reshape(tf.convert_to_tensor(one), [-1]) for one in tape.gradient(total, variables)]
        results.append([vectors.numpy(), tf.concat(gradients, 0).numpy()])
        assert {values.dtype for values in weights.read(weights.variables_of(model)).values()} == {
            np.dtype("float32")
        }
    for exact, rounded in zip(*results, strict=True):
        assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)


@pytest.mark.parametrize("family", [MPNET, MODERN])
def test_a_text_and_its_gradient_do_not_depend_on_the_padding_of_its_batch(family):
    model, seed = bert("cls", **family), tf.constant([1, 2], tf.int64)
    assert_same(
        lambda: model([packed(TEXTS)], dropout=Dropout(seed))[0].vectors,
        lambda: tf.concat(
            [model([packed([text])], dropout=Dropout())[0].tokens.values[:1] for text in TEXTS], 0
        ),
        shaken(model),
    )


def test_texts_are_grouped_where_their_lengths_jump():
    assert _group_sizes(tf.constant([5] * 8 + [30] * 6 + [200] * 2)).numpy().tolist() == [8, 6, 2]


def test_a_text_that_recurs_is_encoded_once_and_learns_from_each_use(tmp_path):
    rows = [
        {"query": query, "text": ["red hat", "rug", "red hat"], "label": [1, 0, 0]}
        for query in ("hat", "rug", "hat")
    ]
    built = Built(tmp_path, rows, num_units=4, num_filters=3, emb_sim_func=["inner", "lexical", "maxsim"])
    assert [int(tokens.nrows) for tokens in built.features(rows).fields.tokens.values()] == [2, 2]
    alone = [{"query": row["query"], "text": [text]} for row in rows for text in row["text"]]
    assert_same(
        lambda: built.model(built.features(rows), dropout=Dropout()),
        lambda: tf.concat([built.model(built.features([row]), dropout=Dropout()) for row in alone], 0),
        shaken(built.model),
    )
