"""The lists that a model has trained on, so that no later run measures it on them."""

import dataclasses

import numpy as np

_MOST_QUERIES = 100_000


@dataclasses.dataclass(frozen=True)
class Learned:
    """A model's training queries, and how far its training lists reach in time."""

    # [K] uint32, ascending. Only the lowest hashes are kept, which are those that dev is drawn from.
    queries: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint32))
    until: float | None = None

    def has(self, queries: np.ndarray) -> np.ndarray:
        """Returns whether the model may have trained on each of these queries, bool [n]."""
        is_unknown = len(self.queries) == _MOST_QUERIES and queries > self.queries[-1]
        return np.isin(queries, self.queries) | is_unknown

    def plus(self, queries: np.ndarray, times: np.ndarray) -> "Learned":
        """Returns what it has learned after these lists too. `times` [n] has NaN for a list without one."""
        until = np.fmax.reduce(times, initial=np.nan if self.until is None else self.until)
        hashes = np.union1d(self.queries, queries)[:_MOST_QUERIES]
        return Learned(hashes, None if np.isnan(until) else float(until))
