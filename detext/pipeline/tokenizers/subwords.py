"""The interface of subword tokenizers. `registry.TOKENIZERS` lists the implementations."""

from typing import Any, Protocol

import tensorflow as tf

from detext.errors import DetextError
from detext.registry import TOKENIZERS
from detext.spec.vocabularies import TokenizerSpec


class ModelFiles(Protocol):
    """The files of a Hugging Face model."""

    def json(self, file: str) -> Any:
        """Returns the file's content; empty if there is no such file."""

    def vocabulary(self, file: str) -> list[str]:
        """Returns the tokens in a file that has one on each line; empty if there is no such file."""

    def error(self, problem: str) -> DetextError:
        """Returns an error that names the model and the problem."""


class SubwordTokenizer(tf.Module):
    """Splits text into the tokens of a pretrained vocabulary, in the graph."""

    def __init__(self, tokens: list[str], options: dict[str, Any]) -> None:
        """Takes what `read` returned, perhaps after it was stored as JSON."""
        super().__init__()

    @staticmethod
    def read(files: ModelFiles) -> tuple[list[str], dict[str, Any]]:
        """Returns a pretrained model's tokens, by id, and the options of a `TokenizerSpec`."""
        raise NotImplementedError

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Turns strings [n] into token ids, int32 [n, (tokens)], without the start and end tokens."""
        raise NotImplementedError


def build_tokenizer(tokens: list[str], spec: TokenizerSpec) -> SubwordTokenizer:
    return TOKENIZERS[spec.name](tokens, spec.options)
