"""The packed encoders against TensorFlow's and Keras's own layers, run on one text at a time."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from detext.args.composites import NetworkArgs
from detext.model.encoders.cnn import Cnn
from detext.model.encoders.encoder import EncoderConfig
from detext.model.encoders.lstm import Lstm
from detext.model.layers import Dropout, Table
from test.model.formulas import assert_same, packed, shaken

# Repeated words and windows tie for the maximum.
FIELDS = [[[1, 2, 3], [4, 4, 4, 4, 5]], [[0, 1, 0, 1, 0, 1], [6, 2, 5], [3, 6, 2, 0]]]
WIDTH = 4


def encoder(kind, **flags):
    config = EncoderConfig(
        args=NetworkArgs(max_len=64, num_units=WIDTH, **flags), token_rows=7, fields=len(FIELDS)
    )
    return kind(config, np.random.default_rng(0))


def encode(layer):
    return layer([packed(field) for field in FIELDS], dropout=Dropout())


def test_the_cnn_is_a_convolution_of_each_text():
    cnn = encoder(Cnn, filter_window_sizes=[1, 2, 3], num_filters=5)

    def one(text, filters):
        embedded = tf.gather(cnn.words.parts[0], [text])
        kernels = [tf.reshape(layer.kernel.value, [-1, WIDTH, 5]) for layer in filters]
        responses = [
            tf.nn.relu(tf.nn.conv1d(embedded, kernel, 1, "VALID") + layer.bias.value)
            for kernel, layer in zip(kernels, filters, strict=True)
        ]
        return tf.concat([tf.reduce_max(response[0], 0) for response in responses], 0)

    assert_same(
        lambda: tf.concat([field.vectors for field in encode(cnn)], 0),
        lambda: tf.stack(
            [one(text, cnn.filters[index]) for index, field in enumerate(FIELDS) for text in field]
        ),
        shaken(cnn),
    )


def through_keras(recurrence, inputs, backwards):
    """The states [L, units] of Keras's LSTM with these weights, in the order that it reads."""
    layer = keras.layers.LSTM(recurrence.from_state.shape[0], return_sequences=True, go_backwards=backwards)
    layer.build([1, None, WIDTH])
    ours = (recurrence.from_input.kernel, recurrence.from_state, recurrence.from_input.bias)
    return layer.stateless_call(
        [tf.identity(variable.value) for variable in ours], layer.non_trainable_variables, inputs[None]
    )[0][0]


@pytest.mark.parametrize(("layers", "bidirectional"), [(1, False), (2, False), (2, True)])
def test_the_lstm_is_kerass(layers, bidirectional):
    lstm = encoder(Lstm, num_layers=layers, bidirectional=bidirectional)

    def one(text):
        states = tf.gather(lstm.words.parts[0], text)
        for layer in lstm.stack:
            ways = [through_keras(recurrence, states, way == 1) for way, recurrence in enumerate(layer)]
            states = tf.concat([ways[0], *(way[::-1] for way in ways[1:])], 1)
        return tf.concat([way[-1] for way in ways], 0)[None], states

    def plain():
        vectors, tokens = zip(*[one(text) for field in FIELDS for text in field], strict=True)
        return tf.concat([*vectors, *tokens], 0)

    def ours():
        fields = encode(lstm)
        return tf.concat([field.vectors for field in fields] + [field.tokens.values for field in fields], 0)

    assert_same(tf.function(ours, autograph=False), plain, shaken(lstm))


@pytest.mark.parametrize("rate", [0.0, 0.5])
def test_dropout_treats_each_occurrence_of_a_word_on_its_own(rate):
    lstm = encoder(Lstm, rnn_dropout=rate)
    (twins,) = lstm([packed([[1, 2, 3]] * 2)], dropout=Dropout(tf.constant([1, 2], tf.int64)))
    assert np.allclose(*twins.vectors.numpy(), atol=1e-6) == (rate == 0)


def test_forget_bias_starts_the_forget_gate_alone():
    bias = encoder(Lstm, forget_bias=2.0).stack[0][0].from_input.bias.numpy()
    assert bias.reshape(4, WIDTH).tolist() == [[value] * WIDTH for value in (0, 2, 0, 0)]


def test_dropout_keeps_the_mean_and_follows_its_seed():
    ones, seed = tf.ones([20_000]), tf.constant([1, 2], tf.int64)
    dropout = Dropout(seed)
    first, second = dropout(ones, 0.2).numpy(), dropout(ones, 0.2).numpy()
    assert set(first) == {0, 1.25}
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert (first != second).any()
    assert (first == Dropout(seed)(ones, 0.2).numpy()).all()
    assert Dropout()(ones, 0.2) is ones


def test_a_table_in_parts_gives_the_same_rows():
    rows = np.random.default_rng(0).random((3001, 256), np.float32)
    table, ids = Table(rows, parts=2), [3000, 0, 1500, 1501, 1, 0]
    assert len(table.parts) == 2
    np.testing.assert_array_equal(table(tf.constant(ids)), rows[ids])
