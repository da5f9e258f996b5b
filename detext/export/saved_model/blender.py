"""Adds a `Blend` to the network's score, in the graph. In the shapes, N documents have F features."""

import tensorflow as tf

from detext.features.blend import blend_width
from detext.pipeline.batch import Wide
from detext.spec.blend import LINEAR, MAX_DEPTH, MISSING, TREES, Blend
from detext.spec.model_spec import ModelSpec


class Blender:
    """Holds a blend in variables of any length, so that it can be traced before the trees are fitted."""

    def __init__(self, spec: ModelSpec) -> None:
        self._tasks = spec.schema.task_ids if spec.schema.task_id else []
        # Trees are all look-ups of single numbers, and a GPU would not hold their int32 variables.
        with tf.device("/CPU:0"):
            unfitted = Blend.of_network(blend_width(spec))
            self._held = Blend(*(tf.Variable(one, trainable=False, shape=[None]) for one in unfitted))

    @property
    def variables(self) -> dict[str, tf.Variable]:
        return self._held.named()

    def load(self, blend: Blend) -> None:
        for variable, values in zip(self._held, blend, strict=True):
            variable.assign(values)  # type: ignore[attr-defined]

    def _features(self, signals: tf.Tensor, wide: Wide) -> tf.Tensor:
        """Returns what the linear model and the trees read, [N, F]."""
        dense = tf.where(tf.math.is_nan(wide.dense), MISSING, wide.dense)
        is_task = tf.gather(wide.tasks, wide.lists)[:, None] == tf.constant(self._tasks, tf.int64)
        return tf.concat([signals, dense, tf.cast(is_task, tf.float32)], 1)

    def parts(self, network: dict[str, tf.Tensor], signals: tf.Tensor, wide: Wide) -> dict[str, tf.Tensor]:
        """Returns the network's parts of the score with their weight, and the other two. Each is [N, 1]."""
        with tf.device("/CPU:0"):
            held, features = Blend(*map(tf.convert_to_tensor, self._held)), self._features(signals, wide)
            linear = tf.reduce_sum(tf.where(features == MISSING, 0.0, features) * held.linear, 1, True)
            trees = tf.reduce_sum(tf.gather(held.values, _leaves(held, features)), 1, True)
        return {name: part * held.network for name, part in network.items()} | {LINEAR: linear, TREES: trees}


def _leaves(blend: Blend, features: tf.Tensor) -> tf.Tensor:
    """Returns the leaf that each document reaches in each tree, [N, trees]."""
    documents, width = tf.unstack(tf.shape(features))
    flat, starts = tf.reshape(features, [-1]), tf.range(documents)[:, None] * width
    nodes = tf.tile(blend.roots[None], [documents, 1])
    for _ in range(MAX_DEPTH):
        values = tf.gather(flat, starts + tf.gather(blend.features, nodes))
        is_higher = values > tf.gather(blend.thresholds, nodes)
        nodes = tf.gather(blend.children, nodes) + tf.cast(is_higher, tf.int32)
    return nodes
