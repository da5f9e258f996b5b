"""BERT's tokenizer in the graph, with the token ids of Hugging Face's.

tensorflow-text's own BERT normaliser applies NFKC and full case folding, which Hugging Face does not.
So only its WordPiece step is used, after our own normalising.
"""

import re
from typing import Any

import tensorflow as tf
import tensorflow_text

from detext.export.saved_model.featurizer.normalizing import readable_part, without_mark_runs
from detext.pipeline.ragged import owners, split_on_whitespace
from detext.spec.tokenizer import special_tokens

# Hugging Face's tokenizer has older Unicode tables than RE2. These ranges have joined a category since.
_NEWER = {
    "Cf": "890-8E2 110CD-1343F",
    "Mn": "7FD 898-8E1 9FE AFA-AFF B55 C04-C3C D00 D3B-D3C D81 EBA ECE 180F-1886 1ABF-1ACE 1DF6-1DFB A82C "
    "A8C5 A8FF A9BD 10D24-10F85 11070-11074 110C2 111C9 111CF 1123E-11241 1133B 11438-1145E 1182F-13455 "
    "16F4F 16FE4 1CF00-1CF46 1E000-1E4EF 1E944-1E94A",
    "P": "61D 9FD-A76 C77-C84 1B7D-1B7E 2E43-2E5D 10EAD-10F89 1144B-1145D 11660-116B9 1183B-11FFF "
    "12FF1-12FF2 16E97-16FE2 1E95E-1E95F",
}


def _category(name: str) -> str:
    """Returns a pattern for one character of a Unicode category, as Hugging Face's tables define it."""
    newer = re.sub(r"(\w+) ?", r"\\x{\1}", _NEWER[name])
    return rf"[^\P{{{name}}}{newer}]"


_ODD_WHITESPACE = r"[\t\n\r]|[^ \PZ]"
_DROPPED = _category("Cf") + r"|[\p{Cc}\p{Co}\x{FFFD}]"
_ACCENTS = _category("Mn") + r"|\x{1734}"  # U+1734 is Mn in Hugging Face's tables, but not in RE2's.
_ASCII_MARKS = r"!-/:-@\[-`{-~"
_PUNCTUATION = _category("P") + rf"|[{_ASCII_MARKS}\x{{166D}}\x{{111C9}}]"
_PUNCTUATION_IN_RE2 = rf"[\pP{_ASCII_MARKS}]"  # A model of format 1 splits off these.
_CHINESE = (
    r"[\x{4E00}-\x{9FFF}\x{3400}-\x{4DBF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B73F}\x{2B740}-\x{2B81F}"
    r"\x{2B920}-\x{2CEAF}\x{F900}-\x{FAFF}\x{2F800}-\x{2FA1F}]"
)
_LONGEST_WORD = 100  # Characters; a longer word is unknown.
_GUARD = "\x01"  # Put on both sides of each special token in a text, to split the text there.


class WordPiece(tf.Module):
    """BERT's tokenizer, which splits each word greedily into the longest pieces in the vocabulary."""

    def __init__(self, tokens: list[str], options: dict[str, Any]) -> None:
        super().__init__()
        self._lower_case, self._strip_accents = options["lower_case"], options["strip_accents"]
        # An added token that is looked for in the normalised text is known by its spelling there.
        added = {
            token: token.lower() if self._lower_case else token for token in options.get("normalized", [])
        }
        self._split_chinese = options["split_chinese"]
        self._unknown = added.get(options["unknown"], options["unknown"])
        self._pieces = tensorflow_text.FastWordpieceTokenizer(
            [added.get(token, token) for token in tokens],
            max_bytes_per_word=4 * _LONGEST_WORD,
            token_out_type=tf.int32,
            unknown_token=self._unknown,
            no_pretokenization=True,
        )
        self._special = "|".join(_literals(special_tokens(tokens, options)))
        punctuation = _PUNCTUATION if options.get("version") else _PUNCTUATION_IN_RE2
        self._apart = "|".join([*_literals([*added.values()]), punctuation])

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Turns strings [n] into token ids, int32 [n, (tokens)], without the start and end tokens."""
        # A special token that is typed in a text stays whole, so the stretches around it are cut apart.
        texts = tf.strings.regex_replace(texts, _GUARD, "\x02")
        texts = tf.strings.regex_replace(texts, self._special, rf"{_GUARD}\0{_GUARD}")
        stretches = tf.raw_ops.StringSplitV2(input=texts, sep=_GUARD)
        is_special = stretches.indices[:, 1] % 2 == 1
        words = split_on_whitespace(tf.where(is_special, stretches.values, self._normalize(stretches.values)))
        too_long = tf.strings.length(words.values, unit="UTF8_CHAR") > _LONGEST_WORD
        pieces = self._pieces.tokenize(tf.where(too_long, self._unknown, words.values))
        word_rows = tf.gather(tf.cast(stretches.indices[:, 0], tf.int32), owners(words.row_lengths()))
        rows = tf.gather(word_rows, owners(pieces.row_lengths()))
        return tf.RaggedTensor.from_value_rowids(pieces.values, rows, tf.size(texts), validate=False)

    def _normalize(self, texts: tf.Tensor) -> tf.Tensor:
        """Cleans text as BERT does, and puts spaces around punctuation and added tokens."""
        texts = tf.strings.regex_replace(texts, _ODD_WHITESPACE, " ")
        texts = tf.strings.regex_replace(texts, _DROPPED, "")
        texts = readable_part(without_mark_runs(texts) if self._strip_accents else texts)
        if self._split_chinese:
            texts = tf.strings.regex_replace(texts, _CHINESE, r" \0 ")
        if self._strip_accents:
            texts = tf.strings.regex_replace(tensorflow_text.normalize_utf8(texts, "NFD"), _ACCENTS, "")
        if self._lower_case:
            # Hugging Face lowers one character at a time, so a final Σ does not become ς.
            texts = tf.strings.lower(tf.strings.regex_replace(texts, "Σ", "σ"), encoding="utf-8")
        return tf.strings.regex_replace(texts, self._apart, r" \0 ")


def _literals(tokens: list[str]) -> list[str]:
    """Returns patterns for the tokens, in the order that lets the longest match win."""
    return [re.escape(token) for token in sorted(tokens, key=len, reverse=True)]
