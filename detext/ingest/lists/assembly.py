"""Reads any input as checked records. Where needed, it groups rows into lists and adds negatives."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

from detext.data.lists import Lists
from detext.errors import DetextError
from detext.ingest import names
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.inputs import collection
from detext.ingest.inputs.input import Input
from detext.ingest.lists import mining
from detext.ingest.lists.joining import Join, joining
from detext.ingest.lists.long_rows import LongRows
from detext.ingest.lists.repeats import Repeats
from detext.ingest.lists.slices import spelled_alike
from detext.ingest.records import cells, unknown_keys
from detext.ingest.records.reader import RecordReader
from detext.ingest.records.record import Record
from detext.ingest.records.tabulating import lists_of
from detext.spec.schema import Schema

_ROWS_FOR_LAYOUT = 100
_CHUNK_DOCUMENTS = 8192


def read_chunks(data: Input, schema: Schema, labelled: bool = True) -> Iterator[Lists]:
    """Yields the checked lists of `data`, some at a time."""
    held, size = [], 0
    for record in read_records(data, schema, labelled):
        held.append(record)
        if (size := size + record.size) >= _CHUNK_DOCUMENTS:
            yield lists_of(held, schema)
            held, size = [], 0
    if held:
        yield lists_of(held, schema)


def read_records(data: Input, schema: Schema, labelled: bool = True) -> Iterator[Record]:
    """Yields the checked records of `data`.

    Without `labelled`, labels are not read, except from qrels that come without a run.
    """
    reading = data.reading(takes_all=data.parts is not None)  # No flag names a corpus's columns.
    is_judged = bool(data.parts and not data.parts.run)
    reader = RecordReader(schema, labelled or is_judged)  # Without a run, qrels decide the candidates.
    rows, were_triples = data.open(reading)
    first = list(itertools.islice(rows, _ROWS_FOR_LAYOUT))
    rows = itertools.chain(first, rows)
    if reader.is_labelled and schema.absent_label is not None:
        _check_has_no_other_label(first[0], schema.label)
    # A collection has merged its repeats, and triples have a key for a whole row if they have any.
    is_watched = data.is_users and not (were_triples or data.parts)
    with joining(data, schema, first, reading) as join:
        reader = RecordReader(join.own_schema, reader.is_labelled)
        repeats = Repeats(schema, reader.is_labelled, first[0].values) if is_watched else None
        if schema.ranks and not any(_holds_list(row, reader.schema) for row in first):
            blocks = None if were_triples else data.blocks(reading)
            records = LongRows(reader, reading, first, repeats).records(blocks or rows)
        else:
            records = _one_for_each_row(rows, reader, reading, repeats)
        if were_triples:
            records = (mining.marked(_without_repeats(record, schema), b"triples") for record in records)
        if mining.negatives_per_list(data.args) and reader.is_labelled and (is_judged or not data.parts):
            records = _with_negatives(records, data, join, is_judged)
        records = join.completed(records)
        if schema.slices:
            records = spelled_alike(records, schema.slices, reading)
        is_empty = True
        for record in records:
            is_empty = False
            yield record
    reading.report(data.origin)
    if repeats:
        repeats.report(data.origin, reading)
    if is_empty:
        raise DetextError(f"{data.origin} has no good row. Mend the rows above.")


def _with_negatives(records: Iterator[Record], data: Input, join: Join, is_judged: bool) -> Iterator[Record]:
    """Returns the lists, with negatives if they have only positives and negatives can be mined.

    Those from a catalogue are found by their texts, and get their other columns as the positives do.
    """
    count, schema = mining.negatives_per_list(data.args), join.with_texts()
    if not mining.can_mine(schema) or (join.has_catalogue and not set(schema.doc_text) <= join.pending):
        return records
    filled: set[str] = set()  # The texts that some positive has. Mining reads all the lists first.
    corpus = join.texts if join.has_catalogue else lambda: _corpus(data, schema, filled)
    if join.pending:
        first = list(itertools.islice(records, _ROWS_FOR_LAYOUT))
        records = itertools.chain(first, records)
        if not is_judged and any(record.columns[schema.label].min() <= 0 for record in first):
            return records  # It spares a second join.
        records = join.completed(records, schema.inputs)

    def noted(record: Record) -> Record:
        filled.update(name for name in schema.doc_text if any(map(bytes.strip, record.columns[name])))
        return record

    return mining.with_negatives(map(noted, records), schema, count, corpus, is_judged)


def _check_has_no_other_label(row: Row, label: str) -> None:
    """Raises if the optional label column is absent but another looks like it, and would go unread."""
    others = [name for name in row.values if names.is_label(str(name))]
    if others and label not in row.values:
        raise row.error(label, f"it is missing, and {others[0]!r} looks like it. Rename that, or remove it.")


def _holds_list(row: Row, schema: Schema) -> bool:
    """Whether the row holds a whole list, as opposed to one document.

    A set of ids and a row of features are sequences in either layout, so other columns decide first.
    """
    values = row.values
    for name in (schema.label, *schema.doc_text, schema.doc_key or "doc_id"):
        if values.get(name) is not None:
            return cells.is_sequence(values[name])
    for name, width in schema.dense.items():
        if cells.is_sequence(values.get(name)):
            return cells.is_nested(values[name]) or len(values[name]) != width
    return any(cells.is_sequence(values.get(name)) for name in schema.doc_ids)


def _one_for_each_row(
    rows: Iterable[Row], reader: RecordReader, reading: ReadContext, repeats: Repeats | None
) -> Iterator[Record]:
    for index, row in enumerate(rows):
        try:
            record = reader.read(row)
        except DetextError as error:
            reading.reject(error)
        else:
            unknown_keys.mark(record, row.values.get(unknown_keys.UNKNOWN, ()))
            record.index = index if row.ordinal is None else row.ordinal
            if repeats:
                repeats.add_row(record, row)
            yield record


def _without_repeats(record: Record, schema: Schema) -> Record:
    """Returns the list with each text once, as triples repeat a positive for each negative.

    A text that is both a positive and a negative stays a positive.
    """
    labels = record.columns[schema.label]
    kept: dict[tuple[bytes, ...], int] = {}
    for index, document in enumerate(record.documents(schema.doc_text)):
        if labels[index] > labels[kept.setdefault(document, index)]:
            kept[document] = index
    return dataclasses.replace(record.take(list(kept.values()), schema), rows=None)


def _corpus(data: Input, schema: Schema, filled: set[str]) -> mining.KeyedDocuments:
    """Yields the key and the text columns of each corpus document, from which negatives are mined."""
    files = data.parts.corpus if data.parts else collection.named(data.args, "corpus")
    reading = data.reading()
    empty = set(schema.doc_text) if files and not data.parts else set()
    for key, texts in collection.documents(files, reading):
        if missing := set(schema.doc_text) - texts.keys():
            raise DetextError(
                f"{files[0].path} has a title and a text, and the model reads {sorted(missing)}."
            )
        empty = {name for name in empty if not texts[name].strip()}
        yield key, tuple(texts[name].encode() for name in schema.doc_text)
    if empty == set(schema.doc_text):
        raise DetextError(f"{files[0].path} has no text to mine negatives from. Check --corpus_file.")
    if telling := sorted(empty & filled):
        raise DetextError(
            f"{files[0].path} has no {telling[0]}, so mined negatives lack it, and a model would learn only "
            "that. Leave it out of --doc_text_column_names."
        )
    reading.report("The corpus")
