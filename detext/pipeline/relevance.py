"""Brings a batch's labels to the scale that the losses and the history read, on which 0 is irrelevant."""

import tensorflow as tf

from detext.pipeline.batch import Targets


def from_zero(targets: Targets, floor: float) -> Targets:
    """Returns the targets with each label counted from the `floor` of `spec.grades`. Padding stays."""
    if not floor:
        return targets
    labels = targets.labels
    return targets._replace(labels=tf.where(labels > 0, tf.nn.relu(labels - floor), labels))
