"""What the training queries found relevant, as counts under hashes, for `features.history`."""

from typing import NamedTuple

import numpy as np

EIGHTHS = 8  # Relevance is counted in whole eighths, so that a query's own share can be taken off exactly.


class History(NamedTuple):
    """For each key, a document with a word or with a whole query: its training queries and their labels."""

    keys: np.ndarray  # [K] int64
    listed: np.ndarray  # [K] int32: the distinct queries that had the document in a list.
    relevant: np.ndarray  # [K] int32: the sum of its relevance for them, from 0 to EIGHTHS for each.
