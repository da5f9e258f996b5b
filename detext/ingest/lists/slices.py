"""Gives the slices of a report one spelling each, though one file writes 13 and another 13.0."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np

from detext.data.lists import Lists
from detext.data.table import strings_of, taken
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.records.cells import canonical_key
from detext.ingest.records.columns import distinct_cells


def spelled_alike(chunks: Iterable[Lists], columns: list[str], context: ReadContext) -> Iterator[Lists]:
    """Yields the lists, with each value of these columns as it was first written."""
    first_of: dict[tuple[str, str], bytes] = {}
    merged: set[str] = set()

    def spelled(name: str, value: bytes) -> bytes:
        first = first_of.setdefault((name, canonical_key(value.decode())), value)
        if first != value and name not in merged:
            merged.add(name)
            context.warn(f"Column {name!r}: {first.decode()!r} and {value.decode()!r} count as one slice.")
        return first

    for lists in chunks:
        of_lists = dict(lists.of_lists)
        for name in columns:
            if not isinstance(of_lists[name], np.ndarray):  # As the task is.
                values, places = distinct_cells(of_lists[name])
                of_lists[name] = taken(strings_of([spelled(name, value) for value in values]), places)
        yield dataclasses.replace(lists, of_lists=of_lists)
