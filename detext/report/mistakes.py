"""Explains the lists that a model ranks worst: why it put a document above a more relevant one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from detext.data.lists import Lists
from detext.inference.explanations.mixing import players_of
from detext.inference.explanations.shapley import Explainer
from detext.report.gathering import Sample
from detext.spec.model_spec import ModelSpec

_BARS = 6
_MOST_PLAYERS = 200  # The work grows with the square of their number, and every run pays for it.


def mistakes(
    spec: ModelSpec, score: Callable[[Lists], np.ndarray], sample: Sample, indices: list[int]
) -> list[dict[str, Any]]:
    """Returns these lists' highest wrong pairs, and what each column adds to the upper document's lead."""
    schema = spec.schema
    if not (schema.ranks and indices) or len(players_of(schema)) > _MOST_PLAYERS:
        return []
    explainer, explained = Explainer(spec, score), []
    for index in indices:
        one = sample.lists.take(np.array([index]))
        scores = sample.outputs[sample.lists.owners == index, 0].astype(float)
        if docs := _wrong_pair(scores, one.of_pairs[schema.label]):
            above, below = explainer.explain(one, docs, scores[docs]).contributions
            leads = dict(zip(map(str, explainer.players), (above - below).tolist(), strict=True))
            explained.append({"list": index, "above": docs[0], "below": docs[1], "leads": _largest(leads)})
    return explained


def _wrong_pair(scores: np.ndarray, labels: np.ndarray) -> list[int]:
    """Returns the first document that is ranked above a better one, and the best of those; [] if none is."""
    ranked = np.lexsort((-labels, -scores))
    best_below = np.maximum.accumulate(labels[ranked][::-1])[::-1]
    for place in np.flatnonzero(labels[ranked] < best_below)[:1]:
        return [int(ranked[place]), int(ranked[place + labels[ranked[place:]].argmax()])]
    return []


def _largest(leads: dict[str, float]) -> list[dict[str, Any]]:
    """Returns the largest leads by name, and then the sum of the others."""
    names = sorted((name for name in leads if abs(leads[name]) > 1e-6), key=lambda name: -abs(leads[name]))
    shown, rest = (names, []) if len(names) <= _BARS + 1 else (names[:_BARS], names[_BARS:])
    others = [{"name": f"{len(rest):,} others", "lead": sum(map(leads.__getitem__, rest))}] if rest else []
    return [{"name": name, "lead": leads[name]} for name in shown] + others
