"""Scores with a `Blend`'s linear model and trees. In the shapes, N documents have F features."""

import numpy as np

from detext.compiled import compiled
from detext.data.lists import Lists
from detext.errors import DetextError
from detext.spec.blend import LINEAR, MAX_DEPTH, MISSING, TREES, Blend
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import Schema
from detext.spec.signals import signal_count

_BLOCK = 64  # So many documents descend a tree together, which lets the processor overlap their look-ups.
_VALUES_AT_ONCE = 1 << 20


def blend_width(spec: ModelSpec) -> int:
    """Returns the number of features, F."""
    schema = spec.schema
    return signal_count(spec) + sum(schema.dense.values()) + len(schema.task_ids) * bool(schema.task_id)


def blend_features(lists: Lists, schema: Schema, signals: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """Returns what the linear model and the trees read, [N, F]: the signals, scaled numbers and task."""
    is_task = lists.tasks(schema)[lists.owners, None] == np.array(schema.task_ids if schema.task_id else [])
    return np.concatenate([signals, np.where(np.isnan(dense), MISSING, dense), is_task], 1, dtype=np.float32)


class BlendScorer:
    """A blend that has been checked, since compiled code trusts its indices. Threads may share it."""

    def __init__(self, blend: Blend) -> None:
        if not _is_whole(blend):
            raise DetextError("The model's trees are damaged. Restore its files, or train it again.")
        self._linear, self._thresholds, self._values = (
            np.array(one, np.float32) for one in (blend.linear, blend.thresholds, blend.values)
        )
        self._roots, self._features, self._children = (
            one.astype(np.uint32) for one in (blend.roots, blend.features, blend.children)
        )

    def parts(self, features: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the linear model's and the trees' part of the score, float32 [N, 1] each."""
        if features.shape[1] != len(self._linear):
            raise DetextError(
                f"The model's trees read {len(self._linear)} features, not {features.shape[1]}."
            )
        trees = np.zeros((len(features), 1), np.float32)
        for rows in _chunks(len(features), len(self._roots)):
            matrix = np.require(features[rows], np.float32, ["C", "W"])
            leaves = np.empty((len(self._roots), len(matrix)), np.float32)
            _descend(
                leaves, matrix, self._roots, self._features, self._children, self._thresholds, self._values
            )
            trees[rows, 0] = leaves.sum(0, np.float64)
        return {LINEAR: linear_scores(features, self._linear)[:, None], TREES: trees}

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Returns the sum of both parts, [N]."""
        linear, trees = self.parts(features).values()
        return np.ravel(linear + trees)


def linear_scores(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns float32 [N]. A missing number counts as its mean, which is 0."""
    scores, weighted = np.zeros(len(features), np.float32), np.flatnonzero(weights)
    for rows in _chunks(len(features), len(weighted)):
        values = features[rows].take(weighted, 1)
        # Unlike a matrix product, this gives a document the same sum in any batch.
        scores[rows] = (np.where(values == MISSING, 0, values) * weights[weighted]).sum(1)
    return scores


def _chunks(count: int, width: int) -> list[slice]:
    """Returns the rows of a matrix [count, width] in parts of a bounded size; none if it is empty."""
    step = 1 + _VALUES_AT_ONCE // max(width, 1)
    return [slice(start, start + step) for start in range(0, count if width else 0, step)]


def _is_whole(blend: Blend) -> bool:
    """Whether every path stays among the nodes and the features."""
    nodes = len(blend.values)
    if any(one.ndim != 1 for one in blend) or {nodes} != set(map(len, blend[3:])):
        return False
    last_children = blend.children.astype(np.int64) + (blend.thresholds < np.inf)
    reached = np.concatenate([blend.roots, blend.children, last_children])
    is_feature = (blend.features >= 0) & (blend.features < len(blend.linear))
    return bool(((reached >= 0) & (reached < nodes)).all() and is_feature.all())


@compiled
def _descend(
    leaves: np.ndarray,
    matrix: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    children: np.ndarray,
    thresholds: np.ndarray,
    values: np.ndarray,
) -> None:
    """Fills `leaves` [trees, N] with the value of the leaf that each row of `matrix` reaches in each tree."""
    nodes = np.empty(_BLOCK, np.uint32)
    for start in range(0, len(matrix), _BLOCK):
        block = matrix[start : start + _BLOCK]
        for tree in range(len(roots)):
            nodes[:] = roots[tree]
            for _ in range(MAX_DEPTH):
                for row in range(len(block)):
                    node = nodes[row]
                    nodes[row] = children[node] + (block[row, features[node]] > thresholds[node])
            for row in range(len(block)):
                leaves[tree, start + row] = values[nodes[row]]
