"""Ranks in two passes: a cheap model picks each list's best documents, and a costly one orders those."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from detext.data.lists import Lists
from detext.errors import DetextError
from detext.inference.keyed_lists import KeyedLists
from detext.inference.predictions import ranks_of
from detext.spec.schema import PADDING, Schema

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


def reranked(
    keyed: KeyedLists, first: np.ndarray, schema: Schema, second: Callable[[Lists], np.ndarray], top: int
) -> np.ndarray:
    """Returns scores [N, 1], in which the `top` documents of each list by the `first` have the second's.

    The other documents get lower scores, which keep them in the first model's order.
    """
    lists, spans = keyed.lists, keyed.spans()
    real = np.where(lists.of_pairs[schema.label] == PADDING, -np.inf, first[:, 0])  # Padding ranks last.
    ranks = [ranks_of(uid, keyed.keys[span], real[span]) for uid, span in zip(keyed.uids, spans, strict=True)]
    is_top, scores = np.concatenate(ranks) <= top, np.zeros((lists.size, 1), np.float32)
    scores[is_top] = second(lists.where(is_top))
    for span in spans:
        # The rest are scored by their rank. Shifting their scores down could round some of them into ties.
        levels, is_rest = np.unique(-first[span, 0], return_inverse=True)[1], ~is_top[span]
        scores[span][is_rest, 0] = scores[span].min(initial=0) - 1 - levels[is_rest]
    return scores
