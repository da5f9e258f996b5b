"""Metrics of classifiers, with scikit-learn's conventions. Each takes the whole data set.

In the shapes, there are n examples and C classes. In the formulas, TP, FP and FN count the true positives,
false positives and false negatives. Each metric but the confusion matrix is one number.
"""

from typing import Any

import numpy as np

from detext.args.groups import BINARY, MULTICLASS


class Decisions:
    """A classifier's predictions on a data set, beside the true labels.

    `truth` and `chosen` are bool [n, C], and `scores` [n, C] has the scores that AUC ranks by. A binary
    task has one column, for its positive class.
    """

    def __init__(self, task: str, logits: np.ndarray, labels: np.ndarray) -> None:
        """Takes `logits` [n, C], and `labels` as classes [n] or, for multilabel, as 0 or 1 [n, C]."""
        self.task = task
        if task == MULTICLASS:
            classes = np.arange(logits.shape[1])
            self.truth, self.chosen = labels.reshape(-1, 1) == classes, logits.argmax(1)[:, None] == classes
            # In float32, confident rows would all round to a log-probability of 0, and tie.
            self.scores = logits - np.logaddexp.reduce(logits.astype(np.float64), 1, keepdims=True)
        else:
            self.truth, self.chosen, self.scores = labels.reshape(logits.shape) > 0, logits > 0, logits

    def counts(self, axis: int | None) -> tuple[Any, Any, Any]:
        """Returns TP, TP + FP and TP + FN: for each class with `axis` 0, or in all with None."""
        return (self.truth & self.chosen).sum(axis), self.chosen.sum(axis), self.truth.sum(axis)


def accuracy(decisions: Decisions) -> float:
    """Returns the accuracy, right examples / n. In multilabel, every label of an example must be right."""
    return float((decisions.truth == decisions.chosen).all(1).mean())


def precision(decisions: Decisions) -> float:
    """Returns the micro-averaged precision, TP / (TP + FP); 0 if nothing is predicted."""
    right, chosen, _ = decisions.counts(None)
    return float(right / max(chosen, 1))


def recall(decisions: Decisions) -> float:
    """Returns the micro-averaged recall, TP / (TP + FN); 0 if no label is positive."""
    right, _, true = decisions.counts(None)
    return float(right / max(true, 1))


def f1(decisions: Decisions) -> float:
    """Returns the micro-averaged F1 score, 2·TP / (2·TP + FP + FN); 0 if all three are 0."""
    right, chosen, true = decisions.counts(None)
    return float(2 * right / max(chosen + true, 1))


def macro_f1(decisions: Decisions) -> float:
    """Returns the mean of each class's F1 score, over the classes that occur as a label or a prediction."""
    if decisions.task == BINARY:
        decisions = _as_two_classes(decisions)
    right, chosen, true = decisions.counts(0)
    occurs = chosen + true > 0
    return float(np.mean(2 * right[occurs] / (chosen + true)[occurs])) if occurs.any() else 0.0


def auc(decisions: Decisions) -> float:
    """Returns the mean one-against-the-rest ROC AUC, over the classes with both positives and negatives."""
    areas = [roc_area(*column) for column in zip(decisions.scores.T, decisions.truth.T, strict=True)]
    return float(np.nanmean(areas)) if not np.isnan(areas).all() else np.nan


def confusion_matrix(decisions: Decisions) -> list[list[int]]:
    """Returns the number of examples by true class (rows) and predicted class (columns), [C, C].

    A binary task gives [2, 2].
    """
    if decisions.task == BINARY:
        decisions = _as_two_classes(decisions)
    matrix = np.zeros([decisions.truth.shape[1]] * 2, int)
    np.add.at(matrix, (decisions.truth.argmax(1), decisions.chosen.argmax(1)), 1)
    return list(matrix.tolist())


def roc_area(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """Returns the exact area under the ROC curve; NaN unless there are both positives and negatives.

    It is the chance that a positive outscores a negative, with half for a tie.
    """
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    if not (negatives.size and positives.size):
        return np.nan
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / 2 / negatives.size)


def _as_two_classes(binary: Decisions) -> Decisions:
    """Returns a binary task's decisions with a column for each class: negative, then positive."""
    return Decisions(MULTICLASS, np.hstack([np.zeros_like(binary.scores), binary.scores]), binary.truth)
