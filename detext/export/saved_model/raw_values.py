"""Turns a request's lists and dates, which are as the files have them, into the values of a record."""

import numpy as np
import tensorflow as tf

from detext.args.column_roles import DATE, LIST_KINDS
from detext.spec import dates
from detext.spec.schema import Schema


def as_stored(tensors: dict[str, tf.Tensor], schema: Schema) -> dict[str, tf.Tensor]:
    """Returns the tensors with each list [..., K] as one string [...], and each date as days [..., 1]."""
    stored = dict(tensors)
    for name in schema.of_kinds(*LIST_KINDS):
        if name in tensors:  # The empty strings that pad a list add only empty lines.
            stored[name] = tf.strings.reduce_join(tensors[name], -1, separator="\n")
    for name in schema.of_kinds(DATE):
        if name in tensors:
            stored[name] = tf.cast(days_of(tensors[name], name), number_type(name, schema))[..., None]
    return stored


def number_type(column: str, schema: Schema) -> tf.DType:
    return tf.float64 if column in schema.precise else tf.float32


def days_of(texts: tf.Tensor, column: str) -> tf.Tensor:
    """Returns `spec.dates.days_of` of each text, as float64. One that is no date fails an assertion."""
    is_missing = tf.strings.regex_full_match(texts, dates.NO_DATE)
    is_date = tf.strings.regex_full_match(texts, dates.DATE) & ~is_missing
    known = tf.where(is_date, texts, "1970-01-01")

    def group(rewrite: str) -> tf.Tensor:
        return tf.strings.to_number(tf.strings.regex_replace(known, f"^{dates.DATE}$", rewrite), tf.float64)

    year, month, day, hour, minute, second = (group(rf"0\{number}") for number in range(1, 7))
    ahead = group(r"\70\8") * 60 + group(r"\70\9")
    first = _first_day(year, month)
    exists = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1)
    exists &= day <= _first_day(year, month + 1) - first
    message = f"{column} needs dates such as 2024-03-31, or empty strings."
    check = tf.raw_ops.Assert(condition=tf.reduce_all(is_missing | (is_date & exists)), data=[message])
    with tf.control_dependencies([check]):
        days = first + day - 1 + ((hour * 60 + minute - ahead) * 60 + second) / dates.SECONDS_IN_DAY
        return tf.where(is_missing, np.float64("nan"), days)


def _first_day(year: tf.Tensor, month: tf.Tensor) -> tf.Tensor:
    """Returns the days from 1970 to a month's first. Years start in March, so that leap days come last."""
    year, month = year + (month - 3) // 12, (month - 3) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719468
