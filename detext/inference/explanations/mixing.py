"""Makes documents that have some columns from a real one, and the others from a reference.

In the shapes, V such mixtures are made of M players.
"""

import itertools
from typing import NamedTuple

import numpy as np

from detext.args.column_roles import VECTOR
from detext.inference.explanations.references import reference_numbers, reference_strings
from detext.ingest.formats.examples import Column
from detext.ingest.records.record import Record
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import Schema

_MOST_SPLIT = 128  # With more dense features than this, each column's go together.


class Player(NamedTuple):
    """What gets a contribution: a column, or one feature of a dense column that has several."""

    column: str
    index: int | None = None  # type: ignore[assignment]

    def __str__(self) -> str:
        return self.column if self.index is None else f"{self.column}[{self.index}]"


def players_of(schema: Schema) -> list[Player]:
    """Returns the players. A ranker's query and user are none: alone they only shift a whole list."""
    given = {*schema.list_strings, *schema.list_dense} if schema.ranks else set()
    every = dict.fromkeys([*schema.list_strings, *schema.doc_strings, *schema.dense, *schema.all_sparse])
    columns = [name for name in every if name not in given]
    widths = {name: schema.dense.get(name, 1) for name in columns if schema.kinds.get(name) != VECTOR}
    split = {name: width for name, width in widths.items() if width > 1}
    split = split if sum(split.values()) <= _MOST_SPLIT else {}
    return [
        Player(name, index) for name in columns for index in (range(split[name]) if name in split else [None])
    ]


class Mixer:
    """Builds the records of mixtures. In a reference, the sparse features are empty."""

    def __init__(self, spec: ModelSpec, players: list[Player]) -> None:
        self._schema = schema = spec.schema
        self._places: dict[str, list[int]] = {}
        for place, player in enumerate(players):
            self._places.setdefault(player.column, []).append(place)
        ends = list(itertools.accumulate(schema.dense.values()))
        self._numbers = dict(zip(schema.dense, np.split(reference_numbers(spec), ends, 1), strict=False))
        strings = (name for name in (*schema.list_strings, *schema.doc_strings) if name in self._places)
        self._strings = {name: reference_strings(spec, name) for name in strings}

    def varies(self) -> np.ndarray:
        """Returns whether each player differs between the references, [M]."""
        varying = {*self._numbers, *(name for name, values in self._strings.items() if len(set(values)) > 1)}
        return np.array([name in varying for name, places in self._places.items() for _ in places])

    def records(self, record: Record, docs: np.ndarray, kept: np.ndarray, others: np.ndarray) -> list[Record]:
        """Returns the mixtures of the documents `docs` [V] with the references `others` [V], in order.

        `kept` [V, M] says which players are the document's own.
        """
        if self._schema.ranks:
            return [self._record(record, docs, kept, others)]
        return [
            self._record(record, *one)
            for one in zip(docs[:, None], kept[:, None], others[:, None], strict=True)
        ]

    def _record(self, record: Record, docs: np.ndarray, kept: np.ndarray, others: np.ndarray) -> Record:
        schema, own = self._schema, record.columns
        columns = {name: own[name] for name in (schema.task_id, *schema.list_strings) if name}
        columns[schema.label] = np.zeros(len(docs), np.float32) if schema.ranks else own[schema.label]
        for name, references in self._strings.items():
            choices = np.where(kept[:, self._places[name][0]], docs, record.size + others)
            columns[name] = list(map([*own[name], *references].__getitem__, choices.tolist()))
        for name, numbers in self._numbers.items():
            is_kept = kept[:, self._places[name]] if name in self._places else True
            mixed = np.where(is_kept, own[name].reshape(record.size, -1)[docs], numbers[others])
            columns[name] = mixed.astype(own[name].dtype).ravel()
        for name in schema.all_sparse:
            columns |= self._sparse(record, name, np.where(kept[:, self._places[name][0]], docs, -1))
        return Record(len(docs), columns)

    def _sparse(self, record: Record, name: str, docs: np.ndarray) -> dict[str, Column]:
        """Returns a sparse column with the entries of each of `docs` [V]; none for −1."""
        *within_list, features, values = self._schema.sparse_keys(name)
        owners = record.columns[within_list[0]] if within_list else np.zeros(len(record.columns[values]))
        candidates = np.flatnonzero(np.isin(owners, docs))
        mixtures, entries = np.nonzero(docs[:, None] == owners[candidates])
        taken = {key: record.columns[key][candidates[entries]] for key in (features, values)}
        return taken | dict.fromkeys(within_list, mixtures)
