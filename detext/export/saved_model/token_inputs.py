"""The export of a model whose tokenizer needs Python. It takes each text as token ids."""

import json

import tensorflow as tf

from detext.args.column_roles import LIST_KINDS
from detext.export.saved_model.signature import Specs, Tensors
from detext.pipeline.ragged import split_on_whitespace
from detext.spec.model_spec import ModelSpec, prefixes
from detext.spec.tokenizer import WORDPIECE

SUFFIX, PADDING = "_token_ids", -1
TOKENIZER_FILE, PREFIX_FILE = "assets.extra/tokenizer.json", "assets.extra/prefixes.json"


def tokenized_columns(spec: ModelSpec) -> list[str]:
    """Returns the text columns that the export takes as token ids; none if its graph can tokenize."""
    tokenizer = spec.vocabularies.tokenizer
    return spec.schema.text if tokenizer and tokenizer.name != WORDPIECE else []


def client_files(spec: ModelSpec) -> dict[str, bytes]:
    """Returns the files with which a client makes the ids, by their path in the export."""
    assert spec.vocabularies.tokenizer
    # The graph adds the special tokens. Without the template, no client can add them twice.
    tokenizer = json.loads(spec.vocabularies.tokenizer.options["json"]) | {"post_processor": None}
    before = dict.fromkeys(spec.schema.text, "") | prefixes(spec)
    return {TOKENIZER_FILE: json.dumps(tokenizer).encode(), PREFIX_FILE: json.dumps(before).encode()}


def id_specs(spec: ModelSpec, specs: Specs) -> Specs:
    """Returns the specs of the token ids that stand for the text columns among `specs`."""
    schema = spec.schema
    return {
        name + SUFFIX: tf.TensorSpec([None] * (2 + (schema.ranks and name in schema.doc_text)), tf.int32)
        for name in tokenized_columns(spec)
        if name in specs
    }


def as_texts(tensors: Tensors, spec: ModelSpec) -> Tensors:
    """Returns the tensors with each column's ids written out as a text, in that column's place.

    So they take the way of any text, on which one that recurs is encoded once.
    """
    written = dict(tensors)
    for name in tokenized_columns(spec):
        if (ids := tensors.get(name + SUFFIX)) is None:
            continue
        rows = len(spec.vocabularies.tokens)
        message = f"{name}{SUFFIX} needs ids below {rows}, and {PADDING} as padding."
        check = tf.raw_ops.Assert(condition=tf.reduce_all((ids >= PADDING) & (ids < rows)), data=[message])
        with tf.control_dependencies([check]):
            texts = tf.strings.reduce_join(tf.where(ids == PADDING, "", tf.as_string(ids)), -1, separator=" ")
        written[name + SUFFIX] = texts  # Its shape is then checked against the other columns'.
        written[name] = texts[..., None] if name in spec.schema.of_kinds(*LIST_KINDS) else texts
    return written


def written_ids(texts: tf.Tensor) -> tf.RaggedTensor:
    """Takes the tokenizer's place, for the texts of `as_texts`."""
    words = split_on_whitespace(texts)
    return words.with_values(tf.strings.to_number(words.values, tf.int32))
