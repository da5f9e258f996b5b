"""Shapley values by sampling permutations (Štrumbelj and Kononenko, 2014), for the whole score at once.

A walk starts from a reference document, and puts the real values in one player at a time. Each gets the
change in the score that it makes. Every document takes the same walks, so its explanation does not depend on
its neighbours, and two documents do not differ by chance.

In the shapes, W walks pass M players.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from detext.data.lists import Lists
from detext.errors import DetextError
from detext.inference.explanations.mixing import Mixer, players_of
from detext.spec.model_spec import ModelSpec
from detext.spec.references import REFERENCES

MOST_PLAYERS = 1000
_ROWS_AT_ONCE, _BERT_ROWS_AT_ONCE, _VALUES_AT_ONCE = 2048, 64, 1 << 20


class Explanation(NamedTuple):
    """The scores of N documents, each as `base` plus a contribution of each player."""

    base: float
    contributions: np.ndarray  # [N, M]


class _Stops(NamedTuple):
    """The S distinct mixtures at some of the walks' stops."""

    kept: np.ndarray  # [S, M]
    references: np.ndarray  # [S]
    places: np.ndarray  # [W, stops]: which of them each stop is.


class Explainer:
    """Explains the outputs of `score`, which is a back end's."""

    def __init__(self, spec: ModelSpec, score: Callable[[Lists], np.ndarray], rounds: int = 1) -> None:
        """Each round takes two walks from each reference: in a random order, and in the reverse of it."""
        self.players, self._score = players_of(spec.schema), score
        if len(self.players) > MOST_PLAYERS:
            raise DetextError(
                f"This model reads {len(self.players):,} columns, and at most {MOST_PLAYERS:,} can be "
                "explained. The report's Importance section covers any number."
            )
        self._mixer = Mixer(spec, self.players)
        self._turns = _turns(len(self.players), rounds * REFERENCES)
        self._starts, self._between = self._stops(range(1)), self._stops(range(1, len(self.players)))
        most = _BERT_ROWS_AT_ONCE if spec.transformer else _ROWS_AT_ONCE
        self._rows = max(1, min(most, _VALUES_AT_ONCE // max(1, sum(spec.schema.dense.values()))))

    @property
    def cost(self) -> int:
        """The number of scores that a document's explanation takes."""
        return 1 + len(self._between.kept)

    def explain(
        self, one: Lists, docs: Sequence[int] | np.ndarray, scores: np.ndarray, output: int = 0
    ) -> Explanation:
        """Explains the `scores` [N] that one list's `docs` [N] have in the model's `output`."""
        [start] = self._scores(one, np.zeros(1, int), self._starts, output)  # Alike for all documents.
        contributions = np.zeros((len(docs), len(self.players)))
        step = max(1, self._rows // max(1, len(self._between.kept)))
        for first in range(0, len(docs), step):
            part = slice(first, first + step)
            middle = self._scores(one, np.array(docs[part]), self._between, output)
            ends = np.broadcast_to(scores[part, None, None], (*middle.shape[:2], 1))
            walks = np.concatenate([np.tile(start, (len(middle), 1, 1)), middle, ends], 2)  # [n, W, M + 1]
            contributions[part] = np.take_along_axis(np.diff(walks), self._turns[None], 2).mean(1)
        return Explanation(float(start[:, 0].mean()), contributions)

    def _stops(self, counts: range) -> _Stops:
        """Returns the mixtures that have `counts` real players. Equal ones are scored only once."""
        kept = (self._turns[:, None] < np.array(counts, int)[:, None]).reshape(-1, len(self.players))
        references = np.repeat(np.arange(len(self._turns)) % REFERENCES, len(counts))
        references *= (~kept & self._mixer.varies()).any(1)
        keys = np.column_stack([kept, references.astype(np.uint8)])
        _, firsts, places = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return _Stops(kept[firsts], references[firsts], places.reshape(len(self._turns), len(counts)))

    def _scores(self, one: Lists, docs: np.ndarray, stops: _Stops, output: int) -> np.ndarray:
        """Returns the scores at these stops of the walks to each of n documents, [n, W, stops]."""
        owners, mixtures = np.divmod(np.arange(len(docs) * len(stops.kept)), max(1, len(stops.kept)))
        scores = np.zeros(len(owners))
        for first in range(0, len(owners), self._rows):
            rows = slice(first, first + self._rows)
            kept, references = stops.kept[mixtures[rows]], stops.references[mixtures[rows]]
            mixed = self._mixer.mixtures(one, docs[owners[rows]], kept, references)
            scores[rows] = self._score(mixed)[:, output]
        return scores.reshape(len(docs), -1)[:, stops.places]


def _turns(players: int, count: int) -> np.ndarray:
    """Returns when each player comes in `count` random walks, and then in their reverses: [2 × count, M]."""
    turns = np.random.default_rng(0).permuted(np.tile(np.arange(players), (count, 1)), axis=1)
    return np.concatenate([turns, players - 1 - turns])
