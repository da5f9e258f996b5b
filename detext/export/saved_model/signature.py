"""The export's inputs and outputs, which are DeText 3.x's.

In the shapes, a request has B lists of L documents each, N documents in all.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from detext.args.column_roles import DATE, LIST_KINDS
from detext.args.groups import BINARY, MULTICLASS, RANKING
from detext.export.saved_model.raw_values import as_stored, number_type
from detext.pipeline.batch import Inputs, Sparse, Wide
from detext.spec.schema import Schema

Tensors = dict[str, tf.Tensor]
Specs = dict[str, tf.TypeSpec]

_PER_LIST_PREFIXES = ("query_", "user_")  # These encoded vectors have a row per list, not per document.


def outputs_of(
    task: str, logits: tf.Tensor | np.ndarray, shape: tf.Tensor | None = None
) -> dict[str, tf.Tensor]:
    """Returns the outputs under DeText's names, from `logits` [N, outputs]. `shape` is a ranker's [B, L]."""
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
    """Returns the tensor spec of each input column. A ranker's document columns begin with [B, L]."""
    docs = [None, None] if schema.ranks else [None]
    specs = {name: tf.TensorSpec([None], tf.string) for name in schema.list_strings}
    specs |= {name: tf.TensorSpec(docs, tf.string) for name in schema.doc_strings}
    for name, width in schema.dense.items():
        shape = [None] if name in schema.list_dense else docs
        numbers = tf.TensorSpec([*shape, width], number_type(name, schema))
        specs[name] = tf.TensorSpec(shape, tf.string) if schema.kinds.get(name) == DATE else numbers
    for name in schema.of_kinds(*LIST_KINDS):
        specs[name] = tf.TensorSpec([*specs[name].shape, None], tf.string)
    specs |= {name: tf.SparseTensorSpec([*docs, None], tf.float32) for name in schema.all_sparse}
    if schema.task_id:
        specs[schema.task_id] = tf.TensorSpec([None], tf.int64)
    return specs


def as_signature(serve: Callable[[Tensors], Tensors], specs: Specs, names: dict[str, str]) -> Any:
    """Traces `serve` as a signature, with one named argument for each dense tensor.

    A signature cannot take a SparseTensor, and TensorFlow would number its three parts; we name them.
    `names` is the result of `legal_names`.
    """
    columns = list(specs.values())
    parts = tf.nest.flatten(columns, expand_composites=True)

    def signature(*tensors: tf.Tensor) -> Tensors:
        values = tf.nest.pack_sequence_as(columns, tensors, expand_composites=True)
        outputs = serve(dict(zip(specs, values, strict=True)))
        return {names.get(name, name): output for name, output in outputs.items()}

    named = [
        tf.TensorSpec.from_spec(part, names[name])
        for part, name in zip(parts, _dense_names(specs), strict=True)
    ]
    return tf.function(signature, named, autograph=False).get_concrete_function()


def _dense_names(specs: Specs) -> list[str]:
    """Returns the name of each dense input tensor. A sparse input counts as its three parts."""
    parts = ("_indices", "_values", "_dense_shape")
    is_sparse = {name: isinstance(spec, tf.SparseTensorSpec) for name, spec in specs.items()}
    return [name + suffix for name in specs for suffix in (parts if is_sparse[name] else [""])]


def legal_names(specs: Specs) -> dict[str, str]:
    """Maps each input tensor's name to one that a signature accepts.

    An input needs an ASCII name, which differs from the others' in more than case and punctuation.
    """
    taken: dict[str, str] = {}
    for name in _dense_names(specs):
        name = re.sub(r"^(?![A-Za-z])", "arg_", re.sub(r"[^A-Za-z0-9_.-]", "_", name))
        while (key := re.sub(r"\W", "_", name).lower()) in taken:
            name += "_"
        taken[key] = name
    return dict(zip(_dense_names(specs), taken.values(), strict=True))


def pack(tensors: Tensors, schema: Schema) -> tuple[Inputs, tf.Tensor]:
    """Returns rectangular inputs as packed ones, and their shape [B, L].

    Padding is scored like any document, and changes no other document's score.
    """
    tensors = as_stored(tensors, schema)
    of_docs = [
        name
        for name in ("doc_ftrs", *schema.doc_strings, *schema.dense, *schema.all_sparse)
        if name in tensors and name not in schema.list_dense
    ]
    first = tf.shape(tensors[of_docs[0]])
    count, length = first[0], first[1] if schema.ranks else 1
    docs = count * length
    tensors |= {name: tf.tile(tensors[name][:, None], [1, length, 1]) for name in schema.list_dense}

    def sparse(tensor: tf.SparseTensor) -> Sparse:
        places = tf.cast(tensor.indices, tf.int32)
        owners = places[:, 0] * length + places[:, 1] if schema.ranks else places[:, 0]
        return Sparse(owners, tensor.indices[:, -1], tensor.values)

    with tf.control_dependencies(_checks(tensors, schema, first[: 1 + schema.ranks])):
        strings = {
            name: tf.reshape(tensors[name], [count]) for name in schema.list_strings if name in tensors
        }
        strings |= {name: tf.reshape(tensors[name], [docs]) for name in schema.doc_strings if name in tensors}
        columns = [tensors[name] for name in schema.dense] or [tf.zeros([0])]
        dense = tf.concat([tf.cast(one, tf.float64) for one in columns] if schema.precise else columns, -1)
        wide = Wide(
            lists=tf.range(docs) // tf.maximum(length, 1),
            tasks=tensors[schema.task_id] if schema.task_id else tf.zeros([count], tf.int64),
            dense=tf.cast(tf.reshape(dense, [docs, sum(schema.dense.values())]), tf.float64),
            sparse={name: sparse(tensors[name]) for name in schema.all_sparse},
        )
    return Inputs(strings, wide), tf.stack([count, length])


def _checks(tensors: Tensors, schema: Schema, docs: tf.Tensor) -> list[tf.Operation]:
    """Returns assertions that each column fits `docs`, the [B, L] or [B] of the first document column.

    Without them, the values of a column of another shape would go to the wrong list.
    """
    checks = []
    # The columns by their type, their rank, and the number of axes that must fit.
    alike: dict[tuple[tf.DType, int, int], list[str]] = defaultdict(list)
    for name, tensor in tensors.items():
        if name in schema.all_sparse:
            limits = tf.concat([tf.cast(docs, tf.int64), [schema.all_sparse[name]]], 0)
            checks.append(
                _check([name], tf.reduce_all((tensor.indices >= 0) & (tensor.indices < limits))[None])
            )
        else:
            is_per_list = name.startswith(_PER_LIST_PREFIXES) and name not in schema.inputs
            axes = 1 if is_per_list else min(tensor.shape.rank, docs.shape[0])
            alike[tensor.dtype, tensor.shape.rank, axes].append(name)
    for (_, _, axes), names in alike.items():  # A few ops check thousands of columns.
        shapes = tf.stack(tf.shape_n([tensors[name] for name in names]))
        widths = tf.constant([schema.dense.get(name, 0) for name in names])
        fits = tf.reduce_all(shapes[:, :axes] == docs[:axes], 1) & ((widths == 0) | (shapes[:, -1] == widths))
        checks.append(_check(names, fits))
    return checks


def _check(names: list[str], fits: tf.Tensor) -> tf.Operation:
    """Returns an assertion that all of `fits` [columns] hold, which names the first column that fails."""
    culprit = tf.gather(names, tf.argmin(tf.cast(fits, tf.int32)))
    message = tf.strings.join(["The shape or the indices of ", culprit, " do not fit the batch."])
    return tf.raw_ops.Assert(condition=tf.reduce_all(fits), data=[message])
