"""A data set that tf.data streams from TFRecord shards, for input that is too large to read up front."""

import dataclasses
import functools
import hashlib
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from detext import storage
from detext.args.composites import DataArgs
from detext.data.lists import Lists
from detext.errors import DetextError
from detext.ingest import cache, splits
from detext.ingest.formats import tfrecord
from detext.ingest.formats.protos import Example
from detext.ingest.inputs.input import Input
from detext.ingest.records import cells
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.tabulating import lists_of
from detext.ingest.shards import write_shards
from detext.pipeline.parsing import parse, verified
from detext.pipeline.remote import RemoteShards
from detext.pipeline.source import Keys, Score, Share, Source
from detext.pipeline.tensors import as_lists
from detext.spec.schema import FLOAT64, TEACHER_SCORE

_SHUFFLE_BYTES = 128 << 20
_OPEN_SHARDS = 16
_CHUNK = 256
_KEYS = np.dtype([("record", np.int64), ("time", np.float64)])

# Turns AutoGraph off for a function. Our graph code has no Python control flow on tensors, and AutoGraph
# is slow to find that out.
without_autograph = tf.autograph.experimental.do_not_convert


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Stream(Source):
    """Serialized records in shards. Each batch of them becomes `Lists` on small tables of its own."""

    shards: list[storage.File]
    compression: str = ""
    # A filter that runs in the graph: it maps serialized records [n] to whether each is kept, bool [n].
    record_filter: Callable[[Any], Any] | None = None
    remote: RemoteShards | None = None  # The reader of the shards; None if all are local.

    @functools.cached_property
    def keys(self) -> Keys:
        queries, groups = splits.QueryHashes(), splits.QueryHashes()
        keys = np.fromiter(self._keys(queries, groups), _KEYS)
        own = keys["record"].astype(np.uint32)
        of_queries, of_groups = (np.where(one, one, own) for one in (queries.result(), groups.result()))
        return Keys(self, keys["record"], of_queries, of_groups, keys["time"])

    def batches(self, size: int, share: Share = Share(), limit: int = 0) -> Iterator[tuple[int, Lists]]:
        own = _shared(in_order(self).batch(size).take(limit or -1), share)
        return zip(filter(share.has, itertools.count()), self._parsed(own), strict=False)

    def training_batches(self, size: int, seed: int, seen: int, share: Share = Share()) -> Iterator[Lists]:
        source = self
        if own := _own_shards(self, share):
            source, seen, share = own, seen // share.trainers, Share()
        # Where the count is an estimate, so is the end of an epoch. Cutting there would leave the ends of the
        # files unread for ever, so epochs run whole, and a resumed run reads its way back to its place.
        first_epoch, offset = divmod(seen, source.count) if source.is_exact else (0, seen)
        epochs = tf.data.Dataset.range(first_epoch, 1 << 62)
        records = epochs.flat_map(without_autograph(lambda epoch: shuffled(source, seed, epoch))).skip(offset)
        return self._parsed(_shared(records.batch(size), share))

    def sample(self, count: int, seed: int) -> Iterator[Lists]:
        return self._parsed(shuffled(self, seed, 0).take(count).batch(self.chunk_size))

    def sample_with_keys(self, count: int, seed: int) -> Iterator[Lists]:
        chunks = iterate(shuffled(self, seed, 0).take(count).batch(self.chunk_size), self)
        return (self._read(enumerate(chunk.numpy())) for chunk in chunks)

    def pick(self, numbers: np.ndarray) -> Lists:
        wanted, records = set(numbers.tolist()), enumerate(self.records(numbers[-1] + 1))
        return self._read((number, record) for number, record in records if number in wanted)

    def part(self, is_chosen: np.ndarray) -> "Stream":
        lists_chosen = bool(is_chosen.mean() < 0.5)  # The graph holds the smaller side.
        hashes = np.unique(self.keys.records[is_chosen == lists_chosen])
        # The last entry is above every hash, so each search ends within the table.
        listed = tf.constant(np.r_[hashes, np.iinfo(np.int64).max])

        def keeps(records: tf.Tensor) -> tf.Tensor:
            hashes = _record_hashes(records)
            is_listed = tf.gather(listed, tf.searchsorted(listed, hashes)) == hashes
            is_kept = is_listed if lists_chosen else ~is_listed
            return is_kept & self.record_filter(records) if self.record_filter else is_kept

        return dataclasses.replace(self, record_filter=keeps, count=int(is_chosen.sum()))

    def with_teacher_scores(self, score: Score, size: int, scratch: str) -> "Stream":
        shards = write_shards(self._scored_records(score, size), tempfile.mkdtemp(dir=scratch))
        return dataclasses.replace(self, shards=shards, compression="", record_filter=None, remote=None)

    def fingerprint(self) -> str:
        return cache.digest(self.shards) if self.is_exact else cache.key_of([one.size for one in self.shards])

    def records(self, count: int = -1) -> Iterator[bytes]:
        """Yields the serialized records, or the first `count`."""
        for batch in iterate(in_order(self).take(count).batch(_CHUNK), self):
            yield from batch.numpy()

    def _read(self, records: Iterable[tuple[int, bytes]]) -> Lists:
        """Reads numbered records in Python, with the keys and notes that the graph does not parse."""
        reader = RecordReader(self.counts.schema.as_stored())
        rows = (tfrecord.example_row(record, self.origin, number) for number, record in records)
        return lists_of(list(map(reader.read, rows)), self.counts.schema)

    def _parsed(self, batches: tf.data.Dataset) -> Iterator[Lists]:
        schema = self.counts.schema
        parsed = decoded(batches, self, lambda records: parse(records, schema))
        return (as_lists(batch, schema) for batch in iterate(parsed, self))

    def _scored_records(self, score: Score, size: int) -> Iterator[bytes]:
        schema = self.counts.schema
        parts = decoded(in_order(self).batch(size), self, lambda records: (records, parse(records, schema)))
        for part, parsed in iterate(parts, self):
            records = part.numpy().tolist()
            content = hashlib.sha256(b"".join(records)).hexdigest()
            scores = iter(score(content, functools.partial(as_lists, parsed, schema)).tolist())
            for example in map(Example.FromString, records):
                values = example.features.feature[TEACHER_SCORE].float_list.value
                values[:] = list(itertools.islice(scores, len(values)))
                yield example.SerializeToString(deterministic=True)

    def _keys(self, queries: splits.QueryHashes, groups: splits.QueryHashes) -> Iterator[tuple[int, float]]:
        """Yields each record's entry of _KEYS, and adds its query and its group to those."""
        schema, place = self.counts.schema, f"{self.origin}, record"
        columns, uid = splits.query_columns(schema), schema.uid or "uid"
        needed = [*columns, uid, schema.time, schema.time + FLOAT64]
        chunks = decoded(in_order(self).batch(1024), self, lambda records: (records, _record_hashes(records)))
        pairs = (
            pair
            for records, hashes in iterate(chunks, self)
            for pair in zip(records.numpy(), hashes.numpy().tolist(), strict=True)
        )
        for number, (record, whole) in enumerate(pairs, 1):
            row = tfrecord.example_row(record, place, number, needed)
            queries.add(query := splits.query_text(row.values, columns))
            groups.add(query or splits.query_text(row.values, [uid]))
            yield whole, cells.earliest(row, schema.time)


def in_order(source: Stream) -> tf.data.Dataset:
    """Returns a dataset of each serialized record once, in file order."""
    shards = tf.data.Dataset.range(len(source.shards))
    return _kept(shards.flat_map(_shard_reader(source)), source)


def shuffled(source: Stream, seed: int, epoch: int | tf.Tensor) -> tf.data.Dataset:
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
    dataset = tf.data.experimental.from_variant(variant, records.element_spec)
    dataset.unshuffled = (
        records  # It owns the functions that read remote shards, which must outlive this call.
    )
    return dataset


def _own_shards(source: Stream, share: Share) -> Stream | None:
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


def _shard_reader(source: Stream) -> Callable[[tf.Tensor], tf.data.Dataset]:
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


def _kept(records: tf.data.Dataset, source: Stream) -> tf.data.Dataset:
    """Returns the records that pass the source's `record_filter`, if it has one."""
    keeps = source.record_filter
    if keeps is None:
        return records
    return (
        records.batch(_CHUNK)
        .map(without_autograph(lambda chunk: tf.boolean_mask(chunk, keeps(chunk))))
        .unbatch()
    )


def decoded(batches: tf.data.Dataset, source: Stream, decode: Callable[..., Any]) -> tf.data.Dataset:
    """Runs `decode` on batches of the source's records, in the background and in order.

    Records that were not checked up front are checked here.
    """

    def checked(records: tf.Tensor) -> Any:
        return decode(records if source.is_exact else verified(records, source.counts.schema))

    return batches.map(without_autograph(checked), num_parallel_calls=2, deterministic=True).prefetch(4)


def iterate(dataset: tf.data.Dataset, source: Stream) -> Iterator[Any]:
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


def _find_bad_record(source: Stream) -> None:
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


def _parses(source: Stream) -> bool:
    """Whether every record of the source can be read and decoded."""
    try:
        for _ in decoded(in_order(source).batch(_CHUNK), source, tf.size):
            pass
    except tf.errors.OpError:
        return False
    return True


def _shared(batches: tf.data.Dataset, share: Share) -> tf.data.Dataset:
    if share.trainers == 1:
        return batches
    own = batches.enumerate().filter(without_autograph(lambda number, batch: share.has(number)))
    return own.map(without_autograph(lambda number, batch: batch))


def _record_hashes(records: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(records, 1 << 62)
