"""Gives each fold its train, dev and test data."""

import dataclasses

import numpy as np

from detext.console import quietly
from detext.pipeline.source import Source
from detext.train.preparation.datasets import Datasets
from detext.train.preparation.job import Job, Setup
from detext.train.preparation.warm_start import learned_by
from detext.train.splits.folds import Folds, deal
from detext.train.splits.holdout import hold_out
from detext.train.splits.parts import held_part


def folds_of(job: Job) -> Folds:
    args, schema = job.args, job.setup.statistics.schema
    # Only the folds of an earlier format have no record of what the run learns.
    learned = job.scorer.spec.learned and learned_by(job.earlier)
    return deal(job.data.training.keys, schema, args.num_folds, args.random_seed, learned)


@quietly()
def fold_setup(setup: Setup, folds: Folds, fold: int, scratch: str) -> Setup:
    """Returns the setup whose test data is the fold. Its other data is earlier, or lacks those queries.

    Its vocabularies and statistics come from its own training data too, since the history holds labels.
    """
    args, schema = setup.args, setup.statistics.schema
    test = held_part(folds.keys.source, folds.of_records == fold, args, scratch)
    keys = folds.keys.part(folds.training(fold))
    train, dev = keys.source, None if folds.go_forward else _dev_without(setup, folds, fold, scratch)
    if dev is None:
        train, dev, *_ = hold_out(keys, schema, args, folds.learned, scratch)
    return dataclasses.replace(
        setup, data=Datasets(train, dev, test), statistics=setup.statistics.of_part(train)
    )


def _dev_without(setup: Setup, folds: Folds, fold: int, scratch: str) -> Source | None:
    """Returns the lists of --dev_file that have no query of the fold; None if there are none."""
    dev = setup.data.dev
    if dev is None:
        return None
    others = ~np.isin(dev.keys.queries, folds.keys.queries[folds.of_records == fold])
    if others.all():
        return dev
    return held_part(dev, others, setup.args, scratch) if others.any() else None
