"""The baselines that any team with a click log has: rankers that only count its past clicks."""

import functools
import itertools
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from detext.ingest import names
from detext.ingest.records.record import Record
from detext.objectives.clicks import Examination
from detext.spec.grades import above
from detext.spec.schema import PADDING, UNREAD_QUERY, Schema
from detext.text.queries import query_key

CLICK_RATE, MOST_CLICKED = "past click rate", "most clicked for the query"

_FEWEST_SHOWN_AGAIN = 0.05  # The share of a log's impressions, at least, that an earlier search had too.
_LISTS_AT_ONCE = 1024

_Pair = tuple[str, Hashable]  # A query, and a document that it showed.


def is_click_log(records: Sequence[Record], schema: Schema) -> bool:
    """Whether the labels are clicks, by the columns or else by the lists: raters see a pair only once."""
    if schema.position or schema.propensity or names.fits(names.CLICKS, schema.label):
        return True
    if not np.isin(_joined(records, schema.label), (0, 1, PADDING)).all():
        return False
    shown = [pair for one in records for pair in set(_pairs([one], schema, bool(one.doc_keys)))]
    return bool(schema.time) or len(set(shown)) < (1 - _FEWEST_SHOWN_AGAIN) * len(shown)


def past_click_scores(
    scored: Sequence[Record],
    training: Iterable[Record],
    schema: Schema,
    examination: Examination | None,
    floor: float,
) -> dict[str, np.ndarray]:
    """Returns both baselines' scores for the N documents of the `scored` lists, [N], by name.

    A rate is of the times that the document was examined, and starts from one click at the mean rate.
    """
    remaining = iter(training)
    chunks = iter(lambda: list(itertools.islice(remaining, _LISTS_AT_ONCE)), [])
    first = next(chunks)
    by_key = all(one.doc_keys for one in (*scored, *first))
    pairs = _pairs(scored, schema, by_key)
    if not pairs:
        return {}
    docs = [doc for _, doc in pairs]
    clicks, examined, with_query = _Sums(docs), _Sums(docs), _Sums(pairs)
    for chunk in itertools.chain([first], chunks):
        shown, labels = _pairs(chunk, schema, by_key), _joined(chunk, schema.label)
        signals = {role: _joined(chunk, name) for role, name in schema.auxiliary_roles.items()}
        weights = examination and examination.weights(signals)
        with_query.add(shown, above(labels, floor))
        clicks.add([doc for _, doc in shown], above(labels, floor))
        examined.add([doc for _, doc in shown], (labels != PADDING) / (1 if weights is None else weights))
    rates = (clicks.own + 1) / (examined.own + (examined.total + 1) / (clicks.total + 1))
    if not any(query for query, _ in pairs):
        return {CLICK_RATE: rates}
    # The rate breaks ties, so that a query without a past is not left in a random order.
    most_clicked = np.unique(np.c_[with_query.own, rates], axis=0, return_inverse=True)[1].ravel()
    return {CLICK_RATE: rates, MOST_CLICKED: most_clicked.astype(float)}


class _Sums:
    """Sums values under the N keys that it is made with. All other keys share one sum, to bound memory."""

    def __init__(self, keys: Sequence[Hashable]) -> None:
        self._places = {key: place for place, key in enumerate(keys)}
        self._own, self._sums = [self._places[key] for key in keys], np.zeros(len(keys) + 1)

    def add(self, keys: Sequence[Hashable], values: np.ndarray) -> None:
        np.add.at(self._sums, [self._places.get(key, -1) for key in keys], values)

    @property
    def own(self) -> np.ndarray:
        """The sum of each of the keys, [N]."""
        return self._sums[self._own]

    @property
    def total(self) -> float:
        return float(self._sums.sum())


def _pairs(records: Sequence[Record], schema: Schema, by_key: bool) -> list[_Pair]:
    """Returns each document with its query; [] if nothing but sparse features tells documents apart."""
    key_of, pairs = functools.cache(query_key), list[_Pair]()
    for record in records:
        [query] = record.columns[schema.query] if schema.query else record.notes.get(UNREAD_QUERY, [b""])
        pairs += zip(itertools.repeat(key_of(query.decode())), _documents(record, schema, by_key))
    return pairs


def _documents(record: Record, schema: Schema, by_key: bool) -> Iterable[Hashable]:
    if by_key:
        return map(str, record.doc_keys or [None] * record.size)
    if schema.doc_strings:
        return record.documents(schema.doc_strings)
    # Numbers such as a price change between impressions, so they name a document only if nothing else does.
    own = (name for name in schema.dense if name not in schema.list_dense)
    return zip(*(map(bytes, record.columns[name].reshape(record.size, -1)) for name in own), strict=True)


def _joined(records: Sequence[Record], column: str) -> np.ndarray:
    return np.concatenate([record.columns[column] for record in records])
