"""Signals that do not compare texts: common categories, and how a query's numbers relate to a document's.

In the shapes, a batch has N documents.
"""

import tensorflow as tf

from detext.args.column_roles import DATE
from detext.export.saved_model.featurizer.ids import canonical_ids, id_strings, split_ids
from detext.export.saved_model.featurizer.lookup import Lookup
from detext.export.saved_model.featurizer.words import Words
from detext.pipeline.batch import Inputs, Packed, Wide
from detext.spec.schema import Schema
from detext.spec.signals import dense_places, mentionable_columns, related_columns


class CommonCategories(tf.Module):
    """Marks which of the commonest categories a document and its query have. Trees can split on those."""

    def __init__(self, common: dict[str, list[str]]) -> None:
        super().__init__()
        keys = [f"{column} {one}" for column, values in enumerate(common.values()) for one in values]
        self._table, self._width = Lookup.numbering(keys), len(keys)
        self._columns = tuple(common)

    def __call__(self, inputs: Inputs, schema: Schema) -> tf.Tensor:
        """Returns 1 for each category that a document has and else 0, [N, categories]."""
        distinct, columns, places = id_strings({name: inputs.strings[name] for name in self._columns}, schema)
        ids = Packed.of(split_ids(distinct))
        keys = [tf.strings.as_string(tf.gather(columns, ids.rows)), canonical_ids(ids.values)]
        slots = self._table(tf.strings.join(keys, " "))
        cells = tf.where(slots >= 0, ids.rows * self._width + slots, -1)
        counts = tf.math.unsorted_segment_sum(tf.ones_like(cells, tf.float32), cells, ids.nrows * self._width)
        of_docs = [
            tf.gather(one, inputs.wide.lists) if name in schema.user_ids else one
            for name, one in zip(self._columns, places, strict=True)
        ]
        return tf.sign(tf.add_n([tf.gather(tf.reshape(counts, [-1, self._width]), one) for one in of_docs]))


def relations(dense: tf.Tensor, schema: Schema) -> list[tf.Tensor]:
    """Returns for each of the `related_columns` the document's log age, or the cosine: [N, 1] each.

    `dense` has the raw features, [N, features]. Where either side is missing, the signal is 0.
    """
    places, signals = dense_places(schema), []
    for pair in related_columns(schema):
        query, document = (dense[:, places[name]] for name in pair)
        if schema.kinds[pair[0]] == DATE:
            signal = tf.asinh(query - document) / 4
        else:
            signal = tf.reduce_sum(tf.nn.l2_normalize(query, 1) * tf.nn.l2_normalize(document, 1), 1, True)
        signals.append(tf.cast(tf.where(tf.math.is_finite(signal), signal, 0), tf.float32))
    return signals


def mentions(words: Words, queries: tf.Tensor, wide: Wide, schema: Schema) -> tf.Tensor:
    """Returns 1 where a query has a document's number as a word, [N, columns]. `queries` [B] are texts."""
    places, is_number = dense_places(schema), tf.strings.regex_full_match(words.folded, "[0-9]{1,15}")
    numbers = tf.strings.to_number(tf.where(is_number, words.folded, "nan"), tf.float64)
    named = words.where(is_number).each(numbers).take(tf.gather(queries, wide.lists))
    own = tf.gather(wide.dense, [places[name].start for name in mentionable_columns(schema)], axis=1)
    is_named = tf.cast(tf.gather(own, named.rows) == named.values[:, None], tf.float32)
    return tf.sign(tf.math.unsorted_segment_sum(is_named, named.rows, tf.size(wide.lists)))
