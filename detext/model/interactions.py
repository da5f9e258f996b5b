"""Interactions: features that compare the query and user fields with the document fields.

In the shapes, a batch has B lists and N documents, and D is the width of a vector. There are U "context"
fields (the user's, then the query) and F document fields. P is the number of pairs of a context text field
and a document text field. In the formulas, q is a context field's vector and d a document field's.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from detext.model.layers import unit_length
from detext.pipeline.batch import Packed
from detext.spec.model_spec import COSINE_SCALE
from detext.spec.transformer import COSINE

# K-NRM's kernels: one for exact matches, then ten for soft ones.
KERNEL_MEANS = (1.0, 0.9, 0.7, 0.5, 0.3, 0.1, -0.1, -0.3, -0.5, -0.7, -0.9)
KERNEL_FACTORS = tuple(-0.5 / width**2 for width in (0.001, *[0.1] * 10))


class Sides(NamedTuple):
    """The vectors that an interaction compares: those of the context fields and of the document fields."""

    context: tf.Tensor  # [N, U, D], repeated for each document.
    docs: tf.Tensor  # [N, F, D]
    # The token vectors of each text field, at unit length. The last channel is 1, or 0 for padding.
    context_tokens: list[tf.Tensor]  # Each [B, longest, D + 1].
    doc_tokens: list[tf.Tensor]  # Each [N, longest, D + 1].
    lists: tf.Tensor  # [N]: the list that each document belongs to.
    similarity: str = COSINE  # What `inner` computes.


class Shape(NamedTuple):
    """The sizes from which an interaction works out the width of its output."""

    context: int  # U, the number of user and query fields.
    docs: int  # F, the number of document fields.
    width: int  # D, the width of a vector.
    text_pairs: int  # P, the number of pairs of text fields.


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


@interaction(width=lambda shape: shape.context * shape.docs)
def inner(sides: Sides) -> tf.Tensor:
    """Returns the cosine q·d / (‖q‖ ‖d‖) of each pair of fields, or a model's own similarity: [N, U × F]."""
    return similarities(sides.similarity, sides.context, sides.docs)


@interaction(width=lambda shape: shape.context * shape.docs * shape.width)
def hadamard(sides: Sides) -> tf.Tensor:
    """Returns the element-wise product q ⊙ d of each pair of fields, [N, U × F × D]."""
    return flatten(tf.multiply(*_paired(sides.context, sides.docs)))


@interaction(width=lambda shape: shape.context * shape.docs * shape.width)
def diff(sides: Sides) -> tf.Tensor:
    """Returns the difference q − d of each pair of fields, [N, U × F × D]."""
    return flatten(tf.subtract(*_paired(sides.context, sides.docs)))


@interaction(width=lambda shape: (shape.context + shape.docs) * shape.width)
def concat(sides: Sides) -> tf.Tensor:
    """Returns the concatenation of the document's vectors and then the context ones, [N, (F + U) × D]."""
    return flatten(tf.concat([sides.docs, sides.context], 1))


@interaction(width=lambda shape: shape.text_pairs, on_tokens=True)
def maxsim(sides: Sides) -> tf.Tensor:
    """Returns the late-interaction (MaxSim) score of each pair of text fields, [N, P].

    It is meanᵢ maxⱼ cos(qᵢ, dⱼ), over the context tokens i and the document tokens j; 0 if a text is empty.
    """

    def best(cosines: Packed) -> tf.Tensor:
        found = tf.math.unsorted_segment_max(cosines.values, cosines.rows, cosines.nrows)
        return tf.expand_dims(tf.where(cosines.lengths > 0, found, 0.0), 1)

    return _over_token_pairs(sides, best)


@interaction(width=lambda shape: shape.text_pairs * len(KERNEL_MEANS), on_tokens=True)
def knrm(sides: Sides) -> tf.Tensor:
    """Returns K-NRM's kernel pooling of each pair of text fields, [N, P × 11].

    Each of the 11 kernels (μ, σ) softly counts the matches whose cosine is near μ. Its feature is
    meanᵢ log(1 + Σⱼ exp(−(cos(qᵢ, dⱼ) − μ)² / 2σ²)), over the context tokens i and the document tokens j.
    """

    def soft_counts(cosines: Packed) -> tf.Tensor:
        distances = tf.math.squared_difference(tf.expand_dims(cosines.values, 1), KERNEL_MEANS)
        return tf.math.log1p(cosines.with_values(tf.exp(distances * KERNEL_FACTORS)).sums())

    return _over_token_pairs(sides, soft_counts)


def similarities(kind: str, context: tf.Tensor, docs: tf.Tensor) -> tf.Tensor:
    """Returns the similarity of each pair of fields, [N, U × F], on the scale of a cosine."""
    if kind == COSINE:
        return flatten(tf.reduce_sum(tf.multiply(*_paired(unit_length(context), unit_length(docs))), -1))
    q, d = _paired(context, docs)
    formulas = {
        "dot": lambda: tf.reduce_sum(q * d, -1),
        # The root has no gradient at 0.
        "euclidean": lambda: -tf.sqrt(tf.maximum(tf.reduce_sum(tf.square(q - d), -1), 1e-12)),
        "manhattan": lambda: -tf.reduce_sum(tf.abs(q - d), -1),
    }
    return flatten(formulas[kind]()) / COSINE_SCALE


def _paired(context: tf.Tensor, docs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the sides as [N, U, 1, D] and [N, 1, F, D], which broadcast to every pair of fields.

    Indexing with None would have a slower gradient.
    """
    return tf.expand_dims(context, 2), tf.expand_dims(docs, 1)


def _over_token_pairs(sides: Sides, pool: Callable[[Packed], tf.Tensor]) -> tf.Tensor:
    """Returns K pooled features of the token cosines of each pair of text fields, [N, P × K].

    `pool` gets one sequence for each context token and document, of the cosines with the document's tokens,
    and returns [sequences, K]. The result is the mean over the context tokens.
    """
    pooled = []
    for context, doc in itertools.product(sides.context_tokens, sides.doc_tokens):
        # The last channel adds 1 to the cosine of two tokens.
        raised = tf.matmul(tf.gather(context, sides.lists), doc, transpose_b=True)  # [N, context, doc tokens]
        shape = tf.shape(raised)
        tokens = Packed.counting(tf.range(shape[0]) * shape[1], tf.gather(_lengths(context), sides.lists))
        pairs = Packed.counting(tokens.values * shape[2], tf.gather(_lengths(doc), tokens.rows))
        cosines = pairs.with_values(tf.gather(tf.reshape(raised, [-1]), pairs.values) - 1)
        pooled.append(tokens.with_values(pool(cosines)).means())
    return tf.concat(pooled, 1)


def _lengths(tokens: tf.Tensor) -> tf.Tensor:
    """Returns the number of tokens in each padded text, which is the sum of its last channel."""
    return tf.cast(
        tf.reduce_sum(tf.gather(tf.stop_gradient(tokens), tokens.shape[2] - 1, axis=2), 1), tf.int32
    )


def flatten(values: tf.Tensor) -> tf.Tensor:
    """Merges all axes but the first."""
    return tf.reshape(values, [-1, values.shape[1:].num_elements()])
