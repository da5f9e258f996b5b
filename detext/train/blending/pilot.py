"""Finds out cheaply what is worth fitting: which features the trees need, and whether a network can add."""

from typing import NamedTuple

import numpy as np

from detext.args import DetextArg
from detext.args.metric_names import DEFAULT_METRICS
from detext.console import log
from detext.data.packed import Packed
from detext.train.blending.sample import Sample, TreeData


class Pilot(NamedTuple):
    """The samples that the trees are fitted and judged on, with only the features that they need."""

    train: Sample
    dev: Sample  # Without dev data, some of the training lists, which are only scored.
    is_held_out: bool  # Whether there is dev data.
    dev_data: TreeData  # What `dev` was drawn from.
    dev_pairs: Packed
    columns: np.ndarray  # The samples' features, by their index among all.
    metric: str
    seed: int
    needs_network: bool


def run_pilot(train: TreeData, dev: TreeData | None, args: DetextArg) -> Pilot | None:
    """Returns None if the training or the dev data has no list with two different labels."""
    seed, held, columns = args.random_seed, dev or train, np.arange(train.width)
    pairs, dev_pairs = train.draw(len(columns), seed), held.draw(len(columns), seed)
    if not (len(pairs) and len(dev_pairs)):
        log.info(
            "Trees need lists with two different labels, in training and in dev. The network stands alone."
        )
        return None
    # AUC compares the documents of all lists, and choices here are made list by list.
    metric = DEFAULT_METRICS[args.task_type][0] if args.pmetric == "auc" else args.pmetric
    log.info(f"Boosting trees on {len(pairs):,} lists with {len(columns):,} features.")
    samples = train.sample(pairs, columns), held.sample(dev_pairs, columns)
    return Pilot(*samples, bool(dev), held, dev_pairs, columns, metric, seed, True)
