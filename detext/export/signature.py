"""The export's inputs and outputs, which are DeText 3.x's."""

import re
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from detext.args.groups import BINARY, MULTICLASS, RANKING
from detext.pipeline.batch import Inputs, Sparse, Wide
from detext.spec.schema import Schema

Tensors = dict[str, tf.Tensor]
Specs = dict[str, tf.TypeSpec]

_OF_LISTS = ("query_", "user_")  # How the names of the vectors that a list has once begin.


def outputs_of(
    task: str, logits: tf.Tensor | np.ndarray, shape: tf.Tensor | None = None
) -> dict[str, tf.Tensor]:
    """The model's [N, outputs] under DeText's names. `shape` is a ranking's [B, L]."""
    if task == RANKING:
        return {"detext_ranking_scores": tf.reshape(logits, shape)}
    logits = logits[:, 0] if task == BINARY else tf.identity(logits)
    probabilities = tf.nn.softmax(logits) if task == MULTICLASS else tf.sigmoid(logits)
    outputs = {"detext_cls_logits": logits, "detext_cls_probabilities": probabilities}
    if task == MULTICLASS:
        outputs["detext_cls_predicted_label"] = tf.argmax(logits, 1)
    elif task != BINARY:
        outputs["detext_cls_predicted_labels"] = tf.cast(logits > 0, tf.float32)
    return outputs


def input_specs(schema: Schema) -> Specs:
    docs = [None, None] if schema.ranks else [None]
    specs = {name: tf.TensorSpec([None], tf.string) for name in schema.list_strings}
    specs |= {name: tf.TensorSpec(docs, tf.string) for name in schema.doc_strings}
    specs |= {name: tf.TensorSpec([*docs, width], tf.float32) for name, width in schema.dense.items()}
    specs |= {name: tf.SparseTensorSpec([*docs, None], tf.float32) for name in schema.all_sparse}
    if schema.task_id:
        specs[schema.task_id] = tf.TensorSpec([None], tf.int64)
    return specs


def as_signature(
    serve: Callable[[Tensors], Tensors], specs: Specs, names: dict[str, str]
) -> Callable[..., Tensors]:
    """`serve`, with one named argument for each plain tensor. `names` is from `legal_names`.

    A signature cannot take a SparseTensor, and TensorFlow would number its three parts; we name them.
    """
    columns = list(specs.values())
    parts = tf.nest.flatten(columns, expand_composites=True)

    def signature(*tensors: tf.Tensor) -> Tensors:
        values = tf.nest.pack_sequence_as(columns, tensors, expand_composites=True)
        outputs = serve(dict(zip(specs, values, strict=True)))
        return {names.get(name, name): output for name, output in outputs.items()}

    named = [
        tf.TensorSpec.from_spec(part, names[name]) for part, name in zip(parts, _plain(specs), strict=True)
    ]
    return tf.function(signature, named, autograph=False)


def _plain(specs: Specs) -> list[str]:
    parts = ("_indices", "_values", "_dense_shape")
    is_sparse = {name: isinstance(spec, tf.SparseTensorSpec) for name, spec in specs.items()}
    return [name + suffix for name in specs for suffix in (parts if is_sparse[name] else [""])]


def legal_names(specs: Specs) -> dict[str, str]:
    """An input needs an ASCII name, which differs from the others' in more than case and punctuation."""
    taken: dict[str, str] = {}
    for name in _plain(specs):
        name = re.sub(r"^(?![A-Za-z])", "arg_", re.sub(r"[^A-Za-z0-9_.-]", "_", name))
        while (key := re.sub(r"\W", "_", name).lower()) in taken:
            name += "_"
        taken[key] = name
    return dict(zip(_plain(specs), taken.values(), strict=True))


def pack(tensors: Tensors, schema: Schema) -> tuple[Inputs, tf.Tensor]:
    """Rectangular inputs → packed ones, and [B, L]. Padding is scored like any document, and harms none."""
    of_docs = [
        name
        for name in ("doc_ftrs", *schema.doc_strings, *schema.dense, *schema.all_sparse)
        if name in tensors
    ]
    first = tf.shape(tensors[of_docs[0]])
    count, length = first[0], first[1] if schema.ranks else 1
    docs = count * length

    def sparse(tensor: tf.SparseTensor) -> Sparse:
        places = tf.cast(tensor.indices, tf.int32)
        owners = places[:, 0] * length + places[:, 1] if schema.ranks else places[:, 0]
        return Sparse(owners, tensor.indices[:, -1], tensor.values)

    with tf.control_dependencies(_checks(tensors, schema, first[: 1 + schema.ranks])):
        strings = {
            name: tf.reshape(tensors[name], [count]) for name in schema.list_strings if name in tensors
        }
        strings |= {name: tf.reshape(tensors[name], [docs]) for name in schema.doc_strings if name in tensors}
        dense = [tf.reshape(tensors[name], [docs, width]) for name, width in schema.dense.items()]
        wide = Wide(
            lists=tf.range(docs) // tf.maximum(length, 1),
            tasks=tensors[schema.task_id] if schema.task_id else tf.zeros([count], tf.int64),
            dense=tf.concat(dense, 1) if dense else tf.zeros([docs, 0]),
            sparse={name: sparse(tensors[name]) for name in schema.all_sparse},
        )
    return Inputs(strings, wide), tf.stack([count, length])


def _checks(tensors: Tensors, schema: Schema, docs: tf.Tensor) -> list[tf.Operation]:
    """Each column must fit `docs`, the [B, L] or [B] of the first, or its values would go to another list."""
    checks = []
    for name, tensor in tensors.items():
        if name in schema.all_sparse:
            limits = tf.concat([tf.cast(docs, tf.int64), [schema.all_sparse[name]]], 0)
            fits = (tensor.indices >= 0) & (tensor.indices < limits)
        else:
            axes = (
                1
                if name.startswith(_OF_LISTS) and name not in schema.inputs
                else min(tensor.shape.rank, docs.shape[0])
            )
            fits = tf.shape(tensor)[:axes] == docs[:axes]
        message = [f"The shape or the indices of {name} do not fit the batch."]
        checks.append(tf.raw_ops.Assert(condition=tf.reduce_all(fits), data=message))
    return checks
