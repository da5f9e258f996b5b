"""`detext convert`: writes any input as sharded DeText TFRecords, whole or split by query."""

import bisect
import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterable, Sequence

import numpy as np

from detext import storage
from detext.args.composites import DataArgs
from detext.args.groups import MULTILABEL
from detext.console import log
from detext.errors import DetextError, brief
from detext.ingest.formats.examples import Serializer
from detext.ingest.inputs.input import Input
from detext.ingest.lists.assembly import read_records
from detext.ingest.records.record import Record
from detext.ingest.roles import role_flags
from detext.ingest.shards.writer import ShardWriter
from detext.migrations import stamped
from detext.spec.schema import UNREAD_QUERY, Schema

FLAGS, MANIFEST = "_flags", "_manifest.json"
SPLITS = ("train", "dev", "test")
# A query's words for --split. Never change it: a later release would put an earlier one's training in test.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def convert(
    data: Input, schema: Schema, output_dir: str, shares: Sequence[float], shard_mb: float, seed: int
) -> dict[str, int]:
    """Writes `data` as TFRecord shards, and returns the number of records in each folder, by its name.

    `shares` are the relative sizes of train, dev and test. Without them all records go into `output_dir`
    itself, whose name in the result is "".
    """
    storage.check_is_empty(output_dir)
    folders = SPLITS[: len(shares)] or ("",)
    bounds = list(itertools.accumulate(share / sum(shares) for share in shares))[:-1]
    counts, serialize = dict.fromkeys(folders, 0), Serializer()
    with storage.scratch_folder() as staging, storage.explained("write", staging):
        with contextlib.ExitStack() as stack:
            writers = [_writer(os.path.join(staging, folder), shard_mb, stack) for folder in folders]
            for record in read_records(data, schema):
                part = bisect.bisect(bounds, _query_hash(record, schema, seed)) if bounds else 0
                writers[part].write(serialize(_with_class_names(record, schema).whole(schema)))
                counts[folders[part]] += 1
        if empty := [
            name for name, share in zip(folders, shares, strict=False) if share and not counts[name]
        ]:
            raise DetextError(
                f"--split leaves {empty[0]} empty, as {data.origin} has few queries. Give it more."
            )
        _publish(staging, output_dir, data.args, counts)
    if schema.precise:
        log.warning(
            f"A TFRecord holds float32, which cannot tell the values of {brief(schema.precise)} apart. "
            "DeText reads them from a float64 copy in each record; other programs will not."
        )
    return {name: count for name, count in counts.items() if count}


def _writer(folder: str, shard_mb: float, stack: contextlib.ExitStack) -> ShardWriter:
    os.makedirs(folder, exist_ok=True)
    return stack.enter_context(contextlib.closing(ShardWriter(folder, round(shard_mb * 2**20))))


def _query_hash(record: Record, schema: Schema, seed: int) -> float:
    """Returns a hash in [0, 1) that is the same for all the lists of one query."""
    texts = record.columns[schema.query] if schema.query else record.notes.get(UNREAD_QUERY, [])
    if not schema.ranks:
        texts = texts or [record.columns[name][0] for name in schema.doc_text]
    words = " ".join(_WORD.findall(b" ".join(texts).decode().casefold()))
    key = words or record.uid or Serializer()(record.columns)
    return int.from_bytes(hashlib.blake2s(repr((seed, key)).encode(), digest_size=6).digest(), "big") / 2**48


def _with_class_names(record: Record, schema: Schema) -> Record:
    """Returns the record with class names as its labels, if the classes have names.

    Class numbers would mean other classes in a file that is converted separately.
    """
    if not schema.class_names:
        return record
    labels = record.columns[schema.label]
    classes: Iterable[int] = np.flatnonzero(labels) if schema.task == MULTILABEL else [int(labels[0])]
    names = [schema.class_names[index].encode() for index in classes]
    return dataclasses.replace(record, columns=record.columns | {schema.label: names})


def _publish(staging: str, output_dir: str, args: DataArgs, counts: dict[str, int]) -> None:
    """Moves the staged files to `output_dir`, then writes the manifest. A failure removes them again."""
    storage.write_bytes(os.path.join(staging, FLAGS), "\n".join([*role_flags(args), ""]).encode())
    storage.check_is_empty(output_dir)  # Again, since converting takes long.
    written: list[str] = []
    folders = [storage.join(output_dir, name) for name in counts if name]
    folders += [] if storage.exists(output_dir) else [output_dir]
    try:
        for file in storage.walk(staging):
            written.append(storage.join(output_dir, os.path.relpath(file.path, staging)))
            with open(file.path, "rb") as source, storage.writing(written[-1]) as target:
                shutil.copyfileobj(source, target)
            os.remove(file.path)
        manifest = stamped({"records": counts})
        written.append(storage.join(output_dir, MANIFEST))
        storage.write_bytes(written[-1], json.dumps(manifest).encode())
    except BaseException:
        for path in written + folders:  # An empty folder would keep the next attempt out.
            with contextlib.suppress(DetextError):
                if path in written or not storage.children(path):
                    storage.remove(path)
        raise
