"""Splits text into words, and looks words up. All of it runs in the graph."""

from collections.abc import Sequence

import tensorflow as tf
import tensorflow_text

from detext.spec.vocabularies import UNKNOWN_WORD_ROWS

_ACCENTS = r"[\x{300}-\x{36f}]"
# Punctuation and symbols stand alone, as do the characters of scripts that put no space between words.
_ALONE = r"[\pP\pS\p{Han}\p{Hiragana}\p{Katakana}]"


def split_words(texts: tf.Tensor, normalize: bool) -> tf.RaggedTensor:
    """Splits n texts into words, [n, (words)].

    `normalize` folds case and accents, and splits punctuation off.
    """
    if normalize:
        texts = tensorflow_text.normalize_utf8(tensorflow_text.case_fold_utf8(texts), "NFD")
        # Composed again, or Hangul and voiced kana would fall apart and match no word of a we_file.
        texts = tensorflow_text.normalize_utf8(tf.strings.regex_replace(texts, _ACCENTS, ""), "NFC")
        texts = tf.strings.regex_replace(texts, _ALONE, r" \0 ")
    return split_on_whitespace(texts)


def split_on_whitespace(texts: tf.Tensor) -> tf.RaggedTensor:
    found = tf.raw_ops.StringSplitV2(input=texts, sep="")
    rows = tf.cast(found.indices[:, 0], tf.int32)
    return tf.RaggedTensor.from_value_rowids(found.values, rows, tf.size(texts), validate=False)


def lookup_table(keys: Sequence[str], values: tf.Tensor, default: float) -> tf.lookup.StaticHashTable:
    """Returns a static table from strings to `values`, which gives `default` for any other string."""
    if not keys:  # TensorFlow has no empty table, and no word is a space.
        keys, values = [" "], tf.constant([default], values.dtype)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(tf.constant(keys), values), default)


class WordLookup(tf.Module):
    """Maps words to rows of the embedding table. Unknown words are hashed to extra rows at its end."""

    def __init__(self, vocabulary: list[str]) -> None:
        super().__init__()
        self._table = lookup_table(vocabulary, tf.range(len(vocabulary)), -1)
        self._size = len(vocabulary)

    def __call__(self, words: tf.RaggedTensor) -> tf.RaggedTensor:
        known = self._table.lookup(words.values)
        hashed = tf.cast(tf.strings.to_hash_bucket_fast(words.values, UNKNOWN_WORD_ROWS), tf.int32)
        return words.with_values(tf.where(known >= 0, known, self._size + hashed))
