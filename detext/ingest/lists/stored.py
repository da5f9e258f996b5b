"""Reads a whole input as `Lists`, which are mapped from disk, and keeps them for later runs."""

import dataclasses

import pyarrow as pa

from detext import storage
from detext.args.flag import InMemory, flags_of
from detext.args.groups import InputArgs
from detext.console import log
from detext.data.column_store import Layout, release_pages
from detext.data.list_store import ListStore, read_stored
from detext.data.lists import Lists
from detext.ingest import cache
from detext.ingest.inputs.input import Input
from detext.ingest.lists.assembly import ListReader
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.tabulating import without_identities
from detext.spec.schema import Schema


def read_lists(data: Input, schema: Schema, folder: str) -> tuple[Lists, DataCounts]:
    """Returns the checked lists of `data`, whose files go into the empty `folder`, and their counts.

    Where a catalogue has all the documents' strings, their table is the catalogue's, and is not stored again.
    """
    key, reader = _cache_key(data, schema), ListReader(data, schema)
    if facts := key and cache.fetch(key, folder):
        log.info(f"{data.origin} is unchanged, so its earlier conversion is used.")
        counts, layout = DataCounts(schema, **facts["counts"]), facts["layout"]
        for warning in facts["warnings"]:
            data.context().warn(warning)
    else:
        counts = DataCounts(schema)
        with storage.explained("write converted data in", folder):
            layout = _write(reader, counts, folder)
        if key and key == _cache_key(data, schema):  # The files did not change meanwhile.
            facts = {"counts": counts.counts(), "layout": layout, "warnings": sorted(data.warned)}
            cache.keep(key, folder, facts)
    return read_stored(folder, layout, reader.join.shared_table), counts


def _cache_key(data: Input, schema: Schema) -> str:
    """Returns a hash of all that the lists depend on; "" for a table in memory, which is not cached."""
    files = data.files + data.side_files()
    flags = {name: getattr(data.args, name) for name in [*flags_of(InputArgs), "first_feature"]}
    if not data.files or any(isinstance(value, InMemory) for value in flags.values()):
        return ""
    paths = [file.path for file in files]  # Paths show in warnings, and hold Spark's partition columns.
    fields = list(DataCounts(schema).counts())  # An entry stores these, so a rename must change the key.
    recipe = ["lists", paths, dataclasses.asdict(schema), flags, fields, data.purpose.name]
    return cache.key_of(cache.digest(files), *recipe)


def _write(reader: ListReader, counts: DataCounts, folder: str) -> Layout:
    store = ListStore(folder, reader.join.shared_table)
    for lists in reader.chunks():
        store.add(without_identities(lists))
        counts.add_lists(lists)
        release_pages()
    layout = store.write()
    pa.default_memory_pool().release_unused()  # What grouping the rows took.
    return layout
