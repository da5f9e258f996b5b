"""Lays a batch of records out as `pipeline.parsing` does. In the shapes, it has B lists and N documents."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detext.data.packed import integers
from detext.ingest.formats.examples import as_float32
from detext.ingest.records.record import Record
from detext.spec.schema import Schema


class Sparse(NamedTuple):
    """The K entries of one sparse column."""

    docs: np.ndarray  # [K]: the document's index in the batch.
    features: np.ndarray  # [K]
    values: np.ndarray  # [K] float32


class Inputs(NamedTuple):
    """A model's raw inputs."""

    strings: dict[str, list[bytes]]  # Column → [B] for query and user columns, [N] for document columns.
    lists: np.ndarray  # [N]: the list that each document belongs to.
    tasks: np.ndarray  # [B]
    dense: np.ndarray  # [N, features] float64
    sparse: list[Sparse]  # In the order of `Schema.all_sparse`.

    @classmethod
    def of(cls, records: Sequence[Record], schema: Schema) -> "Inputs":
        sizes = integers(record.size for record in records)
        return cls(
            strings={
                name: [value for record in records for value in record.columns[name]]
                for name in schema.list_strings + schema.doc_strings
            },
            lists=np.arange(len(records)).repeat(sizes),
            tasks=_joined(records, schema.task_id) if schema.task_id else np.zeros_like(sizes),
            dense=np.hstack(
                [np.zeros((sizes.sum(), 0)), *(_dense(records, name, schema) for name in schema.dense)]
            ),
            sparse=[_sparse(records, name, sizes, schema) for name in schema.all_sparse],
        )


def _joined(records: Sequence[Record], column: str) -> np.ndarray:
    return np.concatenate([record.columns[column] for record in records])


def _dense(records: Sequence[Record], column: str, schema: Schema) -> np.ndarray:
    values = _joined(records, column).reshape(-1, schema.dense[column])
    # A column that the other of two passes reads in full comes as float64.
    return values if values.dtype == np.float32 or column in schema.precise else as_float32(values)


def _sparse(records: Sequence[Record], column: str, sizes: np.ndarray, schema: Schema) -> Sparse:
    *within_list, features, values = schema.sparse_keys(column)
    docs = (sizes.cumsum() - sizes).repeat([len(record.columns[values]) for record in records])
    docs += _joined(records, within_list[0]) if within_list else 0
    return Sparse(docs, _joined(records, features), _joined(records, values))
