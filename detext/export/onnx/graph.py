"""Builds an ONNX graph from expressions, as in `graph.Tanh(values @ kernel + bias)`."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from onnx import helper, numpy_helper

from detext.spec.onnx_folder import arrays_in, graph_file, weights_file
from detext.version import VERSION

FLOAT, INT32, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT32, onnx.TensorProto.INT64
TREES, RUNTIME = "ai.onnx.ml", "com.microsoft"  # The domains of ops beside the standard one.
_OPSETS = {"": 20, TREES: 3, RUNTIME: 1}
_IR_VERSION = 9
_LARGEST_INLINE = 1024  # Bytes.

Shape = Sequence[int | str]


class Value:
    """A tensor in a graph."""

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

    def __add__(self, other: Any) -> "Value":
        return self.graph.Add(self, other)

    def __sub__(self, other: Any) -> "Value":
        return self.graph.Sub(self, other)

    def __mul__(self, other: Any) -> "Value":
        return self.graph.Mul(self, other)

    def __truediv__(self, other: Any) -> "Value":
        return self.graph.Div(self, other)

    def __matmul__(self, other: Any) -> "Value":
        return self.graph.MatMul(self, other)

    def reshape(self, *shape: int) -> "Value":
        """A 0 in the shape keeps the size of that axis."""
        return self.graph.Reshape(self, shape)

    def transpose(self, *axes: int) -> "Value":
        return self.graph.Transpose(self, perm=axes)

    def with_axis(self, axis: int) -> "Value":
        return self.graph.Unsqueeze(self, [axis])

    def take(self, indices: Any, axis: int = 0) -> "Value":
        return self.graph.Gather(self, indices, axis=axis)

    def part(self, start: int, end: int | None, axis: int) -> "Value":
        return self.graph.Slice(self, [start], [2**62 if end is None else end], [axis])

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return self.graph.ReduceSum(self, [axis], keepdims=int(keepdims))

    def max(self, axis: int, keepdims: bool = False) -> "Value":
        return self.graph.ReduceMax(self, [axis], keepdims=int(keepdims))

    def size(self, axis: int) -> "Value":
        """Returns the length of an axis, as a scalar."""
        return self.graph.Shape(self).take(axis)

    def as_float(self) -> "Value":
        return self.graph.Cast(self, to=FLOAT)


class Graph:
    """Each ONNX op is a method. An argument that is no `Value` becomes a float32 or int64 constant."""

    def __init__(self, name: str) -> None:
        self.name, self._proto, self._numbers = name, onnx.GraphProto(name=name), itertools.count()
        self._weights: dict[str, np.ndarray] = {}

    def __getattr__(self, op: str) -> Callable[..., Value]:
        return functools.partial(self._one, op)

    def several(self, op: str, count: int, *inputs: Any, **attributes: Any) -> list[Value]:
        """Adds an op that has `count` outputs. None stands for an input that is left out."""
        names = ["" if one is None else self.constant(one).name for one in inputs]
        outputs = [f"{op}_{next(self._numbers)}" for _ in range(count)]
        self._proto.node.append(helper.make_node(op, names, outputs, **attributes))
        return [Value(self, name) for name in outputs]

    def input(self, name: str, kind: int, shape: Shape) -> Value:
        self._proto.input.append(helper.make_tensor_value_info(name, kind, shape))
        return Value(self, name)

    def output(self, name: str, value: Value, shape: Shape) -> None:
        self._proto.node.append(helper.make_node("Identity", [value.name], [name]))
        self._proto.output.append(helper.make_tensor_value_info(name, FLOAT, shape))

    def constant(self, value: Any) -> Value:
        if isinstance(value, Value):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        name = f"constant_{next(self._numbers)}"
        if array.nbytes <= _LARGEST_INLINE:
            self._proto.initializer.append(numpy_helper.from_array(array, name))
        else:
            self._weights[name] = np.ascontiguousarray(array)
        return Value(self, name)

    def join(self, values: Sequence[Value], axis: int) -> Value:
        return self.Concat(*values, axis=axis)

    def files(self) -> dict[str, bytes]:
        """Returns the graph's file and that of its weights, which may pass a protobuf's limit of 2 GB."""
        domains = sorted({node.domain for node in self._proto.node})
        model = helper.make_model(
            self._proto,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
            producer_name="detext",
            producer_version=VERSION,
        )
        weights, location = safetensors.numpy.save(self._weights), weights_file(self.name)
        for name, (array, offset) in arrays_in(weights).items():
            tensor = model.graph.initializer.add(
                name=name, dims=array.shape, data_location=onnx.TensorProto.EXTERNAL
            )
            tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            for key, value in (("location", location), ("offset", offset), ("length", array.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
        return {graph_file(self.name): model.SerializeToString(), location: weights}

    def _one(self, op: str, *inputs: Any, **attributes: Any) -> Value:
        return self.several(op, 1, *inputs, **attributes)[0]
