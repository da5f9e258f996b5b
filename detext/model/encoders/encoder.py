"""The interface of text encoders. `registry.ENCODERS` lists the implementations."""

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from detext.args.composites import NetworkArgs
from detext.model.layers import EMBEDDING_DEVIATION, Dropout, Layer, Rng, Table, normal
from detext.pipeline.batch import Packed
from detext.pipeline.ragged import sizes_of
from detext.spec.transformer import TransformerSpec


class Encoded(NamedTuple):
    """The encoding of n texts: a vector for each text, and one for each token."""

    vectors: tf.Tensor  # [n, the encoder's width]
    tokens: Packed  # A vector for each token.

    def split_like(self, fields: list[Packed]) -> "list[Encoded]":
        """Splits the encoding of `Packed.concat(fields)` into one encoding for each field."""
        _, rows, splits = zip(*fields, strict=True)
        vectors = tf.split(self.vectors, sizes_of(splits) - 1, num=len(fields))
        tokens = tf.split(self.tokens.values, sizes_of(rows), num=len(fields))
        return [Encoded(v, field.with_values(t)) for v, t, field in zip(vectors, tokens, fields, strict=True)]


class Setting(NamedTuple):
    """How one copy of a model computes. None of it is stored."""

    precision: str = "float32"
    table_parts: int = 1  # The number of parameter servers that a large table may be spread over.
    # Whether a transformer's gradient leaves out the texts that add little. Nothing may read its tokens then.
    skips_settled_texts: bool = False


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    """The flags and sizes from which an encoder is built."""

    args: NetworkArgs
    token_rows: int  # Token ids are below this.
    fields: int  # The number of text columns in the model.
    transformer: TransformerSpec | None = None
    setting: Setting = Setting()

    def word_table(self, rng: Rng) -> Table:
        """Returns new word embeddings [token_rows, num_units]. Name them "words", for --we_file to find."""
        rows = normal(rng, (self.token_rows, self.args.num_units), EMBEDDING_DEVIATION)
        return Table(rows, self.setting.table_parts, self.args.we_trainable)


class Encoder(Layer):
    """The base of text encoders. Each is constructed from an `EncoderConfig` and a seeded generator."""

    width: int  # The width of a text's vector.

    def call(self, fields: list[Packed], *, first: int = 0, dropout: Dropout) -> list[Encoded]:
        """Encodes the token ids of consecutive text columns, of which the first has the number `first`."""
        raise NotImplementedError
