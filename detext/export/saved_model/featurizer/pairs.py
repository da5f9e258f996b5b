"""Lays out a cross-encoder's input: the query's side and the document's as one text."""

import tensorflow as tf

from detext.features.fields import PAIR, PAIR_SIDES
from detext.pipeline.batch import Packed
from detext.pipeline.ragged import join_rows, ranges_of, repeated
from detext.spec.tokenizer import FIRST_TEXT, SECOND_TEXT, Template


def pairs(
    tokens: tf.RaggedTensor,
    queries: tf.Tensor,
    documents: tf.Tensor,
    template: Template,
    max_len: int,
    keeps_end: bool,
) -> tuple[dict[str, Packed], dict[str, tf.Tensor]]:
    """Returns a cross-encoder's `Fields.tokens` and `Fields.places`, with each distinct pair once.

    `queries` and `documents`, each [fields, N], are the rows of `tokens` that make up the two sides.
    """
    chosen, places = _distinct_rows([*tf.unstack(queries), *tf.unstack(documents)])
    budget = max_len - sum(token >= 0 for token, _ in template)
    lengths = cut_longest_first(tf.unstack(tf.gather(tokens.row_lengths(), chosen)), budget)
    ends = tf.gather(tokens.row_limits(), chosen)
    starts = tf.unstack(ends - tf.stack(lengths) if keeps_end else tf.gather(tokens.row_starts(), chosen))
    fields = [ranges_of(tokens.values, *span) for span in zip(starts, lengths, strict=True)]
    texts = {FIRST_TEXT: fields[: queries.shape[0]], SECOND_TEXT: fields[queries.shape[0] :]}
    parts = [
        (part, side)
        for token, side in template
        for part in texts.get(token) or [repeated(token, 1, tf.size(chosen[0]))]
    ]
    pair = Packed.of(join_rows([part for part, _ in parts]))
    sides = join_rows([part.with_values(tf.fill(tf.shape(part.values), side)) for part, side in parts])
    return {PAIR: pair, PAIR_SIDES: pair.with_values(sides.values)}, {PAIR: places}


def _distinct_rows(columns: list[tf.Tensor]) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Returns the distinct rows of index columns, each [n], and each row's index among them, as tf.unique."""
    places = columns[0]
    for column in columns[1:]:
        distinct, places = tf.unique(tf.cast(places, tf.int64) * 2**32 + tf.cast(column, tf.int64))
    firsts = tf.math.unsorted_segment_min(tf.range(tf.size(places)), places, tf.size(distinct))
    return [tf.gather(column, firsts) for column in columns], places


def cut_longest_first(lengths: list[tf.Tensor], budget: int) -> list[tf.Tensor]:
    """Returns the fields' lengths, each [n], with the longest cut until each row's sum fits `budget`.

    If the budget does not divide evenly, a spare token goes to the longest field.
    """
    fields = len(lengths)
    keys = tf.sort(tf.stack(lengths, 1) * fields + tf.range(fields), 1)  # By length, then by field.
    left = tf.fill(tf.shape(lengths[0]), budget)
    kept = tf.zeros_like(keys)
    for rank, key in enumerate(tf.unstack(keys, fields, axis=1)):
        share = tf.minimum(key // fields, left // (fields - rank))
        kept += share[:, None] * tf.one_hot(key % fields, fields, dtype=tf.int32)
        left -= share
    return list(tf.unstack(kept, fields, axis=1))
