"""Ranks in two passes: a cheap model picks each list's best documents, and a costly one orders those."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from detext.errors import DetextError
from detext.inference.predictions import Scored, keys_of, ranks_of
from detext.ingest.records.record import Record
from detext.spec.schema import PADDING, Schema

Score = Callable[[Iterable[Record]], Iterator[Scored]]

_COLUMN_LISTS = ("user_text", "doc_text", "user_ids", "doc_ids", "precise", "list_dense")
_COLUMN_MAPS = ("dense", "sparse", "shallow", "kinds")


def joint_schema(main: Schema, first: Schema) -> Schema:
    """Returns a schema that reads the columns of both models, and refuses models that disagree on one."""
    if not (main.ranks and first.ranks):
        raise DetextError("Two passes need two rankers, and one of these models is a classifier.")
    sized = {role: getattr(first, role) | getattr(main, role) for role in _COLUMN_MAPS}
    clashes = [
        name for role in sized for name, size in getattr(first, role).items() if sized[role][name] != size
    ]
    if first.task_id and main.task_id and first.task_id != main.task_id:
        clashes.append(first.task_id)
    if clashes:
        raise DetextError(
            f"The two models read the column {clashes[0]!r} differently. Train them on like data."
        )
    listed: dict[str, Any] = {
        role: list(dict.fromkeys(getattr(main, role) + getattr(first, role))) for role in _COLUMN_LISTS
    }
    listed["user_text"] += [first.query] * (first.query not in ("", main.query))
    tasks: dict[str, Any] = {
        "task_id": main.task_id or first.task_id,
        "task_ids": main.task_ids or first.task_ids,
    }
    return dataclasses.replace(main, **sized, **listed, **tasks)


def in_two_passes(
    records: Iterable[Record], schema: Schema, first: Score, second: Score, top: int
) -> Iterator[Scored]:
    """Yields each record with its `top` documents by the first model rescored by the second.

    The other documents get lower scores, which keep them in the first model's order.
    """
    picking, waiting = itertools.tee((one, _best(one, schema, top)) for one in first(records))
    reranked = second(one.record.take(picked, schema) for one, picked in picking)
    for (_, better), ((record, outputs), picked) in zip(reranked, waiting, strict=True):
        # The rest are scored by their rank. Shifting their scores down could round some of them into ties.
        levels = np.unique(-outputs[:, 0], return_inverse=True)[1]
        scores = (better.min(initial=0) - 1 - levels).astype(np.float32)[:, None]
        scores[picked] = better
        yield Scored(record, scores)


def _best(scored: Scored, schema: Schema, top: int) -> list[int]:
    """Returns the indices of the `top` documents by score. Padding ranks last."""
    record = scored.record
    scores = np.where(record.columns[schema.label] == PADDING, -np.inf, scored.outputs[:, 0])
    return list(np.flatnonzero(ranks_of(record.uid, keys_of(record), scores) <= top).tolist())
