"""The whole model. A document's score depends on its query, its user and its own features only.

In the shapes, N is the number of documents in a batch, and `outputs` the number of scores for each.
"""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from detext.model.deep import Deep, Vectors
from detext.model.encoders.encoder import Setting
from detext.model.layers import Dense, Dropout, Layer, Rng, glorot, weight
from detext.model.position_bias import PositionBias
from detext.model.wide import DenseFeatures, SparseFeatures
from detext.pipeline.batch import Features, Fields, Targets, Wide
from detext.spec.model_spec import ModelSpec, uses_vectors
from detext.spec.schema import POSITION, PROPENSITY
from detext.spec.signals import OF_QUERY_ALONE, match_signals, signal_count


class Head(Layer):
    """The scoring network: hidden tanh layers and a linear one, plus a linear shortcut.

    The shortcut reads the first `direct` features, which are the lexical and dense ones. It learns them
    before the layers can memorise the texts of a small data set, which would leave no error to learn from.

    It does not learn those at `steady`, which cannot order a list. Their gradient is only rounding noise,
    which Adam would blow up, differently for each division of a batch among replicas.
    """

    def __init__(
        self, widths: list[int], direct: int, steady: list[int], initial_scale: float, rng: Rng
    ) -> None:
        super().__init__()
        *hidden, last = (glorot(rng, *shape) for shape in itertools.pairwise(widths))
        self.hidden = [Dense(kernel) for kernel in hidden]
        self.last = Dense(last * initial_scale)
        self.shortcut = weight(np.zeros((direct, widths[-1]))) if direct else None
        self._is_steady = np.isin(np.arange(direct), steady)[:, None]

    def named_weights(self) -> dict[str, Any]:
        return {"hidden": self.hidden, "last": self.last, "shortcut": self.shortcut}

    def call(self, features: tf.Tensor) -> tf.Tensor:
        """Returns the outputs for each document's features: [N, widths[0]] → [N, widths[-1]]."""
        values = features
        for layer in self.hidden:
            values = tf.tanh(layer(values))
        if self.shortcut is None:
            return self.last(values)
        shortcut = tf.where(self._is_steady, tf.stop_gradient(self.shortcut.value), self.shortcut.value)
        return self.last(values) + tf.matmul(features[:, : self.shortcut.shape[0]], shortcut)


class Ranker(Layer):
    """The network of every task. It turns a batch's features into scores, or a classifier's logits."""

    def __init__(self, spec: ModelSpec, setting: Setting = Setting()) -> None:
        super().__init__()
        parts = setting.table_parts
        args, schema, scale = spec.network, spec.schema, spec.dense_scale
        rng = np.random.default_rng(spec.args.random_seed)
        self.deep = Deep(spec, setting, rng) if uses_vectors(args, schema) else None
        self.dense = DenseFeatures(scale, args.rescale_dense_ftrs) if scale else None
        self.sparse = SparseFeatures.embedded(schema.sparse, args, parts, rng) if schema.sparse else None
        self.shallow = (
            SparseFeatures.linear(schema.shallow, schema.outputs, parts) if schema.shallow else None
        )

        # The history is for the trees. With it, the network would not learn what words mean.
        self._signals = signal_count(spec, with_history=False)
        direct = self._signals + (self.dense.width if self.dense else 0)
        width = direct + sum(part.width for part in (self.deep, self.sparse) if part)
        widths = [width, *filter(None, args.num_hidden), schema.outputs]
        # Beside a pretrained score the heads start at zero, so training starts from the pretrained ranking.
        initial_scale = 0.0 if self.deep and self.deep.has_pretrained_score else 0.1 if schema.ranks else 1.0
        self._task_ids = tuple(schema.task_ids) if schema.task_id else ()
        steady = [place for place, name in enumerate(match_signals(spec)) if name == OF_QUERY_ALONE]
        self.heads = [
            Head(widths, direct, steady, initial_scale, rng) for _ in self._task_ids or [None] if width
        ]
        # The position bias corrects the loss and the click metrics. It is no part of any score.
        self.position_bias = PositionBias(spec.positions) if spec.positions else None
        self._propensities = spec.propensities and np.array(spec.propensities, np.float32)

    def named_weights(self) -> dict[str, Any]:
        return {
            "deep": self.deep,
            "dense": self.dense,
            "sparse": self.sparse,
            "shallow": self.shallow,
            "heads": self.heads,
            "position_bias": self.position_bias,
        }

    def call(self, features: Features, *, dropout: Dropout) -> tf.Tensor:
        """Returns the scores, or a classifier's logits, [N, outputs]."""
        return self.score(self.encode(features.fields, dropout), features.signals, features.wide, dropout)

    def encode(self, fields: Fields, dropout: Dropout) -> Vectors:
        """Returns the vectors of the texts and ids in `fields`; empty if the model encodes none."""
        return self.deep.encode(fields, dropout) if self.deep else {}

    def score(self, vectors: Vectors, signals: tf.Tensor, wide: Wide, dropout: Dropout) -> tf.Tensor:
        """Returns the sum of the score's parts, [N, outputs]."""
        return tf.add_n(list(self.score_parts(vectors, signals, wide, dropout).values()))

    def score_parts(
        self, vectors: Vectors, signals: tf.Tensor, wide: Wide, dropout: Dropout
    ) -> dict[str, tf.Tensor]:
        """Returns the terms of the score that this model has, by name, each [N, outputs].

        - "pretrained" is a pretrained model's own score: a cross-encoder's, or a bi-encoder's similarity.
        - "head" is the network on the lexical signals, the dense and sparse features and the interactions.
        - "shallow_tower" is the linear model on its own sparse features.
        """
        deep, pretrained = self.deep.interact(vectors, wide.lists, dropout) if self.deep else ([], None)
        numbers = [layer(wide) for layer in (self.dense, self.sparse) if layer]
        parts = {} if pretrained is None else {"pretrained": pretrained}
        if self.heads:
            parts["head"] = self._apply_heads(
                tf.concat([signals[:, : self._signals], *numbers, *deep], 1), wide
            )
        if self.shallow:
            parts["shallow_tower"] = self.shallow(wide)
        return parts

    def examination(self) -> tf.Tensor | None:
        """Returns the chance of being examined at each position from 0, learned or given; else None."""
        return self.position_bias.chances() if self.position_bias else self._propensities

    def propensities_of(self, targets: Targets) -> tf.Tensor | None:
        """Returns the chance that each document was examined, [N]; None for data that is not clicks."""
        curve = self.examination()
        if curve is None:
            return targets.auxiliary.get(PROPENSITY)
        is_known = targets.auxiliary[POSITION] >= 0  # An unknown position is NaN, and is not corrected for.
        places = tf.cast(tf.where(is_known, targets.auxiliary[POSITION], 0.0), tf.int32)
        return tf.where(is_known, tf.gather(curve, tf.minimum(places, tf.size(curve) - 1)), 1.0)

    def _apply_heads(self, features: tf.Tensor, wide: Wide) -> tf.Tensor:
        """Scores each document with its own task's head. With several heads, an unknown task scores 0."""
        if len(self.heads) == 1:
            return self.heads[0](features)
        tasks = tf.gather(wide.tasks, wide.lists)
        outputs = []
        for task, head in zip(self._task_ids, self.heads, strict=True):
            docs = tf.where(tasks == task)[:, 0]
            outputs.append(
                tf.math.unsorted_segment_sum(head(tf.gather(features, docs)), docs, tf.size(tasks))
            )
        return tf.add_n(outputs)
