"""Ranking losses on packed lists. Each takes `Lists` and returns a `Loss`.

In the formulas s is a score, y a label and w the weight of the list.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

_APPROX_NDCG_TEMPERATURE = 0.1


class Lists(NamedTuple):
    scores: tf.Tensor  # [N]
    labels: tf.Tensor  # [N], 0 or more.
    lists: tf.Tensor  # [N] int32, ascending: the list that each document belongs to.
    weights: tf.Tensor  # [B]
    boosts: tf.Tensor | float = 1.0  # [N]: multiplies the terms in which a document is the better one.

    def doc_weights(self) -> tf.Tensor:
        """[N]"""
        return self.spread(self.weights) * self.boosts

    def log_shares(self, values: tf.Tensor) -> tf.Tensor:
        """[N]: the log of each list's softmax."""
        shifted = values - tf.stop_gradient(self.maxima(values))
        return shifted - tf.math.log(self.spread(self.sums(tf.exp(shifted))))

    def sums(self, values: tf.Tensor) -> tf.Tensor:
        """[N] → [B]"""
        return tf.math.unsorted_segment_sum(values, self.lists, tf.size(self.weights))

    def maxima(self, values: tf.Tensor) -> tf.Tensor:
        """[N] → [N]: the largest in each document's list."""
        return self.spread(tf.math.unsorted_segment_max(values, self.lists, tf.size(self.weights)))

    def spread(self, values: tf.Tensor) -> tf.Tensor:
        """[B] → [N]"""
        return tf.gather(values, self.lists)

    def bounds(self) -> tuple[tf.Tensor, tf.Tensor]:
        """[N] twice: where each document's list starts, and where it ends."""
        sizes = self.sums(tf.ones_like(self.lists))
        ends = tf.cumsum(sizes)
        return self.spread(ends - sizes), self.spread(ends)


class Loss(NamedTuple):
    """The loss is total / count. They stay apart so that both can be summed over replicas first."""

    total: tf.Tensor
    count: tf.Tensor


class RankingLoss(NamedTuple):
    """A loss function, with what the rest of training must know about it."""

    compute: Callable[[Lists], Loss]
    # Returns what each document adds to the loss's count, [N]. None if the loss counts lists.
    terms: Callable[[Lists], tf.Tensor] | None
    # Whether it judges each score alone. Any other loss ignores a shift of a list's scores, and learns
    # nothing from a list without a positive.
    is_pointwise: bool

    def terms_in_each_list(self, batch: Lists) -> tf.Tensor:
        """Returns what each list adds to the count, [B], or 1 if that is nothing."""
        return tf.maximum(batch.sums(self.terms(batch)), 1.0) if self.terms else tf.ones_like(batch.weights)


def ranking_loss(
    terms: Callable[[Lists], tf.Tensor] | None = None, is_pointwise: bool = False
) -> Callable[[Callable[[Lists], Loss]], RankingLoss]:
    """Makes the decorated function a `RankingLoss`, for `registry.RANKING_LOSSES`."""
    return lambda compute: RankingLoss(compute, terms, is_pointwise)


def _positives(batch: Lists) -> tf.Tensor:
    return tf.cast(batch.labels > 0, tf.float32)


def _pairs_won(batch: Lists) -> tf.Tensor:
    """Returns how many lower labels each document's list has, [N], in the order of falling labels."""
    ordered = tf.gather(batch.labels, _descending(batch, batch.labels))
    return tf.cast(batch.bounds()[1] - _tie_bounds(batch, ordered)[1], tf.float32)


@ranking_loss(terms=_positives)
def softmax(batch: Lists) -> Loss:
    """Σ w·y·(logsumexp(s) − s), over the documents with y > 0."""
    surprise = -batch.log_shares(batch.scores)
    return Loss(tf.reduce_sum(batch.doc_weights() * batch.labels * surprise), _count(batch.labels > 0))


@ranking_loss(is_pointwise=True)
def pointwise(batch: Lists) -> Loss:
    """Σ w·(sigmoid cross-entropy with the target min(y, 1)), over the lists."""
    losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.minimum(batch.labels, 1.0), batch.scores)
    return Loss(tf.reduce_sum(batch.doc_weights() * losses), _count(batch.weights >= 0))


@ranking_loss(terms=_pairs_won)
def pairwise(batch: Lists) -> Loss:
    """Σ w·log(1 + exp(sⱼ − sᵢ)), over the pairs with yᵢ > yⱼ."""
    return _over_pairs(batch, tf.nn.softplus)


@ranking_loss(terms=_pairs_won)
def hinge(batch: Lists) -> Loss:
    """Σ w·max(0, 1 + sⱼ − sᵢ), over the pairs with yᵢ > yⱼ."""
    return _over_pairs(batch, lambda lead: tf.nn.relu(1 + lead))


@ranking_loss()
def lambdarank(batch: Lists) -> Loss:
    """Each `pairwise` term times the change in nDCG if its two swapped, over the lists that have a pair."""
    better, worse = _ordered_pairs(batch)
    swap = _between(_normalized_gains(batch), better, worse) * _discount_gaps(batch, better, worse)
    terms = swap * tf.nn.softplus(_between(batch.scores, worse, better))
    return Loss(tf.reduce_sum(tf.gather(batch.doc_weights(), better) * terms), _with_pairs(batch))


@ranking_loss()
def approx_ndcg(batch: Lists) -> Loss:
    """Σ w·(1 − nDCG), with the rank 1 + Σⱼ sigmoid((sⱼ − sᵢ) / 0.1), over the lists that have a y > 0."""
    starts, ends = batch.bounds()
    docs, others = _pairs(starts, tf.where(batch.labels > 0, ends, starts))
    ahead = tf.sigmoid(_between(batch.scores, others, docs) / _APPROX_NDCG_TEMPERATURE)
    ahead = tf.where(docs == others, 0.0, ahead)
    ranks = 1 + tf.math.unsorted_segment_sum(ahead, docs, tf.size(batch.scores))
    has_positive = batch.sums(batch.labels) > 0
    ndcg = batch.sums(_normalized_gains(batch) * batch.boosts * _discount(ranks))
    return Loss(tf.reduce_sum(tf.where(has_positive, batch.weights * (1 - ndcg), 0.0)), _count(has_positive))


@ranking_loss()
def listmle(batch: Lists) -> Loss:
    """Σᵢ w·log(1 + Σⱼ exp(sⱼ − sᵢ)) for yⱼ < yᵢ, over the lists that have such a pair.

    That is the Plackett-Luce likelihood of the true order. Documents with equal labels do not compete,
    so their order in the file teaches nothing.
    """
    better, worse = _ordered_pairs(batch)
    docs = tf.size(batch.scores)
    leads = _between(batch.scores, worse, better)
    top = tf.stop_gradient(tf.maximum(tf.math.unsorted_segment_max(leads, better, docs), 0.0))
    rest = tf.math.unsorted_segment_sum(tf.exp(leads - tf.gather(top, better)), better, docs)
    terms = top + tf.math.log(tf.exp(-top) + rest)
    return Loss(tf.reduce_sum(batch.doc_weights() * terms), _with_pairs(batch))


def _count(condition: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(condition, tf.float32))


def _with_pairs(batch: Lists) -> tf.Tensor:
    """How many lists have two different labels."""
    return _count(batch.sums(tf.cast(batch.labels < batch.maxima(batch.labels), tf.float32)) > 0)


def _between(values: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, first) - tf.gather(values, second)


def _over_pairs(batch: Lists, penalty: Callable[[tf.Tensor], tf.Tensor]) -> Loss:
    better, worse = _ordered_pairs(batch)
    terms = tf.gather(batch.doc_weights(), better) * penalty(_between(batch.scores, worse, better))
    return Loss(tf.reduce_sum(terms), tf.cast(tf.size(better), tf.float32))


def _pairs(starts: tf.Tensor, ends: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Every (i, j) with starts[i] ≤ j < ends[i]."""
    partners = tf.ragged.range(starts, ends, row_splits_dtype=tf.int32)
    return partners.value_rowids(), partners.values


def _descending(batch: Lists, values: tf.Tensor) -> tf.Tensor:
    """The order [N] that keeps lists in place and sorts each by falling value."""
    by_value = tf.argsort(tf.stop_gradient(values), direction="DESCENDING", stable=True)
    return tf.gather(by_value, tf.argsort(tf.gather(batch.lists, by_value), stable=True))


def _tie_bounds(batch: Lists, ordered: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For values in `_descending` order: where each one's run of equals starts and ends, [N] twice."""
    changes = (ordered[1:] != ordered[:-1]) | (batch.lists[1:] != batch.lists[:-1])
    runs = tf.cumsum(tf.concat([[0], tf.cast(changes, tf.int32)], 0))[: tf.size(ordered)]
    return tf.searchsorted(runs, runs, side="left"), tf.searchsorted(runs, runs, side="right")


def _ordered_pairs(batch: Lists) -> tuple[tf.Tensor, tf.Tensor]:
    """The (i, j) of one list with yᵢ > yⱼ. No other pair is ever made, so few positives cost little."""
    order = _descending(batch, batch.labels)
    better, worse = _pairs(_tie_bounds(batch, tf.gather(batch.labels, order))[1], batch.bounds()[1])
    return tf.gather(order, better), tf.gather(order, worse)


def _ranks(batch: Lists, values: tf.Tensor) -> tf.Tensor:
    """[N] float32, from 1, by falling value."""
    return tf.cast(tf.math.invert_permutation(_descending(batch, values)) - batch.bounds()[0] + 1, tf.float32)


def _discount(ranks: tf.Tensor) -> tf.Tensor:
    return tf.math.log(2.0) / tf.math.log1p(ranks)


def _discount_gaps(batch: Lists, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """How far apart two documents' discounts are. Tied scores give the mean over all their orders."""
    order = _descending(batch, batch.scores)
    starts, ends = _tie_bounds(batch, tf.gather(tf.stop_gradient(batch.scores), order))
    places = tf.range(tf.size(order))
    discounts = _discount(tf.cast(places - batch.bounds()[0] + 1, tf.float32))
    sizes = tf.cast(ends - starts, tf.float32)

    def tie_means(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.math.unsorted_segment_sum(values, starts, tf.size(order)), starts) / sizes

    # Among a tie's pairs, a discount is added once for each place below it and subtracted for each above.
    balance = tf.cast((ends - 1 - places) - (places - starts), tf.float32)
    within = tf.math.divide_no_nan(2 * tie_means(discounts * balance), sizes - 1)
    first, second = (tf.gather(tf.math.invert_permutation(order), docs) for docs in (first, second))
    across = tf.abs(_between(tie_means(discounts), first, second))
    return tf.where(_between(starts, first, second) == 0, tf.gather(within, first), across)


def _normalized_gains(batch: Lists) -> tf.Tensor:
    """(2^y − 1) / the list's ideal DCG, [N]. Scaled by 2^−max(y) on the way, so that no label overflows."""
    top = batch.maxima(batch.labels)
    gains = 2 ** (batch.labels - top) - 2**-top
    return tf.math.divide_no_nan(
        gains, batch.spread(batch.sums(gains * _discount(_ranks(batch, batch.labels))))
    )
