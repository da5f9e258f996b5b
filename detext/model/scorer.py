"""A model on one device, ready for inference. Evaluation, prediction and the export all score with it."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from detext.errors import DetextError
from detext.model import weights
from detext.model.deep import Vectors
from detext.model.layers import Dropout
from detext.model.ranker import Ranker
from detext.objectives.clicks import Examination
from detext.pipeline.batch import Batch, Inputs
from detext.pipeline.featurizer import Featurizer
from detext.pipeline.parsing import parse
from detext.spec.fingerprint import fingerprint
from detext.spec.model_spec import ModelSpec, uses_lexical

_STRINGS = tf.TensorSpec([None], tf.string)


class Scorer:
    """Each of its graphs is traced once, when it is first needed, for batches of any size."""

    def __init__(self, spec: ModelSpec, precision: str = "float32") -> None:
        self.spec, self.schema = spec, spec.schema
        self.featurizer = Featurizer(spec)
        self._model = Ranker(spec, precision)
        self.variables = weights.variables_of(self._model)
        self.parse = _graph(lambda records: parse(records, self.schema), _STRINGS)
        self._inputs_spec, targets = output_spec(self.parse)
        self.featurize = _graph(self.featurizer.__call__, self._inputs_spec)
        self.batch_spec = Batch(output_spec(self.featurize), targets)

    @functools.cached_property
    def forward(self) -> Any:
        """Features → [N, outputs]."""
        return _graph(lambda features: self._model(features, dropout=Dropout()), self.batch_spec.features)

    @functools.cached_property
    def score_records(self) -> Any:
        """Serialized records [B] → [N, outputs]."""
        return _graph(lambda records: self._model(self.decode(records).features, dropout=Dropout()), _STRINGS)

    def decode(self, records: tf.Tensor) -> Batch:
        """Serialized records [B] → a batch."""
        inputs, targets = self.parse(records)
        return Batch(self.featurize(inputs), targets)

    def load(self, stored: Mapping[str, np.ndarray]) -> None:
        weights.assign(self.variables, stored)

    def examination(self) -> Examination | None:
        """What corrects metrics for where documents were shown; None unless it learned from clicks."""
        curve = self._model.examination()
        if curve is None and not self.schema.propensity:
            return None
        return Examination(None if curve is None else np.asarray(curve), self.spec.args.min_propensity)

    def fingerprint(self) -> str:
        """A hash of all that its scores depend on."""
        return fingerprint(self.spec, weights.read(self.variables).values())

    @property
    def why_unsplittable(self) -> str:
        if self.spec.network.bert_mode == "cross":
            return (
                "A cross-encoder reads the query and the document together, so it cannot be split. "
                "Train with --bert_mode bi, or put a cheap model first with --first_pass_model_dir."
            )
        return (
            "" if self._model.deep else "This model encodes no text and no ids, so there is nothing to split."
        )

    @property
    def lexical_columns(self) -> list[str]:
        """The texts that scoring still needs once they are encoded."""
        return self.schema.text if uses_lexical(self.spec.network, self.schema) else []

    @functools.cached_property
    def encode_query(self) -> Any:
        """{query or user column: [B]} → Vectors."""
        return self._encoder(self.schema.list_strings)

    @functools.cached_property
    def encode_documents(self) -> Any:
        """{document column: [N]} → Vectors."""
        return self._encoder(self.schema.doc_strings)

    @functools.cached_property
    def score_encoded(self) -> Any:
        """The Vectors of both sides, and Inputs whose only strings are `lexical_columns` → [N, outputs]."""

        def score(vectors: Vectors, inputs: Inputs) -> tf.Tensor:
            return self._model.score(vectors, self.featurizer.signals(inputs), inputs.wide, Dropout())

        inputs = self._inputs_spec._replace(strings=dict.fromkeys(self.lexical_columns, _STRINGS))
        return _graph(score, output_spec(self.encode_query) | output_spec(self.encode_documents), inputs)

    def score_with(self, documents: Vectors, inputs: Inputs) -> tf.Tensor:
        """In a graph: → [N, outputs], for `inputs` whose documents are encoded already."""
        query = self.encode_query({name: inputs.strings[name] for name in self.schema.list_strings})
        texts = {name: inputs.strings[name] for name in self.lexical_columns}
        return self.score_encoded({**query, **documents}, inputs._replace(strings=texts))

    def _encoder(self, columns: list[str]) -> Any:
        def encode(strings: dict[str, tf.Tensor]) -> Vectors:
            return self._model.encode(self.featurizer.fields(strings), Dropout())

        return _graph(encode, dict.fromkeys(columns, _STRINGS))


def finite(outputs: tf.Tensor) -> np.ndarray:
    values: np.ndarray = outputs.numpy()
    if not np.isfinite(values).all():
        raise DetextError("The model gave a score that is not finite. Check the data for huge values.")
    return values


def output_spec(graph: Any) -> Any:
    outputs = graph.structured_outputs
    return tf.nest.map_structure(
        lambda tensor: tf.TensorSpec([None, *tensor.shape[1:]], tensor.dtype), outputs
    )


def _graph(function: Callable[..., Any], *specs: Any) -> Any:
    """A tf.function would be traced anew inside each other graph that calls it."""
    return tf.function(function, specs, autograph=False).get_concrete_function()
