"""BERT's tokenizer in the graph, with the token ids of Hugging Face's.

tensorflow-text's own BERT normaliser applies NFKC and full case folding, which Hugging Face does not.
So only its WordPiece step is used, after our own normalising.
"""

import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tensorflow_text

from detext.pipeline.ragged import owners, split_on_whitespace
from detext.pipeline.tokenizers.normalizing import readable_part, without_mark_runs
from detext.pipeline.tokenizers.subwords import ModelFiles, SubwordTokenizer

# Hugging Face's normaliser has older Unicode tables than RE2. These ranges have joined a category since.
_NEWER = {
    "Cf": "890-8E2 110CD-1343F",
    "Mn": "7FD 898-8E1 9FE AFA-AFF B55 C04-C3C D00 D3B-D3C D81 EBA ECE 180F-1886 1ABF-1ACE 1DF6-1DFB A82C "
    "A8C5 A8FF A9BD 10D24-10F85 11070-11074 110C2 111C9 111CF 1123E-11241 1133B 11438-1145E 1182F-13455 "
    "16F4F 16FE4 1CF00-1CF46 1E000-1E4EF 1E944-1E94A",
}


def _category(name: str) -> str:
    """Returns a pattern for one character of a Unicode category, as Hugging Face's tables define it."""
    newer = re.sub(r"(\w+) ?", r"\\x{\1}", _NEWER[name])
    return rf"[^\P{{{name}}}{newer}]"


_ODD_WHITESPACE = r"[\t\n\r]|[^ \PZ]"
_DROPPED = _category("Cf") + r"|[\p{Cc}\p{Co}\x{FFFD}]"
_ACCENTS = _category("Mn") + r"|\x{1734}"  # U+1734 is Mn in Hugging Face's tables, but not in RE2's.
_PUNCTUATION = r"[\pP!-/:-@\[-`{-~]"
_CHINESE = (
    r"[\x{4E00}-\x{9FFF}\x{3400}-\x{4DBF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B73F}\x{2B740}-\x{2B81F}"
    r"\x{2B920}-\x{2CEAF}\x{F900}-\x{FAFF}\x{2F800}-\x{2FA1F}]"
)
_LONGEST_WORD = 100  # Characters; a longer word is unknown.
_GUARD = "\x01"  # Put on both sides of each special token in a text, to split the text there.


def wordpiece_options(
    lower_case: bool = True,
    strip_accents: bool = True,
    split_chinese: bool = True,
    start: str = "[CLS]",
    end: str = "[SEP]",
    unknown: str = "[UNK]",
    other_special: Sequence[str] = ("[PAD]", "[MASK]"),
) -> dict[str, Any]:
    """Returns the tokenizer's options, under the names and in the order in which they are stored."""
    return {
        "lower_case": lower_case,
        "strip_accents": strip_accents,
        "split_chinese": split_chinese,
        "start": start,
        "end": end,
        "unknown": unknown,
        "other_special": list(other_special),
    }


class WordPiece(SubwordTokenizer):
    """BERT's tokenizer, which splits each word greedily into the longest pieces in the vocabulary."""

    def __init__(self, tokens: list[str], options: dict[str, Any]) -> None:
        super().__init__(tokens, options)
        self._lower_case, self._strip_accents = options["lower_case"], options["strip_accents"]
        self._split_chinese, self._unknown = options["split_chinese"], options["unknown"]
        self._pieces = tensorflow_text.FastWordpieceTokenizer(
            tokens,
            max_bytes_per_word=4 * _LONGEST_WORD,
            token_out_type=tf.int32,
            unknown_token=self._unknown,
            no_pretokenization=True,
        )
        special = {options["start"], options["end"], self._unknown, *options["other_special"]} & set(tokens)
        self._special = "|".join(map(re.escape, sorted(special)))

    @staticmethod
    def read(files: ModelFiles) -> tuple[list[str], dict[str, Any]]:
        described = files.json("tokenizer.json")
        ids = described["model"]["vocab"] if described else None
        tokens = sorted(ids, key=ids.get) if ids else files.vocabulary("vocab.txt")
        added = [token["content"] for token in described.get("added_tokens", [])]
        added += files.json("added_tokens.json")
        if tokens and (beyond := sorted(set(added) - set(tokens))):
            raise files.error(f"tokens added to its vocabulary, such as {beyond[0]!r}, are not supported.")
        return tokens, _read_options(files, described.get("normalizer") or {}, added)

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        # A special token that is typed in a text stays whole, so the stretches around it are cut apart.
        texts = tf.strings.regex_replace(texts, _GUARD, "\x02")
        texts = tf.strings.regex_replace(texts, self._special, rf"{_GUARD}\0{_GUARD}")
        found = tf.raw_ops.StringSplitV2(input=texts, sep=_GUARD)
        is_special = found.indices[:, 1] % 2 == 1
        words = split_on_whitespace(tf.where(is_special, found.values, self._normalize(found.values)))
        too_long = tf.strings.length(words.values, unit="UTF8_CHAR") > _LONGEST_WORD
        pieces = self._pieces.tokenize(tf.where(too_long, self._unknown, words.values))
        word_rows = tf.gather(tf.cast(found.indices[:, 0], tf.int32), owners(words.row_lengths()))
        rows = tf.gather(word_rows, owners(pieces.row_lengths()))
        return tf.RaggedTensor.from_value_rowids(pieces.values, rows, tf.size(texts), validate=False)

    def _normalize(self, texts: tf.Tensor) -> tf.Tensor:
        """Cleans text as BERT does, and puts spaces around punctuation so that it splits off."""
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
        return tf.strings.regex_replace(texts, _PUNCTUATION, r" \0 ")


def _read_options(files: ModelFiles, normalizer: dict[str, Any], added: list[str]) -> dict[str, Any]:
    """Returns the tokenizer's options from a model's files.

    As in transformers, tokenizer_config.json overrides the `normalizer` of tokenizer.json.
    """
    settings = files.json("tokenizer_config.json")

    def token(key: str, default: str) -> str:
        value = settings.get(key) or default
        return str(value["content"] if isinstance(value, dict) else value)

    lower_case = settings.get("do_lower_case", normalizer.get("lowercase", True))
    strip_accents = settings.get("strip_accents", normalizer.get("strip_accents"))
    return wordpiece_options(
        # sentence-transformers can lower the text itself, in front of a cased tokenizer.
        lower_case=lower_case | bool(files.json("sentence_bert_config.json").get("do_lower_case")),
        strip_accents=lower_case if strip_accents is None else strip_accents,
        split_chinese=settings.get("tokenize_chinese_chars", normalizer.get("handle_chinese_chars", True)),
        start=token("cls_token", "[CLS]"),
        end=token("sep_token", "[SEP]"),
        unknown=token("unk_token", "[UNK]"),
        other_special=[token("pad_token", "[PAD]"), token("mask_token", "[MASK]"), *added],
    )
