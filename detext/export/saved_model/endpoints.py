"""The functions that the SavedModel offers. They take rectangular tensors, under DeText 3.x's names.

In the shapes, a request has B lists of L documents each, N documents in all.
"""

from collections.abc import Callable

import tensorflow as tf

from detext.export.saved_model import token_inputs
from detext.export.saved_model.graphs import Graphs, only, output_spec, traced
from detext.export.saved_model.raw_values import as_stored
from detext.export.saved_model.signature import Specs, Tensors, input_specs, outputs_of, pack
from detext.pipeline.batch import Packed
from detext.pipeline.parsing import parse_request
from detext.spec.model_spec import ModelSpec
from detext.spec.towers import signal_columns, why_unsplittable

# A function of named tensors, and the specs of its inputs.
Endpoint = tuple[Callable[[Tensors], Tensors], Specs]


class Endpoints:
    """The serving functions of one model, which the export saves as signatures and as attributes."""

    def __init__(self, spec: ModelSpec, graphs: Graphs) -> None:
        self._spec, self._schema, self._graphs = spec, spec.schema, graphs
        self._tokenized, self._signal_columns = token_inputs.tokenized_columns(spec), signal_columns(spec)
        self._raw_specs = input_specs(self._schema)
        self.specs = self._specs_of(list(self._raw_specs))
        self._is_split = not why_unsplittable(spec)
        # Gives the outputs of `serving_default`, and beside them the signals, for the export's check.
        self.serve_with_signals = traced(self._serve_with_signals, self.specs)
        if self._is_split:
            self._encoded_specs = self._specs_with_vectors()
            self._score_vectors_graph = traced(self._score_vectors, self._encoded_specs)

    def signatures(self) -> dict[str, Endpoint]:
        """Returns the serving signatures by name. Only a model that can be split has those that encode."""
        schema, examples = self._schema, {"examples": tf.TensorSpec([None], tf.string)}
        signatures: dict[str, Endpoint] = {"serving_default": (self._serve, self.specs)}
        if not self._tokenized:
            signatures["serving_examples"] = self._serve_examples, examples
        if self._is_split:
            signatures["encode_documents"] = self._encode_documents, self._specs_of(schema.doc_strings)
            signatures["score_encoded"] = self._score_encoded, self._encoded_specs
        if self._is_split and schema.list_strings:
            signatures["encode_query"] = self._encode_query, self._specs_of(schema.list_strings)
        return signatures

    def functions(self) -> dict[str, Endpoint]:
        """Returns the functions that become attributes of the loaded SavedModel. Each takes a dict."""
        strings = self._specs_of(self._schema.list_strings + self._schema.doc_strings)
        encode, score = (
            (self._encode, self._score_encoded) if self._is_split else (self._refuse, self._refuse)
        )
        encoded = self._encoded_specs if self._is_split else self.specs
        return {
            "__call__": (self._serve, self.specs),
            "generate_deep_representations": (encode, strings),
            "generate_scores_given_deep_representations": (score, encoded),
        }

    def _serve(self, tensors: Tensors) -> Tensors:
        return dict(self.serve_with_signals(tensors)[0])

    def _serve_with_signals(self, tensors: Tensors) -> tuple[Tensors, tf.Tensor]:
        encoder_inputs = token_inputs.as_texts(tensors, self._spec)
        inputs, shape = pack(encoder_inputs, self._schema)
        vectors = self._graphs.encode(inputs)
        if self._tokenized:  # The signals are of the texts themselves.
            inputs, _ = pack(encoder_inputs | only(tensors, self._signal_columns), self._schema)
        scores, signals = self._graphs.score(vectors, inputs)
        return outputs_of(self._schema.task, scores, shape), signals

    def _serve_examples(self, tensors: Tensors) -> Tensors:
        """Scores serialized Examples. A shorter list's scores are padded with the lowest float."""
        inputs = parse_request(tensors["examples"], self._schema)
        (outputs, _), lists = self._graphs.score(self._graphs.encode(inputs), inputs), inputs.wide.lists
        if not self._schema.ranks:
            return outputs_of(self._schema.task, outputs)
        splits = tf.searchsorted(lists, tf.range(tf.size(tensors["examples"]) + 1))
        scores, is_document = Packed(outputs[:, 0], lists, splits).padded()
        return outputs_of(self._schema.task, tf.where(is_document, scores, tf.float32.min), tf.shape(scores))

    def _encode(self, tensors: Tensors) -> Tensors:
        return self._encode_query(tensors) | self._encode_documents(tensors)

    def _encode_query(self, tensors: Tensors) -> Tensors:
        columns = self._schema.list_strings
        vectors = self._graphs.encode_query(self._encoder_strings(tensors, columns))
        return dict(vectors) | self._for_signals(tensors, columns)

    def _encode_documents(self, tensors: Tensors) -> Tensors:
        passed_on = self._for_signals(tensors, self._schema.doc_strings)
        if not output_spec(self._graphs.encode_documents):
            return passed_on
        strings = self._encoder_strings(tensors, self._schema.doc_strings)
        shape = tf.shape(next(iter(strings.values())))
        flat_shape = tf.reduce_prod(shape, keepdims=True)
        flat = {name: tf.reshape(texts, flat_shape) for name, texts in strings.items()}
        lists = shape if self._schema.ranks else tf.concat([shape, [1]], 0)
        encoded = self._graphs.encode_documents(flat)
        return {key: _with_leading(lists, one, 1) for key, one in encoded.items()} | passed_on

    def _score_encoded(self, tensors: Tensors) -> Tensors:
        return dict(self._score_vectors_graph(tensors))

    def _score_vectors(self, tensors: Tensors) -> Tensors:
        """Scores lists whose queries and documents are already encoded as vectors."""
        inputs, shape = pack(tensors, self._schema)
        vectors = only(tensors, output_spec(self._graphs.encode_query))
        for key in output_spec(self._graphs.encode_documents):
            vectors[key] = _with_leading([tf.size(inputs.wide.lists)], tensors[key], 2)
        return outputs_of(self._schema.task, self._graphs.score(vectors, inputs)[0], shape)

    def _refuse(self, tensors: Tensors) -> Tensors:
        """Fails when it is run, with the reason why the model cannot be split."""
        refusal = tf.raw_ops.Assert(condition=False, data=[why_unsplittable(self._spec)])
        with tf.control_dependencies([refusal]):
            return {"refused": tf.identity(True)}

    def _encoder_strings(self, tensors: Tensors, columns: list[str]) -> Tensors:
        """Returns the strings that the encoder reads in these columns."""
        return as_stored(only(token_inputs.as_texts(tensors, self._spec), columns), self._schema)

    def _for_signals(self, tensors: Tensors, columns: list[str]) -> Tensors:
        """Returns the strings that the signals need, so an encoder's outputs are all that scoring takes."""
        return {name: tf.identity(tensors[name]) for name in self._signal_columns if name in columns}

    def _specs_of(self, columns: list[str]) -> Specs:
        """Returns the specs of these columns' inputs. A tokenized text stays one only for the signals."""
        specs = only(self._raw_specs, columns)
        replaced = {*self._tokenized} - {*self._signal_columns}
        kept = {name: spec for name, spec in specs.items() if name not in replaced}
        return kept | token_inputs.id_specs(self._spec, specs)

    def _specs_with_vectors(self) -> Specs:
        """Returns the input specs of `_score_vectors`: the vectors, and the columns they do not replace."""
        encoded = {*self._schema.list_strings, *self._schema.doc_strings} - {*self._signal_columns}
        documents = output_spec(self._graphs.encode_documents)
        specs = {key: tf.TensorSpec([None, *spec.shape], spec.dtype) for key, spec in documents.items()}
        specs |= output_spec(self._graphs.encode_query)
        return specs | {name: spec for name, spec in self._raw_specs.items() if name not in encoded}


def _with_leading(sizes: tf.Tensor, values: tf.Tensor, replaced: int) -> tf.Tensor:
    """Returns `values` with its first `replaced` axes reshaped to `sizes`."""
    reshaped = tf.reshape(values, tf.concat([sizes, tf.shape(values)[replaced:]], 0))
    return tf.ensure_shape(reshaped, [None] * (3 - replaced) + values.shape[replaced:])
