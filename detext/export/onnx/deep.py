"""The deep half of the model, as in `model.deep`: the graphs "encoder" and "ids", and the interactions.

In the shapes, a batch has B lists and N documents, and D is the width of a vector.
"""

from collections.abc import Mapping
from typing import Any

from detext.errors import DetextError
from detext.export.onnx.graph import FLOAT, INT64, Value
from detext.export.onnx.interactions import Sides, similarities
from detext.export.onnx.layers import Layer, unit_length
from detext.model.deep import Deep
from detext.registry import ONNX_ENCODERS, ONNX_INTERACTIONS
from detext.spec.model_spec import COSINE_SCALE, ModelSpec, similarity_of
from detext.spec.onnx_folder import PAIR_VECTORS
from detext.spec.towers import Group, groups
from detext.spec.transformer import RANKING_HEAD


def encode_texts(layer: Layer, spec: ModelSpec, deep: Deep) -> int:
    """Builds the graph "encoder", and returns the width of its token vectors."""
    graph, build = layer.graph, _part(ONNX_ENCODERS, spec.network.ftr_ext)
    vectors, tokens, width = build(layer / "encoder", spec, deep.reads_tokens)
    graph.output("vectors", vectors, ["texts", deep.encoder.width])
    if deep.reads_tokens:
        marked = graph.Pad(unit_length(tokens), [0, 0, 0, 0, 0, 1], 1.0)
        graph.output("token_vectors", marked, ["texts", "tokens", width + 1])
    return int(width) + 1


def encode_ids(layer: Layer) -> None:
    """Builds the graph "ids", which gives the projected mean embedding of each of n values' ids."""
    graph = layer.graph
    rows, lengths = graph.input("rows", INT64, ["values", "ids"]), graph.input("lengths", INT64, ["values"])
    is_id = graph.Less(graph.Range(0, rows.size(1), 1), lengths.with_axis(1)).as_float()
    sums = (is_id.with_axis(1) @ (layer / "ids").rows(rows)).reshape(0, -1)
    means = sums / graph.Max(lengths, 1).as_float().with_axis(1)
    graph.output(
        "vectors", (layer / "id_projection").dense(means), ["values", len(layer["id_projection/bias"])]
    )


class Comparison:
    """The part of the graph "scorer" that takes both sides' vectors. `lists` [N] is each document's list."""

    def __init__(self, layer: Layer, spec: ModelSpec, deep: Deep, token_width: int, lists: Value) -> None:
        self._layer, self._graph, self._deep, self._lists = layer, layer.graph, deep, lists
        self._width = deep.encoder.width if deep.encoder else spec.network.num_units_for_id_ftr
        self._user, self._query, self._doc = sides = groups(spec.network, spec.schema)
        self._token_width, self._similarity = token_width, similarity_of(spec)
        self._fields = {group.name: self._input(group) for group in sides if group.size}
        is_cross = spec.network.bert_mode == "cross"
        self._pair = layer.graph.input(PAIR_VECTORS, FLOAT, ["documents", self._width]) if is_cross else None

    def features(self) -> list[Value]:
        """Returns what the head reads, each [N, ...]."""
        pair = [self._pair] if self._pair else []
        docs = self._projected(self._doc)
        context = [
            one.take(self._lists) for one in self._projected(self._user) + self._projected(self._query)
        ]
        if not self._deep.interactions:
            return pair + [one.reshape(0, -1) for one in docs + context]
        context_tokens = [
            one.take(self._lists) for one in self._tokens(self._user) + self._tokens(self._query)
        ]
        doc_tokens = self._tokens(self._doc)
        sides = Sides(self._graph.join(context, 1), docs[0], context_tokens, doc_tokens, self._similarity)
        return pair + [_part(ONNX_INTERACTIONS, name)(sides) for name in self._deep.interactions]

    def pretrained_score(self) -> Value:
        """Returns the cross-encoder's own score, or the scaled mean similarity of the texts: [N, 1]."""
        if self._pair:
            return (self._layer / "encoder" / RANKING_HEAD).dense(self._pair)
        sides = (self._query if self._query.size else self._user, self._doc)
        queries, documents = (self._fields[group.name].part(0, len(group.text), 1) for group in sides)
        total = similarities(self._similarity, queries.take(self._lists), documents).sum(1, keepdims=True)
        return total * (COSINE_SCALE / len(sides[0].text) / len(sides[1].text))

    def _input(self, group: Group) -> Value:
        return self._graph.input(group.key, FLOAT, [self._rows(group), group.size, self._width])

    def _tokens(self, group: Group) -> list[Value]:
        keys = group.token_keys if self._deep.reads_tokens else []
        return [
            self._graph.input(key, FLOAT, [self._rows(group), f"{key}_longest", self._token_width])
            for key in keys
        ]

    def _rows(self, group: Group) -> str:
        return "documents" if group is self._doc else "lists"

    def _projected(self, group: Group) -> list[Value]:
        """Returns the group's vectors [n, fields, D], or their projection [n, 1, D]; none if it is empty."""
        fields, projection = self._fields.get(group.name), self._layer / f"{group.name}_projection"
        if fields and projection:
            return [self._graph.Tanh(projection.dense(fields.reshape(0, -1))).with_axis(1)]
        return [fields] if fields else []


def _part(table: Mapping[str, Any], name: str) -> Any:
    if name not in table:
        raise DetextError(f"The part {name} has no ONNX form. Serve the run itself, with TensorFlow.")
    return table[name]
