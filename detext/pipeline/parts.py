"""Cuts a part out of a data set, by each list's query or time."""

import dataclasses
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from detext.args.composites import DataArgs
from detext.ingest import splits
from detext.ingest.formats import tfrecord
from detext.ingest.inputs.input import Input
from detext.ingest.records import cells
from detext.ingest.shards.source import Source, open_source
from detext.ingest.shards.writer import write_shards
from detext.pipeline import tf_data
from detext.spec.schema import FLOAT64, Schema

_KEYS = np.dtype([("record", np.int64), ("query", np.uint32), ("group", np.uint32), ("time", np.float64)])


class Keys(NamedTuple):
    """What decides the part of each of a data set's n lists."""

    source: Source
    records: np.ndarray  # [n] int64: a hash of the whole record.
    queries: np.ndarray  # [n] uint32: a hash of the query, or of the record where it has none.
    groups: np.ndarray  # [n] uint32: the same, but with the uid before the record. A group stays together.
    times: np.ndarray  # [n] float64: NaN where a list has none.

    @classmethod
    def of(cls, source: Source, schema: Schema) -> "Keys":
        keys = np.fromiter(_keys(source, schema), _KEYS)
        return cls(source, keys["record"], keys["query"], keys["group"], keys["time"])

    def by_record(self) -> "Keys":
        """Returns the keys with each record as a query of its own."""
        hashes = (self.records % splits.HASHES).astype(np.uint32)
        return self._replace(queries=hashes, groups=hashes)

    def part(self, chosen: np.ndarray) -> "Keys":
        """Returns the lists that are `chosen`, bool [n]. Their source filters the same files."""
        lists_chosen = bool(chosen.mean() < 0.5)  # The graph holds the smaller side.
        # The last entry is above every hash, so each search ends within the table.
        listed = tf.constant(np.r_[np.unique(self.records[chosen == lists_chosen]), np.iinfo(np.int64).max])
        earlier = self.source.record_filter

        def keeps(records: tf.Tensor) -> tf.Tensor:
            hashes = _record_hashes(records)
            is_listed = tf.gather(listed, tf.searchsorted(listed, hashes)) == hashes
            is_kept = is_listed if lists_chosen else ~is_listed
            return is_kept & earlier(records) if earlier else is_kept

        source = dataclasses.replace(self.source, record_filter=keeps, count=int(chosen.sum()))
        return Keys(source, *(values[chosen] for values in self[1:]))


def held_part(keys: Keys, chosen: np.ndarray, schema: Schema, args: DataArgs, scratch: str) -> Source:
    """Returns the `chosen` lists as a data set of their own, written under `scratch`."""
    held = keys.part(chosen).source
    shards = write_shards(tf_data.first_records(held, held.count), tempfile.mkdtemp(dir=scratch))
    reading = args.replace(input_format="tfrecord", max_bad_rows=0, corpus_file="", queries_file="")
    written = open_source(Input(reading, shards), schema.as_stored(), scratch)
    return dataclasses.replace(written, origin=f"the share held out of {held.origin}")


def _record_hashes(records: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(records, 1 << 62)


def _keys(source: Source, schema: Schema) -> Iterator[tuple[int, int, int, float]]:
    """Yields each record's entry of _KEYS."""
    columns, uid = splits.query_columns(schema), schema.uid or "uid"
    read, place = [*columns, uid, schema.time, schema.time + FLOAT64], f"{source.origin}, record"
    chunks = tf_data.decoded(tf_data.in_order(source).batch(1024), source, lambda x: (x, _record_hashes(x)))
    pairs = (
        pair
        for records, hashes in tf_data.iterate(chunks, source)
        for pair in zip(records.numpy(), hashes.numpy().tolist(), strict=True)
    )
    for number, (record, whole) in enumerate(pairs, 1):
        row, own = tfrecord.example_row(record, place, number, read), whole % splits.HASHES
        query = splits.query_hash(row.values, columns)
        group = query or splits.query_hash(row.values, [uid])
        yield whole, query or own, group or own, cells.earliest(row, schema.time)
