"""Turns a list's scores into those of a rerank API."""

import numpy as np

from detext.inference.keyed_lists import ScoredLists
from detext.server.loaded_model import LoadedModel


def best_first(model: LoadedModel, scored: ScoredLists | None, is_raw: bool) -> list[tuple[int, float]]:
    """Returns each document's index and score. Sorted by that score, they stay in the model's order."""
    if not scored:
        return []
    keyed, outputs = scored
    order = np.argsort(-outputs[:, 0], kind="stable")
    raw = outputs[order, 0].astype(float)
    if is_raw:
        shown = raw
    elif calibration := model.spec.calibration:
        shown = _apart(calibration.curve(keyed.task(0, model.schema)).probabilities(raw), raw)
    else:
        shown = _apart(np.exp(-np.logaddexp(0, -raw)), raw)
    # Nine digits tell all float32s apart. OpenSearch fails on a number of over 18 characters.
    return list(zip(order.tolist(), (float(f"{score:.9g}") for score in shown.tolist()), strict=True))


def _apart(chances: np.ndarray, raw: np.ndarray) -> np.ndarray:
    """Returns the chances [N] as float32s that differ wherever the descending scores `raw` [N] do.

    Near 0 and 1 they would tie, and search engines and most clients sort by them again.
    """
    places = np.cumsum(np.diff(raw, prepend=raw[0]) < 0)
    # As integers, neighbouring float32s differ by 1.
    lowered = np.minimum.accumulate(chances.astype(np.float32).view(np.int32) + places) - places
    return np.maximum(lowered, places[-1] - places).astype(np.int32).view(np.float32)
