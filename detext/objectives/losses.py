"""The loss of a batch, for each task. In the shapes, a batch has B lists and N documents."""

from dataclasses import dataclass

import tensorflow as tf

from detext.args.groups import MULTICLASS, RANKING
from detext.objectives.ranking_losses import Lists, Loss
from detext.pipeline.batch import Batch, Targets, Wide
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
    """Returns a batch's loss: a classification or a ranking loss, the latter mixed with any teacher's.

    `outputs` is the model's [N, outputs]. `chances` [N] is the chance that each document was examined, for
    data that is clicks. With a teacher, the loss is α·teacher loss + (1 − α)·ranking loss, where α is
    `teacher_weight`.
    """
    wide, (labels, _, auxiliary) = batch.features.wide, batch.targets
    weights = list_weights(config, batch.targets, wide)
    if config.task_type != RANKING:
        return classification_loss(config.task_type, outputs, labels, weights)
    real = tf.where(labels != PADDING)[:, 0]
    scores, labels, owners = (tf.gather(values, real) for values in (outputs[:, 0], labels, wide.lists))
    lists = Lists(scores, labels, owners, weights)
    clicked = lists if chances is None else _as_examined(config, lists, tf.gather(chances, real))
    loss = RANKING_LOSSES[config.ltr_loss_fn]
    if TEACHER_SCORE not in auxiliary:
        return loss.compute(clicked)
    # Both parts are means over the lists, so that they can share one count.
    each_once = clicked._replace(weights=weights / loss.terms_in_each_list(lists))
    teacher = tf.gather(auxiliary[TEACHER_SCORE], real) / config.teacher_temperature
    taught = tf.reduce_sum(weights * TEACHER_LOSSES[config.teacher_loss](lists, teacher))
    total = config.teacher_weight * taught + (1 - config.teacher_weight) * loss.compute(each_once).total
    return Loss(total, tf.reduce_sum(tf.cast(weights > 0, tf.float32)))


def _as_examined(config: LossConfig, lists: Lists, chances: tf.Tensor) -> Lists:
    """Returns the lists corrected for position bias, given each document's chance of being examined.

    Known chances weight each click by 1 / max(chance, min_propensity). Learned ones are part of the click
    model, as a factor beside exp(score), so their log is added to the score.
    """
    if config.propensity_column_name or config.propensity_file:
        click_weights = 1 / tf.maximum(chances, config.min_propensity)
        return lists._replace(click_weights=tf.where(lists.labels > 0, click_weights, 1.0))
    return lists._replace(scores=lists.scores + tf.math.log(chances))


def classification_loss(task: str, logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor) -> Loss:
    """Returns the cross-entropy loss: Σ w·cross-entropy / the number of examples with weight w > 0.

    `logits` is [N, outputs], `weights` [N], and `labels` [N] or, for multilabel, [N, outputs]. Multiclass
    uses a softmax and the other tasks a sigmoid. Multilabel takes the mean over classes.
    """
    if task == MULTICLASS:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(labels, tf.int32), logits)
    else:
        targets = tf.reshape(labels, tf.shape(logits))
        losses = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits), 1)
    return Loss(tf.reduce_sum(weights * losses), tf.reduce_sum(tf.cast(weights > 0, tf.float32)))


def list_weights(config: LossConfig, targets: Targets, wide: Wide) -> tf.Tensor:
    """Returns each list's weight in the loss, [B]: its own, times its task's."""
    return (
        targets.weights * _task_weights(config, wide.tasks) if config.task_id_column_name else targets.weights
    )


def _task_weights(config: LossConfig, tasks: tf.Tensor) -> tf.Tensor:
    """Returns the weight of each list's task, as a share of the sum of the task weights, [B]."""
    shares = tf.constant(config.task_weights or [1.0] * len(config.task_ids))
    is_task = tf.cast(tasks[:, None] == tf.constant(config.task_ids, tf.int64), tf.float32)
    return tf.linalg.matvec(is_task, shares / tf.reduce_sum(shares))
