"""Fits the linear model and the trees, and mixes the network in by the share that dev bears out."""

import threading
from collections.abc import Callable

import numpy as np

from detext.console import log
from detext.data.lists import Lists
from detext.spec.blend import Blend
from detext.train.blending.boosting import Boosted, boost, first_near_best
from detext.train.blending.pilot import Pilot
from detext.train.blending.sample import Sample

USUAL_SHARE = 0.5
# The network's possible shares of the score, from the one to keep in doubt to those that dev must prove.
_SHARES = (USUAL_SHARE, 0.25, 0.75, 0.0, 1.0)
# LightGBM may split between equal sums that were rounded differently, and rounding varies with the batch and
# the runtime. Raised by this share, a threshold lies clear of them all.
_CLEARANCE = 2**-17


def fit_trees(pilot: Pilot, stop: threading.Event | None = None) -> Boosted:
    """Returns the linear model and the trees, on all the features. It may run in a thread, until `stop`."""
    boosted = boost(pilot.train.sample, pilot.dev.sample, pilot.metric, pilot.seed, pilot.is_held_out, stop)
    blend, linear = boosted.blend, np.zeros(pilot.train.data.width, np.float32)
    linear[pilot.columns] = blend.linear
    features = pilot.columns[blend.features].astype(np.int32)
    thresholds = blend.thresholds + np.abs(blend.thresholds) * _CLEARANCE
    return boosted._replace(blend=blend._replace(linear=linear, features=features, thresholds=thresholds))


def without_network(pilot: Pilot, boosted: Boosted) -> Blend:
    """Returns the blend of a model whose network is not trained."""
    log.info(_summary(pilot, boosted))
    return boosted.blend._replace(network=np.zeros(1, np.float32))


def with_network(
    pilot: Pilot, boosted: Boosted, network: Callable[[Lists], np.ndarray], batch_size: int, share: float
) -> Blend:
    """Returns the blend with a `network`, which scores a batch, [N]. Without dev data it has this `share`."""
    scores = np.concatenate(list(map(network, pilot.dev.batches(batch_size))))
    dev, (blend, others, _) = pilot.dev.sample, boosted
    # The others are brought to the network's spread, so that a share means the same on any data.
    scale = (dev.spread(scores) or 1) / (dev.spread(others) or 1)
    share = _share(dev, scores, others * scale, pilot.metric) if pilot.is_held_out else share
    log.info(f"{_summary(pilot, boosted)} The network's share is {share:.0%}.")
    if share == 1:
        return Blend.of_network(len(blend.linear))
    factor = np.float32((1 - share) * scale)
    scaled = {"linear": blend.linear * factor, "values": blend.values * factor}
    return blend._replace(network=np.array([share], np.float32), **scaled)


def _summary(pilot: Pilot, boosted: Boosted) -> str:
    blend, _, count = boosted
    folds = f"cross-validation ({count:,} lists)"
    how = folds if not pilot.is_held_out else "dev" if count == len(pilot.dev.lists) else f"dev and {folds}"
    outcome = "are kept, with a linear model" if blend.linear.any() else "are kept"
    return f"By {how}, {len(blend.roots):,} trees {outcome}."


def _share(dev: Sample, network: np.ndarray, others: np.ndarray, metric: str) -> float:
    """Returns the first of the shares that is within one standard error of the best on dev."""
    values = [dev.measure(share * network + (1 - share) * others, metric) for share in _SHARES]
    return _SHARES[first_near_best(values)]
