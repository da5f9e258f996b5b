"""One trainer's endless stream of batches."""

import itertools
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from detext.data.lists import Lists
from detext.model.scorer import Scorer
from detext.objectives.losses import LossConfig
from detext.pipeline.batch import Batch
from detext.pipeline.feeds import prefetched
from detext.pipeline.selection import BatchNegatives, from_zero, shortened, with_positives
from detext.pipeline.source import Share, Source
from detext.pipeline.tensors import targets_of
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
    config: BatchConfig, source: Source, scorer: Scorer, start: Position, share: Share
) -> Generator[Batch, None, None]:
    """Returns this trainer's `share` of the batches from `start` on."""
    schema, seed = scorer.schema, config.random_seed
    # Beside the other lists' documents, each of a list's own is relevant.
    floor = floor_of(source.counts.grades) if schema.ranks and not config.in_batch_negatives else 0.0
    negatives = BatchNegatives(source, schema) if config.in_batch_negatives else None

    def batch_of(number: int, lists: Lists) -> Batch:
        if config.loss.compares_documents and not config.loss.has_teacher:
            lists = with_positives(lists, schema)  # The others have no gradient.
        lists = from_zero(lists, floor, schema)
        if config.max_list_size and schema.ranks:
            rng = np.random.default_rng([seed, share.rank, number])
            lists = shortened(lists, schema, config.max_list_size, rng)
        lists = negatives(lists) if negatives else lists
        return Batch(scorer.features(lists), targets_of(lists, schema))

    batches = source.training_batches(config.train_batch_size, seed, start.lists, share)
    return prefetched(map(batch_of, itertools.count(start.step * share.batches), batches))
