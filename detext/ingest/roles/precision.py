"""Finds the dense columns whose values float32 cannot tell apart, such as times in seconds since 1970."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from detext.args.column_roles import DATE
from detext.errors import DetextError, brief
from detext.ingest.formats.examples import as_float32
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.records import cells
from detext.spec.schema import Schema

_DOCUMENTS, _MOST_VALUES = 2000, 2_000_000  # The first documents decide.
_ROWS_AT_ONCE = 100
_MOST_MERGED = 0.01  # A larger share of the distinct values must stay apart.
_NOISE = 1e-14  # A smaller relative difference is float64's own rounding, as between 0.1 + 0.2 and 0.3.
_WHOLE_NUMBERS = 1 << 24  # Up to here float32 holds every whole number.
_FEW_STEPS = 256


def precise_columns(data: Input, schema: Schema) -> list[str]:
    """Returns the dense columns that need float64. It warns of those that float32 has already damaged."""
    found: dict[str, list[np.ndarray]] = {name: [] for name in schema.dense}
    are_examples = False
    for table in (data.rows, *(side.rows for side in data.side_tables())) if schema.dense else ():
        rows = _first_rows(table(), schema)
        while chunk := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            are_examples |= chunk[0].is_example
            for name, width in schema.dense.items():
                found[name] += _matrices(chunk, name, width) if schema.kinds.get(name) != DATE else []
    features = {name: np.concatenate(parts).T for name, parts in found.items() if parts}
    looks_rounded = functools.partial(_looks_rounded, are_examples=are_examples)
    if rounded := [name for name, values in features.items() if any(map(looks_rounded, values))]:
        data.reading().warn(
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


def _matrices(rows: list[Row], column: str, width: int) -> list[np.ndarray]:
    """Returns the rows' values in a column as [documents, width]. Bad ones are left to the reader to name."""
    values = [row.values.get(column) for row in rows]
    if len(rows) == 1 and cells.is_nested(values[0]):
        values = [one for one in values[0] if one is not None]  # type: ignore[union-attr]
    try:
        return [cells.numbers(rows[0], column, values, np.float64).reshape(-1, width)]
    except (DetextError, ValueError):  # Lists of several lengths, too, must be read one by one.
        return [part for row in rows for part in _matrices([row], column, width)] if len(rows) > 1 else []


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
