"""One layer of a transformer, on packed tokens.

In the shapes, n texts have T tokens in all, and D is the width of a token's vector.
"""

import math
from typing import Any

import tensorflow as tf

from detext.model.encoders.attention import AttentionLayout
from detext.model.encoders.positions import Rotation
from detext.model.encoders.transformer_layers import ACTIVATIONS, LayerNorm, dense, gelu_in_training
from detext.model.layers import Dropout, Layer, Rng
from detext.spec.transformer import TransformerSpec


class Block(Layer):
    """Self-attention, then a feed-forward network, each with a residual and a norm.

    Products and attention run in the dtype `compute`. Weights, sums and norms stay in float32.
    """

    def __init__(self, spec: TransformerSpec, is_first: bool, compute: tf.DType, rng: Rng) -> None:
        super().__init__()
        self._spec, self._compute = spec, compute
        width, inner, norm = spec.width, spec.inner_width, (spec.width, spec.epsilon, spec.has_norm_bias)
        self.query, self.key, self.value, self.mix = (
            dense(rng, width, width, spec.has_attention_bias) for _ in range(4)
        )
        # Where norms come first, that of the embeddings serves the first block.
        self.attention_norm = None if spec.norms_first and is_first else LayerNorm(*norm)
        self.expand = dense(rng, width, inner, spec.has_inner_bias)
        self.gate = dense(rng, width, inner, spec.has_inner_bias) if spec.is_gated else None
        self.contract = dense(rng, inner, width, spec.has_inner_bias)
        self.output_norm = LayerNorm(*norm)

    def named_weights(self) -> dict[str, Any]:
        return {
            "query": self.query,
            "key": self.key,
            "value": self.value,
            "mix": self.mix,
            "attention_norm": self.attention_norm,
            "expand": self.expand,
            "gate": self.gate,
            "contract": self.contract,
            "output_norm": self.output_norm,
        }

    def call(
        self,
        states: tf.Tensor,
        *,
        grid: AttentionLayout,
        rotation: Rotation | None,
        first_only: bool,
        dropout: Dropout,
    ) -> tf.Tensor:
        """Returns the tokens' next states, [T, D], or with `first_only` each text's first token's, [n, D]."""
        spec, inputs = self._spec, self._input(states, self.attention_norm, dropout)
        keys, values = self.key(inputs), self.value(inputs)
        if first_only:
            states, inputs = tf.gather(states, grid.firsts), tf.gather(inputs, grid.firsts)
        queries = self.query(inputs, scale=math.sqrt(spec.heads / spec.width))
        if rotation:  # It does not turn a first token.
            queries, keys = queries if first_only else rotation(queries), rotation(keys)
        read = grid.attend(queries, keys, values, first_only, dropout, spec.attention_dropout)
        states = self._add(states, self.mix(read), self.attention_norm, dropout)
        change = self._feed_forward(self._input(states, self.output_norm, dropout), dropout)
        return self._add(states, change, self.output_norm, dropout)

    def _feed_forward(self, inputs: tf.Tensor, dropout: Dropout) -> tf.Tensor:
        # Outside training, TensorFlow fuses its own GELU with the product.
        is_own = dropout.is_training and self._spec.activation == "gelu"
        activation = gelu_in_training if is_own else ACTIVATIONS[self._spec.activation]
        inner = activation(self.expand(inputs, may_fuse=not is_own))
        return self.contract(inner if self.gate is None else inner * self.gate(inputs))

    def _input(self, states: tf.Tensor, norm: LayerNorm | None, dropout: Dropout) -> tf.Tensor:
        """Returns what attention or the feed-forward network reads."""
        if self._spec.norms_first and norm is not None:
            states = norm(states, is_training=dropout.is_training)
        return tf.cast(states, self._compute)

    def _add(self, states: tf.Tensor, change: tf.Tensor, norm: Any, dropout: Dropout) -> tf.Tensor:
        """Returns the residual sum, states + dropout(change), normalised unless the norm came first."""
        states = dropout(tf.cast(change, tf.float32), self._spec.hidden_dropout) + states
        return states if self._spec.norms_first else norm(states, is_training=dropout.is_training)
