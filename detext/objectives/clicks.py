"""Metrics on clicks, corrected for where the documents were shown.

A click counts 1 / the chance that its position is examined. So the figure estimates what clicks would
give if people looked everywhere, and does not favour the ranker that made the log.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from detext.objectives.ranking_metrics import Ranking, RankingMetric
from detext.spec.schema import POSITION, PROPENSITY


class Examination(NamedTuple):
    curve: np.ndarray | None  # The chance at each position from 0; later ones share the last.
    lowest: float

    def weights(self, signals: Mapping[str, np.ndarray]) -> np.ndarray | None:
        """[N]; None for documents that were not shown anywhere, such as judged ones."""
        chances, positions = signals.get(PROPENSITY), signals.get(POSITION)
        if chances is None and positions is not None and self.curve is not None:
            places = np.minimum(np.nan_to_num(positions), len(self.curve) - 1).astype(int)
            chances = np.where(np.isnan(positions), np.nan, self.curve[places])
        if chances is None or np.isnan(chances).all():
            return None
        return np.nan_to_num(1 / np.maximum(chances.astype(np.float64), self.lowest), nan=1.0)


def click_metric(
    metric: RankingMetric, cutoff: int | None, ranking: Ranking, weights: np.ndarray
) -> np.ndarray:
    """For each list, the weighted mean over its clicks of the metric with that click as the only one.

    Normalising within a list, as nDCG does, would cancel the weight of a list's only click.
    """
    worth = metric.single_hit(ranking, cutoff)
    clicks = ranking.labels * weights[ranking.order]
    found, total = ranking.sums(ranking.expected(clicks) * worth, cutoff), ranking.sums(clicks)
    return np.divide(found, total, out=np.full(len(total), np.nan), where=total > 0)
