"""The streaming input pipeline: shards → serialized records → batches.

The training order is a function of the seed and the epoch, so one number says where a run stands.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from detext import storage
from detext.args.composites import DataArgs
from detext.errors import DetextError
from detext.ingest.inputs.input import Input
from detext.ingest.records.reader import RecordReader
from detext.ingest.shards.source import Source
from detext.pipeline.parsing import verified

_SHUFFLE_BYTES = 128 << 20
_OPEN_SHARDS = 16
_CHUNK = 256

# Turns AutoGraph off for a function. Our graph code has no Python control flow on tensors, and AutoGraph
# is slow to find that out.
without_autograph = tf.autograph.experimental.do_not_convert


class Share(NamedTuple):
    """One trainer's share of the common stream of batches. Trainers take turns, `batches` at a time."""

    rank: int = 0
    trainers: int = 1
    batches: int = 1

    def of(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """Returns the batches of the stream that this trainer takes."""
        if self.trainers == 1:
            return batches
        is_mine = without_autograph(lambda index, batch: index // self.batches % self.trainers == self.rank)
        return batches.enumerate().filter(is_mine).map(without_autograph(lambda index, batch: batch))


def in_order(source: Source) -> tf.data.Dataset:
    """Returns a dataset of each serialized record once, in file order."""
    shards = tf.data.Dataset.range(len(source.shards))
    return _kept(shards.flat_map(_shard_reader(source)), source)


def shuffled(source: Source, seed: int, epoch: int | tf.Tensor) -> tf.data.Dataset:
    """Returns a dataset of each serialized record once, in an order that `seed` and `epoch` decide."""
    seeds = tf.stack([tf.constant(seed + 1, tf.int64), tf.cast(epoch, tf.int64)])
    order = tf.argsort(tf.random.stateless_uniform([len(source.shards)], seeds))
    shards = tf.data.Dataset.from_tensor_slices(order)
    records = _kept(shards.interleave(_shard_reader(source), _OPEN_SHARDS), source)
    stored_bytes = sum(shard.size for shard in source.shards) * (4 if source.compression else 1)
    buffer = max(1000, min(source.count, _SHUFFLE_BYTES * source.count // stored_bytes))
    # Dataset.shuffle would mix in the global seed, which belongs to the caller.
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(records),
        buffer_size=buffer,
        seed=seeds[0],
        seed2=seeds[1],
        output_types=[tf.string],
        output_shapes=[[]],
        reshuffle_each_iteration=False,
    )
    return tf.data.experimental.from_variant(variant, records.element_spec)


def training_batches(source: Source, seed: int, seen: int, batch_size: int, share: Share) -> tf.data.Dataset:
    """Returns one trainer's endless batches of serialized records.

    They start after the first `seen` records, which is how many all trainers together have had.
    """
    if own := _own_shards(source, share):
        source, seen, share = own, seen // share.trainers, Share()

    # Where the count is an estimate, so is the end of an epoch. Cutting there would leave the ends of the
    # files unread for ever, so epochs run whole, and a resumed run reads its way back to its place.
    first_epoch, offset = divmod(seen, source.count) if source.is_exact else (0, seen)
    epochs = tf.data.Dataset.range(first_epoch, 1 << 62)
    records = epochs.flat_map(without_autograph(lambda epoch: shuffled(source, seed, epoch))).skip(offset)
    return share.of(records.batch(batch_size))


def _own_shards(source: Source, share: Share) -> Source | None:
    """Returns a source of only this trainer's files, so that no trainer reads all of a large input.

    Returns None for a single trainer, a small input, or files that do not divide evenly by size.
    """
    total = sum(shard.size for shard in source.shards)
    if share.trainers == 1 or total <= _SHUFFLE_BYTES:
        return None
    piles: list[list[storage.File]] = [[] for _ in range(share.trainers)]
    loads = [0] * share.trainers
    for shard in sorted(source.shards, key=lambda shard: -shard.size):
        lightest = loads.index(min(loads))
        piles[lightest].append(shard)
        loads[lightest] += shard.size
    if min(loads) < 0.9 * max(loads):
        return None
    count = max(1, source.count // share.trainers)
    return dataclasses.replace(source, shards=piles[share.rank], count=count, is_exact=False)


def _shard_reader(source: Source) -> Callable[[tf.Tensor], tf.data.Dataset]:
    """Returns a function from a shard's index to the dataset of its records, local or remote."""
    paths = [shard.path for shard in source.shards]
    remote = source.remote

    def read(index: tf.Tensor) -> tf.data.Dataset:
        if remote is None:
            return tf.data.TFRecordDataset(tf.gather(paths, index), source.compression)
        chunks = tf.data.Dataset.from_generator(
            lambda index: remote.chunks(source.shards[index]),
            output_signature=tf.TensorSpec([None], tf.string),
            args=[index],
        )
        return chunks.unbatch()

    return without_autograph(read)


def _kept(records: tf.data.Dataset, source: Source) -> tf.data.Dataset:
    """Returns the records that pass the source's `record_filter`, if it has one."""
    keeps = source.record_filter
    if keeps is None:
        return records
    return (
        records.batch(_CHUNK)
        .map(without_autograph(lambda chunk: tf.boolean_mask(chunk, keeps(chunk))))
        .unbatch()
    )


def decoded(batches: tf.data.Dataset, source: Source, decode: Callable[..., Any]) -> tf.data.Dataset:
    """Runs `decode` on batches of the source's records, in the background and in order.

    If the batches are numbered, `decode` gets the number first. Records that were not checked up front
    are checked here.
    """

    def checked(*element: tf.Tensor) -> Any:
        *number, records = element
        return decode(*number, records if source.is_exact else verified(records, source.counts.schema))

    return batches.map(without_autograph(checked), num_parallel_calls=2, deterministic=True).prefetch(4)


def iterate(dataset: tf.data.Dataset, source: Source) -> Iterator[Any]:
    """Yields the elements of a dataset made from `source`. A failure names the file, record and column."""
    options = tf.data.Options()
    # Nothing here is left to be tuned, and closing an iterator can wait a minute for the tuner to wake.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False  # They take longer than they save.
    try:
        yield from dataset.with_options(options)
    except tf.errors.OpError as error:
        if source.remote and source.remote.failure:
            raise source.remote.failure from None
        _find_bad_record(source)
        raise DetextError(f"Cannot read {source.origin}: {error.message.strip()}") from error


def first_records(source: Source, count: int) -> Iterator[bytes]:
    """Yields the first `count` serialized records."""
    for batch in iterate(in_order(source).take(count).batch(_CHUNK), source):
        yield from batch.numpy()


def _find_bad_record(source: Source) -> None:
    """Raises an error that names the first bad record, if there is one.

    tf.data finds the shard quickly, and then the slower `RecordReader` finds the record and explains.
    """
    for shard in source.shards:
        if not _parses(dataclasses.replace(source, shards=[shard], is_exact=False, record_filter=None)):
            reader = RecordReader(source.counts.schema)
            odd = (
                row.where
                for row in Input(DataArgs(), [shard]).rows()
                if not reader.read(row).is_stored_as(row)
            )
            raise DetextError(
                f"{next(odd, shard.path)} is stored unlike the rest of the input. "
                "Write all files with the same format, compression and column types."
            )


def _parses(source: Source) -> bool:
    """Whether every record of the source can be read and decoded."""
    try:
        for _ in decoded(in_order(source).batch(_CHUNK), source, tf.size):
            pass
    except tf.errors.OpError:
        return False
    return True
