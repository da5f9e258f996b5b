"""Finds out cheaply what is worth fitting: which features the trees need, and whether a network can add."""

import dataclasses
from typing import NamedTuple

import numpy as np

from detext.args import DetextArg
from detext.args.metric_names import DEFAULT_METRICS
from detext.console import log
from detext.features.blend import BlendScorer
from detext.features.featurizer import Featurizer
from detext.spec.model_spec import ModelSpec
from detext.train.blending.boosting import MANY_LISTS, rough_trees
from detext.train.blending.embeddings import Inputs, added_scores
from detext.train.blending.linear import fit_linear
from detext.train.blending.sample import Drawn, TreeData, capacity

_PILOT_DOCUMENTS = 50_000
_FEWEST_FEATURES, _KEPT_GAIN = 48, 0.98
_WIDEST_NUMBERS = 16  # A wider dense column may be an embedding, of which trees make little.
_SHARES = (0.1, 0.3, 1.0)  # Of the embeddings' scores, which help only in part once they overfit.
_FEWEST_DEV_LISTS = 300
_NEGLIGIBLE_GAIN = 0.006  # Over the rough trees, which are themselves about this far behind the real ones.


class Pilot(NamedTuple):
    """The lists that the trees are fitted and judged on, with only the features that they need."""

    train: Drawn
    dev: Drawn  # Without dev data, it is `train`, and is only scored.
    columns: np.ndarray  # The samples' features, by their index among all.
    metric: str
    seed: int

    @property
    def is_held_out(self) -> bool:
        return self.dev is not self.train


def run_pilot(train: TreeData, dev: TreeData | None, args: DetextArg) -> Pilot | None:
    """Returns None if the training or the dev data has no list with two different labels."""
    if not all(len(data.ordered_lists) for data in (train, dev or train)):
        log.info(
            "Trees need lists with two different labels, in training and in dev. The network stands alone."
        )
        return None
    seed = args.random_seed
    columns = _useful_columns(train, seed)
    drawn = train.draw(columns, seed)
    features = f"{len(columns):,} of {train.width:,}" if len(columns) < train.width else f"{train.width:,}"
    log.info(f"Boosting trees on {len(drawn.pairs):,} lists with {features} features.")
    # AUC compares the documents of all lists, and choices here are made list by list.
    metric = DEFAULT_METRICS[args.task_type][0] if args.pmetric == "auc" else args.pmetric
    return Pilot(drawn, dev.draw(columns, seed) if dev else drawn, columns, metric, seed)


def _useful_columns(train: TreeData, seed: int) -> np.ndarray:
    """Returns the features that give rough trees nearly all their gain; all of them, if the lists are few."""
    columns = np.arange(train.width)
    if len(train.ordered_lists) < MANY_LISTS or len(columns) <= _FEWEST_FEATURES:
        return columns
    gains = rough_trees(train.draw(columns, seed, _PILOT_DOCUMENTS).sample, seed).gains()
    best_first = np.argsort(-gains, kind="stable")
    count = 1 + gains[best_first].cumsum().searchsorted(_KEPT_GAIN * gains.sum())
    return np.sort(best_first[: max(count, _FEWEST_FEATURES)])


def needs_network(pilot: Pilot, spec: ModelSpec, featurizer: Featurizer, lists: int) -> bool:
    """Whether a network that learns from so many `lists` might add to the trees. In doubt, it might.

    It is not needed if embeddings, trained on what rough trees miss, gain nothing to speak of on dev.
    """
    train, dev, schema = pilot.train.sample, pilot.dev.sample, spec.schema
    has_own_inputs = schema.all_sparse or max(schema.dense.values(), default=0) > _WIDEST_NUMBERS
    is_small = len(train.sizes) < MANY_LISTS or len(dev.sizes) < _FEWEST_DEV_LISTS or not pilot.is_held_out
    # Embeddings may learn from all the lists what they cannot from a sample.
    gathered = pilot.train.data.lists
    is_sampled = len(gathered) < lists or gathered.size > capacity(len(pilot.columns))
    if has_own_inputs or is_small or is_sampled:
        return True
    scores, dev_scores = _rough_scores(pilot)
    before = dev.measure(dev_scores, pilot.metric)
    inputs, dev_inputs = (Inputs.of(drawn, spec, featurizer) for drawn in (pilot.train, pilot.dev))
    return not all(
        _is_negligible(dev.measure(dev_scores + share * added, pilot.metric) - before)
        for added in added_scores(inputs, train, scores, dev_inputs, pilot.seed)
        for share in _SHARES
    )


def _rough_scores(pilot: Pilot) -> list[np.ndarray]:
    """Returns the scores of rough trees on both samples, [N] each, on the scale of the softmax loss."""
    train = pilot.train.sample
    ensemble = rough_trees(train.thinned(_PILOT_DOCUMENTS), pilot.seed)
    trees = BlendScorer(ensemble.blend(len(ensemble)))
    scores = trees(train.features)
    scale = fit_linear(dataclasses.replace(train, features=scores[:, None]).thinned(_PILOT_DOCUMENTS))
    return [scores * scale, trees(pilot.dev.sample.features) * scale]


def _is_negligible(gains: np.ndarray) -> bool:
    """Whether the mean of the lists' gains is below the bound, and two standard errors below twice that."""
    if len(gains) < _FEWEST_DEV_LISTS:
        return False
    margin = max(2 * gains.std() / np.sqrt(len(gains)), _NEGLIGIBLE_GAIN)
    return bool(gains.mean() + margin < 2 * _NEGLIGIBLE_GAIN)
