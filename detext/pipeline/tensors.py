"""Carries lists between NumPy and TensorFlow. In the shapes, B lists have N documents."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from detext.args.groups import MULTILABEL
from detext.data import packed
from detext.data.lists import SPARSE_ENTRY, Lists
from detext.data.table import Table
from detext.features import fields as arrays
from detext.features.fields import PAIR, PAIR_SIDES
from detext.pipeline.batch import Batch, Features, Fields, Inputs, Packed, Sparse, Targets, Wide
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import Schema
from detext.spec.signals import signal_count

_INDICES, _NUMBERS = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.float32)
_WHOLE = tf.TensorSpec([None], tf.int64)
_SEQUENCES = Packed(_INDICES, _INDICES, _INDICES)


def fields_spec(spec: ModelSpec, columns: Sequence[str]) -> Fields:
    """Returns the tensor specs of the tokens and ids that the network reads of these columns."""
    schema, known = spec.schema, spec.vocabularies
    texts = [name for name in columns if known.tokens and name in schema.text]
    ids = [name for name in columns if known.ids and name in schema.ids]
    tokens, places = ([PAIR, PAIR_SIDES], [PAIR]) if spec.network.bert_mode == "cross" else (texts, texts)
    return Fields(
        dict.fromkeys(tokens, _SEQUENCES), dict.fromkeys(places, _INDICES), dict.fromkeys(ids, _SEQUENCES)
    )


def batch_spec(spec: ModelSpec) -> Batch:
    """Returns the tensor specs of a model's batches, of any size."""
    schema = spec.schema

    def matrix(width: int) -> tf.TensorSpec:
        return tf.TensorSpec([None, width], tf.float32)

    sparse = dict.fromkeys(schema.all_sparse, Sparse(_INDICES, _WHOLE, _NUMBERS))
    wide = Wide(_INDICES, _WHOLE, matrix(sum(schema.dense.values())), sparse)
    fields = fields_spec(spec, schema.list_strings + schema.doc_strings)
    labels = matrix(schema.num_classes) if schema.task == MULTILABEL else _NUMBERS
    targets = Targets(labels, _NUMBERS, dict.fromkeys(schema.auxiliary_roles, _NUMBERS))
    return Batch(Features(fields, matrix(signal_count(spec)), wide), targets)


def fields_of(fields: arrays.Fields) -> Fields:
    tokens, ids = (
        {name: _sequences(one) for name, one in part.items()} for part in (fields.tokens, fields.ids)
    )
    return Fields(tokens, {name: _indices(one) for name, one in fields.places.items()}, ids)


def wide_of(lists: Lists, dense: np.ndarray, schema: Schema) -> Wide:
    """`dense` [N, features] is scaled."""
    sparse = {}
    for name in schema.all_sparse:
        docs, features, values = lists.entries(name)
        sparse[name] = Sparse(_indices(docs), tf.constant(features), tf.constant(values))
    return Wide(_indices(lists.owners), tf.constant(lists.tasks(schema)), tf.constant(dense), sparse)


def targets_of(lists: Lists, schema: Schema) -> Targets:
    auxiliary = {role: _numbers(values) for role, values in lists.auxiliary(schema).items()}
    return Targets(_numbers(lists.of_pairs[schema.label]), _numbers(lists.weights(schema)), auxiliary)


def as_lists(parsed: tuple[Inputs, Targets], schema: Schema) -> Lists:
    """Returns a parsed batch as lists."""
    inputs, targets = parsed
    owners, count = inputs.wide.lists.numpy(), len(targets.weights)

    def table(columns: list[str], rows: int) -> tuple[Table, np.ndarray]:
        return Table.of_distinct({name: inputs.strings[name].numpy().tolist() for name in columns}, rows)

    queries, query_rows = table(schema.list_strings, count)
    documents, document_rows = table(schema.doc_strings, len(owners))
    dense = np.split(inputs.wide.dense.numpy(), np.cumsum([*schema.dense.values()], dtype=int), 1)
    of_pairs = {schema.label: targets.labels.numpy(), **dict(zip(schema.dense, dense, strict=False))}
    of_pairs |= {name: targets.auxiliary[role].numpy() for role, name in schema.auxiliary_roles.items()}
    settings = {schema.weight: targets.weights, schema.task_id: inputs.wide.tasks}
    return Lists(
        queries,
        documents,
        query_rows,
        packed.Packed(document_rows, owners.searchsorted(np.arange(count + 1))),
        of_pairs,
        {name: values.numpy() for name, values in settings.items() if name},
        {name: _by_document(entries, len(owners)) for name, entries in inputs.wide.sparse.items()},
    )


def _by_document(sparse: Sparse, documents: int) -> packed.Packed:
    docs, entries = sparse.docs.numpy(), np.empty(len(sparse.docs), SPARSE_ENTRY)
    entries["feature"], entries["value"], order = sparse.features, sparse.values, docs.argsort(kind="stable")
    return packed.Packed(entries[order], docs[order].searchsorted(np.arange(documents + 1)))


def _sequences(sequences: packed.Packed) -> Packed:
    return Packed(_indices(sequences.values), _indices(sequences.rows), _indices(sequences.splits))


def _indices(values: np.ndarray) -> tf.Tensor:
    return tf.constant(values.astype(np.int32, copy=False))


def _numbers(values: np.ndarray) -> tf.Tensor:
    return tf.constant(values.astype(np.float32, copy=False))
