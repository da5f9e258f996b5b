"""Metrics on clicks, corrected for where the documents were shown.

A click counts 1 / the chance that its position is examined. So the figure estimates what clicks would
give if people looked everywhere, and does not favour the ranker that made the log.

In the shapes, a batch has B lists and N documents.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from detext.objectives.ranking_metrics import Ranking, RankingMetric
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import POSITION, PROPENSITY


class Examination(NamedTuple):
    """The chances that positions are examined, from which clicks get their inverse-propensity weights."""

    curve: np.ndarray | None  # The chance at each position from 0; later positions share the last.
    min_propensity: float  # Smaller chances are raised to this, which bounds the weights.

    def weights(self, auxiliary: Mapping[str, np.ndarray]) -> np.ndarray | None:
        """Returns each document's weight, 1 / max(chance, lowest), as [N]; 1 where the chance is unknown.

        Returns None if no document has a known chance, as in data with relevance judgements and no clicks.
        """
        chances, positions = auxiliary.get(PROPENSITY), auxiliary.get(POSITION)
        if chances is None and positions is not None and self.curve is not None:
            places = np.minimum(np.nan_to_num(positions), len(self.curve) - 1).astype(int)
            chances = np.where(np.isnan(positions), np.nan, self.curve[places])
        if chances is None or np.isnan(chances).all():
            return None
        return np.nan_to_num(1 / np.maximum(chances.astype(np.float64), self.min_propensity), nan=1.0)


def examination_of(spec: ModelSpec, curve: Any) -> Examination | None:
    """Returns a model's correction for position bias, given its curve if it has one; None without clicks."""
    if curve is None and not spec.schema.propensity:
        return None
    return Examination(None if curve is None else np.asarray(curve, np.float32), spec.args.min_propensity)


def click_metric(
    metric: RankingMetric, cutoff: int | None, ranking: Ranking, clicks: np.ndarray
) -> np.ndarray:
    """Returns a ranking metric on clicks for each list, [B]; NaN for a list without a click.

    It is Σ c·m / Σ c over the list's documents, where c is from the weighted `clicks` [N], in ranked order,
    and m is the metric if that document were the only relevant one.

    Normalising within a list, as nDCG does, would cancel the weight of a list's only click.
    """
    worth = metric.single_hit(ranking, cutoff)
    found, total = ranking.sums(ranking.expected(clicks) * worth, cutoff), ranking.sums(clicks)
    return np.divide(found, total, out=np.full(len(total), np.nan), where=total > 0)
