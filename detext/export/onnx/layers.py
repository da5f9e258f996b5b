"""The small layers that the graphs share, from weights under their stored names."""

import dataclasses
from collections.abc import Callable

import numpy as np

from detext.export.onnx.graph import Graph, Value
from detext.export.onnx.int8 import Product, by_rows, in_float32
from detext.spec.weights import Weights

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
    int8: Product | None = None  # None in float32.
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
        """Returns values·kernel + bias, in 8 bits if the export is."""
        return (self.int8 or in_float32)(values, kernel, bias)

    def norm(self, values: Value, epsilon: float) -> Value:
        """Normalises each row of [n, D]. LayerNormalization is five times slower in some runtimes."""
        standard = self.graph.InstanceNormalization(values.with_axis(1), [1.0], [0.0], epsilon=epsilon)
        scaled = standard.reshape(0, -1) * self["scale"]
        return scaled + self["bias"] if self / "bias" else scaled

    def rows(self, ids: Value) -> Value:
        """Looks ids up in this embedding table: [...] → [..., width]. In int8, each row has its scale."""
        table = self.weights[self.path]
        if not self.int8:
            return self.graph.Gather(table, ids)
        whole, scales = by_rows(table)
        return self.graph.Gather(whole, ids).as_float() * self.graph.Gather(scales, ids)


def unit_length(vectors: Value) -> Value:
    """Scales vectors to a Euclidean length of 1 along the last axis. A zero vector stays zero."""
    graph = vectors.graph
    return vectors / graph.Sqrt(graph.Max(graph.ReduceSumSquare(vectors, [-1]), 1e-8))
