"""The LSTM text encoder, on packed tokens: each time step runs only for the texts that have not ended.

In the shapes, n texts have T tokens in all.
"""

from typing import Any

import tensorflow as tf

from detext.model.encoders.encoder import Encoded, Encoder, EncoderConfig
from detext.model.encoders.recurrence import Recurrence
from detext.model.layers import Dropout, Rng, rearranged
from detext.pipeline.batch import Packed
from detext.pipeline.ragged import counts_of


class Lstm(Encoder):
    """A text encoder with one stack of LSTM layers, which all fields share.

    A text's vector is the top layer's last state, with those of two directions concatenated.
    """

    def __init__(self, config: EncoderConfig, rng: Rng) -> None:
        super().__init__()
        args, self.words = config.args, config.word_table(rng)
        self.width = self.words.width
        self._dropout_rate = args.rnn_dropout
        directions = 2 if args.bidirectional else 1
        units = self.width // directions
        self.stack = [
            [Recurrence(self.width, units, args.forget_bias, rng) for _ in range(directions)]
            for _ in range(args.num_layers)
        ]

    def named_weights(self) -> dict[str, Any]:
        return {"words": self.words, "stack": self.stack}

    def call(self, fields: list[Packed], *, first: int = 0, dropout: Dropout) -> list[Encoded]:
        """Encodes each field's token ids as vectors [n, width]. Token vectors are the top layer's states."""
        texts = Packed.concat(fields)
        by_time, active = _time_major(texts)
        starts, ends = texts.splits[:-1], texts.splits[1:] - 1
        mirrored = tf.gather(starts + ends, texts.rows) - tf.range(tf.size(texts.rows))
        orders = (by_time, tf.gather(mirrored, by_time))
        inverses = [tf.math.invert_permutation(order) for order in orders]
        embedded, words = self.words.distinct_rows(texts.values)
        last_steps = tf.gather(inverses[0], ends)  # The same in both directions.
        states = [tf.gather(embedded, words)]
        for depth, layer in enumerate(self.stack):
            inputs = dropout(tf.concat(states, 1), self._dropout_rate)
            # Unless dropout sets its occurrences apart, each distinct word is multiplied once.
            is_by_word = depth == 0 and not (dropout.is_training and self._dropout_rate)
            states, last = [], []
            for recurrence, order, inverse in zip(layer, orders, inverses, strict=False):
                read = (embedded, tf.gather(words, order)) if is_by_word else (inputs, order)
                outputs = recurrence(*read, active)
                states.append(rearranged(outputs, inverse, order))
                last.append(tf.gather(outputs, last_steps))
        return Encoded(tf.concat(last, 1), texts.with_values(tf.concat(states, 1))).split_like(fields)


def _time_major(texts: Packed) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the tokens' time-major order [T], and the number of texts that reach each position.

    The order is by position, and then by falling text length.
    """
    places = tf.math.invert_permutation(tf.argsort(texts.lengths, direction="DESCENDING", stable=True))
    active = counts_of(texts.positions, tf.maximum(tf.reduce_max(texts.lengths), 0))
    slots = tf.gather(tf.cumsum(active, exclusive=True), texts.positions) + tf.gather(places, texts.rows)
    return tf.math.invert_permutation(slots), active
