"""Ranking metrics. Each gives one value for each list, and NaN for a list with nothing relevant.

Documents with equal scores count as the expected value over all their orders, so that neither file
order nor chance changes a figure. A document is relevant if its label is 1 or more, and above the data's
floor (`spec.grades`); the nDCGs use every label. One whose score is −∞ was not retrieved: it counts only
towards the best possible ranking.

In the shapes, B lists have N documents in all. In the formulas, y is a label and k the cut-off; without a
cut-off, the whole list counts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detext.spec.grades import above


class Ranking:
    """A batch of packed lists, each sorted by falling score. Every array is [N], in that order."""

    def __init__(
        self, scores: np.ndarray, labels: np.ndarray, lists: np.ndarray, count: int, floor: float = 0.0
    ) -> None:
        """Sorts `count` lists. `lists` [N] is each document's list: ascending, and below `count`."""
        order = np.lexsort((-scores, lists))
        scores = scores[order]
        self.lists, self.count, self.order = lists, count, order
        self.is_retrieved = scores > -np.inf
        self.labels = labels[order].astype(np.float64)
        self.above_floor = above(self.labels, floor)
        self.relevant = ((self.labels >= 1) & (self.labels > floor)).astype(np.float64)
        self.starts = np.searchsorted(lists, lists)
        self.ranks = np.arange(len(lists)) - self.starts + 1
        self.ties = np.cumsum((self.ranks == 1) | (scores != np.roll(scores, 1))) - 1
        self.tie_starts = np.searchsorted(self.ties, self.ties)
        self.tie_sizes = np.bincount(self.ties)[self.ties]
        self.tie_places = np.arange(len(lists)) - self.tie_starts  # The place within the tie, from 0.

    def sums(self, values: np.ndarray, cutoff: int | None = None) -> np.ndarray:
        """Returns the sum of `values` over the top `cutoff` of each list: [N] → [B]."""
        return np.bincount(self.lists, values * (self.ranks <= (cutoff or np.inf)), self.count)

    def tie_sums(self, values: np.ndarray) -> np.ndarray:
        """Returns the sum of `values` over each document's tie, [N]; 0 for one that was not retrieved."""
        return np.bincount(self.ties, values * self.is_retrieved)[self.ties]

    def expected(self, values: np.ndarray) -> np.ndarray:
        """Returns the expected value at each rank if ties are ordered at random: the tie's mean, [N]."""
        return self.tie_sums(values) / self.tie_sizes

    def relevant_above_tie(self) -> np.ndarray:
        """Returns the number of relevant documents that its list ranks above each document's tie, [N]."""
        before = np.cumsum(self.relevant) - self.relevant
        return before[self.tie_starts] - before[self.starts]

    def where_relevant(self, values: np.ndarray) -> np.ndarray:
        """Returns `values` [B], with NaN for each list that has no relevant document."""
        return np.where(self.sums(self.relevant) > 0, values, np.nan)


Function = Callable[[Ranking, int | None], np.ndarray]


class RankingMetric(NamedTuple):
    """A function from a ranking and a cut-off to a value for each list, with what else its users need."""

    compute: Function
    # Returns for each rank, [N], what the metric would be if the list's only relevant document were there.
    # Metrics on clicks are built from this.
    single_hit: Function
    is_graded: bool  # Whether labels between 0 and 1 count too.


def ranking_metric(single_hit: Function, is_graded: bool = False) -> Callable[[Function], RankingMetric]:
    """Makes the decorated function a `RankingMetric`, for `registry.RANKING_METRICS`."""
    return lambda compute: RankingMetric(compute, single_hit, is_graded)


def _discounts(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    return 1 / np.log2(1 + ranking.ranks)


def _reciprocal_ranks(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    return 1 / ranking.ranks


def _ones(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    return np.ones(len(ranking.ranks))


def _shares_of_top(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    """Returns 1 / min(k, the list's length) at each rank, [N]: the precision of a single hit."""
    return 1 / ranking.sums(_ones(ranking, cutoff), cutoff)[ranking.lists]


@ranking_metric(single_hit=_discounts, is_graded=True)
def ndcg(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    """Returns each list's nDCG with the gain 2^y − 1, [B].

    DCG is Σ gain / log₂(1 + rank) over the top k, and nDCG divides it by the DCG of the best order. The
    gains are scaled by 2^−max(y), so that no label overflows.
    """
    top = _ideal(ranking, ranking.labels)[ranking.starts]
    return _ndcg(ranking, np.exp2(ranking.labels - top) - np.exp2(-top), cutoff)


@ranking_metric(single_hit=_discounts, is_graded=True)
def traditional_ndcg(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    """Returns each list's nDCG with the gain y, [B]: Σ y / log₂(1 + rank) in the top k, over its ideal."""
    return _ndcg(ranking, ranking.labels, cutoff)


@ranking_metric(single_hit=_shares_of_top)
def precision(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    """Returns each list's precision, [B]: relevant documents in the top k / min(k, the list's length)."""
    found = ranking.sums(ranking.expected(ranking.relevant), cutoff)
    return ranking.where_relevant(_ratio(found, ranking.sums(np.ones(len(ranking.lists)), cutoff)))


@ranking_metric(single_hit=_ones)
def recall(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    """Returns each list's recall, [B]: relevant documents in the top k / all its relevant documents."""
    return _ratio(ranking.sums(ranking.expected(ranking.relevant), cutoff), ranking.sums(ranking.relevant))


@ranking_metric(single_hit=_reciprocal_ranks)
def average_precision(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    """Returns each list's average precision, [B].

    It is Σ precision@rank over the relevant documents in the top k / all the list's relevant documents.
    """
    tied = ranking.tie_sums(ranking.relevant)
    # Given a relevant document here, each place above it in the tie holds another with this chance.
    chance = (tied - 1) / np.maximum(ranking.tie_sizes - 1, 1)
    hits = ranking.relevant_above_tie() + 1 + ranking.tie_places * chance
    found = ranking.sums(tied / ranking.tie_sizes * hits / ranking.ranks, cutoff)
    return _ratio(found, ranking.sums(ranking.relevant))


@ranking_metric(single_hit=_reciprocal_ranks)
def mrr(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    """Returns each list's reciprocal rank, [B]: 1 / the first relevant document's rank; 0 past the top k."""
    size, place = ranking.tie_sizes, ranking.tie_places
    tied = ranking.tie_sums(ranking.relevant).astype(int)
    can_be_first = (ranking.relevant_above_tie() == 0) & (tied > 0) & (place <= size - tied)
    size, place, tied = size[can_be_first], place[can_be_first], tied[can_be_first]
    log_factorial = np.cumsum(np.log(np.maximum(np.arange(size.max(initial=0) + 1), 1)))

    def log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
        return log_factorial[n] - log_factorial[k] - log_factorial[n - k]

    is_first = np.zeros(len(can_be_first))
    is_first[can_be_first] = np.exp(log_choose(size - place - 1, tied - 1) - log_choose(size, tied))
    return ranking.where_relevant(ranking.sums(is_first / ranking.ranks, cutoff))


@ranking_metric(single_hit=_reciprocal_ranks, is_graded=True)
def li_mrr(ranking: Ranking, cutoff: int | None) -> np.ndarray:
    """Returns each list's graded reciprocal rank, [B]: the largest y / rank in the top k."""
    values = np.full(ranking.count, np.nan)
    docs = np.flatnonzero((ranking.labels > 0) & ranking.is_retrieved)
    first_ranks = ranking.ranks - ranking.tie_places
    for group in np.split(docs, np.flatnonzero(np.diff(ranking.lists[docs])) + 1) if docs.size else ():
        values[ranking.lists[group[0]]] = _expected_best_ratio(
            ranking.labels[group], first_ranks[group], ranking.tie_sizes[group], cutoff or np.inf
        )
    return values


def _expected_best_ratio(labels: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, cutoff: float) -> float:
    """Returns the expected largest y / rank in the top k of one list, if ties are ordered at random.

    It takes the list's documents with y > 0, each in a tie that spans `sizes` ranks from `firsts`.
    """
    order = np.lexsort((-labels, firsts))
    labels, firsts, sizes = labels[order], firsts[order], sizes[order]
    # The number of ranks in each document's tie that those with larger labels have taken.
    taken = np.arange(len(labels)) - np.searchsorted(firsts, firsts)
    spans = set(zip(labels.tolist(), firsts.tolist(), sizes.tolist(), strict=True))
    ratios = {
        label / rank for label, first, size in spans for rank in range(first, first + size) if rank <= cutoff
    }
    expected, chance_above = 0.0, 0.0
    for ratio in sorted(ratios, reverse=True):
        # All stay below `ratio` if each takes a rank past label / ratio, or past the cut-off.
        blocked = np.clip(np.minimum(np.floor(labels / ratio + 1e-9), cutoff) - firsts + 1, 0, sizes)
        chance = 1 - float(np.prod(np.maximum(sizes - blocked - taken, 0) / (sizes - taken)))
        expected, chance_above = expected + ratio * (chance - chance_above), chance
        if chance == 1:
            break
    return expected


def agreement(ranking: Ranking, teacher: np.ndarray | None) -> np.ndarray:
    """Returns each list's agreement with a teacher, [B]: nDCG with the gains softmax(teacher).

    `teacher` has the teacher's scores, [N], in the order before sorting. Without it, every value is NaN.
    """
    if teacher is None:
        return np.full(ranking.count, np.nan)
    scores = teacher[ranking.order].astype(np.float64)
    return _ndcg(ranking, np.exp(scores - _ideal(ranking, scores)[ranking.starts]), None)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Returns part / whole, or NaN where `whole` is 0."""
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def _ideal(ranking: Ranking, values: np.ndarray) -> np.ndarray:
    """Returns `values` [N] in the best possible order: falling within each list."""
    return values[np.lexsort((-values, ranking.lists))]


def _ndcg(ranking: Ranking, gains: np.ndarray, cutoff: int | None) -> np.ndarray:
    discounts = _discounts(ranking, cutoff)
    ideal = ranking.sums(_ideal(ranking, gains) * discounts, cutoff)
    return _ratio(ranking.sums(ranking.expected(gains) * discounts, cutoff), ideal)
