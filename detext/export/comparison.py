"""Holds an export's signals and scores against the trained model's. In the shapes, N documents are scored."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from detext.console import log
from detext.data.lists import Lists
from detext.model.scorer import Scorer
from detext.pipeline.feeds import with_signals

TOLERANCE = 1e-4  # Of a value, or of its size if that is above 1.


class Errors(NamedTuple):
    """How far an export is from the trained model, for each document.

    A signal within rounding of a tree's threshold may fall on either side. That is no fault of the export,
    so its scores are held against those that the model gives for the export's own signals.
    """

    faults: np.ndarray  # [N]: the largest error in a signal, or in a score from the same signals.
    moves: np.ndarray  # [N]: the largest error in a score, whatever its cause.

    @classmethod
    def of(cls, trained: Scorer, lists: Lists, signals: np.ndarray, scores: np.ndarray) -> "Errors":
        """Takes what the export made of the lists: `signals` [N, signals] and `scores` [N, outputs]."""
        own_signals = trained.featurizer.signals(lists)
        expected = trained.outputs(with_signals(lists, own_signals))
        moves = _errors(scores, expected)
        is_split = trained.blend and moves.max() > TOLERANCE
        alike = trained.outputs(with_signals(lists, signals)) if is_split else expected
        return cls(np.maximum(_errors(signals, own_signals), _errors(scores, alike)), moves)

    @classmethod
    def concat(cls, parts: Iterable["Errors"]) -> "Errors":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def log_agreement(self, subject: str) -> None:
        """Says how closely an export that has passed agrees."""
        within = f"to within {self.faults.max():.0e}"
        log.info(f"{subject}, {len(self.faults):,} documents score as in the trained model, {within}.")
        if split := int((self.moves > TOLERANCE).sum()):
            moved = f"rounding moves them by up to {self.moves.max():.2g}"
            log.warning(f"{split:,} of them lie on a tree's threshold, where {moved}.")


def _errors(values: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Returns the largest error in each row, [N]. That of a NaN is infinite."""
    errors = np.abs(values - expected) / np.maximum(np.abs(expected), 1)
    return np.asarray(np.where(np.isnan(errors), np.inf, errors).max(1, initial=0))
