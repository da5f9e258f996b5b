"""Turns an input into checked TFRecord shards, which is all that the pipeline reads."""

import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from detext import storage
from detext.args.flag import InMemory, flags_of
from detext.args.groups import InputArgs
from detext.console import log
from detext.ingest.formats import tfrecord
from detext.ingest.formats.examples import Serializer
from detext.ingest.inputs import sampling
from detext.ingest.inputs.input import Input
from detext.ingest.lists import mining
from detext.ingest.lists.assembly import read_records
from detext.ingest.lists.repeats import Repeats
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.reader import RecordReader
from detext.ingest.shards import cache
from detext.ingest.shards.remote import RemoteShards
from detext.ingest.shards.writer import write_shards
from detext.spec.schema import Schema

_shard_cache = functools.lru_cache(1)(storage.ShardCache)  # Train, dev and test share one size limit.


@dataclass(frozen=True)
class Source:
    """A checked data set, as TFRecord shards that the input pipeline can read."""

    origin: str  # The user's files, for messages.
    shards: list[storage.File]
    compression: str
    count: int
    is_exact: bool  # Otherwise `count` and `counts` come from a sample.
    counts: DataCounts
    # A filter that runs in the graph: it maps serialized records [n] to whether each is kept, bool [n].
    record_filter: Callable[[Any], Any] | None = None
    remote: RemoteShards | None = None  # The reader of the shards; None if all are local.

    def fingerprint(self) -> str:
        """Returns a hash of the records or, where they were only sampled, of the files' sizes."""
        return (
            cache.digest(self.shards)
            if self.is_exact
            else cache.key_of([shard.size for shard in self.shards])
        )


def open_source(data: Input, schema: Schema, scratch: str) -> Source:
    """Checks `data` and returns it as shards. What tf.data cannot read as it is gets converted first.

    The converted shards go into a new folder in `scratch`.
    """
    return _in_place(data, schema, scratch) or _converted(data, schema, tempfile.mkdtemp(dir=scratch))


def _in_place(data: Input, schema: Schema, scratch: str) -> Source | None:
    """Returns the user's own TFRecord files as a source; None if they need converting."""
    if (
        not sampling.is_tfrecord(data)
        or schema.label_map
        or data.args.max_bad_rows
        or _is_joined(data, schema)
    ):
        return None
    sample = sampling.Sample(data.files) if sampling.is_large(data.files) else None
    shards = [file for file in data.files if file.size]
    compression, *others = {
        tfrecord.compression_of(file.path) for file in (sample.files if sample else shards)
    }
    if compression is None or others:
        return None
    reader, counts = RecordReader(schema), DataCounts(schema)
    repeats = None
    for row in sample or data.rows():
        record = reader.read(row)
        if not record.is_stored_as(row):
            return None
        counts.add(record)
        repeats = repeats or Repeats(schema, True, row.values)
        repeats.add_row(record, row)
    if counts.has_only_positives and mining.negatives_per_list(data.args) and mining.can_mine(schema):
        return None
    if repeats and data.is_users:
        repeats.report(f"A sample of {data.origin}" if sample else data.origin, data.reading())
    count = sample.estimated_records() if sample else counts.records
    is_remote = any(storage.is_remote(shard.path) for shard in shards)
    remote = RemoteShards(_shard_cache(scratch)) if is_remote else None
    return Source(data.origin, shards, compression, count, sample is None, counts, remote=remote)


def _is_joined(data: Input, schema: Schema) -> bool:
    return bool(data.side_tables()) and not schema.inputs <= next(data.rows()).values.keys()


def _converted(data: Input, schema: Schema, folder: str) -> Source:
    """Converts `data` into shards in `folder`, or takes an earlier conversion from the cache."""
    key = _cache_key(data, schema)
    if facts := key and cache.fetch(key, folder):
        log.info(f"{data.origin} is unchanged, so its earlier conversion is used.")
        counts = DataCounts(schema, **facts["census"])
        for warning in facts["warnings"]:
            data.reading().warn(warning)
    else:
        counts = DataCounts(schema)
        write_shards(_counted(data, counts), folder)
        if key and key == _cache_key(data, schema):  # The files did not change meanwhile.
            cache.keep(key, folder, {"census": counts.counts(), "warnings": sorted(data.warned)})
    return Source(data.origin, storage.children(folder), "", counts.records, True, counts)


def _counted(data: Input, counts: DataCounts) -> Iterator[bytes]:
    """Yields the serialized records of `data`, and adds each to `counts`."""
    serialize = Serializer()
    for record in read_records(data, counts.schema):
        counts.add(record)
        yield serialize(record.whole(counts.schema))


def _cache_key(data: Input, schema: Schema) -> str:
    """Returns a hash of all that the conversion depends on; "" for a table in memory, which is not cached."""
    files = data.files + data.side_files()
    settings = {
        name: getattr(data.args, name) for name in [*flags_of(InputArgs), "first_feature", "all_columns"]
    }
    paths = [file.path for file in files]  # Paths show in warnings, and hold Spark's partition columns.
    counted = list(
        DataCounts(schema).counts()
    )  # An entry stores these fields, so a rename must change the key.
    recipe = [paths, dataclasses.asdict(schema), settings, counted]
    is_stored = data.files and not any(isinstance(value, InMemory) for value in settings.values())
    return cache.key_of(cache.digest(files), *recipe) if is_stored else ""
