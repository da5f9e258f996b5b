"""Looks id features up, in the graph."""

import tensorflow as tf

from detext.pipeline.ragged import first
from detext.pipeline.tokenizers.words import lookup_table, split_on_whitespace


class IdLookup(tf.Module):
    """Maps strings of space-separated ids to their rows in the id embedding table."""

    MAX_IDS = 100  # Any further ids in a string are dropped.

    def __init__(self, vocabulary: list[str], unknown: str) -> None:
        super().__init__()
        self._table = lookup_table(vocabulary, tf.range(len(vocabulary)), vocabulary.index(unknown))

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        ids = first(split_on_whitespace(texts), self.MAX_IDS)
        return ids.with_values(self._table.lookup(ids.values))
