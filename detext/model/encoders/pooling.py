"""From a text's token vectors to its own vector: the pooling, and the stages after it.

In the shapes, n texts have T tokens in all, and D is the width of a token's vector.
"""

from typing import Any

import tensorflow as tf

from detext.model.encoders.transformer_layers import ACTIVATIONS, LayerNorm, dense
from detext.model.layers import Dropout, Layer, Rng, unit_length
from detext.pipeline.batch import Packed
from detext.spec.transformer import Stage, TransformerSpec


def pooled(mode: str, tokens: Packed, skipped: tf.Tensor | None) -> tf.Tensor:
    """Returns one vector for each text, [n, D]. It leaves out the first `skipped` [n] tokens of each."""
    places = tokens.with_values(tf.cast(tokens.positions + 1, tf.float32)[:, None])
    if skipped is not None:
        kept = Packed.counting(tokens.splits[:-1] + skipped, tokens.lengths - skipped)
        tokens, places = (kept.with_values(tf.gather(one.values, kept.values)) for one in (tokens, places))
    if mode in ("cls", "lasttoken"):
        return tf.gather(tokens.values, tokens.splits[:-1] if mode == "cls" else tokens.splits[1:] - 1)
    if mode == "max":
        return tf.math.unsorted_segment_max(tokens.values, tokens.rows, tokens.nrows)
    if mode == "weightedmean":
        return tokens.with_values(tokens.values * places.values).sums() / places.sums()
    if mode == "mean_sqrt_len_tokens":
        return tokens.sums() * tf.math.rsqrt(tf.cast(tokens.lengths, tf.float32))[:, None]
    return tokens.means()


class Stages(Layer):
    """The layers on the pooled vectors, such as BERT's pooler or sentence-transformers' Dense modules."""

    def __init__(self, spec: TransformerSpec, rng: Rng) -> None:
        super().__init__()
        self._spec = spec
        self.layers = [_layer(*given, rng) for given in zip(spec.stages, spec.widths, strict=False)]

    def named_weights(self) -> dict[str, Any]:
        return {stage.name: layer for stage, layer in zip(self._spec.stages, self.layers, strict=True)}

    def call(self, vectors: tf.Tensor, *, dropout: Dropout) -> tf.Tensor:
        for stage, layer in zip(self._spec.stages, self.layers, strict=True):
            if stage.kind == "dense":
                vectors = ACTIVATIONS[stage.activation](layer(vectors))
            elif stage.kind == "norm":
                vectors = layer(vectors, is_training=dropout.is_training)
            else:
                vectors = unit_length(vectors)
        return vectors


def _layer(stage: Stage, inputs: int, rng: Rng) -> Any:
    if stage.kind == "dense":
        return dense(rng, inputs, stage.width, stage.has_bias)
    return LayerNorm(stage.width, stage.epsilon, stage.has_bias) if stage.kind == "norm" else None
