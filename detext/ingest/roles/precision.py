"""Finds the dense columns whose values float32 cannot tell apart, such as times in seconds since 1970."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from detext.args.column_roles import DATE
from detext.data.lists import as_float32
from detext.errors import DetextError, brief
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.records import cells
from detext.ingest.roles.sample import ColumnSample
from detext.spec.schema import Schema

_DOCUMENTS, _MOST_VALUES = 2000, 2_000_000  # The first documents decide.
_MOST_MERGED = 0.01  # A larger share of the distinct values must stay apart.
_NOISE = 1e-14  # A smaller relative difference is float64's own rounding, as between 0.1 + 0.2 and 0.3.
_WHOLE_NUMBERS = 1 << 24  # Up to here float32 holds every whole number.
_FEW_STEPS = 256


def precise_columns(data: Input, schema: Schema, joined: list[ColumnSample]) -> list[str]:
    """Returns the dense columns that need float64. It warns of those that float32 has already damaged."""
    widths = {name: width for name, width in schema.dense.items() if schema.kinds.get(name) != DATE}
    sampled = {one.name: one.values() for one in joined if one.name in widths}
    rows = list(_first_rows(data.rows(), schema)) if widths.keys() - sampled.keys() else []
    are_examples = any(row.is_example for row in rows[:1])
    features = {}
    for name, width in widths.items():
        values = sampled.get(name) or [row.values.get(name) for row in rows]
        if parts := _matrices(rows[0] if rows else Row({}, ""), values, width):
            features[name] = np.concatenate(parts).T
    looks_rounded = functools.partial(_looks_rounded, are_examples=are_examples)
    if rounded := [name for name, values in features.items() if any(map(looks_rounded, values))]:
        data.context().warn(
            f"{data.origin}: {brief(rounded)} seem to have been rounded to float32, which leaves few of such "
            "large values apart. Store them as float64 or as integers, or subtract an offset first."
        )
    return [name for name, values in features.items() if any(map(_needs_float64, values))]


def _first_rows(rows: Iterator[Row], schema: Schema) -> Iterator[Row]:
    room = min(_DOCUMENTS, _MOST_VALUES // sum(schema.dense.values()))
    for row in rows if room else ():
        yield row
        labels = row.values.get(schema.label)
        room -= len(labels) if schema.ranks and cells.is_sequence(labels) else 1  # type: ignore[arg-type]
        if room <= 0:
            return


def _matrices(row: Row, values: list[Any], width: int) -> list[np.ndarray]:
    """Returns cells, written as in `row`, as [documents, width]. Bad ones are left to the reader to name."""
    is_one_list = len(values) == 1 and cells.is_nested(values[0])
    items = [one for one in values[0] if one is not None] if is_one_list else values
    try:
        return [cells.numbers(row, "", items, np.float64).reshape(-1, width)]
    except (DetextError, ValueError):  # Lists of several lengths, too, must be read one by one.
        return [part for one in values for part in _matrices(row, [one], width)] if len(values) > 1 else []


def _needs_float64(feature: np.ndarray) -> bool:
    values = np.unique(feature[~np.isnan(feature)])
    are_apart = np.diff(values / 2) > _NOISE * np.abs(values[1:] / 2)  # Halves cannot overflow.
    rounded = as_float32(values)
    return bool((are_apart & (rounded[1:] == rounded[:-1])).sum() > _MOST_MERGED * len(values))


def _looks_rounded(feature: np.ndarray, are_examples: bool) -> bool:
    """Whether most values are large, and repeat a few neighbouring steps of float32.

    A single step is suspect only in a tf.train.Example, which has no float64.
    """
    large = feature[np.abs(feature) > _WHOLE_NUMBERS]
    if len(large) <= np.isfinite(feature).sum() / 2:
        return False
    values = np.unique(large)
    if not (0 if are_examples else 1) < len(values) < len(large) / 2 or (as_float32(values) != values).any():
        return False
    return bool(values[-1] - values[0] < _FEW_STEPS * np.spacing(np.abs(as_float32(values)).max()))
