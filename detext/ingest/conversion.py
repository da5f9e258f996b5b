"""`detext convert`: writes any input as sharded DeText TFRecords, whole or split."""

import array
import contextlib
import json
import os
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from detext import storage
from detext.args.groups import MULTILABEL
from detext.console import log
from detext.errors import DetextError, brief
from detext.ingest import splits
from detext.ingest.formats import tfrecord
from detext.ingest.formats.examples import Column, Serializer
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.lists.assembly import read_records
from detext.ingest.records import cells
from detext.ingest.records.record import Record
from detext.ingest.roles.inference import role_flags
from detext.ingest.shards import ShardWriter, write_shards
from detext.migrations import stamped
from detext.spec.schema import Schema

FLAGS, MANIFEST = "_flags", "_manifest.json"
SPLITS = ("train", "dev", "test")
Parts = Generator[tuple[int, bytes], None, None]  # Serialized records, each with the index of its folder.


def convert(
    data: Input, schema: Schema, output_dir: str, shares: Sequence[float], shard_mb: float, seed: int
) -> dict[str, int]:
    """Writes `data` as TFRecord shards, and returns the number of records in each folder, by its name.

    `shares` are the relative sizes of train, dev and test. Without them all records go into `output_dir`
    itself, whose name in the result is "".
    """
    folders = SPLITS[: len(shares)] or ("",)
    counts = dict.fromkeys(folders, 0)
    with storage.output_folder(output_dir) as staging:
        with contextlib.ExitStack() as stack:
            writers = [_writer(os.path.join(staging, folder), shard_mb, stack) for folder in folders]
            parts = _split(data, schema, shares, seed) if shares else _whole(data, schema)
            for part, content in stack.enter_context(contextlib.closing(parts)):
                writers[part].write(content)
                counts[folders[part]] += 1
        for name, share in zip(folders, shares, strict=False):
            if share and not counts[name]:
                problem = f"--split leaves {name} empty, as {data.origin} has few queries"
                raise DetextError(f"{problem}. Give it more.")
        flags, manifest = "\n".join([*role_flags(data.args), ""]), json.dumps(stamped({"records": counts}))
        storage.write_bytes(os.path.join(staging, FLAGS), flags.encode())
        storage.write_bytes(os.path.join(staging, MANIFEST), manifest.encode())
    if schema.precise:
        log.warning(
            f"A TFRecord holds float32, which cannot tell the values of {brief(schema.precise)} apart. "
            "DeText reads them from a float64 copy in each record; other programs will not."
        )
    return {name: count for name, count in counts.items() if count}


def _writer(folder: str, shard_mb: float, stack: contextlib.ExitStack) -> ShardWriter:
    os.makedirs(folder, exist_ok=True)
    return stack.enter_context(contextlib.closing(ShardWriter(folder, round(shard_mb * 2**20))))


def _whole(data: Input, schema: Schema) -> Parts:
    serialize = Serializer()
    for record in read_records(data, schema):
        yield 0, serialize(_stored_columns(record, schema))


def _staged(data: Input, schema: Schema, seed: int, folder: str) -> tuple[np.ndarray, np.ndarray]:
    """Writes the records into `folder`, and returns each one's time and the hash of its query, [n] each."""
    columns, uid, serialize = splits.query_columns(schema), [schema.uid or "uid"], Serializer()
    times, contents, queries = array.array("d"), array.array("d"), splits.QueryHashes(seed)

    def serialized(record: Record) -> bytes:
        values = _stored_columns(record, schema)
        content = serialize(values)
        query = splits.query_text(values, columns) or splits.query_text(values, uid)
        queries.add(query)
        contents.append(0 if query else splits.seeded_hash(content, seed))
        times.append(cells.earliest(Row(record.notes, data.origin, 0), schema.time))
        return content

    write_shards(map(serialized, read_records(data, schema)), folder)
    return np.asarray(times), queries.result() + np.asarray(contents)


def _split(data: Input, schema: Schema, shares: Sequence[float], seed: int) -> Parts:
    """The cuts in time follow from all the records, so those are written once before they are split."""
    used = np.flatnonzero(shares)
    sizes = np.array(shares)[used] / sum(shares)
    with storage.scratch_folder() as folder:
        times, hashes = _staged(data, schema, seed, folder)
        if splits.differ_in_time(times):
            log.info(f"--split follows {schema.time!r}: train has the earliest {schema.unit}.")
            if (parts := splits.parts_in_time(times, sizes.tolist())) is None:
                raise DetextError(f"--split needs more distinct times than column {schema.time!r} has.")
        else:
            parts = np.searchsorted(np.cumsum(sizes)[:-1], hashes / splits.HASHES, "right")
        yield from zip(used[parts].tolist(), _records_in(folder), strict=True)


def _records_in(folder: str) -> Iterator[bytes]:
    """Yields the records of a folder's shards, and removes each shard after its last."""
    for shard in storage.children(folder):
        with open(shard.path, "rb") as content:
            yield from tfrecord.records_in(content, shard.path)
        os.remove(shard.path)


def _stored_columns(record: Record, schema: Schema) -> dict[str, Column]:
    """Returns all that a file stores of the record, with class names as its labels if there are any.

    Class numbers would mean other classes in a file that is converted separately.
    """
    columns = record.whole(schema)
    if schema.class_names:
        labels = columns[schema.label]
        classes = np.flatnonzero(labels) if schema.task == MULTILABEL else labels.astype(int)
        columns[schema.label] = [schema.class_names[index].encode() for index in classes]
    return columns
