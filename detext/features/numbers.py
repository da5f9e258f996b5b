"""Scales dense features, and relates them to the query.

In the shapes, N documents have F dense features. The raw ones are float64, with NaN where one is missing.
"""

import numpy as np

from detext.args.column_roles import DATE
from detext.features.words import Words
from detext.spec.dense_scale import FARTHEST, LARGEST, DenseScale, RankScale, StandardScale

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


def relation(kind: str, of_query: np.ndarray, of_document: np.ndarray) -> np.ndarray:
    """Returns for two raw dates the document's log age, and for two vectors their cosine: [N, 1].

    Where either is missing, it is 0.
    """
    with np.errstate(all="ignore"):
        if kind == DATE:
            signal = np.arcsinh(of_query - of_document) / 4
        else:
            signal = (_unit(of_query) * _unit(of_document)).sum(1)[:, None]
    return np.where(np.isfinite(signal), signal, 0).astype(np.float32)


class Mentions:
    """The whole numbers that some queries have as words."""

    def __init__(self, queries: Words) -> None:
        named = queries.each(np.fromiter(map(_number, queries.folded), float))
        named = named.where(~np.isnan(named.values))
        self._counts = named.lengths
        self._keys = np.sort(named.rows + 1j * named.values)  # A complex number sorts and compares as a pair.

    def __call__(self, queries: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Returns whether each of the `raw` features [N, F] is a word of its query. `queries` is [N]."""
        is_named, pairs = np.zeros(raw.shape, bool), self._counts[queries].nonzero()[0]
        if len(pairs):
            keys = queries[pairs, None] + 1j * np.nan_to_num(raw[pairs], nan=-1)
            is_named[pairs] = self._keys.take(self._keys.searchsorted(keys), mode="clip") == keys
        return is_named


def _number(word: str) -> float:
    return float(word) if word.isascii() and word.isdigit() and len(word) <= _LONGEST_NUMBER else np.nan


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), _SHORTEST_VECTOR)
