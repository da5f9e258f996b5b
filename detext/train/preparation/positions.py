"""Finds the positions in a click log, and checks that their bias can be learned from it."""

import numpy as np

from detext.console import log
from detext.data.hashes import combined, document_hashes, row_hashes
from detext.data.lists import Lists
from detext.pipeline.source import Source
from detext.spec.schema import PADDING, Schema

MOST_POSITIONS = 1000  # Later positions share this one's chance of being examined.

_SAMPLE_DOCUMENTS = 2_000_000
_FEWEST_MOVED = 0.02  # Warn if a smaller share of impressions is of documents seen at several positions.


def positions_in(source: Source, schema: Schema, are_learned: bool = True) -> list[int]:
    """Returns the first and the last position in a sample of the click log.

    With `are_learned`, it warns if too few documents change position for the bias to be learned.
    """
    chunks = source.sample(source.lists_with(_SAMPLE_DOCUMENTS), 0)
    pairs, positions = map(np.concatenate, zip(*(_impressions(one, schema) for one in chunks), strict=True))
    positions = np.minimum(positions, MOST_POSITIONS).astype(int)
    _, numbers = np.unique(pairs, return_inverse=True)
    some_position = np.zeros(numbers.max() + 1, int)
    some_position[numbers] = positions
    has_moved = np.bincount(numbers, some_position[numbers] != positions) > 0
    if are_learned and (moved := has_moved[numbers].mean()) < _FEWEST_MOVED:
        log.warning(
            f"This log may not separate position from relevance: only {moved:.1%} of its impressions are "
            "of a document that its query also showed at another position. Swap or shuffle some results, "
            "log several rankers, or give --propensity_file."
        )
    return [int(positions.min()), int(positions.max())]


def _impressions(lists: Lists, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Returns a hash of each shown document with its query, and the position at which it was shown."""
    queries = row_hashes(lists.queries, [schema.query] if schema.query else [])[lists.query_rows]
    pairs = combined(queries[lists.owners], document_hashes(lists, schema))
    positions = lists.of_pairs[schema.position]
    is_shown = (lists.of_pairs[schema.label] != PADDING) & (positions >= 0)  # An unknown position is NaN.
    return pairs[is_shown], positions[is_shown]
