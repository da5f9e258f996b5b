"""Writes columns as serialized tf.train.Example messages."""

from typing import Any

import numpy as np

from detext.data.lists import as_float32
from detext.ingest.formats.protos import Example
from detext.spec.schema import FLOAT64

Column = Any  # A list of bytes, or a flat array of float32, float64 or int64.
_MOST_BYTES = 1 << 20  # A message frees its old values only when it is dropped.


class Serializer:
    """Serializes one example after another. It refills one message, which is twice as fast as a new one."""

    def __init__(self) -> None:
        self._example: Any = None
        self._slots: dict[tuple[str, str], Any] = {}
        self._room = 0

    def __call__(self, columns: dict[str, Column]) -> bytes:
        lists = _typed_lists(columns)
        if self._room <= 0 or lists.keys() != self._slots.keys():
            self._example, self._room = Example(), _MOST_BYTES
            features = self._example.features.feature
            self._slots = {(name, kind): getattr(features[name], kind).value for name, kind in lists}
        for key, values in lists.items():
            self._slots[key][:] = values
        content: bytes = self._example.SerializeToString(deterministic=True)
        self._room -= len(content)
        return content


def _typed_lists(columns: dict[str, Column]) -> dict[tuple[str, str], list[Any]]:
    """Returns each feature's values, by its name and its field in tf.train.Feature."""
    lists = {}
    for name, values in columns.items():
        if isinstance(values, list):
            lists[name, "bytes_list"] = values
        elif (kind := values.dtype.char) == "d":
            lists[name, "float_list"] = (rounded := as_float32(values)).tolist()
            if not np.array_equal(rounded, values, equal_nan=True):
                lists[name + FLOAT64, "bytes_list"] = [values.astype("<f8").tobytes()]
        else:
            lists[name, "float_list" if kind == "f" else "int64_list"] = values.tolist()
    return lists
