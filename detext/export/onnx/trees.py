"""A `Blend` in the graph "scorer". In the shapes, N is the number of documents."""

import numpy as np

from detext.export.onnx.graph import TREES, Value
from detext.spec.blend import MAX_DEPTH, MISSING, Blend


def blended(
    network: list[Value], blend: Blend, signals: Value, dense: Value, is_task: list[Value]
) -> list[Value]:
    """Returns the `network`'s weighted parts of the score, the linear model's and the trees', each [N, 1]."""
    graph = signals.graph

    def features(missing: float) -> Value:
        return graph.join([signals, graph.Where(graph.IsNaN(dense), missing, dense), *is_task], 1)

    parts = [graph.Sum(*network) * blend.network] if network else []
    parts += [_trees(blend, features(MISSING))] if len(blend.roots) else []
    return [*parts, features(0.0) @ blend.linear[:, None]] if blend.linear.any() or not parts else parts


def _trees(blend: Blend, features: Value) -> Value:
    is_leaf = blend.children == np.arange(len(blend.children))
    trees = np.zeros(len(is_leaf), int)
    trees[blend.roots] = np.arange(len(blend.roots))
    for _ in range(MAX_DEPTH):
        trees[blend.children[~is_leaf]] = trees[blend.children[~is_leaf] + 1] = trees[~is_leaf]
    # The op takes one tree after another, each with its root first and its nodes counted from 0.
    nodes = trees.argsort(kind="stable")
    numbers = nodes.argsort() - trees[nodes].searchsorted(trees)
    leaves = nodes[is_leaf[nodes]]
    return features.graph.TreeEnsembleRegressor(
        features,
        domain=TREES,
        n_targets=1,
        nodes_treeids=trees[nodes].tolist(),
        nodes_nodeids=numbers[nodes].tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ")[nodes].tolist(),
        nodes_featureids=blend.features[nodes].tolist(),
        nodes_values=np.where(is_leaf, 0.0, blend.thresholds)[nodes].tolist(),
        nodes_truenodeids=(numbers[blend.children] * ~is_leaf)[nodes].tolist(),
        nodes_falsenodeids=((numbers[blend.children] + 1) * ~is_leaf)[nodes].tolist(),
        target_treeids=trees[leaves].tolist(),
        target_nodeids=numbers[leaves].tolist(),
        target_ids=[0] * len(leaves),
        target_weights=blend.values[leaves].tolist(),
    )
