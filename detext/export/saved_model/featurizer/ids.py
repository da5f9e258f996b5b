"""Looks id features up, in the graph."""

import numpy as np
import tensorflow as tf

from detext.export.saved_model.featurizer.lookup import Lookup
from detext.pipeline.ragged import first, owners, sizes_of, split_on_whitespace
from detext.spec.ids import MAX_IDS, MIDNIGHT, RESPELLINGS, canonical_id, category_spellings
from detext.spec.schema import Schema


def id_strings(columns: dict[str, tf.Tensor], schema: Schema) -> tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]:
    """Returns the n distinct values of each id column in turn, with categories written as ids.

    After them come the number of each one's column [n], and for each column its rows' indices among them.
    """
    distinct, places = map(list, zip(*map(tf.unique, columns.values()), strict=True))
    for index, name in enumerate(columns):
        for pattern, replacement in category_spellings(schema.kinds.get(name)):
            distinct[index] = tf.strings.regex_replace(distinct[index], pattern, replacement)
    sizes = sizes_of(distinct)
    firsts = tf.unstack(tf.cumsum(sizes, exclusive=True), len(columns))
    return tf.concat(distinct, 0), owners(sizes), list(map(tf.add, places, firsts))


def split_ids(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits n strings into their ids as they are written, [n, (ids)]."""
    return split_on_whitespace(tf.strings.regex_replace(texts, *MIDNIGHT))


def canonical_ids(ids: tf.Tensor) -> tf.Tensor:
    """Returns `canonical_id` of each id."""
    for pattern, replacement in RESPELLINGS:
        ids = tf.strings.regex_replace(ids, pattern, replacement)
    return ids


class IdLookup(tf.Module):
    """Maps strings of space-separated ids to their rows in the id embedding table.

    With `respells`, an id that the vocabulary lacks is looked up under its canonical spelling.
    """

    def __init__(self, vocabulary: list[str], unknown: str, respells: bool = True) -> None:
        super().__init__()
        rows = {written: row for row, written in enumerate(vocabulary)}
        if respells:  # A given vocabulary may have 13.0 itself.
            rows = {canonical_id(written): row for written, row in rows.items()} | rows
        self._table = Lookup(list(rows), np.array(list(rows.values()), np.int32), -1)
        self._unknown, self._respells = rows[unknown], respells

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        ids = first(split_ids(texts) if self._respells else split_on_whitespace(texts), MAX_IDS)
        rows = self._table(ids.values)
        if self._respells:
            rows = tf.where(rows >= 0, rows, self._table(canonical_ids(ids.values)))
        return ids.with_values(tf.where(rows >= 0, rows, self._unknown))
