"""Permutation importance: how much the metric falls when one column is shuffled among documents or lists."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from detext.data.lists import Lists
from detext.data.table import Table, taken
from detext.features.featurizer import Featurizer
from detext.pipeline.feeds import with_dense
from detext.report.comparison import list_values
from detext.report.evidence import MODEL, Evidence
from detext.report.gathering import answers, of_lists
from detext.report.statistics import margin
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import Schema

# How many documents may be scored over all the shuffles, by kind of model.
_BUDGETS = {"bert": 1_500, "words": 20_000, "numbers": 500_000}
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 150, 4_000
_FEWEST_LISTS = 3
_MOST_NUMBERS = 2_000  # No more dense features than this are shuffled separately.


class Feature(NamedTuple):
    """The unit that is shuffled: a whole column, one number of a dense column, or a run of dense columns."""

    columns: list[str]
    numbers: slice | None = None  # Their place among all the dense features.
    in_column: slice = slice(None)  # Their place in each of the columns.


class Importance:
    """Measures a random sample of the evidence's lists. Several models may each have scored some of them."""

    def __init__(self, spec: ModelSpec, evidence: Evidence) -> None:
        self._schema, self._evidence, self._batch_size = spec.schema, evidence, spec.args.test_batch_size
        budget = _BUDGETS["numbers" if not spec.schema.text else "bert" if spec.transformer else "words"]
        self._features = dict(_features(spec.schema, most=budget // _FEWEST_DOCUMENTS))
        documents = int(np.clip(budget // len(self._features), _FEWEST_DOCUMENTS, _MOST_DOCUMENTS))
        values = list_values(evidence, evidence.scores[MODEL])
        drawn = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))
        self._lists = drawn[: 1 + np.searchsorted(np.cumsum(np.array(evidence.sizes)[drawn]), documents)]
        self._outputs: dict[int, np.ndarray] = {}  # For each list: [features, documents, outputs].

    def add(
        self, lists: Lists, indices: np.ndarray, featurizer: Featurizer, score: Callable[[Lists], np.ndarray]
    ) -> None:
        """Measures those of the evidence's `lists` that have these indices and are in the sample."""
        indices = np.intersect1d(indices, self._lists)
        # Columns are shuffled within batches, which are about as large as in evaluation.
        batches = np.array_split(indices, max(1, len(indices) // max(self._batch_size, _FEWEST_LISTS)))
        for batch in filter(len, batches):
            own = lists.take(batch)
            dense = featurizer.dense(own)  # Scaling each shuffle anew would cost far more than scoring it.
            shuffles = (_shuffled(own, dense, one, self._schema) for one in self._features.values())
            outputs = np.stack(list(map(score, shuffles)))
            by_list = np.split(outputs, own.document_rows.splits[1:-1], 1)
            self._outputs.update(zip(batch.tolist(), by_list, strict=True))

    def result(self) -> tuple[list[dict[str, Any]], int]:
        """Returns each feature's fall and its margin, the largest first, and how many lists were measured."""
        lists = sorted(self._outputs)
        part = of_lists(self._evidence, np.array(lists))
        before = list_values(part, part.scores[MODEL])
        shuffled = np.concatenate([self._outputs[index] for index in lists], 1)
        falls = (before - list_values(part, answers(outputs, self._schema)) for outputs in shuffled)
        rows: list[dict[str, Any]] = [
            {"name": name, "fall": float(fall.mean()), "margin": margin(fall)}
            for name, fall in zip(self._features, falls, strict=True)
        ]
        return sorted(rows, key=lambda row: -row["fall"]), len(lists)


def _features(schema: Schema, most: int) -> Iterator[tuple[str, Feature]]:
    """Yields each feature with its title."""
    for name in schema.list_strings + schema.doc_strings:
        yield name, Feature([name])
    yield from _dense_features(schema.dense, min(most, _MOST_NUMBERS))
    for name in schema.all_sparse:
        yield name, Feature([name])


def _dense_features(widths: dict[str, int], most: int) -> Iterator[tuple[str, Feature]]:
    """Yields each number alone if there are at `most` that many, or else whole columns, or runs of them.

    Each shuffle scores all the features, so one for each would take time quadratic in their number.
    """
    names, bounds = list(widths), [0, *itertools.accumulate(widths.values())]
    step = -(-len(names) // _MOST_NUMBERS) or 1
    for first in range(0, len(names), step):
        name, last = names[first], min(first + step, len(names)) - 1
        start, end = bounds[first], bounds[last + 1]
        if last > first:
            yield f"{name} to {names[last]}", Feature(names[first : last + 1], slice(start, end))
        elif end - start == 1 or bounds[-1] > most:
            yield name, Feature([name], slice(start, end))
        else:
            for index in range(end - start):
                number = slice(start + index, start + index + 1)
                yield f"{name}[{index}]", Feature([name], number, slice(index, index + 1))


def _shuffled(lists: Lists, dense: np.ndarray, feature: Feature, schema: Schema) -> Lists:
    """`dense` [N, features] has the lists' scaled features."""
    if feature.numbers:  # Some signals read the raw numbers, so those move too.
        raw = {name: _shuffled_numbers(lists.column(name), feature.in_column) for name in feature.columns}
        lists = dataclasses.replace(lists, of_pairs=lists.of_pairs | raw)
        return with_dense(lists, _shuffled_numbers(dense, feature.numbers))
    lists, [name] = with_dense(lists, dense), feature.columns
    if name in lists.sparse:
        entries = lists.sparse[name].take(_derangement(lists.size))
        return dataclasses.replace(lists, sparse=lists.sparse | {name: entries})
    if name in schema.list_strings:
        queries = _with_shuffled(lists.queries, lists.query_rows, name)
        return dataclasses.replace(lists, queries=queries, query_rows=np.arange(len(lists)))
    documents = _with_shuffled(lists.documents, lists.document_rows.values, name)
    rows = lists.document_rows.with_values(np.arange(lists.size))
    return dataclasses.replace(lists, documents=documents, document_rows=rows)


def _shuffled_numbers(matrix: np.ndarray, place: slice) -> np.ndarray:
    shuffled = matrix.copy()
    shuffled[:, place] = matrix[_derangement(len(matrix)), place]
    return shuffled


def _with_shuffled(table: Table, rows: np.ndarray, column: str) -> Table:
    own = table.take(rows)
    shuffled = taken(own.strings[column], _derangement(own.size))
    return Table(own.size, own.strings | {column: shuffled}, own.numbers)


def _derangement(count: int) -> np.ndarray:
    """Returns a permutation that leaves nothing in its place."""
    cycle = np.random.default_rng(count).permutation(count)
    return np.roll(cycle, 1)[np.argsort(cycle)]
