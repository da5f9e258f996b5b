"""BM25 for lists of candidates."""

import math
from collections import Counter

import numpy as np

from detext.text.plain_words import terms

_K1, _B = 1.2, 0.75


def bm25(queries: list[bytes], lists: list[list[bytes]]) -> np.ndarray:
    """Returns the BM25 score of each document for its list's query, [documents of all lists].

    A score is Σ idf · tf / (tf + k1 · (1 − b + b · length / mean length)) over the query's distinct `terms`.
    The statistics come from the distinct texts in `lists`. BM25 libraries do not fit here, as they score
    a whole corpus for each query.
    """
    counts = {text: Counter(terms(text)) for texts in lists for text in texts}
    frequencies = Counter(word for words in counts.values() for word in words)
    mean_length = max(sum(words.total() for words in counts.values()) / len(counts), 1e-9)
    scores = []
    for query, texts in zip(queries, lists, strict=True):
        weights = {
            word: math.log(1 + (len(counts) - frequencies[word] + 0.5) / (frequencies[word] + 0.5))
            for word in terms(query)
        }
        for words in map(counts.__getitem__, texts):
            saturation = _K1 * (1 - _B + _B * words.total() / mean_length)
            scores.append(
                sum(idf * words[w] / (words[w] + saturation) for w, idf in weights.items() if w in words)
            )
    return np.array(scores, float)
