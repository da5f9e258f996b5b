"""Signals of how a document has fared with other training queries that share a word with this one.

They let "kung fu" find a film that never says so. A query's own labels are always taken off the counts, in
training and in serving alike, so a training query looks like a new one and cannot give its labels away.

In the shapes, a batch has B lists and N documents.
"""

import numpy as np
import tensorflow as tf

from detext.pipeline.batch import Packed
from detext.pipeline.lookup import lookup_table
from detext.pipeline.matching import distinct_terms, hashed
from detext.pipeline.tokenizers.words import Words
from detext.spec.history import EIGHTHS, History
from detext.spec.signals import HISTORY_WORDS


class HistorySignals(tf.Module):
    """Looks a batch's queries and documents up in a `History`."""

    def __init__(self, history: History) -> None:
        super().__init__()
        counts = history.relevant.astype(np.int64) << 32 | history.listed
        self._table = lookup_table(history.keys, tf.constant(counts), 0, absent=-1)

    def __call__(self, words: Words, asked: tf.Tensor, read: tf.Tensor) -> tf.Tensor:
        """Returns means over the query's words, [N, HISTORY_SIGNALS]. `asked` and `read` [N] index texts."""
        pairs, by_word = _keys(words, asked, read)
        others = self._table.lookup(by_word.values) - tf.gather(self._table.lookup(pairs), by_word.rows)
        listed, relevant = tf.cast(others % 2**32, tf.float32), tf.cast(others // 2**32, tf.float32) / EIGHTHS
        rates = [relevant / (listed + 1), (listed - relevant) / (listed + 1)]
        return by_word.with_values(
            tf.stack([tf.sign(relevant), relevant / (relevant + 1), *rates], 1)
        ).means()


def _keys(words: Words, asked: tf.Tensor, read: tf.Tensor) -> tuple[tf.Tensor, Packed]:
    """Returns each document's key with its whole query [N], and its keys with the query's distinct words."""
    words = words.first(HISTORY_WORDS).without_punctuation()
    terms = distinct_terms(words.each(hashed(words.folded)))
    wholes = terms.sums()  # Texts with the same words are one.
    docs, own = tf.gather(wholes, read), terms.take(asked)
    return _paired(docs, -1 - tf.gather(wholes, asked)), own.with_values(
        _paired(tf.gather(docs, own.rows), own.values)
    )


def _paired(docs: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(tf.fingerprint(tf.stack([docs, others], 1)), tf.int64)
