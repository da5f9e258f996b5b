"""The interactions of `model.interactions`, which has their formulas and explains the shapes."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from detext.export.onnx.graph import Value
from detext.export.onnx.layers import unit_length
from detext.model.interactions import KERNEL_FACTORS, KERNEL_MEANS
from detext.spec.model_spec import COSINE_SCALE
from detext.spec.transformer import COSINE


class Sides(NamedTuple):
    """The vectors that an interaction compares. The context's are repeated for each document."""

    context: Value  # [N, U, D]
    docs: Value  # [N, F, D]
    context_tokens: list[Value]  # Each [N, longest, D + 1]. The last channel is 1, or 0 for padding.
    doc_tokens: list[Value]
    similarity: str


def inner(sides: Sides) -> Value:
    return similarities(sides.similarity, sides.context, sides.docs)


def hadamard(sides: Sides) -> Value:
    return (sides.context.with_axis(2) * sides.docs.with_axis(1)).reshape(0, -1)


def diff(sides: Sides) -> Value:
    return (sides.context.with_axis(2) - sides.docs.with_axis(1)).reshape(0, -1)


def concat(sides: Sides) -> Value:
    return sides.docs.graph.join([sides.docs, sides.context], 1).reshape(0, -1)


def maxsim(sides: Sides) -> Value:
    def best(cosines: Value, is_token: Value) -> list[Value]:
        return [(cosines + (is_token - 1.0) * 2.0).max(2) * is_token.max(2)]

    return _over_token_pairs(sides, best)


def knrm(sides: Sides) -> Value:
    def soft_counts(cosines: Value, is_token: Value) -> list[Value]:
        graph, features = cosines.graph, []
        for mean, factor in zip(KERNEL_MEANS, KERNEL_FACTORS, strict=True):
            distances = cosines - mean
            features.append(graph.Log((graph.Exp(distances * distances * factor) * is_token).sum(2) + 1.0))
        return features

    return _over_token_pairs(sides, soft_counts)


def similarities(kind: str, context: Value, docs: Value) -> Value:
    if kind == COSINE:
        return (unit_length(context) @ unit_length(docs).transpose(0, 2, 1)).reshape(0, -1)
    graph, q, d = docs.graph, context.with_axis(2), docs.with_axis(1)
    formulas = {
        "dot": lambda: (q * d).sum(3),
        "euclidean": lambda: graph.Neg(graph.ReduceL2(q - d, [3])),
        "manhattan": lambda: graph.Neg(graph.ReduceL1(q - d, [3])),
    }
    return formulas[kind]().reshape(0, -1) / COSINE_SCALE


def _over_token_pairs(sides: Sides, pool: Callable[[Value, Value], list[Value]]) -> Value:
    """Returns K pooled features of the token cosines of each pair of text fields, [N, P × K].

    `pool` gets the cosines [N, context tokens, document tokens] and the mask of the document's tokens
    [N, 1, document tokens]. It returns K features of each context token, whose means are taken.
    """
    graph, features = sides.docs.graph, []
    for context, doc in itertools.product(sides.context_tokens, sides.doc_tokens):
        in_query, in_document = context.take(-1, 2), doc.take(-1, 2).with_axis(1)
        shares = in_query / graph.Max(in_query.sum(1, keepdims=True), 1.0)
        cosines = context @ doc.transpose(0, 2, 1) - 1.0  # The last channel adds 1.
        features += [(one * shares).sum(1, keepdims=True) for one in pool(cosines, in_document)]
    return graph.join(features, 1)
