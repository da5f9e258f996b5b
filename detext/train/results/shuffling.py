"""Scores a batch with one feature at a time shuffled, for the report's permutation importance."""

import dataclasses

import numpy as np

from detext.data.lists import Lists
from detext.data.table import Table, taken
from detext.ingest.records.record import Record
from detext.ingest.records.tabulating import lists_of
from detext.model.scorer import Scorer
from detext.report.importance import Feature
from detext.spec.schema import Schema
from detext.spec.signals import dense_places


def score_shuffled(scorer: Scorer, records: list[Record], shuffled: list[Feature]) -> list[np.ndarray]:
    """Returns the outputs [N, outputs] with each of the features shuffled."""
    lists = lists_of(records, scorer.schema)
    return [scorer.outputs(_shuffled(lists, feature, scorer.schema)) for feature in shuffled]


def _shuffled(lists: Lists, feature: Feature, schema: Schema) -> Lists:
    name, order = feature.column, _derangement(lists.size)
    if feature.numbers:
        dense = lists.dense(schema)
        dense[:, feature.numbers] = dense[order, feature.numbers]
        columns = {one: dense[:, place] for one, place in dense_places(schema).items()}
        return dataclasses.replace(lists, of_pairs=lists.of_pairs | columns)
    if name in lists.sparse:
        return dataclasses.replace(lists, sparse=lists.sparse | {name: lists.sparse[name].take(order)})
    if name in schema.list_strings:
        queries = _with_shuffled(lists.queries, lists.query_rows, name)
        return dataclasses.replace(lists, queries=queries, query_rows=np.arange(len(lists)))
    documents = _with_shuffled(lists.documents, lists.document_rows.values, name)
    rows = lists.document_rows.with_values(np.arange(lists.size))
    return dataclasses.replace(lists, documents=documents, document_rows=rows)


def _with_shuffled(table: Table, rows: np.ndarray, column: str) -> Table:
    own = table.take(rows)
    shuffled = taken(own.strings[column], _derangement(own.size))
    return Table(own.size, own.strings | {column: shuffled}, own.numbers)


def _derangement(count: int) -> np.ndarray:
    """Returns a permutation that leaves nothing in its place."""
    cycle = np.random.default_rng(count).permutation(count)
    return np.roll(cycle, 1)[np.argsort(cycle)]
