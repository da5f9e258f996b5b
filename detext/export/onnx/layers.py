"""The small layers that the graphs share, from weights under their stored names."""

import dataclasses
from collections.abc import Callable

import numpy as np

from detext.export.onnx.graph import RUNTIME, Graph, Value
from detext.spec.weights import Weights

# Without VNNI, a processor adds two products of a byte and a weight in 16 bits, and clips what overflows.
# 2 × 255 × 64 fits, so every processor gives the exact sum.
LARGEST_WEIGHT = 64
_LARGEST_ENTRY = 127

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "gelu": lambda values: values.graph.Gelu(values),
    "gelu_new": lambda values: values.graph.Gelu(values, approximate="tanh"),
    "gelu_pytorch_tanh": lambda values: values.graph.Gelu(values, approximate="tanh"),
    "relu": lambda values: values.graph.Relu(values),
    "silu": lambda values: values * values.graph.Sigmoid(values),
    "sigmoid": lambda values: values.graph.Sigmoid(values),
    "tanh": lambda values: values.graph.Tanh(values),
    "linear": lambda values: values,
}


@dataclasses.dataclass(frozen=True)
class Layer:
    """The weights whose names start with `path`. `layer / "name"` is a part of it."""

    graph: Graph
    weights: Weights
    is_int8: bool = False
    path: str = ""

    def __truediv__(self, name: str | int) -> "Layer":
        return dataclasses.replace(self, path=f"{self.path}/{name}".lstrip("/"))

    def __bool__(self) -> bool:
        return any(f"{name}/".startswith(f"{self.path}/") for name in self.weights)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.weights[(self / name).path]

    def kernel_and_bias(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns a dense layer's weights. One that has no bias gets zeros."""
        kernel = self["kernel"]
        return kernel, self["bias"] if self / "bias" else np.zeros(kernel.shape[1], np.float32)

    def dense(self, values: Value) -> Value:
        """Returns values·kernel + bias, always in float32."""
        kernel, bias = self.kernel_and_bias()
        return values @ kernel + bias

    def product(self, values: Value, kernel: np.ndarray, bias: np.ndarray) -> Value:
        """Returns values·kernel + bias. In int8, all the `values` share one scale, from their range."""
        if not self.is_int8:
            return self.graph.Gemm(values, kernel, bias)
        whole, scales = _quantized(kernel, 0, LARGEST_WEIGHT)
        return self.graph.DynamicQuantizeMatMul(values, whole, scales.ravel(), None, bias, domain=RUNTIME)

    def norm(self, values: Value, epsilon: float) -> Value:
        bias = [self["bias"]] if self / "bias" else []
        return self.graph.LayerNormalization(values, self["scale"], *bias, epsilon=epsilon)

    def rows(self, ids: Value) -> Value:
        """Looks ids up in this embedding table: [...] → [..., width]. In int8, each row has its scale."""
        table = self.weights[self.path]
        if not self.is_int8:
            return self.graph.Gather(table, ids)
        whole, scales = _quantized(table, 1, _LARGEST_ENTRY)
        return self.graph.Gather(whole, ids).as_float() * self.graph.Gather(scales, ids)


def unit_length(vectors: Value) -> Value:
    """Scales vectors to a Euclidean length of 1 along the last axis. A zero vector stays zero."""
    graph = vectors.graph
    return vectors / graph.Sqrt(graph.Max(graph.ReduceSumSquare(vectors, [-1]), 1e-8))


def segment_sums(values: Value, segments: Value, count: Value) -> Value:
    """Sums `values` [T, D] by their `segments` [T], which are below the scalar `count`: [count, D]."""
    graph = values.graph
    zeros = graph.ConstantOfShape(graph.Concat(count.with_axis(0), graph.Shape(values, start=1), axis=0))
    places = graph.Expand(segments.with_axis(1), graph.Shape(values))
    return graph.ScatterElements(zeros, places, values, reduction="add")


def _quantized(values: np.ndarray, axis: int, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns whole numbers up to ±`largest`, and the scale that they share along `axis`."""
    scales = np.abs(values).max(axis, keepdims=True) / largest
    scales[scales == 0] = 1
    return np.round(values / scales).astype(np.int8), scales
