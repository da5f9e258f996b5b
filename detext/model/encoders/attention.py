"""Self-attention on packed tokens.

It is the one part of BERT that needs padding, and its cost grows with the square of the padded length.
So the texts are sorted into three groups by length, and each group is padded only to its own longest.

In the shapes, n texts have T tokens in all, and D is the width of a token's vector.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detext.model.layers import Dropout, rearranged
from detext.pipeline.batch import Packed

HIDDEN = -1e9  # The bias that keeps a token from being attended to.
_CUTS = 16  # The groups' borders are chosen among the cuts that split the texts into this many parts.


class _Group(NamedTuple):
    """A group of `count` texts of similar length, padded to the `longest` of them."""

    count: tf.Tensor
    longest: tf.Tensor
    bias: tf.Tensor  # Added to the attention logits, [count, heads, longest, longest]. It hides the padding.


class AttentionLayout:
    """The padded layout in which a batch of packed texts runs self-attention.

    It maps each head of each token to a slot in its group's [count, heads, longest] block, and back.
    """

    def __init__(self, texts: Packed, heads: int) -> None:
        self._heads, self.firsts = heads, texts.splits[:-1]
        order = tf.argsort(texts.lengths, stable=True)
        self._unsorted = tf.math.invert_permutation(order)
        self._groups, sources = [], []
        for members in tf.split(order, _group_sizes(tf.gather(texts.lengths, order)), num=3):
            lengths = tf.gather(texts.lengths, members)
            longest = tf.maximum(tf.reduce_max(lengths), 1)
            is_token = tf.expand_dims(tf.range(longest) < tf.expand_dims(lengths, 1), 1)
            tokens = tf.reshape(tf.gather(self.firsts, members), [-1, 1, 1]) + tf.range(longest)
            sources.append(
                tf.reshape(
                    tf.where(is_token, tokens * heads + np.arange(heads, dtype=np.int32)[:, None], -1), [-1]
                )
            )
            self._groups.append(
                _Group(tf.size(members), longest, tf.expand_dims(tf.where(is_token, 0.0, HIDDEN), 1))
            )
        self._sizes = tf.stack([tf.size(one) for one in sources])
        self._sources = tf.concat(sources, 0)  # Each slot's row among the T × heads; −1 for padding.
        self._slots = tf.math.unsorted_segment_max(
            tf.range(tf.size(self._sources)), self._sources, tf.size(texts.rows) * heads
        )

    def with_bias(self, bias_of: Callable[[tf.Tensor], tf.Tensor]) -> "AttentionLayout":
        """Returns the layout with one more bias, a function of each key's position minus each query's."""
        other = copy.copy(self)
        other._groups = []
        for group in self._groups:
            places = tf.range(group.longest)
            other._groups.append(group._replace(bias=group.bias + bias_of(places - places[:, None])))
        return other

    def attend(
        self,
        queries: tf.Tensor,
        keys: tf.Tensor,
        values: tf.Tensor,
        first_only: bool,
        dropout: Dropout,
        rate: float,
    ) -> tf.Tensor:
        """Returns multi-head attention within each text, softmax(queries·keysᵀ)·values, as [T, D].

        The three inputs are [T, D], and `queries` must be scaled already. With `first_only`, `queries` and
        the result are [n, D], for each text's first token. `rate` is the attention weights' dropout rate.
        """
        width = keys.shape[1]
        asked = self._spread_firsts(queries) if first_only else self._spread(queries)
        read = []
        for group, *grids in zip(self._groups, asked, self._spread(keys), self._spread(values), strict=True):
            bias = tf.cast(group.bias[:, :, :1] if first_only else group.bias, keys.dtype)
            logits = tf.matmul(grids[0], grids[1], transpose_b=True) + bias
            weighted = tf.matmul(dropout(tf.nn.softmax(logits), rate), grids[2])
            read.append(tf.reshape(weighted, [-1, width if first_only else width // self._heads]))
        if first_only:
            return tf.gather(tf.concat(read, 0), self._unsorted)
        return tf.reshape(self._collect(tf.concat(read, 0)), [-1, width])

    def _spread(self, values: tf.Tensor) -> list[tf.Tensor]:
        """Pads packed vectors [T, D] into one block for each group, [count, heads, longest, D / heads]."""
        width = values.shape[1] // self._heads
        # The padding copies row 0, and no gradient reaches it.
        slots = rearranged(tf.reshape(values, [-1, width]), tf.maximum(self._sources, 0), self._slots)
        parts = tf.split(slots, self._sizes, num=3)
        shapes = ([group.count, self._heads, group.longest, width] for group in self._groups)
        return list(map(tf.reshape, parts, shapes))

    def _collect(self, slots: tf.Tensor) -> tf.Tensor:
        """Undoes `_spread`: gathers the real tokens from all the slots, as [T × heads, D / heads]."""

        @tf.custom_gradient
        def collect(slots: tf.Tensor) -> tuple[tf.Tensor, Any]:
            def gradient(upstream: tf.Tensor) -> tf.Tensor:
                return tf.gather(
                    tf.concat([tf.zeros([1, slots.shape[1]], slots.dtype), upstream], 0), self._sources + 1
                )

            return tf.gather(slots, self._slots), gradient

        return collect(slots)

    def _spread_firsts(self, values: tf.Tensor) -> list[tf.Tensor]:
        """Sorts the first tokens' vectors [n, D] into a block per group, [count, heads, 1, D / heads]."""
        ordered = tf.gather(values, tf.math.invert_permutation(self._unsorted))
        by_head = tf.reshape(ordered, [-1, self._heads, 1, values.shape[1] // self._heads])
        return list(tf.split(by_head, tf.stack([group.count for group in self._groups]), num=3))


def _group_sizes(lengths: tf.Tensor) -> tf.Tensor:
    """Returns the sizes of the three groups, [3], that split ascending `lengths` at the least cost.

    The cost is Σ count × longest² over the groups.
    """
    count = tf.size(lengths)
    cuts = tf.range(_CUTS + 1) * count // _CUTS
    costs = tf.square(tf.cast(tf.gather(tf.concat([[0], lengths], 0), cuts), tf.float32))
    firsts, seconds = np.triu_indices(_CUTS + 1)
    ends = np.stack([firsts, seconds, np.full_like(firsts, _CUTS)], 1)
    sizes = tf.gather(cuts, ends) - tf.gather(cuts, np.pad(ends[:, :2], [(0, 0), (1, 0)]))
    return tf.gather(sizes, tf.argmin(tf.reduce_sum(tf.cast(sizes, tf.float32) * tf.gather(costs, ends), 1)))
