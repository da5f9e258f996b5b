"""Runs the sides of a comparison in turn, so that the machine's drift falls on all of them."""

import statistics
import sys
from collections.abc import Callable, Mapping
from typing import Any

Figures = dict[str, float]
Results = dict[str, dict[str, Any]]  # By key, each with a `ratio`, which is above 1 where we are better.


def in_turns(sides: Mapping[str, Callable[[], Figures]], rounds: int) -> dict[str, Figures]:
    """Returns the medians of each side's figures."""
    found: dict[str, list[Figures]] = {name: [] for name in sides}
    for name, work in [*sides.items()] * rounds:
        found[name].append(work())
        print(name, found[name][-1], file=sys.stderr)
    return {
        name: {key: statistics.median(one[key] for one in runs) for key in runs[0]}
        for name, runs in found.items()
    }


def compared(theirs: Figures, ours: Figures, key: str) -> dict[str, Any]:
    """Returns both sides' figures, with the ratio of the rates, or the inverse one of a cost."""
    return {
        "ratio": ours[key] / theirs[key] if key == "rate" else theirs[key] / ours[key],
        "theirs": theirs,
        "ours": ours,
    }
