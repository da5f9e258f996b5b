"""The signals of `pipeline.history`. In the shapes, a batch has N documents."""

import numpy as np

from detext.data.packed import Packed
from detext.features.matching import Index
from detext.features.number_table import NumberTable, fingerprints
from detext.features.words import Words
from detext.spec.history import EIGHTHS, History
from detext.spec.signals import HISTORY_WORDS


class HistorySignals:
    """Looks a batch's queries and documents up in a `History`."""

    def __init__(self, history: History) -> None:
        self._places = NumberTable(history.keys)
        self._counts = np.concatenate([[0], history.relevant.astype(np.int64) << 32 | history.listed])

    def __call__(self, words: Words, asked: np.ndarray, docs: np.ndarray) -> np.ndarray:
        """Returns means over the query's words, [N, 4]. `asked` [N] index texts, and `docs` [N] are keys."""
        own = distinct_words(words, np.arange(len(words.texts))).take(asked)
        others = (
            self._counts_of(docs[own.rows], own.values) - self._counts_of(docs, -1 - own.sums())[own.rows]
        )
        listed, relevant = (others % 2**32).astype(np.float32), (others >> 32).astype(np.float32) / EIGHTHS
        rates = [relevant / (listed + 1), (listed - relevant) / (listed + 1)]
        sums = own.with_values(np.stack([np.sign(relevant), relevant / (relevant + 1), *rates], 1)).sums()
        return sums / np.maximum(own.lengths, 1).astype(np.float32)[:, None]

    def _counts_of(self, docs: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self._counts[self._places(pair_keys(docs, others))]


def pair_keys(documents: np.ndarray, others: np.ndarray) -> np.ndarray:
    return fingerprints(np.stack([documents, others], 1).astype("<i8").view("V16").ravel().tolist())


def document_keys(words: Words, texts: np.ndarray) -> np.ndarray:
    """Returns the key under which each of these texts names its document."""
    return distinct_words(words, texts).sums()


def distinct_words(words: Words, texts: np.ndarray) -> Packed:
    """Returns the hashes of the distinct words of each of these texts, ascending."""
    index = Index.of(words.first(HISTORY_WORDS, texts).without_punctuation().each(words.hashes))
    return index.counts.with_values(index.terms)
