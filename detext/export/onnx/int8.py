"""The ways to compute a transformer's products, values [L, K] · kernel [K, M] + bias, in 8 bits.

The values are one text's L tokens, so no way lets a score depend on another text.
"""

from collections.abc import Callable

import numpy as np

from detext.export.onnx.graph import RUNTIME, Value

Product = Callable[[Value, np.ndarray, np.ndarray], Value]

_LARGEST_WEIGHT, _LARGEST_BYTE = 127, 255.0


def in_float32(values: Value, kernel: np.ndarray, bias: np.ndarray) -> Value:
    return values.graph.Gemm(values, kernel, bias)


def by_text(values: Value, kernel: np.ndarray, bias: np.ndarray) -> Value:
    """Spreads the 256 levels over the range of all the values."""
    whole, scales = by_columns(kernel)
    return values.graph.DynamicQuantizeMatMul(values, whole, scales.ravel(), None, bias, domain=RUNTIME)


def by_token(values: Value, kernel: np.ndarray, bias: np.ndarray) -> Value:
    """Spreads them over each token's own range. In some models, a few tokens have huge values."""
    graph, (whole, scales) = values.graph, by_columns(kernel)
    lowest = graph.Min(graph.ReduceMin(values, [-1]), 0.0)
    steps = graph.Max(values.max(-1, keepdims=True) - lowest, 1e-12) / _LARGEST_BYTE
    zeros = graph.Round(lowest / steps)
    levels = graph.QuantizeLinear(values / steps - zeros, 1.0, np.uint8(0))
    product = graph.MatMulIntegerToFloat(levels, whole, 1.0, scales.ravel(), domain=RUNTIME)
    return (product + zeros * (whole.sum(0) * scales)) * steps + bias


def in_part(values: Value, kernel: np.ndarray, bias: np.ndarray) -> Value:
    """Leaves in float32 the product that ends the feed-forward layer, whose values are the most uneven."""
    return (in_float32 if len(kernel) > kernel.shape[1] else by_token)(values, kernel, bias)


# The fastest first, by the words for them in the log.
PRODUCTS: dict[str, Product] = {
    "a scale for each text": by_text,
    "a scale for each token": by_token,
    "a scale for each token, and each layer's last product in float32": in_part,
}


def by_columns(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a kernel in 8 bits, and its columns' scales [1, M].

    Without VNNI, a processor multiplies two adjacent rows by two bytes, adds the products in 16 bits, and
    clips what overflows. So the two weights, once rounded, sum to at most ±128: 255 × 128 fits.
    """
    sums = np.add.reduceat(kernel, np.arange(0, len(kernel), 2))
    return _rounded(kernel, np.abs(np.concatenate([kernel, sums])).max(0, keepdims=True))


def by_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns an embedding table in 8 bits, and its rows' scales [rows, 1]."""
    return _rounded(table, np.abs(table).max(1, keepdims=True))


def _rounded(values: np.ndarray, largest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.where(largest > 0, largest / _LARGEST_WEIGHT, 1)
    return np.round(values / scales).astype(np.int8), scales
