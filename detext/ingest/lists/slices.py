"""Gives the slices of a report one spelling each, though one file writes 13 and another 13.0."""

from collections.abc import Iterable, Iterator

from detext.ingest.formats.read_context import ReadContext
from detext.ingest.records.cells import canonical_key
from detext.ingest.records.record import Record


def spelled_alike(records: Iterable[Record], columns: list[str], reading: ReadContext) -> Iterator[Record]:
    """Yields the records, with each value of these columns as it was first written."""
    first_of: dict[tuple[str, str], bytes] = {}
    merged: set[str] = set()
    for record in records:
        for name in columns:
            [value] = record.notes[name]
            first = first_of.setdefault((name, canonical_key(value.decode())), value)
            if first != value and name not in merged:
                merged.add(name)
                reading.warn(
                    f"Column {name!r}: {first.decode()!r} and {value.decode()!r} count as one slice."
                )
            record.notes[name] = [first]
        yield record
