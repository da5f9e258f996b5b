"""The functions that the SavedModel offers. They take rectangular tensors, under DeText 3.x's names.

In the shapes, a request has B lists of L documents each, N documents in all.
"""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from detext.export import token_inputs
from detext.export.raw_values import as_stored
from detext.export.signature import Specs, Tensors, input_specs, outputs_of, pack
from detext.model.scorer import Scorer, output_spec
from detext.pipeline.batch import Features, Inputs, Packed
from detext.pipeline.parsing import parse_request
from detext.spec.towers import why_unsplittable

# A function of named tensors, and the specs of its inputs.
Endpoint = tuple[Callable[[Tensors], Tensors], Specs]


class Endpoints:
    """The serving functions of one model, which the export saves as signatures and as attributes."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._schema = scorer, scorer.schema
        self._tokenized = token_inputs.tokenized_columns(scorer.spec)
        self._raw_specs = input_specs(scorer.schema)
        self._specs = self._specs_of(list(self._raw_specs))
        self._is_split = not why_unsplittable(scorer.spec)

    def signatures(self) -> dict[str, Endpoint]:
        """Returns the serving signatures by name. Only a model that can be split has those that encode."""
        schema = self._schema
        found: dict[str, Endpoint] = {"serving_default": (self._serve, self._specs)}
        if not self._tokenized:
            found["serving_examples"] = self._serve_examples, {"examples": tf.TensorSpec([None], tf.string)}
        if self._is_split:
            found["encode_documents"] = self._encode_documents, self._specs_of(schema.doc_strings)
            found["score_encoded"] = self._score_encoded, self._encoded_specs()
        if self._is_split and schema.list_strings:
            found["encode_query"] = self._encode_query, self._specs_of(schema.list_strings)
        return found

    def functions(self) -> dict[str, Endpoint]:
        """Returns the functions that become attributes of the loaded SavedModel. Each takes a dict."""
        strings = self._specs_of(self._schema.list_strings + self._schema.doc_strings)
        encode, score = (
            (self._encode, self._score_encoded) if self._is_split else (self._refuse, self._refuse)
        )
        encoded = self._encoded_specs() if self._is_split else self._specs
        return {
            "__call__": (self._serve, self._specs),
            "generate_deep_representations": (encode, strings),
            "generate_scores_given_deep_representations": (score, encoded),
        }

    def _serve(self, tensors: Tensors) -> Tensors:
        read = token_inputs.as_texts(tensors, self._scorer.spec)
        inputs, shape = pack(read, self._schema)
        texts = _only(tensors, self._scorer.lexical_columns)
        raw = pack(read | texts, self._schema)[0] if self._tokenized else None
        return outputs_of(self._schema.task, self._score(inputs, raw), shape)

    def _serve_examples(self, tensors: Tensors) -> Tensors:
        """Scores serialized Examples. A shorter list's scores are padded with the lowest float."""
        inputs = parse_request(tensors["examples"], self._schema)
        outputs, lists = self._score(inputs), inputs.wide.lists
        if not self._schema.ranks:
            return outputs_of(self._schema.task, outputs)
        splits = tf.searchsorted(lists, tf.range(tf.size(tensors["examples"]) + 1))
        scores, is_document = Packed(outputs[:, 0], lists, splits).padded()
        return outputs_of(self._schema.task, tf.where(is_document, scores, tf.float32.min), tf.shape(scores))

    def _score(self, inputs: Inputs, raw: Inputs | None = None) -> tf.Tensor:
        """Returns the model's outputs, [N, outputs]. If `inputs` are tokenized, `raw` has the signals' texts.

        A model that can be split is scored with its encoding and scoring graphs, so that the file holds
        each graph once.
        """
        scorer, featurizer = self._scorer, self._scorer.featurizer
        if self._is_split:
            documents = scorer.encode_documents(_only(inputs.strings, self._schema.doc_strings))
            return scorer.score_with(documents, inputs, raw)
        if raw is None:
            return scorer.forward(scorer.featurize(inputs))
        fields = featurizer.fields(inputs.strings, inputs.wide.lists)
        return scorer.forward(Features(fields, featurizer.signals(raw), featurizer.scaled(raw.wide)))

    def _encode(self, tensors: Tensors) -> Tensors:
        return self._encode_query(tensors) | self._encode_documents(tensors)

    def _encode_query(self, tensors: Tensors) -> Tensors:
        columns = self._schema.list_strings
        vectors = self._scorer.encode_query(self._read(tensors, columns))
        return dict(vectors) | self._for_lexical(tensors, columns)

    def _encode_documents(self, tensors: Tensors) -> Tensors:
        strings = self._read(tensors, self._schema.doc_strings)
        shape = tf.shape(next(iter(strings.values())))
        flat = {name: tf.reshape(texts, [tf.reduce_prod(shape)]) for name, texts in strings.items()}
        lists = shape if self._schema.ranks else tf.concat([shape, [1]], 0)
        encoded = self._scorer.encode_documents(flat)
        vectors = {key: _with_leading(lists, one, 1) for key, one in encoded.items()}
        return vectors | self._for_lexical(tensors, self._schema.doc_strings)

    def _score_encoded(self, tensors: Tensors) -> Tensors:
        """Scores lists whose queries and documents are already encoded as vectors."""
        scorer = self._scorer
        inputs, shape = pack(tensors, self._schema)
        vectors = _only(tensors, output_spec(scorer.encode_query))
        for key in output_spec(scorer.encode_documents):
            vectors[key] = _with_leading([tf.size(inputs.wide.lists)], tensors[key], 2)
        return outputs_of(self._schema.task, scorer.score_encoded(vectors, inputs), shape)

    def _refuse(self, tensors: Tensors) -> Tensors:
        """Fails when it is run, with the reason why the model cannot be split."""
        refusal = tf.raw_ops.Assert(condition=False, data=[why_unsplittable(self._scorer.spec)])
        with tf.control_dependencies([refusal]):
            return {"refused": tf.identity(True)}

    def _read(self, tensors: Tensors, columns: list[str]) -> Tensors:
        """Returns the strings that the encoder reads in these columns."""
        return as_stored(_only(token_inputs.as_texts(tensors, self._scorer.spec), columns), self._schema)

    def _for_lexical(self, tensors: Tensors, columns: list[str]) -> Tensors:
        """Returns the texts that exact matching needs, so an encoder's outputs are all that scoring takes."""
        return {name: tf.identity(tensors[name]) for name in self._scorer.lexical_columns if name in columns}

    def _specs_of(self, columns: list[str]) -> Specs:
        """Returns the specs of these columns' inputs. A tokenized text stays one only for the signals."""
        specs = _only(self._raw_specs, columns)
        replaced = {*self._tokenized} - {*self._scorer.lexical_columns}
        kept = {name: spec for name, spec in specs.items() if name not in replaced}
        return kept | token_inputs.id_specs(self._scorer.spec, specs)

    def _encoded_specs(self) -> Specs:
        """Returns the input specs of `_score_encoded`: the vectors, and the columns they do not replace."""
        schema, scorer = self._schema, self._scorer
        encoded = {*schema.list_strings, *schema.doc_strings} - {*scorer.lexical_columns}
        docs = output_spec(scorer.encode_documents)
        specs = {key: tf.TensorSpec([None, *spec.shape], spec.dtype) for key, spec in docs.items()}
        specs |= output_spec(scorer.encode_query)
        return specs | {name: spec for name, spec in self._raw_specs.items() if name not in encoded}


def _only(found: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: found[name] for name in names}


def _with_leading(sizes: tf.Tensor, values: tf.Tensor, replaced: int) -> tf.Tensor:
    """Returns `values` with its first `replaced` axes reshaped to `sizes`."""
    reshaped = tf.reshape(values, tf.concat([sizes, tf.shape(values)[replaced:]], 0))
    return tf.ensure_shape(reshaped, [None] * (3 - replaced) + values.shape[replaced:])
