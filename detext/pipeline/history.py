"""Signals of how a document has fared with other training queries that share a word with this one.

They let "kung fu" find a film that never says so. A query's own labels are always taken off the counts, in
training and in serving alike, so a training query looks like a new one and cannot give its labels away.

In the shapes, a batch has B lists and N documents.
"""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from detext.pipeline.batch import Inputs, Packed, Targets
from detext.pipeline.lookup import lookup_table
from detext.pipeline.matching import distinct_terms, hashed
from detext.pipeline.tokenizers.words import Words, split_words
from detext.spec.history import EIGHTHS, History
from detext.spec.model_spec import Analyzer
from detext.spec.schema import Schema
from detext.spec.signals import HISTORY_WORDS

_MOST_KEYS = 2_000_000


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


def count_history(chunks: Iterable[tuple[Inputs, Targets]], schema: Schema, analyzer: Analyzer) -> History:
    """Returns the history of as many training lists as fit. Relevance is a label / its list's highest."""
    parts, size = [], 0
    for inputs, targets in chunks:
        (queries, asked), (docs, read) = (
            tf.unique(inputs.strings[name]) for name in (schema.query, schema.matched[0])
        )
        words, lists = split_words(tf.concat([queries, docs], 0), analyzer, HISTORY_WORDS), inputs.wide.lists
        pairs, by_word = _keys(words, tf.gather(asked, lists), read + len(queries))
        best = tf.gather(tf.math.unsorted_segment_max(targets.labels, lists, len(asked)), lists)
        counts = tf.gather(targets.weights, lists).numpy() > 0
        shares, of_words = tf.math.divide_no_nan(targets.labels, best).numpy(), counts[by_word.rows.numpy()]
        owners = pairs.numpy()[by_word.rows.numpy()]
        parts.append(
            (pairs.numpy()[counts], shares[counts], by_word.values.numpy()[of_words], owners[of_words])
        )
        if (size := size + len(pairs) + len(owners)) > _MOST_KEYS:
            break
    return _summed(*map(np.concatenate, zip(*parts, strict=True)))


def _summed(pairs: np.ndarray, shares: np.ndarray, word_keys: np.ndarray, owners: np.ndarray) -> History:
    """Counts each pair once, with its mean relevance, and adds it to the keys of its words."""
    distinct, places, times = np.unique(pairs, return_inverse=True, return_counts=True)
    relevant = np.ceil(np.bincount(places, shares) / times * EIGHTHS - 1e-6)
    keys, numbers = np.unique(word_keys, return_inverse=True)
    once = np.unique(numbers * len(distinct) + np.searchsorted(distinct, owners))
    numbers, of_pairs = np.divmod(once, max(len(distinct), 1))
    counts = (
        np.r_[np.ones(len(distinct)), np.bincount(numbers)],
        np.r_[relevant, np.bincount(numbers, relevant[of_pairs])],
    )
    return History(np.r_[distinct, keys], *(one.astype(np.int32) for one in counts))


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
