"""The graphs that the SavedModel's functions share. In the shapes, a batch has B lists and N documents.

Tracing and saving take time for each op, so each graph is traced once, for batches of any size.
"""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from detext.export.saved_model.blender import Blender
from detext.export.saved_model.featurizer.featurizer import Featurizer
from detext.model.deep import Vectors
from detext.model.layers import Dropout
from detext.model.ranker import Ranker
from detext.pipeline.batch import Inputs, Sparse, Wide
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import Schema
from detext.spec.towers import signal_columns


class Graphs:
    """A model as graphs on raw strings. They hold no weights, so they can be traced before training ends."""

    def __init__(self, spec: ModelSpec, model: Ranker) -> None:
        schema, self._model = spec.schema, model
        self.featurizer = Featurizer(spec)
        self.blender = Blender(spec) if spec.args.trees else None
        self._signal_columns, self._schema = signal_columns(spec), schema
        self._is_cross = spec.network.bert_mode == "cross"
        # Each side's encoder takes {column: strings}. A cross-encoder has one, which takes the lists too.
        self.encode_query = self._encoder(schema.list_strings)
        self.encode_documents = self._encoder(schema.doc_strings)
        if self._is_cross:
            columns = _string_specs(schema.list_strings + schema.doc_strings)
            self._encode_pairs = traced(self._encode, columns, tf.TensorSpec([None], tf.int32))
        encoders = [self._encode_pairs] if self._is_cross else [self.encode_query, self.encode_documents]
        vectors = {key: one for encoder in encoders for key, one in output_spec(encoder).items()}
        inputs = Inputs(_string_specs(self._signal_columns), _wide_specs(schema))
        self._score = traced(self._scores_and_signals, vectors, inputs)

    def encode(self, inputs: Inputs) -> Vectors:
        """Returns the vectors of both sides; none if the model encodes nothing."""
        if self._is_cross:
            return dict(self._encode_pairs(inputs.strings, inputs.wide.lists))
        query = self.encode_query(only(inputs.strings, self._schema.list_strings))
        return {**query, **self.encode_documents(only(inputs.strings, self._schema.doc_strings))}

    def score(self, vectors: Vectors, inputs: Inputs) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the scores [N, outputs], and the signals [N, signals] that they were computed from."""
        strings = only(inputs.strings, self._signal_columns)
        scores, signals = self._score(vectors, inputs._replace(strings=strings))
        return scores, signals

    def _encoder(self, columns: list[str]) -> Any:
        if not (self._model.deep and columns) or self._is_cross:
            return _no_vectors
        return traced(lambda strings: self._encode(strings, None), _string_specs(columns))

    def _encode(self, strings: dict[str, tf.Tensor], lists: tf.Tensor | None) -> Vectors:
        return self._model.encode(self.featurizer.fields(strings, lists), Dropout())

    def _scores_and_signals(self, vectors: Vectors, inputs: Inputs) -> tuple[tf.Tensor, tf.Tensor]:
        signals, wide = self.featurizer.signals(inputs), self.featurizer.scaled(inputs.wide)
        parts = self._model.score_parts(vectors, signals, wide, Dropout())
        if self.blender:
            parts = self.blender.parts(parts, signals, wide)
        return tf.add_n([parts[name] for name in sorted(parts)]), signals


def traced(function: Callable[..., Any], *specs: Any) -> Any:
    """Traces `function` once. A plain tf.function would be traced anew inside each graph that calls it."""
    return tf.function(function, specs, autograph=False).get_concrete_function()


def output_spec(encoder: Any) -> dict[str, tf.TensorSpec]:
    """Returns the specs of an encoder's vectors, with a first axis of any size."""
    outputs = {} if encoder is _no_vectors else encoder.structured_outputs
    return {key: tf.TensorSpec([None, *one.shape[1:]], one.dtype) for key, one in outputs.items()}


def only(values: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: values[name] for name in names}


def _no_vectors(strings: dict[str, tf.Tensor]) -> Vectors:
    return {}


def _string_specs(columns: list[str]) -> dict[str, tf.TensorSpec]:
    return dict.fromkeys(columns, tf.TensorSpec([None], tf.string))


def _wide_specs(schema: Schema) -> Wide:
    int32s, int64s, floats = (tf.TensorSpec([None], dtype) for dtype in (tf.int32, tf.int64, tf.float32))
    dense = tf.TensorSpec([None, sum(schema.dense.values())], tf.float64)
    return Wide(int32s, int64s, dense, dict.fromkeys(schema.all_sparse, Sparse(int32s, int64s, floats)))
