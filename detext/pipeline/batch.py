"""Packed batches. B lists hold N documents in all, and nothing is padded."""

from typing import NamedTuple

import tensorflow as tf


class Packed(NamedTuple):
    """n sequences laid end to end, T items in all."""

    values: tf.Tensor  # [T, ...]
    rows: tf.Tensor  # [T] int32: the sequence that each item belongs to.
    splits: tf.Tensor  # [n + 1] int32: where each sequence starts, then T.

    @classmethod
    def of(cls, ragged: tf.RaggedTensor) -> "Packed":
        ragged = ragged.with_row_splits_dtype(tf.int32)
        return cls(ragged.values, ragged.value_rowids(), ragged.row_splits)

    @classmethod
    def concat(cls, parts: "list[Packed]") -> "Packed":
        """The sequences of all the parts, in turn."""
        if len(parts) == 1:
            return parts[0]
        firsts = tf.cumsum([part.nrows for part in parts], exclusive=True)
        rows = tf.concat([part.rows + firsts[index] for index, part in enumerate(parts)], 0)
        splits = tf.cumsum(tf.concat([[0], *(part.lengths for part in parts)], 0))
        return cls(tf.concat([part.values for part in parts], 0), rows, splits)

    @property
    def nrows(self) -> tf.Tensor:
        return tf.size(self.splits) - 1

    @property
    def lengths(self) -> tf.Tensor:
        return self.splits[1:] - self.splits[:-1]

    @property
    def positions(self) -> tf.Tensor:
        """[T]: each item's place in its sequence."""
        return tf.range(tf.size(self.rows)) - tf.gather(self.splits, self.rows)

    def with_values(self, values: tf.Tensor) -> "Packed":
        return Packed(values, self.rows, self.splits)

    def take(self, sequences: tf.Tensor) -> "Packed":
        """The sequences with these indices, which may repeat."""
        bounds = tf.gather(self.splits, sequences), tf.gather(self.splits, sequences + 1)
        places = Packed.of(tf.ragged.range(*bounds, row_splits_dtype=tf.int32))
        return places.with_values(tf.gather(self.values, places.values))

    def sums(self) -> tf.Tensor:
        """[n, ...]"""
        return tf.math.unsorted_segment_sum(self.values, self.rows, self.nrows)

    def means(self) -> tf.Tensor:
        """[n, D]; zero for an empty sequence."""
        return self.sums() / tf.cast(tf.maximum(self.lengths, 1), self.values.dtype)[:, None]

    def padded(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Values [n, longest, ...] with zero padding, and the mask [n, longest] of real items."""
        mask = tf.sequence_mask(self.lengths)
        shape = tf.concat([tf.shape(mask), tf.shape(self.values)[1:]], 0)
        values = tf.scatter_nd(tf.stack([self.rows, self.positions], 1), self.values, shape)
        return tf.ensure_shape(values, [None, None, *self.values.shape[1:]]), mask


class Sparse(NamedTuple):
    docs: tf.Tensor  # [K] int32, below N.
    features: tf.Tensor  # [K] int64
    values: tf.Tensor  # [K] float32


class Wide(NamedTuple):
    """The inputs that need no tokenizer."""

    lists: tf.Tensor  # [N] int32, ascending: the list that each document belongs to.
    tasks: tf.Tensor  # [B] int64
    dense: tf.Tensor  # [N, F] float32; NaN where missing.
    sparse: dict[str, Sparse]


class Inputs(NamedTuple):
    """What a model is asked about, in training and in serving."""

    strings: dict[str, tf.Tensor]  # Column → [B] for query and user columns, [N] for document columns.
    wide: Wide


class Fields(NamedTuple):
    """Texts and ids, tokenized. A text that recurs in its column is there once, and is encoded once."""

    tokens: dict[str, Packed]  # Text column, or PAIR → the token ids of its distinct texts.
    places: dict[str, tf.Tensor]  # The same keys → [B] or [N]: which of them each row has.
    ids: dict[str, Packed]  # Id column → table rows.


class Features(NamedTuple):
    """Inputs after everything that has no weights."""

    fields: Fields
    lexical: tf.Tensor  # [N, K]
    wide: Wide


# Keys of Fields.tokens for a cross-encoder: query and document as one text, and each token's side.
PAIR, PAIR_SIDES = "<pair>", "<sides>"


class Targets(NamedTuple):
    labels: tf.Tensor  # [N]; for multilabel [N, C].
    weights: tf.Tensor  # [B]
    signals: dict[str, tf.Tensor]  # [N] each, by role: positions, propensities and a teacher's scores.


class Batch(NamedTuple):
    features: Features
    targets: Targets
