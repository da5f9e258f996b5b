"""A small model of embeddings, quick to train, which stands in for the network in the pilot.

It adds u · v to a document's score. u is the sum of the embeddings of the query's and the user's words and
ids, and v that of the document's words, ids and numbers. In the shapes, L lists have N documents.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from detext.compiled import compiled, helper, warming_up
from detext.data.packed import Packed, splits_of
from detext.features.featurizer import Featurizer
from detext.features.fields import Fields
from detext.pipeline.feeds import dense_of
from detext.spec.model_spec import ModelSpec
from detext.train.blending.sample import Drawn, Sample

_UNITS, _EPOCHS = 8, 3
_DEVIATION = 0.1  # Of the query side's first embeddings. Those of documents start at 0, and so add nothing.
_RATE, _FIRST_SQUARES = 0.5, 0.1  # Of Adagrad.
_COMPILING_SECONDS = 120


class Bags(NamedTuple):
    """Weighted sets of rows of an embedding table, laid end to end."""

    rows: np.ndarray  # uint32
    weights: np.ndarray  # float32
    splits: np.ndarray


class Inputs(NamedTuple):
    """What the model reads of some lists."""

    queries: Bags  # One for each list.
    documents: Bags  # One for each distinct document.
    places: np.ndarray  # [N]: each document's bag.
    dense: np.ndarray  # [N, D]: the scaled numbers, whose embeddings are the table's last D rows.
    splits: np.ndarray  # [L + 1]

    @classmethod
    def of(cls, drawn: Drawn, spec: ModelSpec, featurizer: Featurizer) -> "Inputs":
        lists, pairs, words = drawn.data.lists, drawn.pairs, spec.vocabularies.token_rows
        rows, places = np.unique(lists.document_rows.values[pairs.values], return_inverse=True)
        query_fields = featurizer.query_fields(lists.queries, lists.query_rows[drawn.lists])
        queries = _bags(query_fields, len(pairs), words)
        documents = _bags(featurizer.document_fields(lists.documents, rows), len(rows), words)
        dense = np.nan_to_num(dense_of(lists, featurizer).take(pairs.values, 0))
        return cls(queries, documents, places, dense / np.float32(dense.shape[1] ** 0.5), pairs.splits)


class _Table(NamedTuple):
    embeddings: np.ndarray  # [rows, units]
    squares: np.ndarray  # [rows]: the sum of each one's squared gradients.

    @classmethod
    def of(cls, embeddings: np.ndarray) -> "_Table":
        return cls(embeddings.astype(np.float32), np.full(len(embeddings), _FIRST_SQUARES, np.float32))


def _bags(fields: Fields, count: int, words: int) -> Bags:
    """Returns a bag of all the columns for each of `count` rows. Ids come after the `words` in the table."""
    columns = [texts.take(fields.places[name]) for name, texts in fields.tokens.items()]
    columns += [ids.with_values(ids.values + words) for ids in fields.ids.values()]
    joined = Packed.concat(columns or [Packed.of([[]] * count)])
    # A column counts as much whether it has one id or many words, and a bag's weights have the norm 1.
    weights = joined.with_values((joined.lengths[joined.rows] * len(columns)) ** -0.5)
    by_row = np.arange(len(joined)).reshape(-1, count).T.ravel()
    rows, splits = joined.take(by_row).values, splits_of(joined.lengths.reshape(-1, count).sum(0))
    return Bags(rows.astype(np.uint32), weights.take(by_row).values.astype(np.float32), splits)


def added_scores(
    train: Inputs, sample: Sample, scores: np.ndarray, dev: Inputs, seed: int
) -> Iterator[np.ndarray]:
    """Learns what the `scores` [N] of the `sample` miss. After each epoch, yields what it adds on dev."""
    rng = np.random.default_rng(seed)
    query_rows = 1 + int(max(one.queries.rows.max(initial=0) for one in (train, dev)))
    document_rows = 1 + int(max(one.documents.rows.max(initial=0) for one in (train, dev)))
    queries = _Table.of(rng.normal(0, _DEVIATION, (query_rows, _UNITS)))
    documents = _Table.of(np.zeros((document_rows + train.dense.shape[1], _UNITS)))
    targets, weights = sample.targets / sample.sums(sample.targets), sample.weights / sample.weights.mean()
    scores = scores + sample.bias
    with warming_up(_COMPILING_SECONDS):  # Even on few lists, the interpreter would take longer.
        _epoch(scores, train, queries, documents, np.arange(0), targets, weights)
    for _ in range(_EPOCHS):
        _epoch(scores.copy(), train, queries, documents, rng.permutation(len(weights)), targets, weights)
        added, count = np.zeros(len(dev.places)), len(dev.splits) - 1
        _epoch(added, dev, queries, documents, np.arange(count), np.zeros_like(added), np.zeros(count))
        yield added


@compiled
def _epoch(
    scores: np.ndarray,
    inputs: Inputs,
    queries: _Table,
    documents: _Table,
    order: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Adds u · v to the `scores`, and takes a step on the softmax loss of each list that has a weight."""
    rows = len(documents.squares)
    numbers = np.arange(rows - inputs.dense.shape[1], rows).astype(np.uint32)
    for one in order:
        start, end = inputs.splits[one], inputs.splits[one + 1]
        query, vectors = np.zeros(_UNITS, np.float32), np.zeros((end - start, _UNITS), np.float32)
        query[0] = 1  # So a document may be better for every query.
        _add(query, queries, *_bag(inputs.queries, one))
        for pair in range(start, end):
            _add(vectors[pair - start], documents, *_bag(inputs.documents, inputs.places[pair]))
            _add(vectors[pair - start], documents, numbers, inputs.dense[pair])
            for unit in range(_UNITS):
                scores[pair] += query[unit] * vectors[pair - start, unit]
        chances = np.exp(scores[start:end] - scores[start:end].max())
        errors = ((chances / chances.sum() - targets[start:end]) * weights[one]).astype(np.float32)
        gradient, own = np.zeros(_UNITS, np.float32), np.empty(_UNITS, np.float32)
        for pair in range(start, end if weights[one] else start):
            for unit in range(_UNITS):
                gradient[unit] += errors[pair - start] * vectors[pair - start, unit]
                own[unit] = errors[pair - start] * query[unit]
            _step(documents, own, *_bag(inputs.documents, inputs.places[pair]))
            _step(documents, own, numbers, inputs.dense[pair])
        _step(queries, gradient, *_bag(inputs.queries, one))


@helper
def _bag(bags: Bags, index: int) -> tuple[np.ndarray, np.ndarray]:
    start, end = bags.splits[index], bags.splits[index + 1]
    return bags.rows[start:end], bags.weights[start:end]


@helper
def _add(total: np.ndarray, table: _Table, rows: np.ndarray, weights: np.ndarray) -> None:
    embeddings = table.embeddings
    for item in range(len(rows)):
        row, weight = rows[item], weights[item]
        for unit in range(_UNITS):
            total[unit] += weight * embeddings[row, unit]


@helper
def _step(table: _Table, gradient: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> None:
    """Takes an Adagrad step on the embeddings of a bag, given the `gradient` of their sum."""
    embeddings, squares = table
    square = np.float32(0)
    for value in gradient:
        square += value * value
    for item in range(len(rows)):
        row, weight = rows[item], weights[item]
        squares[row] += weight * weight * square
        rate = np.float32(_RATE) * weight / np.sqrt(squares[row])
        for unit in range(_UNITS):
            embeddings[row, unit] -= rate * gradient[unit]
