"""What each part of a blended score adds: how far the metric falls without it."""

from typing import Any

import numpy as np

from detext.report.comparison import list_values
from detext.report.evidence import Evidence
from detext.report.statistics import margin

_ROUNDING = 1e-4  # A smaller share is float32's, left over from taking the other parts off the sum.


def parts_of(outputs: np.ndarray, evidence: Evidence) -> list[dict[str, Any]]:
    """Returns a row for each part in use, given the score, its linear part and its trees' part, [N, 3]."""
    score, linear, trees = outputs.astype(float).T
    parts = {"network": score - linear - trees, "linear model": linear, "trees": trees}
    lists, whole = evidence.lists, list_values(evidence, score)
    spreads = {
        name: np.std(one - (np.bincount(lists, one) / evidence.sizes)[lists]) for name, one in parts.items()
    }
    shares = {name: float(spread / (sum(spreads.values()) or 1)) for name, spread in spreads.items()}
    used, counted, rows = [name for name in parts if shares[name] > _ROUNDING], ~np.isnan(whole), []
    for name in used:
        others = sum((parts[other] for other in used if other != name), np.zeros_like(score))
        without = list_values(evidence, others)[counted]
        gains = whole[counted] - without
        figures = {"without": float(without.mean()), "gain": float(gains.mean()), "margin": margin(gains)}
        rows.append({"name": name, "share": shares[name], **figures})
    return rows
