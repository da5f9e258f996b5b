"""The interface of subword tokenizers. `registry.TOKENIZERS` lists the implementations."""

from typing import Any

import tensorflow as tf

from detext.registry import TOKENIZERS
from detext.spec.tokenizer import TokenizerSpec


class SubwordTokenizer(tf.Module):
    """Splits text into the tokens of a pretrained vocabulary."""

    is_in_graph = True  # Whether it needs no Python, so that a SavedModel can hold it.

    def __init__(self, tokens: list[str], options: dict[str, Any]) -> None:
        """Takes the tokens by id, and the options of a `TokenizerSpec`."""
        super().__init__()

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Turns strings [n] into token ids, int32 [n, (tokens)], without the start and end tokens."""
        raise NotImplementedError


def build_tokenizer(tokens: list[str], spec: TokenizerSpec) -> SubwordTokenizer:
    return TOKENIZERS[spec.name](tokens, spec.options)
