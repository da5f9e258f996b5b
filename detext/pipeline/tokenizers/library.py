"""Any tokenizer.json, run by Hugging Face's `tokenizers`. The graph calls back into Python for it.

tensorflow-text has no byte-level BPE, and its SentencePiece normalises combining marks in another way.
"""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf
from tokenizers import Tokenizer

from detext.pipeline.tokenizers.normalizing import readable_part
from detext.pipeline.tokenizers.subwords import SubwordTokenizer


class Library(SubwordTokenizer):
    """The tokenizer that the option "json" describes."""

    is_in_graph = False

    def __init__(self, tokens: list[str], options: dict[str, Any]) -> None:
        super().__init__(tokens, options)
        self._tokenizer = Tokenizer.from_str(options["json"])

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        found = tf.numpy_function(self._encode, [readable_part(texts)], [tf.int32] * 2, stateful=False)
        ids, splits = (tf.ensure_shape(one, [None]) for one in found)
        return tf.RaggedTensor.from_row_splits(ids, splits, validate=False)

    def _encode(self, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ids of all the texts, [T], and where each text starts, [n + 1]."""
        decoded = [text.decode(errors="replace") for text in texts]
        rows = [one.ids for one in self._tokenizer.encode_batch_fast(decoded, add_special_tokens=False)]
        ids = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
        return ids, np.cumsum([0, *map(len, rows)], dtype=np.int32)
