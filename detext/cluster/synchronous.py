"""Replicas that take every step together: tf.distribute's two mirrored strategies, and Horovod."""

import contextlib
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import safetensors.numpy
import tensorflow as tf

from detext.cluster.devices import DeviceChoice
from detext.cluster.layout import Layout
from detext.cluster.replicas import Arrays, Parts, Replicas, TableRows
from detext.errors import DetextError


class Synchronous(Replicas):
    """The base class of replicas that take every step together.

    It needs only two collectives, a sum and a concatenation, and sends few, large messages.
    """

    def _each(self, compute: Callable[[Any, tf.Tensor], Any], inputs: Sequence[Any]) -> Any:
        """Runs `compute(input, replica number)` on each local replica."""
        raise NotImplementedError

    def _sum(self, values: Any) -> tf.Tensor:
        """Sums `values` over all replicas."""
        raise NotImplementedError

    def _join(self, values: Any) -> tf.Tensor:
        """Concatenates the `values` of all replicas on the first axis."""
        raise NotImplementedError

    def combine(self, compute: Callable[[Any, tf.Tensor], Parts], inputs: Sequence[Any]) -> Parts:
        shapes: dict[str, tf.TensorShape] = {}

        def flattened(batches: Any, replica: tf.Tensor) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
            summed, joined = compute(batches, replica)
            shapes.update({key: values.shape for key, values in summed.items()})
            flat = tf.concat([tf.reshape(values, [-1]) for values in summed.values()], 0)
            return flat, {key: _as_matrix(rows) for key, rows in joined.items()}

        flat, joined = self._each(flattened, inputs)
        pieces = tf.split(self._sum(flat), [shape.num_elements() for shape in shapes.values()])
        summed = {
            key: tf.reshape(piece, shape) for (key, shape), piece in zip(shapes.items(), pieces, strict=True)
        }
        return Parts(summed, {key: _as_rows(self._join(matrix)) for key, matrix in joined.items()})

    def gather(self, arrays: Arrays) -> list[Arrays]:
        if self.trainers == 1:
            return [arrays]
        content = safetensors.numpy.save(
            {key: np.ascontiguousarray(values) for key, values in arrays.items()}
        )
        # Collectives carry numbers, so each message is its length and then its bytes, as int64.
        words = np.concatenate(
            [[len(content)], np.frombuffer(content + b"\0" * (-len(content) % 8), np.int64)]
        )
        rest = self._exchange(tf.constant(words)).numpy()
        shares = []
        while rest.size:
            message, rest = np.split(rest, [1 + -(-rest[0] // 8)])
            shares.append(safetensors.numpy.load(message[1:].tobytes()[: message[0]]))
        return shares

    def _exchange(self, words: tf.Tensor) -> tf.Tensor:
        """Concatenates one vector from each trainer."""
        return self._join(self._each(lambda own, _: own, [words, *[words[:0]] * (self.local - 1)]))


class Mirrored(Synchronous):
    """Replicas under tf.distribute's MirroredStrategy or MultiWorkerMirroredStrategy."""

    def __init__(self, strategy: tf.distribute.Strategy, rank: int = 0, trainers: int = 1) -> None:
        self._strategy, self.rank, self.trainers = strategy, rank, trainers
        self.local = len(strategy.extended.worker_devices)
        if strategy.num_replicas_in_sync != self.count:
            raise DetextError("The workers have different numbers of devices. Give all the same --num_gpu.")
        self._exchange = tf.function(super()._exchange, [tf.TensorSpec([None], tf.int64)], autograph=False)  # type: ignore[method-assign]

    @classmethod
    def on_one_machine(cls, choice: DeviceChoice) -> "Mirrored":
        devices = tf.config.list_logical_devices("GPU" if choice.gpus else "CPU")
        algorithms = {
            "nccl": tf.distribute.NcclAllReduce,
            "hierarchical_copy": tf.distribute.HierarchicalCopyAllReduce,
        }
        reduction = algorithms.get(choice.all_reduce or "", tf.distribute.ReductionToOneDevice)()
        return cls(tf.distribute.MirroredStrategy([device.name for device in devices], reduction))

    @classmethod
    def across_workers(cls, choice: DeviceChoice, layout: Layout) -> "Mirrored":
        """Returns the replicas of a multi-worker cluster.

        Collectives get no timeout, because only the heartbeats can tell a long evaluation from a stall.
        """
        kinds = tf.distribute.experimental.CommunicationImplementation
        options = tf.distribute.experimental.CommunicationOptions(
            implementation=kinds.NCCL if choice.all_reduce == "nccl" else kinds.RING
        )
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec(layout.addresses),
            task_type=layout.me.kind,
            task_id=layout.me.number,
            num_accelerators={"GPU": len(choice.gpus)},
            rpc_layer="grpc",
        )
        strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver, options)
        return cls(strategy, layout.trainers.index(layout.me), len(layout.trainers))

    def describe(self) -> str:
        return f"{self.count} replicas, of which here {', '.join(self._strategy.extended.worker_devices)}"

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self._strategy.scope()

    def _each(self, compute: Callable[[Any, tf.Tensor], Any], inputs: Sequence[Any]) -> Any:
        remaining = iter(inputs)
        spread = self._strategy.experimental_distribute_values_from_function(lambda _: next(remaining))

        def on_replica(own: Any) -> Any:
            return compute(own, tf.distribute.get_replica_context().replica_id_in_sync_group)

        return self._strategy.run(tf.autograph.experimental.do_not_convert(on_replica), (spread,))

    def _sum(self, values: Any) -> tf.Tensor:
        # strategy.reduce would ignore the all-reduce algorithm, and add up on the CPU.
        reduced = self._strategy.extended.reduce_to(tf.distribute.ReduceOp.SUM, values, values)
        return self._strategy.experimental_local_results(reduced)[0]

    def _join(self, values: Any) -> tf.Tensor:
        return self._strategy.gather(values, axis=0)


class Horovod(Synchronous):
    """Replicas under Horovod, one for each rank.

    It calls the collectives itself: with Keras 3, hvd.DistributedOptimizer lets the ranks drift apart.
    """

    def __init__(self, layout: Layout) -> None:
        self._hvd = import_horovod()
        self._hvd.init()
        self.rank, self.trainers = self._hvd.rank(), self._hvd.size()
        if (self.rank, self.trainers) != (layout.me.number, len(layout.tasks)):
            raise DetextError("Horovod does not see the ranks that the environment names. Use horovodrun.")

    def describe(self) -> str:
        return f"{self.trainers} Horovod ranks, here {super().describe()}"

    def _each(self, compute: Callable[[Any, tf.Tensor], Any], inputs: Sequence[Any]) -> Any:
        return compute(inputs[0], tf.constant(self.rank))

    # Ranks pair their collectives by name. The default is the tensor's, which holds Keras's count of the
    # layers built so far, and that differs once the chief has loaded a teacher or written an export.
    def _sum(self, values: tf.Tensor) -> tf.Tensor:
        return self._hvd.allreduce(values, op=self._hvd.Sum, name="sum")

    def _join(self, values: tf.Tensor) -> tf.Tensor:
        return self._hvd.allgather(values, name="join")


def _as_matrix(table: TableRows) -> tf.Tensor:
    """Returns the values with the bits of each row's number beside them, for one collective to send.

    As floats those bits are denormals, so they may only be copied.
    """
    return tf.concat([table.values, tf.bitcast(table.rows, tf.float32)[:, None]], 1)


def _as_rows(matrix: tf.Tensor) -> TableRows:
    return TableRows(tf.bitcast(matrix[:, -1], tf.int32), matrix[:, :-1])


def import_horovod() -> Any:
    try:
        return importlib.import_module("horovod.tensorflow")
    except (ImportError, tf.errors.NotFoundError) as error:
        raise DetextError(
            f"Horovod cannot be loaded ({error}). Run run_scripts/install_horovod.sh."
        ) from error
