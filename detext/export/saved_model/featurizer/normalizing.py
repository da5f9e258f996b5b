"""Bounds the cost of normalising a text, in the graph."""

import tensorflow as tf

from detext.spec.scripts import LIKE_MARKS, LONGEST_MARK_RUN, READ_BYTES

_MARK_RUN = rf"[\pM\p{{Cf}}{LIKE_MARKS}]{{{LONGEST_MARK_RUN},}}"


def without_mark_runs(texts: tf.Tensor) -> tf.Tensor:
    """Returns the texts without the overlong runs of marks that would take hours to normalise."""
    return tf.strings.regex_replace(texts, _MARK_RUN, "")


def readable_part(texts: tf.Tensor) -> tf.Tensor:
    """Returns the start of each text, past which no encoder reads."""
    return tf.strings.substr(texts, 0, READ_BYTES)


def readable_end(texts: tf.Tensor) -> tf.Tensor:
    """Returns the end of each text, in so few characters that `readable_part` keeps them all."""
    lengths = tf.strings.length(texts, unit="UTF8_CHAR")
    return tf.strings.substr(texts, tf.maximum(lengths - READ_BYTES // 4, 0), lengths, unit="UTF8_CHAR")
