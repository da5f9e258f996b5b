"""A model on one device, ready to score lists. Evaluation and prediction both score with it.

In the shapes, a batch has N documents, and `outputs` is the number of scores for each document.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from detext.data.lists import Lists
from detext.data.table import Table
from detext.features.blend import BlendScorer, blend_features, blend_width
from detext.features.featurizer import Featurizer
from detext.model import weights
from detext.model.deep import Vectors
from detext.model.encoders.encoder import Setting
from detext.model.layers import Dropout
from detext.model.ranker import Ranker
from detext.objectives.clicks import Examination, examination_of
from detext.objectives.metrics import finite
from detext.pipeline.batch import Features, Fields
from detext.pipeline.feeds import dense_of, signals_of
from detext.pipeline.tensors import batch_spec, fields_of, fields_spec, wide_of
from detext.spec.blend import LINEAR, NETWORK, TREES, Blend
from detext.spec.fingerprint import fingerprint
from detext.spec.model_spec import ModelSpec, is_trees_alone
from detext.spec.weights import Weights

Arrays = Mapping[str, np.ndarray]


class Scorer:
    """A featurizer, a network and its blend. Each graph is traced once, when it is first needed."""

    def __init__(
        self, spec: ModelSpec, precision: str = "float32", featurizer: Featurizer | None = None
    ) -> None:
        """A `featurizer` that is given keeps what it has analysed."""
        self.spec, self.schema, self.batch_spec = spec, spec.schema, batch_spec(spec)
        self.featurizer, self.model = featurizer or Featurizer(spec), Ranker(spec, Setting(precision))
        self.variables = weights.variables_of(self.model)
        self._set_blend(None)

    def weights(self) -> Weights:
        """Returns the network's weights and the blend's, by stored name."""
        return weights.read(self.variables) | (self.blend.named() if self.blend else {})

    def load(self, stored: Weights) -> None:
        """Sets every weight from stored arrays, by name. Without a blend, the score is the network's."""
        weights.assign(self.variables, stored)
        self._set_blend(Blend.within(stored))

    def examination(self) -> Examination | None:
        """Returns the position-bias correction for metrics; None unless the model learned from clicks."""
        return examination_of(self.spec, self.model.examination())

    def fingerprint(self) -> str:
        """Returns a hash that identifies the model: of its vocabularies, dense scale, max_len and weights."""
        return fingerprint(self.spec, self.weights().values())

    def features(self, lists: Lists) -> Features:
        """Returns the network's inputs."""
        signals, dense = signals_of(lists, self.featurizer), dense_of(lists, self.featurizer)
        return self._features(lists, signals, dense, self.schema.list_strings + self.schema.doc_strings)

    def outputs(self, lists: Lists, vectors: Arrays | None = None) -> np.ndarray:
        """Returns the scores, or a classifier's logits, [N, outputs]."""
        return finite(sum(self.parts(lists, vectors).values()))

    def parts(self, lists: Lists, vectors: Arrays | None = None) -> dict[str, np.ndarray]:
        """Returns the terms of the score by name, [N, outputs] each. `vectors` are the documents'."""
        signals, dense = signals_of(lists, self.featurizer), dense_of(lists, self.featurizer)
        zeros = np.zeros((lists.size, self.schema.outputs), np.float32)
        parts = {
            NETWORK: self._share * self._network(lists, signals, dense, vectors) if self._share else zeros
        }
        if self._trees:
            return parts | self._trees.parts(blend_features(lists, self.schema, signals, dense))
        return parts | {LINEAR: zeros, TREES: zeros} if self.blend else parts

    @functools.cached_property
    def vector_widths(self) -> dict[str, int]:
        """The width of each kind of document vector, by name; none without an encoder."""
        return {name: one.shape[-1] for name, one in output_spec(self._encode_documents).items()}

    def trace(self, is_split: bool) -> dict[str, int]:
        """Traces now the graphs that scoring takes, and returns the widths of the vectors that they take.

        With `is_split` they take the documents' vectors, if there are any that have a share in the score.
        """
        if not self._share:
            return {}
        widths = self.vector_widths if is_split and self.spec.network.bert_mode != "cross" else {}
        _ = self._score_encoded if widths else self._score
        return widths

    def encode_documents(self, documents: Table, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the vectors of n rows of a table, [n, fields or tokens, D] each."""
        if not self.model.deep:
            return {}
        vectors = self._encode_documents(fields_of(self.featurizer.document_fields(documents, rows)))
        return {name: finite(values) for name, values in vectors.items()}

    def _set_blend(self, fitted: Blend | None) -> None:
        self._trees = BlendScorer(fitted) if fitted else None
        self.blend = fitted or (Blend.of_network(blend_width(self.spec)) if self.spec.args.trees else None)
        self._share = fitted.network[0] if fitted else np.float32(not is_trees_alone(self.spec.args))

    def _features(self, lists: Lists, signals: np.ndarray, dense: np.ndarray, columns: list[str]) -> Features:
        fields = fields_of(self.featurizer.fields(lists, columns)) if self.model.deep else Fields({}, {}, {})
        return Features(fields, tf.constant(signals), wide_of(lists, dense, self.schema))

    def _network(self, lists: Lists, signals: np.ndarray, dense: np.ndarray, vectors: Arrays | None) -> Any:
        schema = self.schema
        if vectors:
            features = self._features(lists, signals, dense, schema.list_strings)
            return self._score_encoded(
                features, {name: tf.constant(one) for name, one in vectors.items()}
            ).numpy()
        return self._score(
            self._features(lists, signals, dense, schema.list_strings + schema.doc_strings), {}
        ).numpy()

    def _forward(self, features: Features, documents: Vectors) -> tf.Tensor:
        vectors = self.model.encode(features.fields, Dropout()) | documents
        return self.model.score(vectors, features.signals, features.wide, Dropout())

    @functools.cached_property
    def _score(self) -> Any:
        return _Graph(self._forward, self.batch_spec.features, {})

    @functools.cached_property
    def _score_encoded(self) -> Any:
        features = self.batch_spec.features._replace(fields=fields_spec(self.spec, self.schema.list_strings))
        return _Graph(self._forward, features, output_spec(self._encode_documents))

    @functools.cached_property
    def _encode_documents(self) -> "_Graph":
        return _Graph(
            lambda one: self.model.encode(one, Dropout()), fields_spec(self.spec, self.schema.doc_strings)
        )


def output_spec(graph: Any) -> Any:
    """Returns the tensor specs of a traced graph's outputs, with a first axis of any size."""
    return tf.nest.map_structure(
        lambda tensor: tf.TensorSpec([None, *tensor.shape[1:]], tensor.dtype), graph.structured_outputs
    )


class _Graph:
    """A function that is traced once. It takes its tensors flat, since checking nested ones is slow."""

    def __init__(self, function: Callable[..., Any], *specs: Any) -> None:
        def flat(*tensors: tf.Tensor) -> Any:
            return function(*tf.nest.pack_sequence_as(specs, tensors))

        self._traced = tf.function(flat, tf.nest.flatten(specs), autograph=False).get_concrete_function()
        self.structured_outputs = self._traced.structured_outputs

    def __call__(self, *arguments: Any) -> Any:
        return self._traced(*tf.nest.flatten(arguments))
