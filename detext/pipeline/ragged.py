"""Operations on ragged tensors, in fewer ops than TensorFlow's general ones take."""

from collections.abc import Sequence

import tensorflow as tf


def first(ragged: tf.RaggedTensor, limit: int | tf.Tensor) -> tf.RaggedTensor:
    """Returns the first `limit` items of each row. `limit` is a scalar, or has a value for each row."""
    lengths = tf.minimum(ragged.row_lengths(), limit)
    starts = ragged.row_starts()
    return ranges_of(ragged.values, starts, lengths)


def last(ragged: tf.RaggedTensor, limit: int | tf.Tensor) -> tf.RaggedTensor:
    """Returns the last `limit` items of each row. `limit` is a scalar, or has a value for each row."""
    lengths = tf.minimum(ragged.row_lengths(), limit)
    return ranges_of(ragged.values, ragged.row_limits() - lengths, lengths)


def ranges_of(values: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor) -> tf.RaggedTensor:
    """Returns a ragged tensor whose row i is values[starts[i] : starts[i] + lengths[i]]."""
    places = tf.ragged.range(starts, starts + lengths, row_splits_dtype=tf.int32)
    return places.with_values(tf.gather(values, places.values))


def join_rows(parts: Sequence[tf.RaggedTensor]) -> tf.RaggedTensor:
    """Concatenates the parts row by row, like tf.concat(parts, axis=1) but in a fraction of its ops."""
    lengths = tf.stack([part.row_lengths() for part in parts])  # [parts, rows]
    starts = tf.reshape(tf.cumsum(tf.reshape(lengths, [-1]), exclusive=True), tf.shape(lengths))
    by_row = (tf.reshape(tf.transpose(matrix), [-1]) for matrix in (starts, lengths))
    pieces = ranges_of(tf.concat([part.values for part in parts], 0), *by_row)
    return tf.RaggedTensor.from_row_splits(pieces.values, pieces.row_splits[:: len(parts)], validate=False)


def repeated(token: int, times: int, rows: tf.Tensor) -> tf.RaggedTensor:
    """Returns a ragged tensor [rows, times] filled with `token`."""
    splits = tf.range(rows + 1) * times
    return tf.RaggedTensor.from_row_splits(tf.fill([rows * times], token), splits, validate=False)


def split_on_whitespace(texts: tf.Tensor) -> tf.RaggedTensor:
    found = tf.raw_ops.StringSplitV2(input=texts, sep="")
    rows = tf.cast(found.indices[:, 0], tf.int32)
    return tf.RaggedTensor.from_value_rowids(found.values, rows, tf.size(texts), validate=False)


def sort_order(numbers: tf.Tensor) -> tf.Tensor:
    """Returns the indices that sort a vector stably, in fewer ops than tf.argsort."""
    return tf.math.top_k(-numbers, tf.size(numbers)).indices


def sizes_of(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    """Returns the lengths of k vectors, [k], in two ops however many they are."""
    return tf.concat(tf.shape_n(list(tensors)), 0)


def owners(sizes: tf.Tensor) -> tf.Tensor:
    """Returns the part that each item belongs to, for parts of these `sizes` that are laid end to end.

    tf.repeat and value_rowids pad all parts to the longest, so that one long text would exhaust the memory.
    """
    return tf.cumsum(counts_of(tf.cumsum(sizes), tf.reduce_sum(sizes) + 1, sizes.dtype))[:-1]


def counts_of(numbers: tf.Tensor, limit: int | tf.Tensor, dtype: tf.DType = tf.int32) -> tf.Tensor:
    """Returns how often each number below `limit` occurs, [limit].

    A GPU has no kernel for it in int64, and its tf.math.bincount fails if determinism is switched on.
    """
    return tf.math.unsorted_segment_sum(tf.ones_like(numbers, dtype), numbers, limit)
