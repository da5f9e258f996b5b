"""The optimizers sgd, adam, adamw and lamb, for gradients that are already summed over the replicas.

Keras's optimizers clip before that sum and mishandle a table row that a batch uses twice. Ours also
touch only the rows that have a gradient, so a step costs the same whatever the size of a table.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from detext.args.groups import OptimizerArgs
from detext.model.weights import Variables

# Rounded to float32, so that 1 − β is the same here and in TensorFlow's kernel.
_BETA1, _BETA2 = (float(np.float32(beta)) for beta in (0.9, 0.999))


class Gradient(NamedTuple):
    """The gradient of one variable: of all of it, or of only some rows of a table."""

    values: tf.Tensor
    rows: tf.Tensor | None = None  # Distinct row numbers; None where `values` covers the whole variable.


class _BiasCorrection(NamedTuple):
    """Adam's bias correction at one step. The update's direction is m·factor / (√v + epsilon)."""

    factor: tf.Tensor
    epsilon: tf.Tensor


class Parameter:
    """One variable, with its peak learning rate and its optimizer state."""

    def __init__(self, variable: tf.Variable, rate: float, moments: int) -> None:
        self.variable, self.rate = variable, rate
        self.is_matrix = variable.shape.rank > 1  # Biases and norms are spared decay and LAMB's scaling.
        with tf.device(variable.device):
            self.moments = [tf.Variable(tf.zeros(variable.shape), trainable=False) for _ in range(moments)]


class Optimizer:
    """Adds the L1 and L2 penalties to gradients, clips them by global norm, and updates the variables."""

    def __init__(
        self, args: OptimizerArgs, variables: Variables, rates: dict[str, float], l1: float, l2: float
    ) -> None:
        """Trains the variables that `rates` names, each with its peak rate."""
        self._args, self._l1, self._l2 = args, l1, l2
        moments = 0 if args.optimizer == "sgd" else 2
        self._by_name = {
            name: [Parameter(part, rate, moments) for part in variables[name]] for name, rate in rates.items()
        }
        self.parameters = [parameter for parts in self._by_name.values() for parameter in parts]

    def state(self) -> Variables:
        """Returns Adam's moments, under the names that they have in a checkpoint."""
        return {
            f"optimizer/{name}/{moment}": [part.moments[moment] for part in parts]
            for name, parts in self._by_name.items()
            for moment in range(len(parts[0].moments))
        }

    def apply(
        self,
        gradients: dict[int, Gradient],
        step: tf.Tensor,
        rate_factor: tf.Tensor,
        scale: tf.Tensor | float = 1.0,
    ) -> tf.Tensor:
        """Updates each `parameters[key]` from `scale` × its gradient, and returns the norm before clipping.

        `step` counts from 1. `rate_factor` multiplies every peak learning rate.
        """
        if self._l1 or self._l2:
            gradients = {
                key: self._penalized(self.parameters[key], one, scale) for key, one in gradients.items()
            }
            scale = 1.0
        norm = tf.linalg.global_norm([gradient.values for gradient in gradients.values()]) * scale
        if limit := self._args.max_gradient_norm:
            scale *= limit / tf.maximum(norm, limit)
        corrects = self._args.optimizer != "adamw" or self._args.use_bias_correction_for_adamw
        powers = (_BETA1**step, _BETA2**step) if corrects else (0.0, 0.0)
        # Scaling the rate and epsilon equals dividing the moments by 1 − βᵗ, and needs no pass over them.
        root = tf.sqrt(1 - powers[1])
        correction = _BiasCorrection(
            root / (1 - powers[0]), root * (1e-7 if self._args.optimizer == "adam" else 1e-6)
        )
        rates = {rate: rate * rate_factor for rate in {parameter.rate for parameter in self.parameters}}
        for key, gradient in gradients.items():
            parameter = self.parameters[key]
            with tf.device(parameter.variable.device):
                self._update(
                    parameter,
                    Gradient(gradient.values * scale, gradient.rows),
                    rates[parameter.rate],
                    correction,
                )
        return norm

    def _penalized(self, parameter: Parameter, gradient: Gradient, scale: tf.Tensor | float) -> Gradient:
        """Adds the gradient of l1·Σ|θ| + l2·Σθ²."""
        values = _read(parameter.variable, gradient.rows)
        return gradient._replace(
            values=gradient.values * scale + self._l1 * tf.sign(values) + 2 * self._l2 * values
        )

    def _update(
        self, parameter: Parameter, gradient: Gradient, rate: tf.Tensor, correction: _BiasCorrection
    ) -> None:
        rule, variable, (values, rows) = self._args.optimizer, parameter.variable, gradient
        decay = self._args.weight_decay if rule != "adam" and parameter.is_matrix else 0.0
        if rule == "sgd":
            return _subtract(variable, rows, values * rate)
        if rows is None and rule != "lamb":
            return _adam_in_one_pass(parameter, values, rate, correction, decay)
        mean = _track(parameter.moments[0], rows, values, _BETA1)
        square = _track(parameter.moments[1], rows, tf.square(values), _BETA2)
        direction = mean * correction.factor / (tf.sqrt(square) + correction.epsilon)
        current = _read(variable, rows)
        if decay:
            direction += decay * current
        if rule == "lamb" and parameter.is_matrix:
            size, change = tf.norm(current), tf.norm(direction)
            rate *= tf.where((size > 0) & (change > 0), size / change, 1.0)
        return _subtract(variable, rows, direction * rate)


def _adam_in_one_pass(
    parameter: Parameter, gradient: tf.Tensor, rate: tf.Tensor, correction: _BiasCorrection, decay: float
) -> None:
    """Updates a whole variable with TensorFlow's fused Adam kernel, and copies it to its mirrors."""
    variable, *mirrors = getattr(parameter.variable, "values", [parameter.variable])
    if decay:
        variable.assign_sub(variable * (rate * decay), read_value=False)
    mean, square = parameter.moments
    tf.raw_ops.ResourceApplyAdam(
        var=variable.handle,
        m=mean.handle,
        v=square.handle,
        beta1_power=0.0,
        beta2_power=0.0,
        lr=rate * correction.factor,
        beta1=_BETA1,
        beta2=_BETA2,
        epsilon=correction.epsilon,
        grad=gradient,
    )
    for mirror in mirrors:
        mirror.assign(variable, read_value=False)


def _read(variable: tf.Variable, rows: tf.Tensor | None) -> tf.Tensor:
    return tf.convert_to_tensor(variable) if rows is None else tf.gather(variable, rows)


def _track(average: tf.Variable, rows: tf.Tensor | None, values: tf.Tensor, decay: float) -> tf.Tensor:
    """Moves a running average towards `values`, and returns it."""
    updated = _read(average, rows) * decay + values * (1 - decay)
    if rows is None:
        average.assign(updated, read_value=False)
    else:
        average.scatter_update(tf.IndexedSlices(updated, rows))
    return updated


def _subtract(variable: tf.Variable, rows: tf.Tensor | None, change: tf.Tensor) -> None:
    if rows is None:
        variable.assign_sub(change, read_value=False)
    else:
        variable.scatter_sub(tf.IndexedSlices(change, rows))
