"""How the query and user fields meet the document fields. Each function gives [N, width]."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from detext.model.layers import unit_length
from detext.pipeline.batch import Packed

# K-NRM's kernels: one for exact matches, then ten for soft ones.
_KERNEL_MEANS = (1.0, 0.9, 0.7, 0.5, 0.3, 0.1, -0.1, -0.3, -0.5, -0.7, -0.9)
_KERNEL_FACTORS = tuple(-0.5 / width**2 for width in (0.001, *[0.1] * 10))


class Sides(NamedTuple):
    """U asking fields (the user's, then the query) and F document fields."""

    asking: tf.Tensor  # [N, U, D], repeated for each document.
    docs: tf.Tensor  # [N, F, D]
    asking_tokens: list[
        tf.Tensor
    ]  # Of the text fields, [B, longest, D + 1]: unit vectors, then 1 for a token.
    doc_tokens: list[tf.Tensor]  # [N, longest, D + 1]
    lists: tf.Tensor  # [N]


class Shape(NamedTuple):
    asking: int
    docs: int
    width: int
    text_pairs: int


class Interaction(NamedTuple):
    """A function from the two sides to features [N, width], with what the model must know beforehand."""

    compute: Callable[[Sides], tf.Tensor]
    width: Callable[[Shape], int]
    on_tokens: bool  # Whether it reads the vectors of tokens, which are kept only if something does.


def interaction(
    width: Callable[[Shape], int], on_tokens: bool = False
) -> Callable[[Callable[[Sides], tf.Tensor]], Interaction]:
    """Makes the decorated function an `Interaction`, for `registry.INTERACTIONS`."""
    return lambda compute: Interaction(compute, width, on_tokens)


@interaction(width=lambda shape: shape.asking * shape.docs)
def inner(sides: Sides) -> tf.Tensor:
    """The cosine of every pair."""
    return flatten(
        tf.reduce_sum(tf.multiply(*_paired(unit_length(sides.asking), unit_length(sides.docs))), -1)
    )


@interaction(width=lambda shape: shape.asking * shape.docs * shape.width)
def hadamard(sides: Sides) -> tf.Tensor:
    return flatten(tf.multiply(*_paired(sides.asking, sides.docs)))


@interaction(width=lambda shape: shape.asking * shape.docs * shape.width)
def diff(sides: Sides) -> tf.Tensor:
    return flatten(tf.subtract(*_paired(sides.asking, sides.docs)))


@interaction(width=lambda shape: (shape.asking + shape.docs) * shape.width)
def concat(sides: Sides) -> tf.Tensor:
    return flatten(tf.concat([sides.docs, sides.asking], 1))


@interaction(width=lambda shape: shape.text_pairs, on_tokens=True)
def maxsim(sides: Sides) -> tf.Tensor:
    """Late interaction: each asking token's best cosine in the document, averaged."""

    def best(cosines: Packed) -> tf.Tensor:
        found = tf.math.unsorted_segment_max(cosines.values, cosines.rows, cosines.nrows)
        return tf.expand_dims(tf.where(cosines.lengths > 0, found, 0.0), 1)

    return _over_token_pairs(sides, best)


@interaction(width=lambda shape: shape.text_pairs * len(_KERNEL_MEANS), on_tokens=True)
def knrm(sides: Sides) -> tf.Tensor:
    """Kernel pooling: for each asking token, the log of a soft count of matches at each level, averaged."""

    def soft_counts(cosines: Packed) -> tf.Tensor:
        distances = tf.math.squared_difference(tf.expand_dims(cosines.values, 1), _KERNEL_MEANS)
        return tf.math.log1p(cosines.with_values(tf.exp(distances * _KERNEL_FACTORS)).sums())

    return _over_token_pairs(sides, soft_counts)


def _paired(asking: tf.Tensor, docs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """[N, U, 1, D] and [N, 1, F, D]. Indexing with None would have a slower gradient."""
    return tf.expand_dims(asking, 2), tf.expand_dims(docs, 1)


def _over_token_pairs(sides: Sides, pool: Callable[[Packed], tf.Tensor]) -> tf.Tensor:
    """For each pair of text fields. `pool` maps each asking token's cosines in a document to [tokens, K]."""
    pooled = []
    for asking, doc in itertools.product(sides.asking_tokens, sides.doc_tokens):
        # The last channel adds 1 to the cosine of two tokens.
        raised = tf.matmul(tf.gather(asking, sides.lists), doc, transpose_b=True)  # [N, Lq, Ld]
        shape = tf.shape(raised)
        tokens = _leading(tf.range(shape[0]) * shape[1], tf.gather(_lengths(asking), sides.lists))
        pairs = _leading(tokens.values * shape[2], tf.gather(_lengths(doc), tokens.rows))
        cosines = pairs.with_values(tf.gather(tf.reshape(raised, [-1]), pairs.values) - 1)
        pooled.append(tokens.with_values(pool(cosines)).means())
    return tf.concat(pooled, 1)


def _lengths(tokens: tf.Tensor) -> tf.Tensor:
    return tf.cast(
        tf.reduce_sum(tf.gather(tf.stop_gradient(tokens), tokens.shape[2] - 1, axis=2), 1), tf.int32
    )


def _leading(starts: tf.Tensor, lengths: tf.Tensor) -> Packed:
    """The places of what is not padding."""
    return Packed.of(tf.ragged.range(starts, starts + lengths, row_splits_dtype=tf.int32))


def flatten(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, values.shape[1:].num_elements()])
