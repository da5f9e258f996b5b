"""Signals of how a document has fared with other training queries that share a word with this one.

In the shapes, a batch has N documents.
"""

import numpy as np
import tensorflow as tf

from detext.export.saved_model.featurizer.lookup import Lookup, lower_bounds
from detext.export.saved_model.featurizer.matching import hashed
from detext.export.saved_model.featurizer.words import Words
from detext.pipeline.batch import Packed
from detext.spec.history import EIGHTHS, History
from detext.spec.signals import HASHES, HISTORY_WORDS


class HistorySignals(tf.Module):
    """Looks a batch's queries and documents up in a `History`."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self._counts = Lookup(history.keys, history.relevant.astype(np.int64) << 32 | history.listed, 0)

    def __call__(self, words: Words, queries: tf.Tensor, documents: tf.Tensor) -> tf.Tensor:
        """Returns means over the query's words, [N, HISTORY_SIGNALS]. The indices of the texts are [N]."""
        terms = _distinct_words(words.first(HISTORY_WORDS).without_punctuation())
        names = terms.sums()  # Texts with the same words are one.
        document_names, query_words = tf.gather(names, documents), terms.take(queries)
        of_words = self._counts(_paired(tf.gather(document_names, query_words.rows), query_words.values))
        # The query's own labels are taken off, so that a training query looks like a new one.
        own = self._counts(_paired(document_names, -1 - tf.gather(names, queries)))
        others = of_words - tf.gather(own, query_words.rows)
        listed, relevant = tf.cast(others % 2**32, tf.float32), tf.cast(others // 2**32, tf.float32) / EIGHTHS
        rates = [relevant / (listed + 1), (listed - relevant) / (listed + 1)]
        signals = tf.stack([tf.sign(relevant), relevant / (relevant + 1), *rates], 1)
        return query_words.with_values(signals).means()


def _distinct_words(words: Words) -> Packed:
    """Returns the hashes of each text's words, without their repeats."""
    hashes, rows, splits = words.each(hashed(words.folded))
    keys = tf.unique(tf.cast(rows, tf.int64) * HASHES + hashes).y
    rows = tf.cast(keys // HASHES, tf.int32)
    return Packed(keys % HASHES, rows, lower_bounds(rows, tf.range(tf.size(splits))))


def _paired(documents: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(tf.fingerprint(tf.stack([documents, others], 1)), tf.int64)
