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
        change = self._dense(self._attend_first(inputs) if first_only else self._attend(inputs), "mix")
        states = states.part(0, 1, 0) if first_only else states
        states = self._normed(states + change, "attention_norm", is_before=False)
        inputs = self._normed(states, "output_norm", is_before=True)
        # GELU's approximation is quicker, and errs far less than 8 bits do.
        activation = (
            "gelu_new" if self._layer.int8 and self._shape.activation == "gelu" else self._shape.activation
        )
        inner = ACTIVATIONS[activation](self._dense(inputs, "expand"))
        inner = inner * self._dense(inputs, "gate") if self._shape.is_gated else inner
        return self._normed(states + self._dense(inner, "contract"), "output_norm", is_before=False)

    def _attend(self, inputs: Value) -> Value:
        """Returns what each token reads, [L, D]. One product gives the queries, the keys and the values."""
        graph, shape = self._graph, self._shape
        parts = zip(*map(self._weights, ("query", "key", "value")), strict=True)
        heads = self._layer.product(inputs, *map(np.hstack, parts)).reshape(0, 3 * shape.heads, -1)
        queries, keys, values = graph.several("Split", 3, heads.transpose(1, 0, 2), num_outputs=3)
        if self._rotation:
            queries, keys = self._turned(queries), self._turned(keys)
        logits = queries @ keys.transpose(0, 2, 1)  # [heads, L, L]
        attended = graph.Softmax(logits + self._bias if self._bias else logits) @ values
        return attended.transpose(1, 0, 2).reshape(0, -1)

    def _attend_first(self, inputs: Value) -> Value:
        """Returns what the first token reads, [1, D], without computing any key or value.

        Its query goes back through the keys' kernel, and the values' kernel is applied after the weighting.
        The keys' bias is the same for all tokens, so the softmax drops it.
        """
        if self._rotation or self._bias:
            return self._attend(inputs).part(0, 1, 0)
        heads, width = self._shape.heads, self._shape.width
        (keys, _), (values, bias) = self._weights("key"), self._weights("value")
        query = self._layer.product(inputs.part(0, 1, 0), *self._weights("query")).reshape(heads, 1, -1)
        probes = (query @ keys.T.reshape(heads, -1, width)).reshape(heads, width)
        means = self._graph.Softmax(probes @ inputs.transpose(1, 0)) @ inputs  # [heads, D]
        return (means.with_axis(1) @ values.reshape(width, heads, -1).swapaxes(0, 1)).reshape(1, width) + bias

    def _weights(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Returns a dense layer's kernel and bias. The query's are scaled as attention needs."""
        kernel, bias = (self._layer / name).kernel_and_bias()
        scale = math.sqrt(self._shape.heads / self._shape.width) if name == "query" else 1
        return kernel * scale, bias * scale

    def _turned(self, heads: Value) -> Value:
        assert self._rotation
        (cosines, sines), half = self._rotation, self._shape.width // self._shape.heads // 2
        return (
            heads * cosines + self._graph.join([heads.part(half, None, 2), heads.part(0, half, 2)], 2) * sines
        )

    def _dense(self, values: Value, name: str) -> Value:
        return self._layer.product(values, *self._weights(name))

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
