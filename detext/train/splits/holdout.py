"""Holds a dev set out of the training data: the latest lists, or else whole queries."""

from typing import NamedTuple

import numpy as np

from detext.args import DetextArg
from detext.errors import DetextError
from detext.ingest import splits
from detext.pipeline.source import Keys, Source
from detext.spec.learned import Learned
from detext.spec.schema import Schema
from detext.train.splits import format_5
from detext.train.splits.parts import held_part

_SHARE = 0.1
# Dev is scored many times, so beyond this many lists its share shrinks. No query ever leaves training by it.
_MOST_HELD = 10_000
_FEWEST_QUERIES = 10


class HeldOut(NamedTuple):
    """Training data in two parts."""

    train: Source
    dev: Source
    rule: str  # How dev was chosen, in words.
    learned: Learned | None  # What a model has learned once it has trained on `train`.


def hold_out(keys: Keys, schema: Schema, args: DetextArg, learned: Learned | None, scratch: str) -> HeldOut:
    """Splits the lists. Dev has none that the model has `learned` already.

    `learned` is None for a run of format 5 or before, which keeps the dev set that it had.
    """
    keys = by_record_if_few(keys)
    if len(np.unique(keys.records)) < 2:
        raise DetextError(f"{keys.source.origin} is too small to hold a dev set out of it. Give --dev_file.")
    if learned is None:
        held, rule = format_5.held(keys.source, schema, args.random_seed), "chosen by the seed"
    else:
        held, rule = _chosen(keys, schema, learned)
    train = keys.part(~held)
    dev = held_part(keys.source, held, args, scratch)
    return HeldOut(train.source, dev, rule, learned and learned.plus(train.queries, train.times))


def are_few(queries: np.ndarray) -> bool:
    """Whether lists have a handful of `queries` [n], asked again and again: all that will ever be asked."""
    count = len(np.unique(queries))
    return count == 1 or count < _FEWEST_QUERIES <= len(queries) / count


def by_record_if_few(keys: Keys) -> Keys:
    return keys.by_record() if are_few(keys.groups) else keys


def _chosen(keys: Keys, schema: Schema, learned: Learned) -> tuple[np.ndarray, str]:
    """Returns whether each list is held out, bool [n], and by which rule."""
    share = min(_SHARE, _MOST_HELD / len(keys.records))
    # All that the model has trained on counts as one time, which is then the earliest.
    times = keys.times if learned.until is None else np.maximum(keys.times, learned.until)
    parts = splits.parts_in_time(times, [1 - share, share])
    if parts is not None:
        return parts == 1, f"the latest by {schema.time!r}"
    is_new = ~learned.has(keys.queries)
    if not is_new.any():
        raise DetextError(
            f"The model has trained on every query of {keys.source.origin}, so none can be held out to "
            "measure it. Give a --dev_file that it has not seen."
        )
    # Small data may have no query on one side of the cut.
    cut = max(min(int(share * splits.HASHES), int(keys.groups.max()) - 1), int(keys.groups[is_new].min()))
    held = is_new & (keys.groups <= cut)
    is_by_query = (keys.queries != keys.by_record().queries).any()
    return held, "whole queries, chosen by a hash" if is_by_query else "chosen by a hash"
