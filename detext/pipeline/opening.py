"""Checks an input, and opens it as a `Source`: as tables or, if it is large TFRecord input, as a stream."""

import functools
import itertools
import tempfile
from collections.abc import Iterator

from detext import storage
from detext.ingest.formats import tfrecord
from detext.ingest.inputs import sampling
from detext.ingest.inputs.input import Input
from detext.ingest.lists import mining
from detext.ingest.lists.assembly import chunk_of, read_chunks
from detext.ingest.lists.repeats import Repeats
from detext.ingest.lists.stored import read_lists
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.tabulating import examples_of
from detext.ingest.shards import write_shards
from detext.pipeline.remote import RemoteShards
from detext.pipeline.source import Source
from detext.pipeline.stream import Stream
from detext.pipeline.table_source import TableSource
from detext.spec.schema import Schema

_CHECKED_AT_ONCE = 256
_shard_cache = functools.lru_cache(1)(storage.ShardCache)  # Train, dev and test share one size limit.


def open_source(data: Input, schema: Schema, scratch: str, as_stream: bool = False) -> Source:
    """Returns the checked `data`. What has to be written goes into a new folder in `scratch`."""
    if (as_stream or sampling.is_large(data.files)) and (stream := _in_place(data, schema, scratch)):
        return stream
    folder = tempfile.mkdtemp(dir=scratch)
    if as_stream:
        counts = DataCounts(schema)
        shards = write_shards(_counted(data, counts), folder)
        return Stream(origin=data.origin, count=counts.records, counts=counts, shards=shards)
    lists, counts = read_lists(data, schema, folder)
    return TableSource(origin=data.origin, count=len(lists), counts=counts, lists=lists)


def _in_place(data: Input, schema: Schema, scratch: str) -> Stream | None:
    """Returns the user's own TFRecord files as a stream; None if they need converting."""
    changes_rows = schema.label_map or data.args.max_bad_rows
    if changes_rows or not sampling.is_tfrecord(data) or _is_joined(data, schema):
        return None
    sample = sampling.Sample(data.files) if sampling.is_large(data.files) else None
    shards = [file for file in data.files if file.size]
    checked = sample.files if sample else shards
    compression, *others = {tfrecord.compression_of(file.path) for file in checked}
    if compression is None or others:
        return None
    rows, counts = iter(sample or data.rows()), DataCounts(schema)
    reader, repeats = RecordReader(schema), None
    while records := [(reader.read(row), row) for row in itertools.islice(rows, _CHECKED_AT_ONCE)]:
        if not all(record.is_stored_as(row) for record, row in records):
            return None
        lists, where = chunk_of(records, schema)
        counts.add_lists(lists)
        repeats = repeats or Repeats(schema, True, records[0][1].values)
        repeats.add(lists, where)
    if counts.has_only_positives and mining.negatives_per_list(data.args) and mining.can_mine(schema):
        return None
    if repeats and data.is_users:
        repeats.report(f"A sample of {data.origin}" if sample else data.origin, data.context())
    count = sample.estimated_records() if sample else counts.records
    is_remote = any(storage.is_remote(shard.path) for shard in shards)
    remote = RemoteShards(_shard_cache(scratch)) if is_remote else None
    return Stream(
        origin=data.origin,
        count=count,
        counts=counts,
        is_exact=sample is None,
        shards=shards,
        compression=compression,
        remote=remote,
    )


def _is_joined(data: Input, schema: Schema) -> bool:
    return bool(data.side_tables()) and not schema.inputs <= next(data.rows()).values.keys()


def _counted(data: Input, counts: DataCounts) -> Iterator[bytes]:
    """Yields the serialized records of `data`, and adds each to `counts`."""
    for lists in read_chunks(data, counts.schema):
        counts.add_lists(lists)
        yield from examples_of(lists, counts.schema)
