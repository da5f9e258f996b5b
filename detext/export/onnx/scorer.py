"""The graph "scorer": from vectors, signals and numbers to the whole score, as in `model.ranker`.

In the shapes, a batch has B lists and N documents.
"""

import itertools
from typing import NamedTuple

import numpy as np

from detext.export.onnx.deep import Comparison
from detext.export.onnx.graph import FLOAT, INT64, Graph, Value
from detext.export.onnx.layers import Layer
from detext.export.onnx.trees import blended
from detext.model.deep import Deep
from detext.spec.blend import Blend
from detext.spec.dense_scale import DenseScale, RankScale
from detext.spec.model_spec import ModelSpec
from detext.spec.signals import signal_count


class _Sparse(NamedTuple):
    """The K entries of one sparse column."""

    docs: Value
    features: Value
    values: Value


class _Inputs(NamedTuple):
    lists: Value  # [N]
    tasks: Value  # [N, 1]
    signals: Value
    dense: Value
    sparse: dict[str, _Sparse]


def score(model: Layer, spec: ModelSpec, deep: Deep | None, token_width: int) -> None:
    """Builds the graph, whose output `scores` [N, outputs] has a ranker's scores or a classifier's logits."""
    graph, schema = model.graph, spec.schema
    lists = graph.input("lists", INT64, ["documents"])
    tasks = graph.input("tasks", INT64, ["lists"]).take(lists).with_axis(1)
    signals = graph.input("signals", FLOAT, ["documents", signal_count(spec)])
    dense = graph.input("dense", FLOAT, ["documents", sum(schema.dense.values())])
    sparse = {name: _sparse_input(graph, number) for number, name in enumerate(schema.all_sparse)}
    inputs, blend = _Inputs(lists, tasks, signals, dense, sparse), Blend.within(model.weights)
    parts = _network(model, spec, deep, token_width, inputs) if has_network(blend) else []
    if blend:
        is_task = [graph.Equal(tasks, schema.task_ids).as_float()] if schema.task_id else []
        parts = blended(parts, blend, signals, dense, is_task)
    graph.output("scores", graph.Sum(*parts), ["documents", schema.outputs])


def has_network(blend: Blend | None) -> bool:
    """Whether the network has a share in the score. Without one, the export leaves it out."""
    return blend is None or bool(blend.network[0])


def _network(
    model: Layer, spec: ModelSpec, deep: Deep | None, token_width: int, inputs: _Inputs
) -> list[Value]:
    """Returns the network's parts of the score."""
    graph, schema, args = model.graph, spec.schema, spec.network
    lists, tasks, signals, dense, sparse = inputs
    features, parts = [signals.part(0, signal_count(spec, with_history=False), 1)], []
    if spec.dense_scale:
        features += _dense_features(model / "dense", dense, spec.dense_scale)
    if schema.sparse:
        averages = args.sparse_embedding_same_ftr_combiner == "mean"
        columns = _embedded(model / "sparse", [sparse[name] for name in schema.sparse], lists, averages)
        features += columns if args.sparse_embedding_cross_ftr_combiner == "concat" else [graph.Sum(*columns)]
    if deep:
        comparison = Comparison(model / "deep", spec, deep, token_width, lists)
        features += comparison.features()
        parts += [comparison.pretrained_score()] if deep.has_pretrained_score else []
    if model / "heads":
        parts.append(_heads(model / "heads", graph.join(features, 1), tasks, schema.task_ids))
    if schema.shallow:
        parts += _embedded(model / "shallow", [sparse[name] for name in schema.shallow], lists, False)
    return parts


def _sparse_input(graph: Graph, number: int) -> _Sparse:
    kinds = zip(_Sparse._fields, (INT64, INT64, FLOAT), strict=True)
    return _Sparse(
        *(graph.input(f"sparse_{number}_{part}", kind, [f"entries_{number}"]) for part, kind in kinds)
    )


def _dense_features(layer: Layer, dense: Value, scale: DenseScale) -> list[Value]:
    """Returns the features, and then the marks of missing and of outlying values."""
    graph = layer.graph
    is_missing = graph.IsNaN(dense)
    values = graph.Where(is_missing, 0.0, dense)
    marks = [is_missing.take(scale.often_missing, 1).as_float()] if scale.often_missing else []
    if ranges := isinstance(scale, RankScale) and scale.usual_ranges():
        outlying, (lowest, highest) = values.take(list(ranges), 1), np.array(list(ranges.values())).T
        marks += [graph.Relu(graph.Sub(lowest, outlying)), graph.Relu(outlying - highest)]
    return [graph.Tanh(values * layer["slope"] + layer["shift"]) if layer else values, *marks]


def _embedded(layer: Layer, columns: list[_Sparse], lists: Value, averages: bool) -> list[Value]:
    """Returns the value-weighted sum or mean of each column's rows, each [N, width]."""
    graph, count, sums = layer.graph, lists.size(0), []
    for number, (docs, features, given) in enumerate(columns):
        values = graph.Where(graph.IsNaN(given), 0.0, given).with_axis(1)
        if averages:
            values = graph.Relu(values)
            totals = _segment_sums(values, docs, count).take(docs)
            values = values / graph.Where(graph.Equal(totals, 0.0), 1.0, totals)
        sums.append(_segment_sums(graph.Gather(layer[f"tables/{number}"], features) * values, docs, count))
    return sums


def _heads(heads: Layer, features: Value, tasks: Value, task_ids: list[int]) -> Value:
    """Scores each document with its own task's head. `tasks` is [N, 1]."""
    graph = heads.graph
    if not heads / 1:
        return _head(heads / 0, features)
    own = (
        graph.Where(graph.Equal(tasks, task), _head(heads / n, features), 0.0)
        for n, task in enumerate(task_ids)
    )
    return graph.Sum(*own)


def _head(head: Layer, features: Value) -> Value:
    values = features
    for layer in itertools.takewhile(bool, (head / "hidden" / depth for depth in itertools.count())):
        values = head.graph.Tanh(layer.dense(values))
    outputs = (head / "last").dense(values)
    if not head / "shortcut":
        return outputs
    return outputs + features.part(0, len(head["shortcut"]), 1) @ head["shortcut"]


def _segment_sums(values: Value, segments: Value, count: Value) -> Value:
    """Sums `values` [T, D] by their `segments` [T], which are below the scalar `count`: [count, D]."""
    graph = values.graph
    zeros = graph.ConstantOfShape(graph.Concat(count.with_axis(0), graph.Shape(values, start=1), axis=0))
    places = graph.Expand(segments.with_axis(1), graph.Shape(values))
    return graph.ScatterElements(zeros, places, values, reduction="add")
