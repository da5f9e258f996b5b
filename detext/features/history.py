"""Signals of how a document has fared with other training queries that share a word with this one.

They let "kung fu" find a film that never says so. A query's own labels are always taken off the counts, in
training and in serving alike, so a training query looks like a new one and cannot give its labels away.
"""

import numpy as np

from detext.data.packed import Packed
from detext.features.matching import keys_of, starts_of_runs
from detext.features.number_table import NumberTable
from detext.features.words import Words
from detext.spec.history import EIGHTHS, History
from detext.spec.signals import HASHES, HISTORY_WORDS

_TEXTS_AT_ONCE = 1 << 16
_FARMHASH_PRIME = 0x9AE16A3B2F90404F


class HistorySignals:
    """Looks queries and documents up in a `History`."""

    def __init__(self, history: History) -> None:
        self._places = NumberTable(history.keys)
        self._counts = np.concatenate([[0], history.relevant.astype(np.int64) << 32 | history.listed])

    def __call__(self, queries: Packed, owners: np.ndarray, documents: np.ndarray) -> np.ndarray:
        """Returns means over the query's words for N pairs, [N, 4].

        `owners` [N] index the `distinct_words` of the `queries`, and `documents` [N] are `document_keys`.
        """
        words = queries.take(owners)
        own = self._counts_of(documents, -1 - queries.sums()[owners])
        others = self._counts_of(documents[words.rows], words.values) - own[words.rows]
        listed = (others & 0xFFFFFFFF).astype(np.float32)
        relevant = (others >> 32).astype(np.float32) / EIGHTHS
        rates = [relevant / (listed + 1), (listed - relevant) / (listed + 1)]
        sums = [
            words.with_values(one).sums() for one in (np.sign(relevant), relevant / (relevant + 1), *rates)
        ]
        return np.stack(sums, 1) / np.maximum(words.lengths, 1).astype(np.float32)[:, None]

    def _counts_of(self, documents: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self._counts[self._places(pair_keys(documents, others))]


def pair_keys(documents: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns TensorFlow's fingerprint of each pair of int64s, which is FarmHash's of their 16 bytes.

    The library hashes one string in a call, and takes ten times as long.
    """
    factor = np.uint64(_FARMHASH_PRIME + 2 * 16)
    low, high = documents.view(np.uint64) + np.uint64(_FARMHASH_PRIME), others.view(np.uint64)
    mixed, salt = (high >> 37 | high << 27) * factor + low, ((low >> 25 | low << 39) + high) * factor
    for _ in range(2):
        mixed = (mixed ^ salt) * factor
        mixed ^= mixed >> 47
    return (mixed * factor).view(np.int64)


def document_keys(words: Words, texts: np.ndarray) -> np.ndarray:
    """Returns the key under which each of these texts names its document."""
    return distinct_words(words, texts).sums()


def distinct_words(words: Words, texts: np.ndarray) -> Packed:
    """Returns the hashes of the distinct words of each of these texts, ascending."""
    if len(texts) > _TEXTS_AT_ONCE:
        return Packed.concat([distinct_words(words, half) for half in np.array_split(texts, 2)])
    fingerprints = words.first(HISTORY_WORDS, texts).without_punctuation().each(words.keys[1])
    keys = np.sort(keys_of(fingerprints.with_values(fingerprints.values & (HASHES - 1))))
    return fingerprints.with_values(keys & (HASHES - 1)).where(starts_of_runs(keys))
