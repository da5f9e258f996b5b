"""The dev set and the folds of a run or a search that is stored in format 5 or before.

They are part of that format: such a run has trained on the lists that today's rules would hold out.
Its data is always opened as a stream, since some of these hashes are of whole serialized records.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from detext.pipeline.source import Source
from detext.pipeline.stream import Stream, decoded, in_order, iterate, shuffled
from detext.spec.schema import UNREAD_QUERY, Schema


def held(source: Source, schema: Schema, seed: int) -> np.ndarray:
    """Returns whether each record is held out, bool [n]."""
    assert isinstance(source, Stream)
    for column in (schema.query or UNREAD_QUERY, ""):
        sample = shuffled(source, seed, 0).take(100_000)
        if len(distinct := np.unique(_hashes(sample, source, column, [seed, 1]))) >= 10:
            break
    cut = distinct[max(1, round(len(distinct) * min(0.1, 10_000 / source.count)))]
    return _hashes(in_order(source), source, column, [seed, 1]) < cut


def folds(source: Source, schema: Schema, count: int, seed: int) -> np.ndarray:
    """Returns each record's fold, [n]."""
    assert isinstance(source, Stream)

    def spelled(texts: tf.Tensor) -> tf.Tensor:
        return tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), r"\s", "")

    query = schema.query or UNREAD_QUERY
    for column in (query, *([] if schema.ranks else schema.doc_text[:1]), ""):
        hashes = _hashes(in_order(source), source, column, [seed, 2], spelled)
        distinct, places = np.unique(hashes, return_inverse=True)
        if len(distinct) >= (2 if column == query else max(count, 4)):
            break
    return places % count


def _hashes(
    records: tf.data.Dataset,
    source: Stream,
    column: str,
    key: list[int],
    spelled: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
) -> np.ndarray:
    """Returns a hash of each record's `column`, or of the whole record if `column` is empty."""

    def hashed(chunk: tf.Tensor) -> tf.Tensor:
        if column:
            features = {column: tf.io.FixedLenFeature([], tf.string, "")}
            chunk = spelled(tf.io.parse_example(chunk, features)[column])
        return tf.strings.to_hash_bucket_strong(chunk, 1 << 62, key=key)

    return np.concatenate(list(iterate(decoded(records.batch(1024), source, hashed), source)))
