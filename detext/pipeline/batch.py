"""The types of a packed batch, whose lists are laid end to end without padding.

In the shapes, B is the number of lists and N the number of documents in all of them. A classifier's example
counts as a list of one document.
"""

from typing import NamedTuple

import tensorflow as tf

from detext.pipeline.ragged import owners, sizes_of


class Packed(NamedTuple):
    """A batch of n sequences laid end to end, with T items in all."""

    values: tf.Tensor  # [T, ...]
    rows: tf.Tensor  # [T] int32: the sequence that each item belongs to.
    splits: tf.Tensor  # [n + 1] int32: where each sequence starts, then T.

    @classmethod
    def of(cls, ragged: tf.RaggedTensor) -> "Packed":
        ragged = ragged.with_row_splits_dtype(tf.int32)
        return cls(ragged.values, owners(ragged.row_lengths()), ragged.row_splits)

    @classmethod
    def ranges(cls, values: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> "Packed":
        """Returns the sequences values[starts[i] : ends[i]]."""
        places = cls.of(tf.ragged.range(starts, ends, row_splits_dtype=tf.int32))
        return places.with_values(tf.gather(values, places.values))

    @classmethod
    def counting(cls, starts: tf.Tensor, lengths: tf.Tensor) -> "Packed":
        """Returns the sequences of `lengths[i]` consecutive integers from each `starts[i]` on.

        Models and losses use it in place of tf.ragged.range, which has no GPU kernel.
        """
        rows, splits = owners(lengths), tf.concat([[0], tf.cumsum(lengths)], 0)
        return cls(tf.range(tf.size(rows)) + tf.gather(starts - splits[:-1], rows), rows, splits)

    @classmethod
    def concat(cls, parts: "list[Packed]") -> "Packed":
        """Returns the sequences of all the parts, one part after another.

        Like `split`, it takes the same few ops for any number of parts, so that many fields trace quickly.
        """
        if len(parts) == 1:
            return parts[0]
        values, rows, splits = map(list, zip(*parts, strict=True))
        counts = sizes_of(splits) - 1
        all_rows = tf.concat(rows, 0) + tf.gather(tf.cumsum(counts, exclusive=True), owners(sizes_of(rows)))
        all_splits = tf.searchsorted(all_rows, tf.range(tf.reduce_sum(counts) + 1))
        return cls(tf.concat(values, 0), all_rows, all_splits)

    def split(self, counts: tf.Tensor) -> "list[Packed]":
        """Undoes `concat`, given the number of sequences in each of the k parts, [k]."""
        parts = counts.shape[0]
        if parts == 1:
            return [self]
        ends = tf.cumsum(counts)
        starts = ends - counts
        first_items = tf.gather(self.splits, starts)
        sizes = tf.gather(self.splits, ends) - first_items
        rows = self.rows - tf.gather(starts, owners(sizes))
        bounds = Packed.ranges(self.splits, starts, ends + 1)
        splits = bounds.values - tf.gather(first_items, bounds.rows)
        pieces = ((self.values, sizes), (rows, sizes), (splits, counts + 1))
        return list(map(Packed, *(tf.split(whole, lengths, num=parts) for whole, lengths in pieces)))

    def ragged(self) -> tf.RaggedTensor:
        return tf.RaggedTensor.from_row_splits(self.values, self.splits, validate=False)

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
        return Packed.ranges(self.values, *(tf.gather(self.splits, sequences + end) for end in (0, 1)))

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
    dense: tf.Tensor  # [N, features], NaN where missing: raw float64 in `Inputs`, scaled in `Features`.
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
    signals: tf.Tensor  # [N, signals]
    wide: Wide


class Targets(NamedTuple):
    """What the loss reads beside the scores: labels, list weights, positions and a teacher's scores."""

    labels: tf.Tensor  # [N]; for multilabel [N, classes].
    weights: tf.Tensor  # [B]: each list's weight in the loss.
    auxiliary: dict[str, tf.Tensor]  # [N] each, by role: positions, propensities and a teacher's scores.


class Batch(NamedTuple):
    """The features and targets of one training or evaluation batch."""

    features: Features
    targets: Targets
