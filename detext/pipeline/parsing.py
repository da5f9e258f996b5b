"""Parses serialized records into a packed batch of B lists and N documents, in the graph."""

import itertools

import numpy as np
import tensorflow as tf

from detext.args.groups import BINARY, MULTILABEL
from detext.pipeline.batch import Inputs, Sparse, Targets, Wide
from detext.pipeline.ragged import owners
from detext.spec.schema import FLOAT64, PADDING, Schema

Columns = dict[str, tf.RaggedTensor]


def parse(serialized: tf.Tensor, schema: Schema) -> tuple[Inputs, Targets]:
    """Parses labelled records [B], which must have passed the checks of `RecordReader` or `verified`."""
    columns, sizes = _columns(serialized, schema, labelled=True)
    labels = columns[schema.label].values
    return _inputs(columns, sizes, schema), Targets(
        labels=tf.reshape(labels, [-1, schema.num_classes]) if schema.task == MULTILABEL else labels,
        weights=columns[schema.weight].values if schema.weight else tf.ones_like(sizes, tf.float32),
        auxiliary={role: columns[name].values for role, name in schema.auxiliary_roles.items()},
    )


def parse_request(serialized: tf.Tensor, schema: Schema) -> Inputs:
    """Parses a serving request's records [B], which need no labels. An invalid one fails an assertion."""
    columns, sizes = _columns(serialized, schema, labelled=False)
    message = ["A column of an Example is missing, or does not have a value for each document."]
    guard = tf.raw_ops.Assert(condition=_all(_input_rules(columns, sizes, schema)), data=message)
    with tf.control_dependencies([guard]):
        return _inputs(columns, tf.identity(sizes), schema)


def verified(serialized: tf.Tensor, schema: Schema) -> tf.Tensor:
    """Returns the records unchanged, or fails on an invalid one. It is for data not checked up front."""
    parsed = *_columns(serialized, schema, labelled=True), schema
    guard = tf.debugging.Assert(
        _all(_input_rules(*parsed) + _target_rules(*parsed)), ["A record is invalid."]
    )
    with tf.control_dependencies([guard]):
        return tf.identity(serialized)


def _columns(serialized: tf.Tensor, schema: Schema, labelled: bool) -> tuple[Columns, tf.Tensor]:
    """Returns the parsed columns, and the number of documents in each record, [B]."""
    # Sparse features alone do not show how many documents there are.
    counted, width = next(
        iter((dict.fromkeys(schema.doc_strings, 1) | schema.dense).items()), (schema.label, 1)
    )
    types = dict.fromkeys(
        [schema.label, schema.weight, *schema.auxiliary] if labelled else [counted], tf.float32
    )
    types |= dict.fromkeys(schema.list_strings + schema.doc_strings, tf.string)
    types |= dict.fromkeys(schema.dense, tf.float32) | {schema.task_id: tf.int64}
    types |= {name + FLOAT64: tf.string for name in schema.precise}
    for name in schema.all_sparse:
        *indices, values = schema.sparse_keys(name)
        types |= dict.fromkeys(indices, tf.int64) | {values: tf.float32}
    features = {name: tf.io.RaggedFeature(dtype) for name, dtype in types.items() if name}
    columns = tf.io.parse_example(serialized, features)
    return columns, columns[counted].row_lengths() // width if schema.ranks else tf.ones_like(
        serialized, tf.int32
    )


def _inputs(columns: Columns, sizes: tf.Tensor, schema: Schema) -> Inputs:
    lists = owners(sizes)
    wide = Wide(
        lists=lists,
        tasks=columns[schema.task_id].values if schema.task_id else tf.zeros_like(sizes, tf.int64),
        dense=_dense(columns, tf.size(lists), schema),
        sparse={name: _sparse(columns, name, sizes, schema) for name in schema.all_sparse},
    )
    return Inputs({name: columns[name].values for name in schema.list_strings + schema.doc_strings}, wide)


def _dense(columns: Columns, docs: tf.Tensor, schema: Schema) -> tf.Tensor:
    """Returns the dense columns side by side, float64 [N, features], in a few ops however many they are."""
    if not schema.dense:
        return tf.zeros([docs, 0], tf.float64)
    names = sorted(schema.dense, key=set(schema.precise).__contains__, reverse=True)
    values = tf.cast(tf.concat([columns[name].values for name in names], 0), tf.float64)
    if schema.precise:
        values = _in_full(values, columns, names[: len(schema.precise)])
    firsts = dict(
        zip(names, itertools.accumulate((schema.dense[name] for name in names), initial=0), strict=False)
    )
    # For each feature: the number of features in the columns before its own, its column's width, its place.
    before, width, place = np.array(
        [(firsts[name], width, place) for name, width in schema.dense.items() for place in range(width)],
        np.int32,
    ).T
    return tf.gather(values, docs * before + tf.range(docs)[:, None] * width + place)


def _in_full(values: tf.Tensor, columns: Columns, names: list[str]) -> tf.Tensor:
    """Puts the float64 copies that records have of these columns in place of the first of the `values`."""

    def lengths(keys: list[str]) -> tf.Tensor:
        return tf.reshape(_row_lengths(columns, keys), [-1])

    copies = [name + FLOAT64 for name in names]
    has_copy = tf.gather(lengths(copies) > 0, owners(lengths(names)))
    content = tf.strings.reduce_join(tf.concat([columns[name].values for name in copies], 0))
    return tf.tensor_scatter_nd_update(values, tf.where(has_copy), tf.io.decode_raw(content, tf.float64))


def _row_lengths(columns: Columns, names: list[str]) -> tf.Tensor:
    """Returns the number of values that each record has in each of these columns, [columns, B]."""
    splits = tf.stack([columns[name].row_splits for name in names])
    return splits[:, 1:] - splits[:, :-1]


def _sparse(columns: Columns, name: str, sizes: tf.Tensor, schema: Schema) -> Sparse:
    *within_list, features, values = (columns[key] for key in schema.sparse_keys(name))
    docs = tf.gather(tf.cumsum(sizes, exclusive=True), owners(values.row_lengths()))
    if within_list:
        docs += tf.cast(within_list[0].values, tf.int32)
    return Sparse(docs, features.values, values.values)


def _all(conditions: list[tf.Tensor]) -> tf.Tensor:
    return tf.reduce_all([tf.reduce_all(condition) for condition in conditions])


def _input_rules(columns: Columns, sizes: tf.Tensor, schema: Schema) -> list[tf.Tensor]:
    """Returns the conditions that valid inputs meet: the rules of `RecordReader`, without its messages."""
    once = [name for name in (*schema.list_strings, schema.task_id) if name]
    holds = [_row_lengths(columns, once) == 1] if once else []
    if widths := dict.fromkeys(schema.doc_strings, 1) | schema.dense:
        holds.append(
            _row_lengths(columns, list(widths)) == np.array([[*widths.values()]], np.int32).T * sizes
        )
    if floats := [column.values for column in columns.values() if column.dtype == tf.float32]:
        holds.append(~tf.math.is_inf(tf.concat(floats, 0)))
    if schema.task_id:
        holds.append(tf.reduce_any(columns[schema.task_id].values[:, None] == schema.task_ids, 1))
    for name in schema.all_sparse:
        holds += _sparse_rules(columns, name, sizes, schema)
    return holds


def _target_rules(columns: Columns, sizes: tf.Tensor, schema: Schema) -> list[tf.Tensor]:
    """Returns the conditions that valid labels, weights and signals meet."""
    labels = columns[schema.label]
    holds = [sizes > 0, _are_labels(labels.values, schema)]
    holds.append(labels.row_lengths() == (schema.num_classes if schema.task == MULTILABEL else sizes))
    holds += [columns[name].row_lengths() == sizes for name in schema.auxiliary]
    if schema.weight:
        holds += [columns[schema.weight].row_lengths() == 1, columns[schema.weight].values >= 0]
    return holds


def _sparse_rules(columns: Columns, name: str, sizes: tf.Tensor, schema: Schema) -> list[tf.Tensor]:
    """Returns the conditions that a valid sparse column meets: equal lengths, and indices in range."""
    *within_list, features, values = (columns[key] for key in schema.sparse_keys(name))
    holds = [indices.row_lengths() == values.row_lengths() for indices in (*within_list, features)]
    holds.append((features.values >= 0) & (features.values < schema.all_sparse[name]))
    for docs in within_list:
        limits = tf.gather(tf.cast(sizes, tf.int64), docs.value_rowids())
        holds.append((docs.values >= 0) & (docs.values < limits))
    return holds


def _are_labels(labels: tf.Tensor, schema: Schema) -> tf.Tensor:
    """Returns whether each value is a valid label for the task."""
    if schema.ranks:
        return (labels >= 0) | (labels == PADDING)
    classes = 2 if schema.task in (BINARY, MULTILABEL) else schema.num_classes
    return (labels >= 0) & (labels < classes) & (labels == tf.floor(labels))
