"""Fits a calibration to scored lists, and measures its reliability. In the shapes, N documents are scored."""

from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from detext.objectives.clicks import Examination
from detext.report.gathering import Sample
from detext.spec.calibration import Calibration, Curve
from detext.spec.schema import Schema

BINS = 10
_RARER_IN_PIECE, _MOST_PIECES = 100, 12  # A straight piece needs so many documents of the rarer kind.
_FLATTEST = 1e-3  # The lowest slope, in log-odds for a standard deviation of the score.
_STIFFNESS = 2.0  # The penalty on the squared change of slope between two pieces.
_GROUPS = 1000  # Documents with neighbouring scores are fitted as one, in about so many groups.


class Outcomes(NamedTuple):
    """Scores, and whether their documents were relevant. A click also needs its place to be examined."""

    scores: np.ndarray  # [N]
    relevant: np.ndarray  # [N], from 0 to 1.
    examined: np.ndarray  # [N]: the chance of that; 1 for judgments.
    tasks: np.ndarray  # [N]; 0 without tasks.

    @classmethod
    def of(cls, sample: Sample, schema: Schema, examination: Examination | None, floor: float) -> "Outcomes":
        lists, labels = sample.lists, sample.lists.of_pairs[schema.label].astype(float)
        weights = examination and examination.weights(lists.auxiliary(schema))
        return cls(
            sample.outputs[:, 0].astype(float),
            labels.clip(0, 1) * (labels > floor),
            np.ones(len(labels)) if weights is None else np.minimum(1 / weights, 1),
            lists.tasks(schema)[lists.owners],
        )

    def take(self, docs: np.ndarray) -> "Outcomes":
        return Outcomes(*(values[docs] for values in self))


def calibrate(outcomes: Outcomes) -> Calibration | None:
    """Returns the calibration; None unless there are both relevant and other documents."""
    tasks = np.unique(outcomes.tasks).tolist()
    common = _fit(outcomes)
    curves = {task: _fit(outcomes.take(outcomes.tasks == task)) for task in tasks if len(tasks) > 1}
    return common and Calibration(common, {task: curve for task, curve in curves.items() if curve})


def reliability(calibration: Calibration, outcomes: Outcomes) -> dict[str, Any]:
    """Returns the expected calibration error, and [mean probability, share relevant, documents] by bin."""
    chances = np.zeros(len(outcomes.scores))
    for task in np.unique(outcomes.tasks).tolist():
        own = outcomes.tasks == task
        chances[own] = calibration.curve(task).probabilities(outcomes.scores[own])
    places, bins = np.minimum((chances * BINS).astype(int), BINS - 1), []
    for place in np.unique(places):
        part = outcomes.take(places == place)
        expected = np.average(chances[places == place], weights=part.examined)
        bins.append([float(expected), min(1.0, part.relevant.sum() / part.examined.sum()), len(part.scores)])
    return {"error": sum(abs(said - seen) * count for said, seen, count in bins) / len(chances), "bins": bins}


def _fit(outcomes: Outcomes) -> Curve | None:
    """Returns the likeliest rising curve. With few documents it is one line, which is Platt's scaling."""
    scores, relevant, examined, _ = outcomes
    if not np.ptp(relevant):
        return None
    hits, misses = relevant.sum(), (1 - relevant).sum()
    pieces = int(np.clip(min(hits, misses) // _RARER_IN_PIECE, 1, _MOST_PIECES))
    # Knots part the rarer kind evenly, since that kind is what a piece's slope is learned from.
    rarer = scores[relevant > 0] if hits < misses else scores[relevant < 1]
    spread = float(scores.std()) or 1.0
    inner = np.quantile(rarer, np.arange(1, pieces) / pieces)
    knots = np.unique([scores.min() - spread, *inner, scores.max() + spread])
    # Platt's targets: even a perfect order of a few documents does not prove certainty.
    targets = relevant * (hits + 1) / (hits + 2) + (1 - relevant) / (misses + 2)
    groups = _groups(scores, examined)
    yes, no = np.bincount(groups, targets), np.bincount(groups, 1 - targets)
    means, examined = (np.bincount(groups, values) / np.bincount(groups) for values in (scores, examined))
    ramps = (means[:, None].clip(knots[:-1], knots[1:]) - scores.mean().clip(knots[:-1], knots[1:])) / spread
    log_examined, log_unexamined = np.log(examined), np.log1p(1e-12 - examined)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, bends = weights[0] + ramps @ weights[1:], np.diff(weights[1:])
        log_not = np.minimum(-logits, 0) - np.log1p(np.exp(-np.abs(logits)))  # Of being irrelevant.
        log_yes = logits + log_not + log_examined
        log_no = np.logaddexp(log_not, logits + log_not + log_unexamined)
        slopes = no * np.exp(log_yes + log_not - log_no) - yes * np.exp(log_not)
        gradient = np.r_[slopes.sum(), slopes @ ramps - _STIFFNESS * np.diff(np.r_[0, bends, 0])]
        return _STIFFNESS * bends @ bends / 2 - yes @ log_yes - no @ log_no, gradient

    bounds = [(None, None), *[(_FLATTEST, None)] * ramps.shape[1]]
    start = np.r_[np.log((hits + 1) / (misses + 1)), np.ones(ramps.shape[1])]
    middle, *slopes = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    logits = np.r_[0, np.cumsum(slopes * np.diff(knots) / spread)]
    return Curve(knots.tolist(), (logits + middle - np.interp(scores.mean(), knots, logits)).tolist())


def _groups(scores: np.ndarray, examined: np.ndarray) -> np.ndarray:
    """Numbers the groups of documents that have nearly one score, and one chance of being examined: [N]."""
    ranks = np.sort(scores).searchsorted(scores) * _GROUPS // len(scores)
    return np.unique(np.unique(examined, return_inverse=True)[1] * _GROUPS + ranks, return_inverse=True)[1]
