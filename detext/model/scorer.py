"""A model on one device, ready for inference. Evaluation, prediction and the export all score with it.

In the shapes, a batch has B lists and N documents, and `outputs` is the number of scores for each document.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detext.ingest.records.record import Record, serialized
from detext.ingest.shards.source import Source
from detext.model import weights
from detext.model.blender import Blender
from detext.model.deep import Vectors
from detext.model.encoders.encoder import Setting
from detext.model.layers import Dropout
from detext.model.ranker import Ranker
from detext.objectives.clicks import Examination, examination_of
from detext.objectives.metrics import finite
from detext.pipeline.batch import Batch, Features, Inputs, Wide
from detext.pipeline.featurizer import Featurizer
from detext.pipeline.feeds import Feed
from detext.pipeline.parsing import parse
from detext.spec.fingerprint import fingerprint
from detext.spec.model_spec import ModelSpec, uses_lexical
from detext.spec.weights import Weights

_STRINGS = tf.TensorSpec([None], tf.string)


class Scorer:
    """A featurizer and a network, with the graphs that parse, encode and score batches.

    Each graph is traced once, when it is first needed, for batches of any size.
    """

    def __init__(self, spec: ModelSpec, precision: str = "float32") -> None:
        blender = Blender(spec) if spec.args.trees else None
        self._assemble(spec, Featurizer(spec), Ranker(spec, Setting(precision)), blender)

    def _assemble(
        self, spec: ModelSpec, featurizer: Featurizer, model: Ranker, blender: Blender | None
    ) -> None:
        self.spec, self.schema = spec, spec.schema
        self.featurizer, self.model, self.blender = featurizer, model, blender
        self.variables = weights.variables_of(model)
        self.parse = _graph(lambda records: parse(records, self.schema), _STRINGS)
        self._inputs_spec, targets = output_spec(self.parse)
        self.featurize = _graph(self.featurizer.__call__, self._inputs_spec)
        self.batch_spec = Batch(output_spec(self.featurize), targets)

    @functools.cached_property
    def parts(self) -> Any:
        """The graph that gives the named parts of the scores of a batch's `Features`, each [N, outputs]."""

        def parts(features: Features) -> dict[str, tf.Tensor]:
            return self._parts(self.model.encode(features.fields, Dropout()), features.lexical, features.wide)

        return _graph(parts, self.batch_spec.features)

    def forward(self, features: Features) -> tf.Tensor:
        """Returns the scores of a batch, [N, outputs]."""
        return total(self.parts(features))

    @functools.cached_property
    def score_records(self) -> Any:
        """The graph that parses and scores serialized records [B], giving [N, outputs]."""
        return _graph(lambda records: self.forward(self.featurize(self.parse(records)[0])), _STRINGS)

    def inputs_of(self, records: Sequence[Record]) -> Inputs:
        """Returns the records as one parsed batch."""
        inputs: Inputs = self.parse(tf.constant(serialized(records)))[0]
        return inputs

    def outputs_of(self, records: Sequence[Record]) -> np.ndarray:
        """Returns [N, outputs] by the graphs that training has traced already."""
        return finite(self.forward(self.featurize(self.inputs_of(records))))

    def feed(self, source: Source) -> Feed:
        """Returns the source with the graphs that turn its records into batches."""
        return Feed(source, self.schema, self.parse, self.featurize)

    @property
    def all_variables(self) -> weights.Variables:
        """The network's variables and the blend's, by stored name."""
        return (
            self.variables | {name: [one] for name, one in self.blender.variables.items()}
            if self.blender
            else self.variables
        )

    def weights(self) -> Weights:
        """Returns the network's weights and the blend's, by stored name."""
        return weights.read(self.all_variables)

    def load(self, stored: Weights) -> None:
        """Sets every weight from stored arrays, by name."""
        weights.assign(self.variables, stored)
        if self.blender:
            self.blender.load(stored)

    def examination(self) -> Examination | None:
        """Returns the position-bias correction for metrics; None unless the model learned from clicks."""
        return examination_of(self.spec, self.model.examination())

    def fingerprint(self) -> str:
        """Returns a hash that identifies the model: of its vocabularies, dense scale, max_len and weights."""
        return fingerprint(self.spec, weights.read(self.all_variables).values())

    @property
    def lexical_columns(self) -> list[str]:
        """The columns that scoring still needs as strings after encoding, for its signals."""
        schema, is_lexical = self.schema, uses_lexical(self.spec.network, self.schema)
        matched = schema.list_text + schema.matched if is_lexical else []
        return list(dict.fromkeys([*matched, *self.spec.vocabularies.categories]))

    @functools.cached_property
    def encode_query(self) -> Any:
        """The graph that encodes the query and user columns, {column: strings [B]}, as `Vectors`."""
        return self._encoder(self.schema.list_strings)

    @functools.cached_property
    def encode_documents(self) -> Any:
        """The graph that encodes the document columns, {column: strings [N]}, as `Vectors`."""
        return self._encoder(self.schema.doc_strings)

    @functools.cached_property
    def score_encoded(self) -> Any:
        """The graph that scores encoded queries and documents, giving [N, outputs].

        It takes the `Vectors` of both sides, and `Inputs` whose only strings are `lexical_columns`.
        """

        def score(vectors: Vectors, inputs: Inputs) -> tf.Tensor:
            signals, wide = self.featurizer.signals(inputs), self.featurizer.scaled(inputs.wide)
            return total(self._parts(vectors, signals, wide))

        inputs = self._inputs_spec._replace(strings=dict.fromkeys(self.lexical_columns, _STRINGS))
        return _graph(score, output_spec(self.encode_query) | output_spec(self.encode_documents), inputs)

    def score_with(self, documents: Vectors, inputs: Inputs, raw: Inputs | None = None) -> tf.Tensor:
        """Returns [N, outputs] for `inputs` whose documents are already encoded. Call it in a graph.

        `raw` has the texts for the signals, if those of `inputs` are tokenized.
        """
        query = self.encode_query({name: inputs.strings[name] for name in self.schema.list_strings})
        texts = {name: (raw or inputs).strings[name] for name in self.lexical_columns}
        return self.score_encoded({**query, **documents}, inputs._replace(strings=texts))

    def _parts(self, vectors: Vectors, signals: tf.Tensor, wide: Wide) -> dict[str, tf.Tensor]:
        network = self.model.score_parts(vectors, signals, wide, Dropout())
        return self.blender.parts(network, signals, wide) if self.blender else network

    def _encoder(self, columns: list[str]) -> Any:
        def encode(strings: dict[str, tf.Tensor]) -> Vectors:
            return self.model.encode(self.featurizer.fields(strings), Dropout())

        return _graph(encode, dict.fromkeys(columns, _STRINGS))


def total(parts: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Returns the sum of a score's parts, in an order that does not depend on how they were listed."""
    return tf.add_n([parts[name] for name in sorted(parts)])


def output_spec(graph: Any) -> Any:
    """Returns the tensor specs of a traced graph's outputs, with a first axis of any size."""
    outputs = graph.structured_outputs
    return tf.nest.map_structure(
        lambda tensor: tf.TensorSpec([None, *tensor.shape[1:]], tensor.dtype), outputs
    )


def _graph(function: Callable[..., Any], *specs: Any) -> Any:
    """Traces `function` once. A plain tf.function would be traced anew inside each graph that calls it."""
    return tf.function(function, specs, autograph=False).get_concrete_function()
