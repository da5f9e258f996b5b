"""A linear ranker under the softmax loss. Trees start from it, as a few lists already fit it well."""

import numpy as np

from detext.spec.blend import MISSING
from detext.train.blending.sample import Sample

_PENALTY = 10.0  # On the squared weights of standardised features, beside the sum of the lists' losses.
_MOST_VALUES = 5_000_000
_MOST_STEPS = 60


def fit_linear(lists: Sample) -> np.ndarray:
    """Returns the weights [F] that minimise the penalised loss, on evenly spaced lists if they are many."""
    import scipy.optimize  # It takes half a second, which the trees' thread spends beside other work.

    lists = lists.thinned(1 + _MOST_VALUES // lists.features.shape[1])
    features = np.where(lists.features == MISSING, 0, lists.features)
    deviations = features.std(0, dtype=np.float64)
    scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-6)
    standard = ((features - features.mean(0)) * scales).astype(np.float32)
    shares = (lists.weights / lists.weights.mean())[lists.owners]
    targets, starts = lists.targets / lists.sums(lists.targets), np.cumsum(lists.sizes) - lists.sizes

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = standard @ weights.astype(np.float32) + lists.bias
        scores -= np.maximum.reduceat(scores, starts)[lists.owners]
        logs = scores - np.log(lists.sums(np.exp(scores)))
        gradient = (shares * (np.exp(logs) - targets)).astype(np.float32) @ standard
        return _PENALTY * weights @ weights / 2 - (shares * targets) @ logs, gradient + _PENALTY * weights

    options = {"maxiter": _MOST_STEPS}
    found = scipy.optimize.minimize(loss, np.zeros(len(scales)), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(found.x * scales, np.float32)
