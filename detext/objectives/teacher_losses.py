"""How far a model's scores s are from a teacher's t. Each function gives [B], and ignores a list's shift."""

import tensorflow as tf

from detext.objectives.ranking_losses import Lists


def kl(batch: Lists, teacher: tf.Tensor) -> tf.Tensor:
    """KL(softmax(t) ‖ softmax(s))."""
    wanted = batch.log_shares(teacher)
    return batch.sums(tf.exp(wanted) * (wanted - batch.log_shares(batch.scores)))


def margin_mse(batch: Lists, teacher: tf.Tensor) -> tf.Tensor:
    """The mean over the pairs of ((sᵢ − sⱼ) − (tᵢ − tⱼ))². That is twice the variance of s − t."""
    gaps, sizes = batch.scores - teacher, batch.sums(tf.ones_like(teacher))
    centred = gaps - batch.spread(tf.math.divide_no_nan(batch.sums(gaps), sizes))
    return 2 * batch.sums(tf.square(centred)) / tf.maximum(sizes - 1, 1.0)
