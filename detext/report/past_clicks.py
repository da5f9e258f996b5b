"""The baselines that any team with a click log has: rankers that only count its past clicks."""

import itertools
from collections.abc import Iterable

import numpy as np

from detext.data.hashes import combined, document_hashes, row_hashes
from detext.data.lists import DOCUMENT_KEY, Lists
from detext.data.table import Table
from detext.features.number_table import NumberTable
from detext.ingest import names
from detext.ingest.splits import query_hashes
from detext.objectives.clicks import Examination
from detext.spec.grades import above
from detext.spec.schema import PADDING, Schema

CLICK_RATE, MOST_CLICKED = "past click rate", "most clicked for the query"

_FEWEST_SHOWN_AGAIN = 0.05  # The share of a log's impressions, at least, that an earlier search had too.


def is_click_log(lists: Lists, schema: Schema) -> bool:
    """Whether the labels are clicks, by the columns or else by the lists: raters see a pair only once."""
    if schema.position or schema.propensity or names.fits(names.CLICKS, schema.label):
        return True
    if not np.isin(lists.of_pairs[schema.label], (0, 1, PADDING)).all():
        return False
    _, pairs = _hashes(lists, schema, _has_keys(lists))
    impressions = len(np.unique(combined(pairs, lists.owners)))
    return bool(schema.time) or len(np.unique(pairs)) < (1 - _FEWEST_SHOWN_AGAIN) * impressions


def past_click_scores(
    scored: Lists, training: Iterable[Lists], schema: Schema, examination: Examination | None, floor: float
) -> dict[str, np.ndarray]:
    """Returns both baselines' scores for the N documents of the `scored` lists, [N], by name.

    A rate is of the times that the document was examined, and starts from one click at the mean rate.
    """
    chunks = iter(training)
    first = next(chunks)
    by_key = _has_keys(scored) and _has_keys(first)
    if not (by_key or schema.doc_strings or schema.dense.keys() - schema.list_dense):
        return {}  # Nothing but sparse features tells documents apart.
    documents, pairs = _hashes(scored, schema, by_key)
    clicks, examined, with_query = _Sums(documents), _Sums(documents), _Sums(pairs)
    for lists in itertools.chain([first], chunks):
        (documents, pairs), labels = _hashes(lists, schema, by_key), lists.of_pairs[schema.label]
        weights = examination and examination.weights(lists.auxiliary(schema))
        with_query.add(pairs, above(labels, floor))
        clicks.add(documents, above(labels, floor))
        examined.add(documents, (labels != PADDING) / (1 if weights is None else weights))
    rates = (clicks.own + 1) / (examined.own + (examined.total + 1) / (clicks.total + 1))
    if not query_hashes(scored, schema).any():
        return {CLICK_RATE: rates}
    # The rate breaks ties, so that a query without a past is not left in a random order.
    return {CLICK_RATE: rates, MOST_CLICKED: _ranks(_ranks(with_query.own) * len(rates) + _ranks(rates))}


class _Sums:
    """Sums values under the N keys that it is made with. All other keys share one sum, to bound memory."""

    def __init__(self, keys: np.ndarray) -> None:
        distinct, self._own = np.unique(keys, return_inverse=True)
        self._places, self._sums = NumberTable(distinct), np.zeros(len(distinct) + 1)

    def add(self, keys: np.ndarray, values: np.ndarray) -> None:
        self._sums += np.bincount(self._places(keys), values, len(self._sums))

    @property
    def own(self) -> np.ndarray:
        """The sum of each of the keys, [N]."""
        return self._sums[1 + self._own]

    @property
    def total(self) -> float:
        return float(self._sums.sum())


def _has_keys(lists: Lists) -> bool:
    return lists.has_document_keys and all(lists.column(DOCUMENT_KEY).to_pylist())


def _hashes(lists: Lists, schema: Schema, by_key: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns a hash of each document, and one of it with its query: [N] each."""
    if by_key and DOCUMENT_KEY in lists.of_pairs:
        keys = Table(lists.size, {DOCUMENT_KEY: lists.of_pairs[DOCUMENT_KEY]})
        documents = row_hashes(keys, [DOCUMENT_KEY])
    elif by_key and lists.has_document_keys:
        documents = row_hashes(lists.documents, [DOCUMENT_KEY])[lists.document_rows.values]
    else:
        documents = document_hashes(lists, schema.without(schema.list_dense))
    return documents, combined(documents, query_hashes(lists, schema)[lists.owners])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Returns the number of distinct values below each."""
    return np.unique(values, return_inverse=True)[1].astype(float)
