"""Keeps a large table of word embeddings out of the checkpoints.

Fine-tuning moves a few thousand of XLM-R's 250,000 rows, which are most of its weights. So a run stores
the table once, as it started, and a checkpoint holds only the rows that differ from that. Of the table's
two moments, it holds the rows that are not zero.
"""

import numpy as np

from detext.spec.weights import WORD_TABLE, Weights

LARGE = 1 << 24  # The number of values from which this pays.

_NAMES = (WORD_TABLE, f"optimizer/{WORD_TABLE}/0", f"optimizer/{WORD_TABLE}/1")
_ROWS = "/rows"  # After a name: the numbers of the rows that are stored under it.


def large_table(weights: Weights) -> Weights:
    """Returns the word table alone, if it is large; otherwise nothing."""
    return {name: values for name, values in weights.items() if name == WORD_TABLE and values.size >= LARGE}


def is_reduced(weights: Weights) -> bool:
    return WORD_TABLE + _ROWS in weights


def reduced(weights: Weights, start: Weights) -> Weights:
    """Returns the weights with only the changed rows of the table, given the `large_table` at the start."""
    found = dict(weights)
    for name in filter(weights.__contains__, _NAMES):
        rows = np.flatnonzero((weights[name] != start.get(name, 0)).any(1))
        found |= {name: weights[name][rows], name + _ROWS: rows}
    return found


def restored(weights: Weights, start: Weights) -> Weights:
    """Undoes `reduced`."""
    found = dict(weights)
    for name in filter(weights.__contains__, _NAMES):
        found[name] = start[name].copy() if name in start else np.zeros_like(start[WORD_TABLE])
        found[name][found.pop(name + _ROWS)] = weights[name]
    return found
