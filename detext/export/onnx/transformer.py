"""The graph "encoder" of a transformer. It reads one text of L tokens at a time.

So nothing is padded or masked, and a text's activations stay in its core's cache. In int8 they are scaled by
their own range, so no score depends on the other texts. D is the width of a token's vector.
"""

import functools
import math

import numpy as np

from detext.export.onnx.encoders import Encoded
from detext.export.onnx.graph import INT64, Value
from detext.export.onnx.layers import ACTIVATIONS, Layer, unit_length
from detext.model.encoders.attention import HIDDEN
from detext.model.encoders.positions import FURTHEST, relative_buckets
from detext.spec.model_spec import ModelSpec
from detext.spec.transformer import TransformerSpec


def transformer(encoder: Layer, spec: ModelSpec, reads_tokens: bool) -> Encoded:
    shape, graph = spec.transformer, encoder.graph
    assert shape
    text = _Text(graph.input("token_ids", INT64, [1, "tokens"]).reshape(-1), encoder, shape)
    states = (encoder / "norm").norm(text.embedded(spec.network.bert_mode == "cross"), shape.epsilon)
    pools_first = shape.pooling == ["cls"] and not shape.unpooled and not reads_tokens
    for index in range(shape.layers):
        block = _Block(encoder / "blocks" / index, shape, text, index)
        states = block(states, first_only=pools_first and index == shape.layers - 1)
    if shape.norms_first:
        states = (encoder / "final_norm").norm(states, shape.epsilon)
    vectors = states if pools_first else _pooled(states, text, shape)
    return Encoded(_after_pooling(vectors, encoder, shape), states.with_axis(0), shape.width)


class _Text:
    """A text's token ids [L], and what the blocks need to know of their positions."""

    def __init__(self, ids: Value, encoder: Layer, shape: TransformerSpec) -> None:
        self._ids, self._encoder, self._shape, self._graph = ids, encoder, shape, ids.graph
        self.length = ids.size(0)
        self.positions = ids.graph.Range(0, self.length, 1)
        self.rotation, self.bias = functools.cache(self._rotation), functools.cache(self._bias)

    def embedded(self, is_pair: bool) -> Value:
        """Returns the sum of each token's embeddings, [L, D]."""
        graph, encoder, shape = self._graph, self._encoder, self._shape
        states = (encoder / "words").rows(self._ids)
        if not shape.rotary_bases:
            states += graph.Gather(encoder["positions"], self._position_rows())
        if is_pair and shape.sides > 1:
            sides = graph.Min(graph.input("sides", INT64, [1, "tokens"]).reshape(-1), shape.sides - 1)
            return states + graph.Gather(encoder["sides"], sides)
        return states + encoder["sides"][0] if shape.sides else states

    def _position_rows(self) -> Value:
        graph, padding = self._graph, self._shape.padding_id
        if padding is None:
            return self.positions
        counts = graph.Cast(graph.Not(graph.Equal(self._ids, padding)), to=INT64)
        return graph.CumSum(counts, 0) * counts + padding

    def _rotation(self, base: float) -> tuple[Value, Value]:
        """Returns the cosines and the signed sines of the rotary positions, each [L, D / heads]."""
        half = self._shape.width // self._shape.heads // 2
        frequencies = 1 / np.float32(base) ** (np.arange(half, dtype=np.float32) / half)
        angles = self.positions.as_float().with_axis(1) * np.tile(frequencies, 2)
        return self._graph.Cos(angles), self._graph.Sin(angles) * np.repeat([-1.0, 1.0], half)

    def _bias(self, window: int) -> Value | None:
        """Returns what is added to the attention logits, [heads or 1, L, L], if anything is."""
        graph, distances = self._graph, self.positions - self.positions.with_axis(1)
        parts = []
        if self._shape.has_relative_bias:
            places = graph.Clip(distances, -FURTHEST, FURTHEST) + FURTHEST
            parts.append(graph.Gather(self._encoder["distances"][relative_buckets()].T, places, axis=1))
        if window:
            parts.append(graph.Where(graph.Greater(graph.Abs(distances), window), HIDDEN, 0.0).with_axis(0))
        return graph.Sum(*parts) if parts else None


class _Block:
    """Self-attention, then a feed-forward network, each with a residual and a norm."""

    def __init__(self, layer: Layer, shape: TransformerSpec, text: _Text, index: int) -> None:
        self._layer, self._shape, self._graph = layer, shape, layer.graph
        self._rotation = text.rotation(shape.rotary_bases[index]) if shape.rotary_bases else None
        self._bias = text.bias(shape.windows[index] if shape.windows else 0)

    def __call__(self, states: Value, first_only: bool) -> Value:
        """Returns the tokens' next states, [L, D], or only the first token's, [1, D]."""
        inputs = self._normed(states, "attention_norm", is_before=True)
        change = self._dense(self._attend(inputs, first_only), "mix")
        states = states.part(0, 1, 0) if first_only else states
        states = self._normed(states + change, "attention_norm", is_before=False)
        inputs = self._normed(states, "output_norm", is_before=True)
        inner = ACTIVATIONS[self._shape.activation](self._dense(inputs, "expand"))
        inner = inner * self._dense(inputs, "gate") if self._shape.is_gated else inner
        return self._normed(states + self._dense(inner, "contract"), "output_norm", is_before=False)

    def _attend(self, inputs: Value, first_only: bool) -> Value:
        graph, bias = self._graph, self._bias
        if first_only:
            [queries], (keys, values) = (
                self._heads(inputs.part(0, 1, 0), "query"),
                self._heads(inputs, "key", "value"),
            )
            bias = bias and bias.part(0, 1, 1)
        else:
            queries, keys, values = self._heads(inputs, "query", "key", "value")
        if self._rotation:  # It does not turn a first token.
            queries, keys = queries if first_only else self._turned(queries), self._turned(keys)
        logits = queries @ keys.transpose(0, 2, 1)
        read = graph.Softmax(logits + bias if bias else logits) @ values
        return read.transpose(1, 0, 2).reshape(-1, self._shape.width)

    def _heads(self, inputs: Value, *names: str) -> list[Value]:
        """Returns the outputs of these dense layers, each [heads, tokens, D / heads], from one product."""
        shape = self._shape
        scales = [math.sqrt(shape.heads / shape.width) if name == "query" else 1 for name in names]
        kernels, biases = zip(*((self._layer / name).kernel_and_bias() for name in names), strict=True)
        kernel, bias = (np.hstack(list(map(np.multiply, part, scales))) for part in (kernels, biases))
        heads = self._layer.product(inputs, kernel, bias).reshape(0, -1, shape.width // shape.heads)
        return self._graph.several("Split", len(names), heads.transpose(1, 0, 2), num_outputs=len(names))

    def _turned(self, heads: Value) -> Value:
        assert self._rotation
        (cosines, sines), half = self._rotation, self._shape.width // self._shape.heads // 2
        return (
            heads * cosines + self._graph.join([heads.part(half, None, 2), heads.part(0, half, 2)], 2) * sines
        )

    def _dense(self, values: Value, name: str) -> Value:
        return self._layer.product(values, *(self._layer / name).kernel_and_bias())

    def _normed(self, states: Value, name: str, is_before: bool) -> Value:
        """Applies a norm, if the family has it before or after the sum as this one is."""
        norm = self._layer / name
        return (
            norm.norm(states, self._shape.epsilon)
            if norm and is_before == self._shape.norms_first
            else states
        )


def _pooled(states: Value, text: _Text, shape: TransformerSpec) -> Value:
    """Returns the text's vector by each way of pooling, side by side: [1, ways × D]."""
    graph, positions = states.graph, text.positions
    if shape.unpooled:
        skipped = graph.Gather(shape.unpooled, graph.input("column", INT64, []))
        positions = graph.Range(graph.Min(skipped, text.length - 1), text.length, 1)
        states = states.take(positions)
    places, count = (positions + 1).as_float().with_axis(1), positions.size(0).as_float()
    ways = {
        "cls": lambda: states.take([0]),
        "lasttoken": lambda: states.take([-1]),
        "max": lambda: states.max(0, keepdims=True),
        "mean": lambda: states.sum(0, keepdims=True) / count,
        "mean_sqrt_len_tokens": lambda: states.sum(0, keepdims=True) / graph.Sqrt(count),
        "weightedmean": lambda: (states * places).sum(0, keepdims=True) / places.sum(0),
    }
    return graph.join([ways[mode]() for mode in shape.pooling], 1)


def _after_pooling(vectors: Value, encoder: Layer, shape: TransformerSpec) -> Value:
    for stage in shape.stages:
        if stage.kind == "dense":
            vectors = ACTIVATIONS[stage.activation]((encoder / stage.name).dense(vectors))
        elif stage.kind == "norm":
            vectors = (encoder / stage.name).norm(vectors, stage.epsilon)
        else:
            vectors = unit_length(vectors)
    return vectors
