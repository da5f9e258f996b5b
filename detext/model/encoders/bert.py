"""The transformer encoder of every pretrained family, on packed tokens. Only attention sees padding.

In the shapes, n texts have T tokens in all, and D is the width of a token's vector.
"""

import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from detext.model.encoders.attention import AttentionLayout
from detext.model.encoders.encoder import Encoded, Encoder, EncoderConfig
from detext.model.encoders.precision import compute_type
from detext.model.layers import Dense, Dropout, Layer, Rng, Table, normal, weight
from detext.pipeline.batch import Packed
from detext.spec.transformer import TransformerSpec

_ACTIVATIONS = {
    "gelu": tf.nn.gelu,
    "gelu_new": lambda values: tf.nn.gelu(values, approximate=True),
    "gelu_pytorch_tanh": lambda values: tf.nn.gelu(values, approximate=True),
    "relu": tf.nn.relu,
}
_INITIAL_DEVIATION = 0.02


def _dense(rng: Rng, inputs: int, outputs: int) -> Dense:
    return Dense(normal(rng, (inputs, outputs), _INITIAL_DEVIATION))


class LayerNorm(Layer):
    """Layer normalisation of each row of [T, D]: (x − mean) / √(variance + ε) × scale + bias."""

    def __init__(self, spec: TransformerSpec) -> None:
        super().__init__()
        self.scale = weight(np.ones(spec.width))
        self.bias = weight(np.zeros(spec.width))
        self._epsilon = spec.epsilon

    def named_weights(self) -> dict[str, Any]:
        return {"scale": self.scale, "bias": self.bias}

    def call(self, values: tf.Tensor, *, is_training: bool) -> tf.Tensor:
        if is_training:
            return _standardized(values, self._epsilon) * self.scale.value + self.bias.value
        # In this form TensorFlow runs it as one kernel.
        mean, variance = tf.nn.moments(values, [1], keepdims=True)
        return tf.nn.batch_normalization(
            values, mean, variance, self.bias.value, self.scale.value, self._epsilon
        )


def _standardized(values: tf.Tensor, epsilon: float) -> tf.Tensor:
    """Returns each row at mean 0 and variance 1. Its gradient takes half the passes of the automatic one."""

    @tf.custom_gradient
    def standardize(values: tf.Tensor) -> tuple[tf.Tensor, Any]:
        centred = values - _row_means(values)
        factor = tf.math.rsqrt(_row_means(tf.square(centred)) + epsilon)
        result = centred * factor
        return result, lambda up: (up - _row_means(up) - result * _row_means(up * result)) * factor

    return standardize(values)


def _row_means(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, 1, keepdims=True)


@tf.custom_gradient
def _gelu_in_training(values: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """Computes GELU, x·Φ(x), with a custom derivative Φ(x) + x·φ(x) that takes few passes."""
    scaled = values * math.sqrt(0.5)
    below = tf.math.erf(scaled) * 0.5 + 0.5
    slope = tf.exp(-0.5 * math.log(math.pi) - tf.square(scaled)) * scaled + below
    return values * below, lambda upstream: upstream * slope


class Block(Layer):
    """One transformer layer: self-attention, then a feed-forward network, each with a residual and a norm.

    Products and attention run in the dtype `compute`. Weights, sums and norms stay in float32.
    """

    def __init__(self, spec: TransformerSpec, compute: tf.DType, rng: Rng) -> None:
        super().__init__()
        self._spec, self._compute = spec, compute
        self.query, self.key, self.value, self.mix = (_dense(rng, spec.width, spec.width) for _ in range(4))
        self.attention_norm = LayerNorm(spec)
        self.expand = _dense(rng, spec.width, spec.inner_width)
        self.contract = _dense(rng, spec.inner_width, spec.width)
        self.output_norm = LayerNorm(spec)

    def named_weights(self) -> dict[str, Any]:
        return {
            "query": self.query,
            "key": self.key,
            "value": self.value,
            "mix": self.mix,
            "attention_norm": self.attention_norm,
            "expand": self.expand,
            "contract": self.contract,
            "output_norm": self.output_norm,
        }

    def call(
        self, states: tf.Tensor, *, grid: AttentionLayout, first_only: bool, dropout: Dropout
    ) -> tf.Tensor:
        """Returns the tokens' next states, [T, D], or with `first_only` each text's first token's, [n, D]."""
        spec, inputs = self._spec, tf.cast(states, self._compute)
        keys, values = self.key(inputs), self.value(inputs)
        if first_only:
            states = tf.gather(states, grid.firsts)
            inputs = tf.cast(states, self._compute)
        queries = self.query(inputs, scale=math.sqrt(spec.heads / spec.width))
        read = grid.attend(queries, keys, values, first_only, dropout, spec.attention_dropout)
        states = self._add(states, self.mix(read), self.attention_norm, dropout)
        # Outside training, TensorFlow fuses its own GELU with the product.
        is_own = dropout.is_training and spec.activation == "gelu"
        activation = _gelu_in_training if is_own else _ACTIVATIONS[spec.activation]
        inner = activation(self.expand(tf.cast(states, self._compute), may_fuse=not is_own))
        return self._add(states, self.contract(inner), self.output_norm, dropout)

    def _add(self, states: tf.Tensor, change: tf.Tensor, norm: LayerNorm, dropout: Dropout) -> tf.Tensor:
        """Returns the normalised residual sum, norm(states + dropout(change))."""
        change = dropout(tf.cast(change, tf.float32), self._spec.hidden_dropout)
        return norm(change + states, is_training=dropout.is_training)


class Bert(Encoder):
    """A transformer encoder with learned positions, and a layer norm after each residual sum."""

    def __init__(self, config: EncoderConfig, rng: Rng) -> None:
        super().__init__()
        assert config.transformer
        spec, compute = config.transformer, compute_type(config.precision)
        if not config.args.use_bert_dropout:
            spec = dataclasses.replace(spec, hidden_dropout=0.0, attention_dropout=0.0)

        def table(rows: int, parts: int = 1) -> Table:
            return Table(normal(rng, (rows, spec.width), _INITIAL_DEVIATION), parts)

        self._spec = spec
        self.width = spec.width
        self.words, self.positions = table(spec.tokens, config.table_parts), table(spec.positions)
        self.sides = table(spec.sides) if spec.sides else None
        self.norm = LayerNorm(spec)
        self.blocks = [Block(spec, compute, rng) for _ in range(spec.layers)]
        self.pooler = _dense(rng, spec.width, spec.width) if spec.pooling in ("tanh", "relu") else None
        self.ranking_head = _dense(rng, spec.width, 1) if spec.has_ranking_head else None

    def named_weights(self) -> dict[str, Any]:
        return {
            "words": self.words,
            "positions": self.positions,
            "sides": self.sides,
            "norm": self.norm,
            "blocks": self.blocks,
            "pooler": self.pooler,
            "ranking_head": self.ranking_head,
        }

    def call(self, fields: list[Packed], *, first: int = 0, dropout: Dropout) -> list[Encoded]:
        """Encodes each field's token ids as pooled vectors [n, D] and the last layer's token vectors."""
        texts = Packed.concat(fields)
        return self.encode(texts, tf.zeros_like(texts.values), dropout).split_like(fields)

    def encode(self, texts: Packed, sides: tf.Tensor, dropout: Dropout) -> Encoded:
        """Encodes one batch of texts. `sides` [T] is each token's type: 1 in the second text of a pair."""
        states = self.words(texts.values) + self.positions(texts.positions)
        if self.sides is not None:
            states += self.sides(tf.minimum(sides, self._spec.sides - 1))
        states = dropout(self.norm(states, is_training=dropout.is_training), self._spec.hidden_dropout)
        grid = AttentionLayout(texts, self._spec.heads)
        *lower, top = self.blocks
        for block in lower:
            states = block(states, grid=grid, first_only=False, dropout=dropout)
        # Where nothing reads the token vectors, the graph drops their computation.
        tokens = texts.with_values(top(states, grid=grid, first_only=False, dropout=dropout))
        if self._spec.pooling == "mean":
            return Encoded(tokens.means(), tokens)
        if self._spec.pooling == "max":
            return Encoded(tf.math.unsorted_segment_max(tokens.values, tokens.rows, tokens.nrows), tokens)
        first = top(states, grid=grid, first_only=True, dropout=dropout)
        if self.pooler is not None:
            first = getattr(tf.nn, self._spec.pooling)(self.pooler(first))
        return Encoded(first, tokens)
