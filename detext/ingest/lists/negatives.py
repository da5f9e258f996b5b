"""Adds negatives to lists that have only positives: from the catalogue, a corpus, or one another."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from detext.data.list_store import ListStore
from detext.data.lists import DOCUMENT_KEY, Lists
from detext.data.packed import Packed, splits_of
from detext.data.table import Table, strings_of, taken
from detext.errors import DetextError
from detext.ingest.catalogues.catalogue import Catalogue
from detext.ingest.catalogues.joining import Join, open_catalogue
from detext.ingest.inputs.input import Input
from detext.ingest.lists import mining
from detext.ingest.records.data_counts import filled_rows
from detext.ingest.records.tabulating import KEY_TYPE, ROW
from detext.spec.schema import MINED, Schema


class _Pool(NamedTuple):
    """The documents from which negatives are chosen."""

    table: Table  # It starts with the rows of the lists' own table, and has their keys.
    rows: np.ndarray
    key_types: np.ndarray  # Of each row of the table.


def can_add_negatives(data: Input, schema: Schema, join: Join) -> bool:
    """Whether the flags allow negatives, and a document that no list has can get all its columns."""
    own = join.own_schema
    has_texts = not join.documents or not own.doc_text
    needed = dataclasses.replace(own, query=schema.query, doc_text=schema.doc_text)
    return bool(mining.negatives_per_list(data.args)) and has_texts and mining.can_mine(needed)


def with_negatives(
    chunks: Iterator[Lists], data: Input, schema: Schema, join: Join, is_judged: bool
) -> Iterator[Lists]:
    """Yields the lists, each with negatives added if all labels are the same positive number.

    With `is_judged` the lists come from qrels, and any that lacks a negative gets them.
    """
    held, grades = [], set()
    for chunk in chunks:
        held.append(chunk)
        grades.update(np.unique(chunk.of_pairs[schema.label]).tolist())
        if not is_judged and (len(grades) > 1 or min(grades) <= 0):
            yield from itertools.chain(held, chunks)
            return
    if not any(mining.lack_negatives(chunk, schema).any() for chunk in held):
        yield from held
        return
    store = ListStore(None, join.shared_table)
    while held:
        store.add(held.pop(0))
    lists = store.finish()
    pool = _pool(lists, data, schema, join)
    lists = dataclasses.replace(lists, documents=pool.table)
    negatives = mining.negatives(lists, schema, mining.negatives_per_list(data.args), pool.rows)
    is_mined = mining.lack_negatives(lists, schema)
    lists = marked(_appended(lists, negatives, pool, schema), b"BM25", is_mined)
    yield lists if join.documents else dataclasses.replace(lists, documents=pool.table.only(schema.doc_text))


def marked(lists: Lists, origin: bytes, is_marked: np.ndarray) -> Lists:
    """Notes where the negatives of the marked lists, [L], are from, since nobody judged or saw them."""
    earlier = lists.of_lists.get(MINED) or strings_of([b""] * len(lists))
    rows = np.where(is_marked, len(lists), np.arange(len(lists)))
    notes = {MINED: taken(pa.concat_arrays([earlier, strings_of([origin])]), rows)}
    return dataclasses.replace(lists, of_lists=lists.of_lists | notes)


def _pool(lists: Lists, data: Input, schema: Schema, join: Join) -> _Pool:
    if join.documents:
        return _Pool(lists.documents, join.documents.catalogue.good_rows, join.documents.catalogue.key_types)
    own = lists.documents
    pairs = np.zeros(own.size, np.int64)  # For each of the lists' own documents, the last that has it.
    np.maximum.at(pairs, lists.document_rows.values, np.arange(lists.size))
    keys = taken(lists.of_pairs.get(DOCUMENT_KEY) or strings_of([b""] * lists.size), pairs)
    types = lists.of_pairs.get(KEY_TYPE, np.zeros(lists.size, np.uint8))[pairs]
    strings = own.strings | {DOCUMENT_KEY: keys}
    if not (corpus := _corpus(data, schema, own)):
        return _Pool(Table(own.size, strings), np.arange(own.size), types)
    strings = {name: pa.concat_arrays([one, corpus.table.strings[name]]) for name, one in strings.items()}
    table = Table(own.size + corpus.table.size, strings)
    return _Pool(table, own.size + corpus.good_rows, np.append(types, corpus.key_types))


def _corpus(data: Input, schema: Schema, positives: Table) -> Catalogue | None:
    """Returns --corpus_file, for lists that have their own texts."""
    sides = [dataclasses.replace(one, as_texts=True) for one in data.side_tables() if not one.is_of_query]
    if not sides:
        return None
    corpus, origin = open_catalogue(data, sides[0], "_id", schema.doc_text, schema), sides[0].origin
    corpus.refuse(np.arange(len(corpus)), context := data.context())
    context.report("The corpus")
    if missing := set(schema.doc_text) - corpus.columns.keys():
        raise DetextError(f"{origin} has a title and a text, and the model reads {sorted(missing)}.")
    empty = sorted(name for name in schema.doc_text if not filled_rows(corpus.table, name).any())
    if len(empty) == len(schema.doc_text):
        raise DetextError(f"{origin} has no text to mine negatives from. Check --corpus_file.")
    if telling := [name for name in empty if filled_rows(positives, name).any()]:
        raise DetextError(
            f"{origin} has no {telling[0]}, so mined negatives lack it, and a model would learn only "
            "that. Leave it out of --doc_text_column_names."
        )
    return corpus


def _appended(lists: Lists, negatives: Packed, pool: _Pool, schema: Schema) -> Lists:
    """Returns the lists, each followed by its `negatives`, which are rows of the pool's table."""
    order = np.append(lists.owners, negatives.rows).argsort(kind="stable")
    rows, of_pairs = negatives.values, {}
    given: dict[str, Any] = {schema.label: 0, ROW: -1, KEY_TYPE: pool.key_types[rows]}
    for name, column in lists.of_pairs.items():
        if name == DOCUMENT_KEY:
            both = pa.concat_arrays([column, taken(pool.table.strings[name], rows)])
        else:
            blank = np.nan if column.dtype.kind == "f" else 0
            both = np.append(column, np.full(len(rows), given.get(name, blank), column.dtype))
        of_pairs[name] = taken(both, order)
    all_rows = np.append(lists.document_rows.values, rows)[order]
    document_rows = Packed(all_rows, splits_of(lists.sizes + negatives.lengths))
    return dataclasses.replace(lists, document_rows=document_rows, of_pairs=of_pairs)
