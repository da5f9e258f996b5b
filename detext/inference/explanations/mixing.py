"""Makes documents that have some columns from a real one, and the others from a reference.

In the shapes, V such mixtures are made of M players.
"""

from typing import NamedTuple

import numpy as np

from detext.args.column_roles import VECTOR
from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.data.table import Table
from detext.spec.model_spec import ModelSpec
from detext.spec.references import reference_numbers, reference_strings
from detext.spec.schema import Schema
from detext.spec.signals import dense_places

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
    """Builds the lists of mixtures. In a reference, the sparse features are empty."""

    def __init__(self, spec: ModelSpec, players: list[Player]) -> None:
        self._schema = schema = spec.schema
        self._places: dict[str, list[int]] = {}
        for place, player in enumerate(players):
            self._places.setdefault(player.column, []).append(place)
        numbers = reference_numbers(spec)
        self._numbers = {name: numbers[:, place] for name, place in dense_places(schema).items()}
        strings = (name for name in (*schema.list_strings, *schema.doc_strings) if name in self._places)
        self._strings = {name: reference_strings(spec, name) for name in strings}

    def varies(self) -> np.ndarray:
        """Returns whether each player differs between the references, [M]."""
        varying = {*self._numbers, *(name for name, values in self._strings.items() if len(set(values)) > 1)}
        return np.array([name in varying for name, places in self._places.items() for _ in places])

    def mixtures(self, one: Lists, docs: np.ndarray, kept: np.ndarray, others: np.ndarray) -> Lists:
        """Returns the mixtures of one list's documents `docs` [V] with the references `others` [V].

        `kept` [V, M] says which players are the document's own. For a classifier, each mixture is a list.
        """
        schema, size = self._schema, len(docs)

        def strings(name: str) -> list[bytes]:
            choices = np.where(self._is_kept(kept, name)[:, 0], docs, one.size + others)
            values = [*one.column(name).to_pylist(), *self._strings.get(name, ())]
            return list(map(values.__getitem__, choices.tolist()))

        def numbers(name: str) -> np.ndarray:
            own = one.column(name)
            mixed = np.where(self._is_kept(kept, name), own[docs], self._numbers[name][others])
            return mixed.astype(own.dtype)

        def entries(name: str) -> Packed:
            mixed = one.sparse[name].take(docs)
            return mixed.where(self._is_kept(kept, name)[mixed.rows, 0])

        queries, query_rows = (
            (one.queries, one.query_rows)
            if schema.ranks
            else Table.of_distinct({name: strings(name) for name in schema.list_strings}, size)
        )
        documents, rows = Table.of_distinct({name: strings(name) for name in schema.doc_strings}, size)
        return Lists(
            queries,
            documents,
            query_rows,
            Packed.even(rows, size if schema.ranks else 1),
            {name: numbers(name) for name in schema.dense},
            {schema.task_id: one.tasks(schema).repeat(len(query_rows))} if schema.task_id else {},
            {name: entries(name) for name in schema.all_sparse},
        )

    def _is_kept(self, kept: np.ndarray, column: str) -> np.ndarray:
        """Returns where a column is the document's own, [V, 1 or features]. All are but the players."""
        return kept[:, self._places[column]] if column in self._places else np.ones((len(kept), 1), bool)
