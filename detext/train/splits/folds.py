"""Deals the lists of a data set into folds, for cross-validation: forward in time, or else by query."""

from typing import NamedTuple

import numpy as np

from detext.errors import DetextError
from detext.ingest import splits
from detext.pipeline.source import Keys
from detext.spec.learned import Learned
from detext.spec.schema import Schema
from detext.train.splits import format_5

_FEWEST_QUERIES = 4  # Then two are left to every fold's model: one to learn from, and one as its dev.
_NO_FOLD = -1


class Folds(NamedTuple):
    """The folds of a data set's n lists."""

    keys: Keys
    # [n]: each list's fold. The earliest lists have none, nor have those that the model has trained on.
    of_records: np.ndarray
    go_forward: bool
    learned: Learned | None

    def training(self, fold: int) -> np.ndarray:
        """Returns whether the fold's model may learn from each list, bool [n]."""
        return self.of_records < fold if self.go_forward else self.of_records != fold


def deal(keys: Keys, schema: Schema, count: int, seed: int, learned: Learned | None) -> Folds:
    """Returns `count` folds of the lists that the model has not `learned`, which is as in `hold_out`."""
    if learned is None:
        return Folds(keys, format_5.folds(keys.source, schema, count, seed), False, None)
    if splits.differ_in_time(keys.times):
        return Folds(keys, _by_time(keys, schema, count, learned), True, learned)
    keys = keys if len(np.unique(keys.groups)) > 1 else keys.by_record()
    return Folds(keys, _by_query(keys, count, seed, learned), False, learned)


def _by_time(keys: Keys, schema: Schema, count: int, learned: Learned) -> np.ndarray:
    is_new = keys.times > (-np.inf if learned.until is None else learned.until)
    parts = splits.parts_in_time(keys.times[is_new], [1 / (count + 1)] * (count + 1))
    if parts is None:
        later = " after the training data of --init_from" * (learned.until is not None)
        raise DetextError(
            f"--num_folds {count} needs {count + 1} distinct times, and {keys.source.origin} has fewer in "
            f"column {schema.time!r}{later}. Lower it, or add data."
        )
    folds = np.full(len(is_new), _NO_FOLD)
    folds[is_new] = parts - 1  # The first part is only learned from.
    return folds


def _by_query(keys: Keys, count: int, seed: int, learned: Learned) -> np.ndarray:
    is_new, needed = ~learned.has(keys.queries), max(count, _FEWEST_QUERIES)
    queries, places = np.unique(keys.groups[is_new], return_inverse=True)
    if len(queries) < needed:
        new = " that the model of --init_from has not trained on" * (not is_new.all())
        raise DetextError(
            f"--num_folds {count} needs {needed} distinct queries, and "
            f"{keys.source.origin} has {len(queries)}{new}. Lower it, or add data."
        )
    folds = np.full(len(is_new), _NO_FOLD)
    folds[is_new] = np.random.default_rng(seed).permutation(len(queries))[places] % count
    return folds
