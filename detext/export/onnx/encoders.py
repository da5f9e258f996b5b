"""The graph "encoder" of a CNN and of an LSTM, on n texts of one column that are padded to L tokens."""

from typing import NamedTuple

import numpy as np

from detext.export.onnx.graph import INT32, INT64, Value
from detext.export.onnx.layers import Layer
from detext.spec.model_spec import ModelSpec

_LOWEST = -1e30


class Encoded(NamedTuple):
    """The encoding of n texts."""

    vectors: Value  # [n, D]
    tokens: Value  # [n, L, the width of a token's vector]
    token_width: int


def cnn(encoder: Layer, spec: ModelSpec, reads_tokens: bool) -> Encoded:
    graph, (embedded, lengths), width = encoder.graph, _texts(encoder), encoder["words"].shape[1]
    column = graph.input("column", INT64, [])
    pooled = []
    for number, window in enumerate(spec.network.filter_window_sizes):
        by_column = [
            (encoder / "filters" / one / number).kernel_and_bias() for one in range(len(spec.schema.text))
        ]
        kernel, bias = (graph.Gather(np.stack(part), column) for part in zip(*by_column, strict=True))
        members = [embedded.part(place, place + 1 - window or None, 1) for place in range(window)]
        responses = graph.join(members, 2) @ kernel  # [n, windows, filters]
        is_inside = graph.Less(graph.Range(window - 1, embedded.size(1), 1), lengths.with_axis(1))
        pooled.append((responses + graph.Where(is_inside, 0.0, _LOWEST).with_axis(2)).max(1) + bias)
    return Encoded(graph.Relu(graph.join(pooled, 1)), embedded, width)


def lstm(encoder: Layer, spec: ModelSpec, reads_tokens: bool) -> Encoded:
    graph, (embedded, lengths), args = encoder.graph, _texts(encoder), spec.network
    states, width, directions = embedded.transpose(1, 0, 2), encoder["words"].shape[1], 1 + args.bidirectional
    for depth in range(args.num_layers):
        layers = [encoder / "stack" / depth / direction for direction in range(directions)]
        from_input, from_state, bias = (
            np.stack([_in_onnx_order(one[name]) for one in layers])
            for name in ("from_input/kernel", "from_state", "from_input/bias")
        )
        outputs, last = graph.several(
            "LSTM",
            2,
            *(states, from_input, from_state, np.hstack([bias, np.zeros_like(bias)])),
            graph.Cast(lengths, to=INT32),
            direction="bidirectional" if args.bidirectional else "forward",
            hidden_size=width // directions,
        )
        states = outputs.transpose(0, 2, 1, 3).reshape(0, 0, width)
    return Encoded(last.transpose(1, 0, 2).reshape(0, width), states.transpose(1, 0, 2), width)


def _texts(encoder: Layer) -> tuple[Value, Value]:
    """Returns the embedded words [n, L, D], and the number of each text's that are no padding [n]."""
    ids = encoder.graph.input("token_ids", INT64, ["texts", "tokens"])
    return (encoder / "words").rows(ids), encoder.graph.input("lengths", INT64, ["texts"])


def _in_onnx_order(weights: np.ndarray) -> np.ndarray:
    """Puts the gates on the first axis, and in the order input, output, forget, candidate."""
    admit, keep, candidate, show = np.split(weights.T, 4)
    return np.concatenate([admit, show, keep, candidate])
