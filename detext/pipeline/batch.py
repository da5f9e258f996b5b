"""The types of a packed batch, whose lists are laid end to end without padding.

In the shapes, B is the number of lists and N the number of documents in all of them. A classifier's example
counts as a list of one document.
"""

from typing import NamedTuple

import tensorflow as tf


class Packed(NamedTuple):
    """A batch of n sequences laid end to end, with T items in all."""

    values: tf.Tensor  # [T, ...]
    rows: tf.Tensor  # [T] int32: the sequence that each item belongs to.
    splits: tf.Tensor  # [n + 1] int32: where each sequence starts, then T.

    @classmethod
    def of(cls, ragged: tf.RaggedTensor) -> "Packed":
        ragged = ragged.with_row_splits_dtype(tf.int32)
        return cls(ragged.values, ragged.value_rowids(), ragged.row_splits)

    @classmethod
    def concat(cls, parts: "list[Packed]") -> "Packed":
        """Returns the sequences of all the parts, one part after another."""
        if len(parts) == 1:
            return parts[0]
        firsts = tf.cumsum([part.nrows for part in parts], exclusive=True)
        rows = tf.concat([part.rows + firsts[index] for index, part in enumerate(parts)], 0)
        splits = tf.cumsum(tf.concat([[0], *(part.lengths for part in parts)], 0))
        return cls(tf.concat([part.values for part in parts], 0), rows, splits)

    @property
    def nrows(self) -> tf.Tensor:
        """The number of sequences, n."""
        return tf.size(self.splits) - 1

    @property
    def lengths(self) -> tf.Tensor:
        """The number of items in each sequence, [n]."""
        return self.splits[1:] - self.splits[:-1]

    @property
    def positions(self) -> tf.Tensor:
        """The index of each item within its sequence, [T]."""
        return tf.range(tf.size(self.rows)) - tf.gather(self.splits, self.rows)

    def with_values(self, values: tf.Tensor) -> "Packed":
        return Packed(values, self.rows, self.splits)

    def take(self, sequences: tf.Tensor) -> "Packed":
        """Returns the sequences with these indices, which may repeat."""
        bounds = tf.gather(self.splits, sequences), tf.gather(self.splits, sequences + 1)
        places = Packed.of(tf.ragged.range(*bounds, row_splits_dtype=tf.int32))
        return places.with_values(tf.gather(self.values, places.values))

    def sums(self) -> tf.Tensor:
        """Returns the sum of each sequence's items, [n, ...]."""
        return tf.math.unsorted_segment_sum(self.values, self.rows, self.nrows)

    def means(self) -> tf.Tensor:
        """Returns the mean of each sequence's vectors: [T, D] → [n, D]. An empty sequence gives zeros."""
        return self.sums() / tf.cast(tf.maximum(self.lengths, 1), self.values.dtype)[:, None]

    def padded(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the zero-padded values, [n, longest, ...], and the mask of real items, [n, longest]."""
        mask = tf.sequence_mask(self.lengths)
        shape = tf.concat([tf.shape(mask), tf.shape(self.values)[1:]], 0)
        values = tf.scatter_nd(tf.stack([self.rows, self.positions], 1), self.values, shape)
        return tf.ensure_shape(values, [None, None, *self.values.shape[1:]]), mask


class Sparse(NamedTuple):
    """The K entries of one sparse column in a batch, as (document, feature, value) triples."""

    docs: tf.Tensor  # [K] int32: the document's index in the batch, below N.
    features: tf.Tensor  # [K] int64
    values: tf.Tensor  # [K] float32


class Wide(NamedTuple):
    """The inputs that need no tokenizer: list membership, task ids, and dense and sparse features."""

    lists: tf.Tensor  # [N] int32, ascending: the list that each document belongs to.
    tasks: tf.Tensor  # [B] int64: each list's task id.
    dense: tf.Tensor  # [N, dense features] float32; NaN where missing.
    sparse: dict[str, Sparse]  # By column.


class Inputs(NamedTuple):
    """A model's raw inputs, before tokenizing. They are the same in training and in serving."""

    strings: dict[str, tf.Tensor]  # Column → [B] for query and user columns, [N] for document columns.
    wide: Wide


class Fields(NamedTuple):
    """A batch's tokenized texts and ids. A text that recurs in its column is kept and encoded once."""

    tokens: dict[str, Packed]  # Text column, or PAIR → the token ids of its distinct texts.
    places: dict[str, tf.Tensor]  # The same keys → [B] or [N]: the index of each row's distinct text.
    ids: dict[str, Packed]  # Id column → the rows of its ids in the embedding table.


class Features(NamedTuple):
    """The network's inputs: raw `Inputs` after the featurizer, which does all that needs no weights."""

    fields: Fields
    lexical: tf.Tensor  # [N, signals]: the exact-match signals of `pipeline.lexical`.
    wide: Wide


# A cross-encoder's keys in Fields.tokens. PAIR holds the query and the document as one text, and
# PAIR_SIDES each token's type: 0 in the query, 1 in the document.
PAIR, PAIR_SIDES = "<pair>", "<sides>"


class Targets(NamedTuple):
    """What the loss compares a batch's scores with: labels, list weights, and click or teacher signals."""

    labels: tf.Tensor  # [N]; for multilabel [N, classes].
    weights: tf.Tensor  # [B]: each list's weight in the loss.
    signals: dict[str, tf.Tensor]  # [N] each, by role: positions, propensities and a teacher's scores.


class Batch(NamedTuple):
    """The features and targets of one training or evaluation batch."""

    features: Features
    targets: Targets
