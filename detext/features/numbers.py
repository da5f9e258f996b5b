"""Scales dense features as `pipeline.dense` does, and relates them to the query as `pipeline.relations` does.

In the shapes, N documents have F dense features. The raw ones are float64, with NaN where one is missing.
"""

import numpy as np

from detext.args.column_roles import DATE
from detext.features.words import Words
from detext.spec.dense_scale import FARTHEST, LARGEST, DenseScale, RankScale, StandardScale
from detext.spec.schema import Schema
from detext.spec.signals import dense_places, mentionable_columns, related_columns

_LONGEST_NUMBER = 15
_SHORTEST_VECTOR = 1e-6


class DenseScaler:
    """Turns raw features into scaled ones, float32 [N, F]."""

    def __init__(self, scale: DenseScale | None) -> None:
        self._scale = scale
        if isinstance(scale, RankScale):
            self._curves = [np.array(curve) for curve in zip(scale.knots, scale.levels, strict=True)]
            self._lowest, self._highest = np.array([(one[0], one[-1]) for one in scale.knots]).T

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            if isinstance(self._scale, RankScale):
                raw = self._ranked(raw.clip(-LARGEST, LARGEST), self._scale)
            elif self._scale:
                raw = _standardized(raw, self._scale)
        return raw.astype(np.float32)

    def _ranked(self, values: np.ndarray, scale: RankScale) -> np.ndarray:
        between = [np.interp(feature, *curve) for feature, curve in zip(values.T, self._curves, strict=True)]
        beyond = values - values.clip(self._lowest, self._highest)
        distance = np.minimum(np.abs(beyond) / scale.spreads, LARGEST)
        return np.stack(between, 1) + np.sign(beyond) * np.log1p(np.log1p(distance))


def _standardized(values: np.ndarray, scale: StandardScale) -> np.ndarray:
    knees, means, deviations = np.array([scale.knees, scale.means, scale.deviations], np.float32)
    values = np.where(knees > 0, np.arcsinh(values / knees), values)
    return np.clip((values - means) / deviations, -FARTHEST, FARTHEST)


def relations(raw: np.ndarray, schema: Schema) -> list[np.ndarray]:
    """Returns for each of the `related_columns` the document's log age, or the cosine: [N, 1] each."""
    places, found = dense_places(schema), []
    for one, other in related_columns(schema):
        asked, read = raw[:, places[one]], raw[:, places[other]]
        with np.errstate(all="ignore"):
            is_date = schema.kinds[one] == DATE
            signal = np.arcsinh(asked - read) / 4 if is_date else (_unit(asked) * _unit(read)).sum(1)[:, None]
        found.append(np.where(np.isfinite(signal), signal, 0).astype(np.float32))
    return found


def mentions(
    words: Words, asked: np.ndarray, lists: np.ndarray, raw: np.ndarray, schema: Schema
) -> np.ndarray:
    """Returns 1 where a query has a document's number as a word, [N, columns]. `asked` [B] are queries."""
    queries, places = words.texts.take(asked), dense_places(schema)
    numbers = np.array([_number(words.folded[index]) for index in queries.values.tolist()])
    named = queries.with_values(numbers).where(~np.isnan(numbers)).take(lists)
    own = raw[:, [places[name].start for name in mentionable_columns(schema)]]
    return np.sign(named.with_values((own[named.rows] == named.values[:, None]).astype(np.float32)).sums())


def _number(word: str) -> float:
    return float(word) if word.isascii() and word.isdigit() and len(word) <= _LONGEST_NUMBER else np.nan


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), _SHORTEST_VECTOR)
