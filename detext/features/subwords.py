"""A pretrained model's tokens, from the `tokenizers` library, and a cross-encoder's pairs of them."""

import string

import numpy as np
from tokenizers import Regex, pre_tokenizers

from detext.data.packed import Packed, splits_of
from detext.features.normalizing import Normalizer, readable_part
from detext.spec.characters import Characters
from detext.spec.library_tokenizer import library_tokenizer
from detext.spec.tokenizer import FIRST_TEXT, SECOND_TEXT, WORDPIECE, Template, TokenizerSpec


class Subwords:
    """Splits texts into a pretrained vocabulary's tokens, without the start and end tokens."""

    def __init__(self, tokens: list[str], spec: TokenizerSpec, characters: Characters) -> None:
        self._tokenizer, self._normalizer = library_tokenizer(tokens, spec), Normalizer(characters)
        self._drops_mark_runs = spec.name == WORDPIECE and spec.options["strip_accents"]
        if spec.name == WORDPIECE and not spec.options.get("version"):
            # A model of format 1 splits off what the graph's own tables call punctuation.
            ranges = characters.punctuation + [[ord(one)] * 2 for one in string.punctuation]
            marks = "".join(rf"\x{{{first:x}}}-\x{{{last:x}}}" for first, last in ranges)
            self._tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
                [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Split(Regex(f"[{marks}]"), "isolated")]
            )

    def __call__(self, texts: list[str]) -> Packed:
        kept = map(self._normalizer.without_mark_runs, texts) if self._drops_mark_runs else texts
        encoded = self._tokenizer.encode_batch_fast(list(map(readable_part, kept)), add_special_tokens=False)
        return Packed.of([one.ids for one in encoded])


def pairs(
    tokens: Packed, fields: np.ndarray, of_query: int, template: Template, max_len: int, keeps_end: bool
) -> tuple[Packed, Packed]:
    """Returns the token ids of n pairs, and each token's type.

    `fields` [n, F] are the rows of `tokens` that make up each pair. The query has the first `of_query`.
    """
    markers = np.array([token for token, _ in template])
    lengths = cut_longest_first(tokens.lengths[fields], max_len - int((markers >= 0).sum()))
    firsts = tokens.splits[fields + 1] - lengths if keeps_end else tokens.splits[fields]
    texts = {FIRST_TEXT: range(of_query), SECOND_TEXT: range(of_query, fields.shape[1])}
    ones, parts = np.ones(len(fields), np.int64), []
    for place, (token, side) in enumerate(template):
        spans = [(firsts[:, one], lengths[:, one]) for one in texts.get(token, ())]
        parts += [(*span, ones * side) for span in spans or [(ones * (len(tokens.values) + place), ones)]]
    starts, sizes, sides = np.array(parts).transpose(1, 2, 0)  # Each [n, parts].
    ids = Packed.ranges(np.concatenate([tokens.values, markers]), starts.ravel(), sizes.ravel()).values
    splits = splits_of(sizes.sum(1))
    types = sides.ravel().repeat(sizes.ravel())
    return Packed(ids.astype(np.int32), splits), Packed(types.astype(np.int32), splits)


def cut_longest_first(lengths: np.ndarray, budget: int) -> np.ndarray:
    """Returns the `lengths` [n, F] with the longest cut until each row's sum fits `budget`."""
    rows, left, kept = np.arange(len(lengths)), np.full(len(lengths), budget), lengths.copy()
    for rank, fields in enumerate(lengths.argsort(kind="stable").T):
        kept[rows, fields] = np.minimum(lengths[rows, fields], left // (lengths.shape[1] - rank))
        left -= kept[rows, fields]
    return kept
