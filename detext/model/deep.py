"""The deep half of the model: encodes texts and ids as vectors, and computes their interactions.

In the shapes, a batch has B lists and N documents, and D is the width of a vector. n is B for a query or
user field, and N for a document field.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from detext.features.fields import PAIR, PAIR_SIDES
from detext.model.encoders.encoder import Encoded, Encoder, EncoderConfig, Setting
from detext.model.interactions import Shape, Sides, similarities
from detext.model.layers import (
    EMBEDDING_DEVIATION,
    Dense,
    Dropout,
    Layer,
    Rng,
    Table,
    glorot,
    normal,
    unit_length,
)
from detext.pipeline.batch import Fields, Packed
from detext.registry import ENCODERS, INTERACTIONS
from detext.spec.model_spec import COSINE_SCALE, ModelSpec, markers, similarity_of
from detext.spec.towers import Group, groups

# The encoded texts and ids of a batch, under DeText's names: query_ftrs [B, D], user_ftrs [B, fields, D]
# and doc_ftrs [N, fields, D]. For token-level interactions each text field adds one such as
# doc_token_ftrs_0, [N, longest, D + 1], whose last channel is 1 for a token and 0 for padding.
Vectors = dict[str, tf.Tensor]


class DeepOutput(NamedTuple):
    """The deep half's contribution to the score: features for the head, and any pretrained score."""

    features: list[tf.Tensor]  # Each is [N, ...]; together they have `Deep.width` columns.
    pretrained_score: tf.Tensor | None  # [N, 1]: the pretrained model's own score.


class Deep(Layer):
    """The layer that turns texts and ids into features for the head.

    `encode` reads the query side and the document side separately, so documents can be encoded ahead of
    time, except by a cross-encoder. `interact` then compares the two sides.
    """

    def __init__(self, spec: ModelSpec, setting: Setting, rng: Rng) -> None:
        super().__init__()
        args, schema, ids = spec.network, spec.schema, spec.vocabularies.ids
        self._args, self._schema = args, schema
        self._is_cross, self._similarity = args.bert_mode == "cross", similarity_of(spec)
        self.encoder: Any = _encoder(spec, setting, rng) if schema.text else None
        width = self.encoder.width if self.encoder else args.num_units_for_id_ftr
        self.ids: Any = None
        self.id_projection: Any = None
        if ids:
            rows = normal(rng, (len(ids), args.num_units_for_id_ftr), EMBEDDING_DEVIATION)
            self.ids = Table(rows, setting.table_parts, args.we_trainable_for_id_ftr)
            self.id_projection = Dense(glorot(rng, args.num_units_for_id_ftr, width))

        user, query, doc = groups(self._args, self._schema)
        self.doc_projection = _projection(doc.size, width, rng) if args.add_doc_projection else None
        self.user_projection = _projection(user.size, width, rng) if args.add_user_projection else None
        shape = Shape(
            context=(1 if self.user_projection else user.size) + query.size,
            docs=1 if self.doc_projection else doc.size,
            width=width,
            text_pairs=len(schema.list_text) * len(schema.doc_text),
        )
        names = [name for name in args.emb_sim_func if name in INTERACTIONS]
        self.interactions = tuple(names) if shape.context and shape.docs else ()
        self.reads_tokens = any(INTERACTIONS[name].on_tokens for name in self.interactions)
        interacting = sum(INTERACTIONS[name].width(shape) for name in self.interactions)
        self.width = width * self._is_cross + (interacting or (shape.context + shape.docs) * width)

    def named_weights(self) -> dict[str, Any]:
        return {
            "encoder": self.encoder,
            "ids": self.ids,
            "id_projection": self.id_projection,
            "doc_projection": self.doc_projection,
            "user_projection": self.user_projection,
        }

    @property
    def has_pretrained_score(self) -> bool:
        """Whether the pretrained model can score a document by itself."""
        schema = self._schema
        if not (self._args.bert_hub_url and schema.ranks and schema.list_text and schema.doc_text):
            return False
        return not self._is_cross or self.encoder.ranking_head is not None

    def encode(self, fields: Fields, dropout: Dropout) -> Vectors:
        """Returns the vectors of the user, the query and the documents, or of those that `fields` has."""
        texts = self._encode_texts(fields, dropout)
        rows = {name: tf.gather(one.vectors, fields.places[name]) for name, one in texts.items()}
        vectors = {PAIR: rows[PAIR]} if self._is_cross else {}
        for group in groups(self._args, self._schema):
            found = [rows[name] for name in group.text if name in rows]
            found += [self._embed_ids(fields.ids[name]) for name in group.ids if name in fields.ids]
            if found:
                vectors[group.key] = found[0] if group.name == "query" else tf.stack(found, 1)
            for key, name in (
                zip(group.token_keys, group.text, strict=True) if found and self.reads_tokens else ()
            ):
                vectors[key] = _padded(texts[name].tokens, markers(self._args), fields.places[name])
        return vectors

    def interact(self, vectors: Vectors, lists: tf.Tensor, dropout: Dropout) -> DeepOutput:
        """Compares each document's vectors with its query's and user's. `lists` [N] is its list."""
        features = self._features(vectors, lists, dropout)
        if self._is_cross:
            score = self.encoder.ranking_head(vectors[PAIR]) if self.has_pretrained_score else None
            return DeepOutput([dropout(vectors[PAIR], self._args.dropout), *features], score)
        return DeepOutput(features, self._own_score(vectors, lists) if self.has_pretrained_score else None)

    def _encode_texts(self, fields: Fields, dropout: Dropout) -> dict[str, Encoded]:
        if self._is_cross:
            return {PAIR: self.encoder.encode(fields.tokens[PAIR], fields.tokens[PAIR_SIDES].values, dropout)}
        names = [name for name in self._schema.text if name in fields.tokens]
        if not names:
            return {}
        first = self._schema.text.index(names[0])
        encoded = self.encoder([fields.tokens[name] for name in names], first=first, dropout=dropout)
        return dict(zip(names, encoded, strict=True))

    def _features(self, vectors: Vectors, lists: tf.Tensor, dropout: Dropout) -> list[tf.Tensor]:
        """Returns the two sides' interactions or, without any, the vectors themselves. Each is [N, ...]."""
        user, query, doc = groups(self._args, self._schema)

        def fields_of(group: Group, projection: Dense | None) -> list[tf.Tensor]:
            fields = _fields_of(group, vectors)
            if texts := len(group.text):  # One dropout for all of them keeps the graph small.
                fields[:texts] = tf.unstack(dropout(tf.stack(fields[:texts]), self._args.dropout))
            return [tf.tanh(projection(tf.concat(fields, 1)))] if projection else fields

        def tokens_of(*owners: Group) -> list[tf.Tensor]:
            return [vectors[key] for group in owners for key in group.token_keys if self.reads_tokens]

        docs = fields_of(doc, self.doc_projection)
        context = fields_of(user, self.user_projection) + fields_of(query, None)
        if not self.interactions:
            return docs + [tf.gather(field, lists) for field in context]
        sides = Sides(
            tf.gather(tf.stack(context, 1), lists),
            tf.stack(docs, 1),
            tokens_of(user, query),
            tokens_of(doc),
            lists,
            self._similarity,
        )
        return [INTERACTIONS[name].compute(sides) for name in self.interactions]

    def _embed_ids(self, ids: Packed) -> tf.Tensor:
        """Returns the projected mean embedding of each row's ids, [n, D]."""
        return self.id_projection(ids.with_values(self.ids(ids.values)).means())

    def _own_score(self, vectors: Vectors, lists: tf.Tensor) -> tf.Tensor:
        """Returns the mean similarity of the query with each document's texts, as a logit: [N, 1].

        Without a query, the user's texts take its place.
        """
        user, query, doc = groups(self._args, self._schema)
        asked, read = (
            tf.stack(_fields_of(group, vectors)[: len(group.text)], 1)
            for group in (query if query.size else user, doc)
        )
        found = similarities(self._similarity, tf.gather(asked, lists), read)
        return tf.reduce_mean(found, 1, keepdims=True) * COSINE_SCALE


def _encoder(spec: ModelSpec, setting: Setting, rng: Rng) -> Encoder:
    config = EncoderConfig(
        args=spec.network,
        token_rows=spec.vocabularies.token_rows,
        fields=len(spec.schema.text),
        transformer=spec.transformer,
        setting=setting,
    )
    return ENCODERS[spec.network.ftr_ext](config, rng)


def _fields_of(group: Group, vectors: Vectors) -> list[tf.Tensor]:
    """Returns the vectors of each of the group's fields, texts before ids, each [n, D]."""
    if not group.size:
        return []
    stacked = vectors[group.key]
    return [stacked] if group.name == "query" else list(tf.unstack(stacked, group.size, axis=1))


def _projection(fields: int, width: int, rng: Rng) -> Dense | None:
    return Dense(glorot(rng, fields * width, width)) if fields else None


def _padded(tokens: Packed, markers: int, texts: tf.Tensor) -> tf.Tensor:
    """Returns the token vectors of the texts with the indices `texts`, zero-padded to [n, longest, D + 1].

    Each vector has unit length and is followed by a 1. The `markers` special tokens at each end of a text
    are left out.
    """
    words = tf.concat([unit_length(tokens.values), tf.ones([tf.size(tokens.rows), 1])], 1)
    is_word = tf.sequence_mask(tf.gather(tokens.lengths, texts) - 2 * markers)
    places = tf.gather(tokens.splits, texts)[:, None] + markers + tf.range(tf.shape(is_word)[1])
    return tf.gather(tf.concat([tf.zeros([1, words.shape[1]]), words], 0), tf.where(is_word, places + 1, 0))
