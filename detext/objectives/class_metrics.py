"""Metrics of classifiers, with scikit-learn's conventions. Each takes the whole data set."""

from typing import Any

import numpy as np

from detext.args.groups import BINARY, MULTICLASS


class Decisions:
    """A binary task has one column, for its positive class."""

    def __init__(self, task: str, logits: np.ndarray, labels: np.ndarray) -> None:
        """`logits` is [n, C]; `labels` is [n] classes or, for multilabel, [n, C]."""
        self.task = task
        if task == MULTICLASS:
            classes = np.arange(logits.shape[1])
            self.truth, self.chosen = labels.reshape(-1, 1) == classes, logits.argmax(1)[:, None] == classes
            # In float32, confident rows would all round to a log-probability of 0, and tie.
            self.evidence = logits - np.logaddexp.reduce(logits.astype(np.float64), 1, keepdims=True)
        else:
            self.truth, self.chosen, self.evidence = labels.reshape(logits.shape) > 0, logits > 0, logits

    def counts(self, axis: int | None) -> tuple[Any, Any, Any]:
        """Right choices, all choices, and true labels: for each class (axis 0) or in all (None)."""
        return (self.truth & self.chosen).sum(axis), self.chosen.sum(axis), self.truth.sum(axis)


def accuracy(decisions: Decisions) -> float:
    """For multilabel, the share of examples whose every label is right."""
    return float((decisions.truth == decisions.chosen).all(1).mean())


def precision(decisions: Decisions) -> float:
    right, chosen, _ = decisions.counts(None)
    return float(right / max(chosen, 1))


def recall(decisions: Decisions) -> float:
    right, _, true = decisions.counts(None)
    return float(right / max(true, 1))


def f1(decisions: Decisions) -> float:
    right, chosen, true = decisions.counts(None)
    return float(2 * right / max(chosen + true, 1))


def macro_f1(decisions: Decisions) -> float:
    """The mean over the classes that occur, as a label or as a choice."""
    if decisions.task == BINARY:
        decisions = _as_two_classes(decisions)
    right, chosen, true = decisions.counts(0)
    occurs = chosen + true > 0
    return float(np.mean(2 * right[occurs] / (chosen + true)[occurs])) if occurs.any() else 0.0


def auc(decisions: Decisions) -> float:
    """The mean, over the classes that can have one, of the area for that class against the rest."""
    areas = [roc_area(*column) for column in zip(decisions.evidence.T, decisions.truth.T, strict=True)]
    return float(np.nanmean(areas)) if not np.isnan(areas).all() else np.nan


def confusion_matrix(decisions: Decisions) -> list[list[int]]:
    """Rows are true classes."""
    if decisions.task == BINARY:
        decisions = _as_two_classes(decisions)
    matrix = np.zeros([decisions.truth.shape[1]] * 2, int)
    np.add.at(matrix, (decisions.truth.argmax(1), decisions.chosen.argmax(1)), 1)
    return list(matrix.tolist())


def roc_area(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The exact chance that a positive outscores a negative, with half for a tie; NaN without both."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    if not (negatives.size and positives.size):
        return np.nan
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / 2 / negatives.size)


def _as_two_classes(binary: Decisions) -> Decisions:
    return Decisions(MULTICLASS, np.hstack([np.zeros_like(binary.evidence), binary.evidence]), binary.truth)
