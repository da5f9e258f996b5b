"""Changes the documents in a training batch's lists: samples long lists, or adds in-batch negatives.

In the shapes, a batch has B lists and N documents.
"""

import numpy as np
import tensorflow as tf

from detext.ingest.shards.source import Source
from detext.pipeline import tf_data
from detext.pipeline.batch import Inputs, Sparse, Targets
from detext.pipeline.parsing import parse
from detext.spec.schema import PADDING, Schema

Parsed = tuple[Inputs, Targets]


def select(inputs: Inputs, targets: Targets, schema: Schema, docs: tf.Tensor) -> Parsed:
    """Returns the batch with only the documents at `docs`, which may repeat if no feature is sparse."""
    wide = inputs.wide
    places = tf.math.unsorted_segment_max(tf.range(tf.size(docs)), docs, tf.size(wide.lists))

    def kept(entries: Sparse) -> Sparse:
        owners = tf.gather(places, entries.docs)
        return Sparse(*(tf.boolean_mask(part, owners >= 0) for part in (owners, *entries[1:])))

    strings = inputs.strings | {name: tf.gather(inputs.strings[name], docs) for name in schema.doc_strings}
    sparse = {name: kept(entries) for name, entries in wide.sparse.items()}
    wide = wide._replace(lists=tf.gather(wide.lists, docs), dense=tf.gather(wide.dense, docs), sparse=sparse)
    signals = {role: tf.gather(values, docs) for role, values in targets.auxiliary.items()}
    return Inputs(strings, wide), Targets(tf.gather(targets.labels, docs), targets.weights, signals)


def shortened(inputs: Inputs, targets: Targets, schema: Schema, size: int, seed: tf.Tensor) -> Parsed:
    """Returns the batch with at most `size` documents in each list.

    A list keeps one document with its lowest label, then its positives, then the others. Within each of
    these tiers the choice is random.
    """
    lists, labels, count = inputs.wide.lists, targets.labels, tf.size(targets.weights)
    draws = tf.random.stateless_uniform(tf.shape(lists), seed, dtype=tf.float64)

    def is_lowest(values: tf.Tensor) -> tf.Tensor:
        return values == tf.gather(tf.math.unsorted_segment_min(values, lists, count), lists)

    is_worst = is_lowest(tf.where(labels == PADDING, np.inf, labels))
    is_negative = is_lowest(tf.where(is_worst, draws, 2))  # Without it, positives alone could fill the list.
    tiers = tf.where(is_negative, 0, tf.where(labels > 0, 1, tf.where(labels == PADDING, 3, 2)))
    order = tf.argsort(tf.cast(4 * lists + tiers, tf.float64) + draws)
    ranks = tf.range(tf.size(lists)) - tf.searchsorted(lists, lists)
    return select(inputs, targets, schema, tf.sort(tf.boolean_mask(order, ranks < size)))


class BatchNegatives:
    """In-batch negatives: adds the documents of the batch's other lists to each list, with label 0.

    A document is not added if the training data has it as a positive for that list's query, or if it is
    that query's own text.
    """

    def __init__(self, source: Source, schema: Schema) -> None:
        self._schema = schema

        def positives(records: tf.Tensor) -> tf.Tensor:
            inputs, targets = parse(records, schema)
            queries, docs = self._hashes(inputs)
            return tf.boolean_mask(_paired(tf.gather(queries, inputs.wide.lists), docs), targets.labels > 0)

        chunks = tf_data.decoded(tf_data.in_order(source).batch(1024), source, positives)
        self._wanted = tf.constant(np.unique(np.concatenate(list(tf_data.iterate(chunks, source)))))

    def __call__(self, inputs: Inputs, targets: Targets) -> Parsed:
        lists, (queries, docs) = inputs.wide.lists, self._hashes(inputs)
        pairs = _paired(queries[:, None], docs)  # [B, N]
        nearest = tf.minimum(
            tf.searchsorted(self._wanted, tf.reshape(pairs, [-1])), tf.size(self._wanted) - 1
        )
        is_wanted = tf.reshape(tf.gather(self._wanted, nearest), tf.shape(pairs)) == pairs
        is_wanted |= queries[:, None] == docs
        is_own = tf.range(tf.size(queries))[:, None] == lists
        chosen = tf.cast(tf.where(is_own | (~is_wanted & (targets.labels != PADDING))), tf.int32)
        inputs, targets = select(inputs, targets, self._schema, chosen[:, 1])
        labels = tf.where(inputs.wide.lists == chosen[:, 0], targets.labels, 0.0)
        return inputs._replace(wide=inputs.wide._replace(lists=chosen[:, 0])), targets._replace(labels=labels)

    def _hashes(self, inputs: Inputs) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns hashes of each list's query [B] and of each document [N], ignoring case and whitespace."""
        schema = self._schema

        def hashed(columns: list[str]) -> tf.Tensor:
            joined = tf.strings.join([inputs.strings[name] for name in columns], "|")
            bare = tf.strings.regex_replace(tf.strings.lower(joined, "utf-8"), r"\s|^\|+|\|+$", "")
            return tf.strings.to_hash_bucket_strong(bare, 1 << 62, [1, 0])

        return hashed([schema.query] if schema.query else schema.list_strings), hashed(schema.doc_strings)


def _paired(queries: tf.Tensor, docs: tf.Tensor) -> tf.Tensor:
    """Combines hashes, such that a pair differs from the one with query and document swapped."""
    return tf.bitwise.bitwise_xor(queries * 2, docs)
