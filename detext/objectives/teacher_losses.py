"""Distillation losses, which measure how far a model's scores s are from a teacher's scores t.

Each takes the scores of N documents, [N], and returns a loss for each of their B lists, [B]. Adding a
constant to a list's scores changes none of them.
"""

import tensorflow as tf

from detext.objectives.ranking_losses import Lists


def kl(batch: Lists, teacher: tf.Tensor) -> tf.Tensor:
    """Returns the Kullback-Leibler divergence KL(softmax(t) ‖ softmax(s)) of each list, [B]."""
    wanted = batch.log_softmax(teacher)
    return batch.sums(tf.exp(wanted) * (wanted - batch.log_softmax(batch.scores)))


def margin_mse(batch: Lists, teacher: tf.Tensor) -> tf.Tensor:
    """Returns the margin MSE of each list, [B]: the mean over its pairs of ((sᵢ − sⱼ) − (tᵢ − tⱼ))².

    That is twice the sample variance of s − t, so no pair has to be formed.
    """
    gaps, sizes = batch.scores - teacher, batch.sums(tf.ones_like(teacher))
    centred = gaps - batch.spread(tf.math.divide_no_nan(batch.sums(gaps), sizes))
    return 2 * batch.sums(tf.square(centred)) / tf.maximum(sizes - 1, 1.0)
