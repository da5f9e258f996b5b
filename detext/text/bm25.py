"""BM25 for lists of candidates."""

import itertools

import numpy as np
import scipy.sparse

from detext.text.plain_words import letters, plain_words

_K1, _B = 1.2, 0.75
_CHUNK = 2048


def bm25(queries: list[bytes], lists: list[list[bytes]]) -> np.ndarray:
    """Returns the BM25 score of each document for its list's query, [documents of all lists].

    A score is Σ idf · tf / (tf + k1 · (1 − b + b · length / mean length)) over the query's distinct words
    and trigrams, which are those of the model's signals. The statistics come from the distinct texts in
    `lists`. BM25 libraries do not fit here, as they score a whole corpus for each query.
    """
    texts = {text: number for number, text in enumerate(dict.fromkeys(itertools.chain(*lists)))}
    words: dict[str, int] = {}
    asked = [np.unique(_terms(query, words)) for query in queries]
    wanted = np.unique(np.concatenate([[0], *asked]))
    counts, lengths = _counts(list(texts), wanted, words)
    frequencies = np.bincount(counts.indices, minlength=len(wanted))
    idf = np.log(1 + (len(texts) - frequencies + 0.5) / (frequencies + 0.5))
    saturation = np.repeat(_K1 * (1 - _B + _B * lengths / max(lengths.mean(), 1e-9)), np.diff(counts.indptr))
    counts.data = idf[counts.indices] * counts.data / (counts.data + saturation)
    scores = []
    for terms, own in zip(asked, lists, strict=True):
        weights = np.zeros(len(wanted))
        weights[np.searchsorted(wanted, terms)] = 1
        scores.append(counts[list(map(texts.__getitem__, own))] @ weights)
    return np.concatenate(scores)


def _counts(
    texts: list[bytes], wanted: np.ndarray, words: dict[str, int]
) -> tuple[scipy.sparse.csr_array, np.ndarray]:
    """Returns how often each text has each of the ascending `wanted` terms, and each text's length."""
    parts, lengths = [], list[int]()
    for start in range(0, len(texts), _CHUNK):
        terms = [_terms(text, words) for text in texts[start : start + _CHUNK]]
        lengths += map(len, terms)
        flat, rows = np.concatenate(terms), np.repeat(np.arange(len(terms)), lengths[start:])
        columns = np.searchsorted(wanted, flat, "right") - 1
        kept = wanted[columns] == flat
        entries = np.ones(kept.sum()), (rows[kept], columns[kept])
        parts.append(scipy.sparse.csr_array(entries, shape=(len(terms), len(wanted))))
    return scipy.sparse.vstack(parts, "csr"), np.array(lengths)


def _terms(text: bytes, words: dict[str, int]) -> np.ndarray:
    """Returns `plain_words.terms` as numbers: negative ones for the words, which are entered in `words`."""
    own = plain_words(text)
    codes = np.frombuffer(letters(own).encode("utf-32-le"), "<u4").astype(np.int64)
    numbers = np.array([words.setdefault(word, ~len(words)) for word in own], np.int64)
    return np.concatenate([numbers, codes[:-2] << 42 | codes[1:-1] << 21 | codes[2:]])
