"""An LSTM's run over time, with its backpropagation written out.

The automatic gradient would lay out the gates of all tokens, and their gradients, end to end. Here each time
step looks its inputs up and adds their gradients back while they are still in the processor's cache.

In the shapes, T tokens have V distinct inputs, and a time step runs for n texts. U is the number of units.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detext.model.layers import Dense, Layer, Rng, glorot, weight


class Recurrence(Layer):
    """One direction of an LSTM layer. Gates are in Keras's order: input, forget, candidate, output."""

    def __init__(self, inputs: int, units: int, forget_bias: float, rng: Rng) -> None:
        super().__init__()
        self.from_input = Dense(glorot(rng, inputs, 4 * units))
        self.from_input.bias.assign(np.repeat([0, forget_bias, 0, 0], units).astype(np.float32))
        self.from_state = weight(glorot(rng, units, 4 * units))

    def named_weights(self) -> dict[str, Any]:
        return {"from_input": self.from_input, "from_state": self.from_state}

    def call(self, inputs: tf.Tensor, rows: tf.Tensor, active: tf.Tensor) -> tf.Tensor:
        """Returns the tokens' hidden states [T, U], given the row [T] of each in `inputs` [V, width].

        The tokens are in time-major order: step 0 of `active[0]` texts, then step 1 of `active[1]`,
        and so on.
        """
        tokens = _Tokens(rows, active, tf.cumsum(active, exclusive=True))

        @tf.custom_gradient
        def run(projected: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
            outputs, saved = _forward(projected, kernel, tokens)
            return outputs, lambda up: _backward(tf.convert_to_tensor(up), saved, projected, kernel, tokens)

        return run(self.from_input(inputs), tf.convert_to_tensor(self.from_state.value))


class _Tokens(NamedTuple):
    """The tokens of a batch, in time-major order."""

    rows: tf.Tensor  # [T]: each token's input.
    active: tf.Tensor  # [steps]: how many texts reach each step.
    starts: tf.Tensor  # [steps]: each step's first token.

    def at(self, step: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """Returns those of the `values` [T, ...] that belong to a time step, [n, ...]."""
        start = self.starts[step]
        return values[start : start + self.active[step]]


class _Saved(NamedTuple):
    """What the gradient needs of a time step, each [n, U]; or of all steps, each in a TensorArray."""

    earlier_hidden: Any
    earlier_cell: Any
    admit: Any
    keep: Any
    candidate: Any
    show: Any
    squashed_cell: Any


def _forward(projected: tf.Tensor, kernel: tf.Tensor, tokens: _Tokens) -> tuple[tf.Tensor, _Saved]:
    """Returns the hidden states [T, U], given the inputs' projections [V, 4U] and the `kernel` [U, 4U]."""
    steps, units = tf.size(tokens.active), kernel.shape[0]
    # A time step must wait for the one before it, but its four gates can run on several cores.
    by_gate = list(zip(tf.split(projected, 4, 1), tf.split(kernel, 4, 1), strict=True))

    def advance(step: tf.Tensor, hidden: tf.Tensor, cell: tf.Tensor, arrays: list[Any]) -> tuple:
        hidden, cell = hidden[: tokens.active[step]], cell[: tokens.active[step]]
        rows = tokens.at(step, tokens.rows)
        gates = [tf.gather(inputs, rows) + hidden @ weights for inputs, weights in by_gate]
        admit, keep, show = (tf.sigmoid(gates[index]) for index in (0, 1, 3))
        candidate = tf.tanh(gates[2])
        new_cell = keep * cell + admit * candidate
        saved = _Saved(hidden, cell, admit, keep, candidate, show, tf.tanh(new_cell))
        output = show * saved.squashed_cell
        written = [array.write(step, values) for array, values in zip(arrays, (output, *saved), strict=True)]
        return step + 1, output, new_cell, written

    zeros, shrinking = tf.zeros([tf.reduce_sum(tokens.active[:1]), units]), tf.TensorShape([None, units])
    arrays = [
        tf.TensorArray(tf.float32, steps, clear_after_read=False, infer_shape=False, element_shape=shrinking)
        for _ in range(1 + len(_Saved._fields))
    ]
    shapes = (tf.TensorShape([]), shrinking, shrinking, [tf.TensorShape(None)] * len(arrays))
    start = (tf.constant(0), zeros, zeros, arrays)
    outputs, *saved = tf.while_loop(lambda step, *_: step < steps, advance, start, shapes)[-1]
    return outputs.concat(), _Saved(*saved)


def _backward(
    upstream: tf.Tensor, saved: _Saved, projected: tf.Tensor, kernel: tf.Tensor, tokens: _Tokens
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the gradients of `projected` and of `kernel`, given those of the hidden states [T, U]."""
    turned = tf.transpose(kernel)

    def retreat(step: tf.Tensor, from_later: list[tf.Tensor], sums: list[tf.Tensor]) -> tuple:
        at = _Saved(*(array.read(step) for array in saved))
        ended = tf.zeros_like(at.show[tf.shape(from_later[0])[0] :])  # The texts whose last token this is.
        to_hidden, to_cell = (tf.concat([gradient, ended], 0) for gradient in from_later)
        to_hidden += tokens.at(step, upstream)
        to_cell += tf.raw_ops.TanhGrad(y=at.squashed_cell, dy=to_hidden * at.show)
        by_gate = [
            tf.raw_ops.SigmoidGrad(y=at.admit, dy=to_cell * at.candidate),
            tf.raw_ops.SigmoidGrad(y=at.keep, dy=to_cell * at.earlier_cell),
            tf.raw_ops.TanhGrad(y=at.candidate, dy=to_cell * at.admit),
            tf.raw_ops.SigmoidGrad(y=at.show, dy=to_hidden * at.squashed_cell),
        ]
        to_gates, rows = tf.concat(by_gate, 1), tokens.at(step, tokens.rows)[:, None]
        sums = [
            # This op adds in place. tf.tensor_scatter_nd_add would copy all V rows in every time step.
            tf.raw_ops.ScatterNdNonAliasingAdd(input=sums[0], indices=rows, updates=to_gates),
            sums[1] + tf.matmul(at.earlier_hidden, to_gates, transpose_a=True),
        ]
        return step - 1, [to_gates @ turned, to_cell * at.keep], sums

    growing = tf.TensorShape([None, kernel.shape[0]])
    start = (
        tf.size(tokens.active) - 1,
        [upstream[:0]] * 2,
        [tf.zeros_like(projected), tf.zeros_like(kernel)],
    )
    shapes = (tf.TensorShape([]), [growing] * 2, [projected.shape, kernel.shape])
    return tuple(tf.while_loop(lambda step, *_: step >= 0, retreat, start, shapes)[-1])
