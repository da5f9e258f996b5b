"""The loss of a batch, for each task."""

from dataclasses import dataclass

import tensorflow as tf

from detext.args.groups import MULTICLASS, RANKING
from detext.objectives.ranking_losses import Lists, Loss
from detext.pipeline.batch import Batch
from detext.registry import RANKING_LOSSES, TEACHER_LOSSES
from detext.spec.schema import PADDING, TEACHER_SCORE


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """The flags that decide the loss."""

    task_type: str
    ltr_loss_fn: str
    label_column_name: str
    task_id_column_name: str
    task_ids: list[int]
    task_weights: list[float]
    propensity_column_name: str
    propensity_file: str
    min_propensity: float
    has_teacher: bool
    teacher_loss: str
    teacher_weight: float
    teacher_temperature: float

    @property
    def compares_documents(self) -> bool:
        """Whether the loss depends only on the differences between the scores of a list."""
        return self.task_type == RANKING and not RANKING_LOSSES[self.ltr_loss_fn].is_pointwise


def batch_loss(
    config: LossConfig, outputs: tf.Tensor, batch: Batch, chances: tf.Tensor | None = None
) -> Loss:
    """`outputs` is the model's [N, outputs], and `chances` [N] that each document was examined."""
    wide, (labels, weights, signals) = batch.features.wide, batch.targets
    if config.task_id_column_name:
        weights *= _task_weights(config, wide.tasks)
    if config.task_type != RANKING:
        return classification_loss(config.task_type, outputs, labels, weights)
    real = tf.where(labels != PADDING)[:, 0]
    scores, labels, owners = (tf.gather(values, real) for values in (outputs[:, 0], labels, wide.lists))
    lists = Lists(scores, labels, owners, weights)
    clicked = lists if chances is None else _as_examined(config, lists, tf.gather(chances, real))
    loss = RANKING_LOSSES[config.ltr_loss_fn]
    if TEACHER_SCORE not in signals:
        return loss.compute(clicked)
    # Both parts are means over the lists, so that they can share one count.
    each_once = clicked._replace(weights=weights / loss.terms_in_each_list(lists))
    teacher = tf.gather(signals[TEACHER_SCORE], real) / config.teacher_temperature
    taught = tf.reduce_sum(weights * TEACHER_LOSSES[config.teacher_loss](lists, teacher))
    total = config.teacher_weight * taught + (1 - config.teacher_weight) * loss.compute(each_once).total
    return Loss(total, tf.reduce_sum(tf.cast(weights > 0, tf.float32)))


def _as_examined(config: LossConfig, lists: Lists, chances: tf.Tensor) -> Lists:
    """Known chances weight the clicks. Learned ones explain them, as a factor beside exp(score)."""
    if config.propensity_column_name or config.propensity_file:
        boosts = 1 / tf.maximum(chances, config.min_propensity)
        return lists._replace(boosts=tf.where(lists.labels > 0, boosts, 1.0))
    return lists._replace(scores=lists.scores + tf.math.log(chances))


def classification_loss(task: str, logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor) -> Loss:
    """Σ w·cross-entropy over the examples with w > 0. Multilabel takes the mean over classes."""
    if task == MULTICLASS:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(labels, tf.int32), logits)
    else:
        targets = tf.reshape(labels, tf.shape(logits))
        losses = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits), 1)
    return Loss(tf.reduce_sum(weights * losses), tf.reduce_sum(tf.cast(weights > 0, tf.float32)))


def without_idle_lists(records: tf.Tensor, config: LossConfig) -> tf.Tensor:
    """Serialized records [B], without the ranking lists whose gradient would be zero: they only cost time."""
    if not config.compares_documents or config.has_teacher:
        return records
    column = config.label_column_name
    labels = tf.io.parse_example(records, {column: tf.io.RaggedFeature(tf.float32)})[column]
    has_positive = tf.math.unsorted_segment_max(labels.values, labels.value_rowids(), tf.size(records)) > 0
    # The first always stays, so that no batch is empty.
    return tf.boolean_mask(records, has_positive | (tf.range(tf.size(records)) == 0))


def _task_weights(config: LossConfig, tasks: tf.Tensor) -> tf.Tensor:
    """[B]: each list's task's share of all the task weights."""
    shares = tf.constant(config.task_weights or [1.0] * len(config.task_ids))
    is_task = tf.cast(tasks[:, None] == tf.constant(config.task_ids, tf.int64), tf.float32)
    return tf.linalg.matvec(is_task, shares / tf.reduce_sum(shares))
