"""One optimizer step: each replica's gradients → their sum → normalise → clip → update.

The loss is normalised over the global batch, after the sum. So R replicas with batches of B take the
same step as one with a batch of R·B, however the documents fall among them. Only a transformer's skipping of
settled texts is decided batch by batch.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detext.args.groups import OptimizerArgs
from detext.cluster.replicas import Parts, Replicas, TableRows
from detext.model import weights
from detext.model.layers import Dropout
from detext.model.ranker import Ranker
from detext.objectives.losses import LossConfig, batch_loss
from detext.pipeline.batch import Batch
from detext.spec.weights import ENCODER
from detext.train.loop.optimizer import Gradient, Optimizer

_TOTALS = "totals"
# Learning-rate multipliers, by the end of a variable's name. Adam moves all weights equally fast, so a head's
# few shortcut weights would lag behind its thousands of others. The position bias has far to move too: its
# logarithm falls by 2 or 3 over a page of results.
_RATE_FACTORS = {"shortcut": 10, "position_bias/slope": 30, "position_bias/offsets": 3}


@dataclass(frozen=True, kw_only=True)
class StepConfig:
    """The flags that decide one optimizer step."""

    loss: LossConfig
    optimizer: OptimizerArgs
    l1: float
    l2: float
    has_transformer: bool  # Its weights train at lr_bert.
    gradient_accumulation_steps: int
    random_seed: int
    run_eagerly: bool


class Outcome(NamedTuple):
    """What one step reports back: its loss, any requests to stop, and the gradient's norm."""

    loss_total: float
    loss_count: float
    # Requests to stop are summed with the gradients, so that all trainers stop after the same step.
    sigints: float
    sigterms: float
    out_of_patience: float
    gradient_norm: float


class Step:
    """The training step of one model, with its optimizer. It is compiled unless `run_eagerly` is set."""

    def __init__(self, config: StepConfig, model: Ranker, replicas: Replicas, batch_spec: Batch) -> None:
        self._config, self._model, self._replicas = config, model, replicas
        self.variables = weights.variables_of(model)
        self.optimizer = Optimizer(
            config.optimizer, self.variables, _peak_rates(config, self.variables), config.l1, config.l2
        )
        self.batches = replicas.local * config.gradient_accumulation_steps
        self._specs = [[batch_spec] * self.batches, tf.TensorSpec([5], tf.float64)]
        self._run: Any = None

    def trace(self) -> None:
        """Builds the graph that `submit` runs. That needs no other task, unlike the first step."""

        def step(*tensors: tf.Tensor) -> tf.Tensor:
            return self._step(*tf.nest.pack_sequence_as(self._specs, tensors))

        # A tf.function with nested arguments would spend a tenth of a small model's step on checking them.
        compiled = tf.function(step, tf.nest.flatten(self._specs), autograph=False)
        self._run = step if self._config.run_eagerly else compiled.get_concrete_function()

    def submit(
        self, batches: list[Batch], step: int, rate_factor: float, stop: Sequence[bool]
    ) -> list[Outcome]:
        """Starts step `step` (from 0), and returns the outcomes of the steps that have ended.

        `stop` holds this trainer's three reasons to stop: SIGINT, SIGTERM and early stopping.
        """
        control = tf.constant(np.array([step, rate_factor, *stop], np.float64))
        tensors = tf.nest.flatten([batches, control])
        return [Outcome(*result) for result in self._replicas.submit(self._run, *tensors)]

    def drain(self) -> list[Outcome]:
        """Waits for the steps that are still running, and returns their outcomes."""
        return [Outcome(*result) for result in self._replicas.drain()]

    def _step(self, batches: Sequence[Batch], control: tf.Tensor) -> tf.Tensor:
        step, rate_factor, stop = control[0], control[1], control[2:]
        each = self._config.gradient_accumulation_steps
        compute = functools.partial(
            self._accumulate, step=tf.cast(step, tf.int64), stop=tf.cast(stop, tf.float32)
        )
        parts = self._replicas.combine(compute, [batches[i : i + each] for i in range(0, len(batches), each)])
        totals = parts.summed[_TOTALS]
        number, rate_factor = tf.cast(step + 1, tf.float32), tf.cast(rate_factor, tf.float32)
        norm = self.optimizer.apply(
            _gradients(parts), number, rate_factor, tf.math.divide_no_nan(1.0, totals[1])
        )
        return tf.concat([totals, [norm]], 0)

    def _accumulate(
        self, batches: Sequence[Batch], replica: tf.Tensor, step: tf.Tensor, stop: tf.Tensor
    ) -> Parts:
        """Sums one replica's gradients batch by batch, so that memory holds the activations of only one."""

        def parts_of(batch: Batch, index: tf.Tensor | int) -> Parts:
            stream = tf.cast(replica * len(batches) + index, tf.int64)
            return self._parts(batch, tf.stack([self._config.random_seed, step + stream * 2**40]), stop)

        def add_next(index: tf.Tensor, so_far: Parts) -> tuple[tf.Tensor, Parts]:
            new = parts_of(
                tf.switch_case(index - 1, [lambda batch=batch: batch for batch in batches[1:]]), index
            )
            summed = tf.nest.map_structure(tf.add, so_far.summed, new.summed)
            joined = tf.nest.map_structure(lambda *both: tf.concat(both, 0), so_far.joined, new.joined)
            return index + 1, Parts(summed, joined)

        parts = parts_of(batches[0], 0)
        if len(batches) == 1:
            return parts
        shapes = tf.nest.map_structure(lambda tensor: tensor.shape, (tf.constant(1), parts))
        loop = (lambda index, _: index < len(batches), add_next, (tf.constant(1), parts), shapes)
        return tf.while_loop(*loop, parallel_iterations=1)[1]

    def _parts(self, batch: Batch, seed: tf.Tensor, stop: tf.Tensor) -> Parts:
        """Returns one batch's loss totals and gradients. A table's gradient comes as rows and values."""
        variables = [parameter.variable for parameter in self.optimizer.parameters]
        # The tape skips the ops that depend only on frozen variables.
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(variables)
            outputs = self._model(batch.features, dropout=Dropout(seed))
            loss = batch_loss(self._config.loss, outputs, batch, self._model.propensities_of(batch.targets))
        parts = Parts({_TOTALS: tf.concat([[loss.total, loss.count], stop], 0)}, {})
        for key, gradient in enumerate(tape.gradient(loss.total, variables)):
            if isinstance(gradient, tf.IndexedSlices):
                values = tf.ensure_shape(gradient.values, [None, variables[key].shape[1]])
                parts.joined[str(key)] = TableRows(tf.cast(gradient.indices, tf.int32), values)
            elif gradient is not None:
                parts.summed[str(key)] = tf.ensure_shape(gradient, variables[key].shape)
        return parts


def _gradients(parts: Parts) -> dict[int, Gradient]:
    """Returns the gradients by parameter number, with the repeated rows of a table added up."""
    gradients = {int(key): Gradient(values) for key, values in parts.summed.items() if key != _TOTALS}
    for key, table in parts.joined.items():
        rows, places = tf.unique(table.rows)
        values = tf.math.unsorted_segment_sum(table.values, places, tf.size(rows))
        # A row without a gradient is left alone whether or not a batch happened to look it up.
        moved = tf.where(tf.reduce_any(values != 0, 1))[:, 0]
        gradients[int(key)] = Gradient(tf.gather(values, moved), tf.gather(rows, moved))
    return dict(sorted(gradients.items()))


def _peak_rates(config: StepConfig, variables: weights.Variables) -> dict[str, float]:
    """Returns the peak learning rate of each variable that is trained."""
    # A loss that compares documents ignores a shift of all scores, so a last bias has no gradient.
    # Adam would blow its rounding noise up into steps.
    ignores_shift, args = config.loss.compares_documents, config.optimizer
    rates = {}
    for name, parts in variables.items():
        in_bert = config.has_transformer and name.startswith(ENCODER)
        is_idle = ignores_shift and name.endswith(("last/bias", "ranking_head/bias"))
        if parts[0].trainable and not is_idle and (args.lr_bert or not in_bert):
            factor = next(
                (by for end, by in _RATE_FACTORS.items() if name.endswith(end) and args.optimizer != "sgd"), 1
            )
            rates[name] = args.lr_bert if in_bert else args.learning_rate * factor
    return rates
