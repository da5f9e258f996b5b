"""Completes the best network with a linear model and trees, in the shares that dev bears out."""

import numpy as np

from detext.args.flag import narrow
from detext.args.metric_names import DEFAULT_METRICS
from detext.console import log
from detext.model.scorer import Scorer
from detext.objectives.losses import LossConfig
from detext.pipeline.feeds import Feed
from detext.spec.blend import Blend
from detext.spec.weights import Weights
from detext.train.blending.boosting import boost
from detext.train.blending.lists import Lists
from detext.train.blending.sampling import sample

USUAL_SHARE = 0.5
# The network's possible shares of the score, from the one to keep in doubt to those that dev must prove.
_SHARES = (USUAL_SHARE, 0.25, 0.75, 0.0, 1.0)
# LightGBM may split between equal sums that were rounded differently, and rounding varies with the batch and
# the runtime. Raised by this share, a threshold lies clear of them all.
_CLEARANCE = 2**-17


def blended(weights: Weights, scorer: Scorer, train: Feed, dev: Feed | None, share: float) -> Weights:
    """Returns the network's `weights` with those of a blend. Without `dev`, the network has this `share`."""
    assert scorer.blender
    args, alone = scorer.spec.args, Blend.of_network(scorer.blender.width)
    scorer.load(weights)
    loss = narrow(args, LossConfig)
    lists = sample(train, scorer, loss, is_dev=False)
    held = sample(dev or train, scorer, loss, is_dev=True)
    if not (lists and held):
        log.info(
            "Trees need lists with two different labels, in training and in dev. The network stands alone."
        )
        return weights | alone.named()
    (training, _), (held_out, network) = lists, held
    # AUC compares the documents of all lists, and choices here are made list by list.
    metric = DEFAULT_METRICS[args.task_type][0] if args.pmetric == "auc" else args.pmetric
    log.info(f"Boosting trees on {len(training.sizes):,} lists with {scorer.blender.width:,} features.")
    blend, others, count = boost(training, held_out, metric, args.random_seed, is_held_out=bool(dev))
    # The others are brought to the network's spread, so that a share means the same on any data.
    scale = (held_out.spread(network) or 1) / (held_out.spread(others) or 1)
    share = _share(held_out, network, others * scale, metric) if dev else share
    start = " follow a linear model" if blend.linear.any() else " are kept"
    folds = f"cross-validation ({count:,} lists)"
    how = folds if not dev else "dev" if count == len(held_out.sizes) else f"dev and {folds}"
    log.info(f"By {how}, {len(blend.roots):,} trees{start}. The network's share is {share:.0%}.")
    factor = np.float32((1 - share) * scale)
    scaled = {"linear": blend.linear * factor, "values": blend.values * factor}
    scaled["thresholds"] = blend.thresholds + np.abs(blend.thresholds) * _CLEARANCE
    chosen = blend._replace(network=np.array([share], np.float32), **scaled) if share < 1 else alone
    return weights | chosen.named()


def _share(dev: Lists, network: np.ndarray, others: np.ndarray, metric: str) -> float:
    """Returns the first of the shares that is within one standard error of the best on dev."""
    values = [dev.measure(share * network + (1 - share) * others, metric) for share in _SHARES]
    if not len(values[0]):
        return _SHARES[0]
    gaps = max(values, key=np.mean) - np.array(values)
    return _SHARES[int(np.argmax(gaps.mean(1) <= gaps.std(1) / np.sqrt(gaps.shape[1])))]
