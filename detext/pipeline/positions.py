"""Finds the positions in a click log, and checks that their bias can be learned from it."""

import numpy as np
import tensorflow as tf

from detext.console import log
from detext.ingest.shards.source import Source
from detext.pipeline import tf_data
from detext.pipeline.parsing import parse
from detext.spec.schema import PADDING, POSITION, Schema

MOST_POSITIONS = 1000  # Later positions share this one's chance of being examined.

_SAMPLE_DOCUMENTS = 2_000_000
_FEWEST_MOVED = 0.02  # Warn if a smaller share of impressions is of documents seen at several positions.


def positions_in(source: Source, schema: Schema, are_learned: bool = True) -> list[int]:
    """Returns the first and the last position in a sample of the click log.

    With `are_learned`, it warns if too few documents change position for the bias to be learned.
    """
    lists = max(1, _SAMPLE_DOCUMENTS * source.counts.records // source.counts.documents)
    records = tf_data.shuffled(source, 0, 0).take(lists).batch(512)
    chunks = tf_data.decoded(records, source, lambda chunk: _impressions(chunk, schema))
    pairs, positions = (np.concatenate(part) for part in zip(*tf_data.iterate(chunks, source), strict=True))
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


def _impressions(records: tf.Tensor, schema: Schema) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a hash of each shown document with its query, and the position at which it was shown."""
    inputs, targets = parse(records, schema)
    parts = [inputs.strings[name] for name in schema.doc_strings]
    if schema.query:
        parts.append(tf.gather(inputs.strings[schema.query], inputs.wide.lists))
    # Numbers such as a price change between impressions, so they name a document only if nothing else does.
    named = tf.strings.join(parts, "|") if parts else inputs.wide.dense
    hashes = tf.bitcast(tf.fingerprint(named), tf.int64)
    real = (targets.labels != PADDING) & (targets.auxiliary[POSITION] >= 0)  # An unknown position is NaN.
    return tf.boolean_mask(hashes, real), tf.boolean_mask(targets.auxiliary[POSITION], real)
