"""One trainer's endless stream of batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import tensorflow as tf

from detext.objectives.losses import LossConfig, without_idle_lists
from detext.pipeline import tf_data
from detext.pipeline.batch import Batch
from detext.pipeline.feeds import Feed
from detext.pipeline.relevance import from_zero
from detext.pipeline.selection import BatchNegatives, shortened
from detext.spec.grades import floor_of
from detext.train.plan import Position


@dataclass(frozen=True, kw_only=True)
class BatchConfig:
    """The flags that decide which lists and documents a training batch has."""

    train_batch_size: int
    max_list_size: int
    in_batch_negatives: bool
    random_seed: int
    loss: LossConfig


def training_batches(
    config: BatchConfig, feed: Feed, start: Position, share: tf_data.Share
) -> Iterator[Batch]:
    """Returns this trainer's `share` of the batches from `start` on."""
    source, schema, seed = feed.source, feed.schema, config.random_seed
    records = tf_data.training_batches(source, seed, start.lists, config.train_batch_size, share)
    # Beside the other lists' documents, each of a list's own is relevant.
    floor = floor_of(source.counts.grades) if schema.ranks and not config.in_batch_negatives else 0.0
    negatives = BatchNegatives(source, schema) if config.in_batch_negatives else None

    def decode(number: tf.Tensor, batch: tf.Tensor) -> Batch:
        inputs, targets = feed.parse(without_idle_lists(batch, config.loss))
        targets = from_zero(targets, floor)
        if config.max_list_size and schema.ranks:
            seeds = tf.stack([number, seed + (share.rank << 32)])
            inputs, targets = shortened(inputs, targets, schema, config.max_list_size, seeds)
        if negatives:
            inputs, targets = negatives(inputs, targets)
        return Batch(feed.featurize(inputs), targets)

    numbered = records.enumerate(start.step * share.batches)
    return tf_data.iterate(tf_data.decoded(numbered, source, decode), source)
