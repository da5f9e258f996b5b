"""The geometry of the page's line charts. The template draws them as SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 320, 190, 46, 14, 10, 34
_MOST_POINTS = 400


class Chart(NamedTuple):
    """A line chart's points, ticks and marked point in SVG coordinates, with a description in words."""

    points: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    mark: tuple[float, float] | None
    description: str


def line_chart(
    values: Sequence[Sequence[float]], marked_x: float | None = None, from_zero: bool = False
) -> Chart:
    """Lays out [x, y] `values`, and marks the one at `marked_x`. `from_zero` starts the y axis at 0."""
    xs, ys = zip(*values, strict=True)
    x_ticks, y_ticks = _ticks(min(xs), max(xs), whole=True), _ticks(0 if from_zero else min(ys), max(ys))

    def across(x: float) -> float:
        return round(LEFT + (WIDTH - LEFT - RIGHT) * (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1)

    def down(y: float) -> float:
        return round(TOP + (HEIGHT - TOP - BOTTOM) * (y_ticks[-1] - y) / (y_ticks[-1] - y_ticks[0]), 1)

    return Chart(
        points=[(across(x), down(y)) for x, y in values[:: -(-len(values) // _MOST_POINTS)]],
        x_ticks=[(across(x), _label(x)) for x in x_ticks],
        y_ticks=[(down(y), _label(y)) for y in y_ticks],
        mark=next(((across(x), down(y)) for x, y in values if x == marked_x), None),
        description=f"from {ys[0]:,.3f} at {xs[0]:,.0f} to {ys[-1]:,.3f} at {xs[-1]:,.0f}",
    )


def _ticks(low: float, high: float, whole: bool = False) -> list[float]:
    """Returns about five round numbers that span the range."""
    span = high - low or abs(high) or 1.0
    power = 10.0 ** math.floor(math.log10(span / 4))
    step = max(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 4), whole)
    first = math.floor(low / step)
    return [index * step for index in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _label(value: float) -> str:
    return f"{value / 1000:g}k" if abs(value) >= 10_000 else f"{value:g}"
