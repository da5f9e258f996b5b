"""Reads a bounded sample of a data set into memory, with the features that trees read."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from detext.args.flag import narrow
from detext.args.metric_names import DEFAULT_METRICS
from detext.console import log
from detext.model.scorer import Scorer
from detext.objectives.losses import LossConfig, list_weights
from detext.objectives.metrics import finite
from detext.pipeline import tf_data
from detext.pipeline.feeds import Feed
from detext.spec.blend import Blend
from detext.spec.grades import floor_of
from detext.spec.schema import PADDING
from detext.spec.weights import Weights
from detext.train.blending.blend import _mixed, fit_trees
from detext.train.blending.pilot import Pilot
from detext.train.blending.sample import Sample

_MOST_DOCUMENTS, _MOST_VALUES = 1_000_000, 80_000_000
_LONGEST_LIST = 5000  # LightGBM takes up to 10,000 documents in a list.


def blended(weights: Weights, scorer: Scorer, train: Feed, dev: Feed | None, share: float) -> Weights:
    """Returns the network's `weights` with those of a blend. Without `dev`, the network has this `share`."""
    assert scorer.blender
    args, width = scorer.spec.args, scorer.blender.width
    scorer.load(weights)
    loss = narrow(args, LossConfig)
    lists = sample(train, scorer, loss, is_dev=False)
    held = sample(dev or train, scorer, loss, is_dev=True)
    if not (lists and held):
        log.info(
            "Trees need lists with two different labels, in training and in dev. The network stands alone."
        )
        return weights | Blend.of_network(width).named()
    metric = DEFAULT_METRICS[args.task_type][0] if args.pmetric == "auc" else args.pmetric
    log.info(f"Boosting trees on {len(lists[0].sizes):,} lists with {width:,} features.")
    data: Any = SimpleNamespace(width=width)
    pilot = Pilot(lists[0], held[0], bool(dev), data, data, np.arange(width), metric, args.random_seed, True)
    return weights | _mixed(pilot, fit_trees(pilot), held[1], share).named()


def sample(feed: Feed, scorer: Scorer, loss: LossConfig, is_dev: bool) -> tuple[Sample, np.ndarray] | None:
    """Returns the lists that have an order to learn and, for dev, the network's scores; None if none has."""
    assert scorer.blender
    source, args, blender = feed.source, scorer.spec.args, scorer.blender
    documents = min(_MOST_DOCUMENTS, _MOST_VALUES // blender.width)
    count = max(1, documents * source.counts.records // source.counts.documents)
    is_whole = source.is_exact and source.count <= count
    records = (
        tf_data.in_order(source) if is_whole else tf_data.shuffled(source, args.random_seed, 0).take(count)
    )

    def decode(batch: tf.Tensor) -> tuple[tf.Tensor, ...]:
        features, targets = feed.decode(batch)
        # As in the metrics, a dev list has no weight.
        weights = tf.ones_like(targets.weights) if is_dev else list_weights(loss, targets, features.wide)
        return blender.features(features.lexical, features.wide), weights, features, targets

    parts, rng = [], np.random.default_rng(args.random_seed)
    batches = tf_data.decoded(records.batch(args.test_batch_size), source, decode)
    for matrix, weights, features, targets in tf_data.iterate(batches, source):
        labels, owners = targets.labels.numpy(), features.wide.lists.numpy()
        docs = _ordered_documents(labels, owners, weights.numpy(), rng)
        kept, sizes = np.unique(owners[docs], return_counts=True)
        scores = finite(scorer.forward(features))[:, 0] if is_dev else labels
        of_docs = (matrix.numpy(), labels, scores, *map(np.asarray, targets.auxiliary.values()))
        parts.append((sizes, weights.numpy()[kept], *(values[docs] for values in of_docs)))
    sizes, weights, matrix, labels, scores, *signals = map(np.concatenate, zip(*parts, strict=True))
    by_role = dict(zip(targets.auxiliary, signals, strict=True))
    floor = floor_of(source.counts.grades, scorer.spec.grades)
    lists = Sample(matrix, labels, by_role, sizes, weights, scorer.examination(), floor)
    return (lists, scores) if len(sizes) else None


def _ordered_documents(
    labels: np.ndarray, owners: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Returns the documents of the lists whose labels differ, shuffled within each list.

    LightGBM leaves equal scores in their order, which in a file often follows the labels.
    """
    docs = rng.permutation(np.flatnonzero((labels != PADDING) & (weights[owners] > 0)))
    docs = docs[np.argsort(owners[docs], kind="stable")]
    lists = (_shortened(one, labels) for one in np.split(docs, np.flatnonzero(np.diff(owners[docs])) + 1))
    return np.concatenate([docs[:0], *(one for one in lists if len(one) and np.ptp(labels[one]) > 0)])


def _shortened(docs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns a very long list's highest and lowest labelled documents, in the order given."""
    if len(docs) <= _LONGEST_LIST:
        return docs
    ranked = np.argsort(labels[docs], kind="stable")
    return docs[np.sort(np.concatenate([ranked[: _LONGEST_LIST // 2], ranked[-_LONGEST_LIST // 2 :]]))]
