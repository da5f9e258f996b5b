"""Splits text into words and character trigrams, and looks words up."""

from typing import NamedTuple

import tensorflow as tf
import tensorflow_text

from detext.export.saved_model.featurizer.lookup import Lookup, lower_bounds
from detext.export.saved_model.featurizer.normalizing import readable_part, without_mark_runs
from detext.pipeline.batch import Packed
from detext.pipeline.ragged import first, split_on_whitespace
from detext.spec import scripts
from detext.spec.model_spec import Analyzer
from detext.spec.signals import CHARACTER_BITS
from detext.spec.vocabularies import UNKNOWN_WORD_ROWS


class Words(NamedTuple):
    """The words of n texts, of which V are distinct. Work on strings is done once for each of those."""

    texts: Packed  # Each word's index among the distinct ones.
    spelled: tf.Tensor  # [V]: with their marks, which tell bàn from bán.
    folded: tf.Tensor  # [V]: without the marks that people leave out, so that cafe matches café.

    def each(self, values: tf.Tensor) -> Packed:
        """Returns the texts with each word replaced by its entry in `values` [V]."""
        return self.texts.with_values(tf.gather(values, self.texts.values))

    def first(self, limit: int) -> "Words":
        """Returns the first `limit` words of each text."""
        return self._at(self.texts.positions < limit)

    def without_punctuation(self) -> "Words":
        """Returns the texts without their punctuation and symbols."""
        return self.where(~tf.strings.regex_full_match(self.folded, r"[\pP\pS]?"))

    def where(self, is_kept: tf.Tensor) -> "Words":
        """Returns the texts with only the words for which `is_kept` [V] holds."""
        return self._at(self.each(is_kept).values)

    def _at(self, is_kept: tf.Tensor) -> "Words":
        kept = tf.cast(tf.squeeze(tf.where(is_kept), 1), tf.int32)
        values, rows = (tf.gather(part, kept) for part in self.texts[:2])
        return self._replace(texts=Packed(values, rows, lower_bounds(kept, self.texts.splits)))

    def trigrams(self) -> Packed:
        """Returns each text's character trigrams, as the numbers of `trigram_number`."""
        lines = tensorflow_text.normalize_utf8(self.folded, "NFD") + " "
        decoded = tf.raw_ops.UnicodeDecode(
            input=tf.strings.regex_replace(lines, r"^[\pP\pS]? $", ""),
            input_encoding="UTF-8",
            Tsplits=tf.int32,
        )
        spans = (tf.gather(decoded.row_splits, self.texts.values + end) for end in (0, 1))
        letters = Packed.ranges(tf.cast(decoded.char_values, tf.int64), *spans)
        # Each word ends in a space, so the letter before a text's first one is a space too.
        line = tf.pad(letters.values, [[1, 1]], constant_values=ord(" "))
        numbers = (line[:-2] * 2**CHARACTER_BITS + line[1:-1]) * 2**CHARACTER_BITS + line[2:]
        bounds = tf.gather(letters.splits, self.texts.splits)
        return Packed.ranges(numbers, bounds[:-1], tf.maximum(bounds[1:] - 1, bounds[:-1]))


def split_words(texts: tf.Tensor, analyzer: Analyzer, limit: int | None = None) -> Words:
    """Splits n texts into their words, or into the first `limit` of each."""
    texts = without_mark_runs(texts) if analyzer.normalizes else texts
    texts = texts if analyzer.reads_all else readable_part(texts)
    words = split_on_whitespace(_spaced(texts, analyzer) if analyzer.normalizes else texts)
    words = Packed.of(first(words, limit) if limit else words)
    spelled, indices = tf.unique(words.values)
    folded = fold(spelled) if analyzer.normalizes and analyzer.keeps_marks else spelled
    return Words(words.with_values(indices), spelled, folded)


def fold(words: tf.Tensor) -> tf.Tensor:
    """Returns the words without the marks that people leave out."""
    words = _without(scripts.OPTIONAL_MARKS, words)
    for letter, plain in scripts.PLAIN_LETTERS.items():
        words = tf.strings.regex_replace(words, letter, plain)
    return words


def _spaced(texts: tf.Tensor, analyzer: Analyzer) -> tf.Tensor:
    """Folds case, and puts spaces around punctuation, symbols and the letters of scripts that have none."""
    texts = tensorflow_text.case_fold_utf8(texts)
    if not analyzer.keeps_marks:
        alone = r"[\pP\pS\p{Han}\p{Hiragana}\p{Katakana}]"
        return tf.strings.regex_replace(_without(r"[\x{300}-\x{36f}]", texts), alone, r" \0 ")
    unspaced = scripts.HAN_AND_KANA + scripts.OTHER_UNSPACED * analyzer.splits_every_script
    return tf.strings.regex_replace(texts, rf"[\pP\pS]|[{unspaced}]\pM*", r" \0 ")


def _without(marks: str, texts: tf.Tensor) -> tf.Tensor:
    texts = tf.strings.regex_replace(tensorflow_text.normalize_utf8(texts, "NFD"), marks, "")
    # Composed again, or Hangul and voiced kana would fall apart and match no word of a we_file.
    return tensorflow_text.normalize_utf8(texts, "NFC")


class WordLookup(tf.Module):
    """Maps words to rows of the embedding table: that of their spelling, or else of their folded form.

    Unknown words are hashed to extra rows at the table's end.
    """

    def __init__(self, vocabulary: list[str]) -> None:
        super().__init__()
        self._table = Lookup.numbering(vocabulary)
        self._size = len(vocabulary)

    def __call__(self, words: Words) -> tf.RaggedTensor:
        rows = self._size + tf.cast(tf.strings.to_hash_bucket_fast(words.folded, UNKNOWN_WORD_ROWS), tf.int32)
        for known in map(self._table, (words.folded, words.spelled)):
            rows = tf.where(known >= 0, known, rows)
        return words.each(rows).ragged()
