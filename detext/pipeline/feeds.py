"""A data set with the way from its records to batches: through the featurizer, or from its stored results.

Tokens and match signals never change in a run. So they are computed once, in large chunks in which each
distinct text is tokenized once, and stored in place of the texts.
"""

import dataclasses
import itertools
import tempfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from detext.ingest.formats.protos import Example
from detext.ingest.shards.source import Source
from detext.ingest.shards.writer import write_shards
from detext.pipeline import tf_data
from detext.pipeline.batch import Batch, Features, Fields, Inputs, Packed, Targets, Wide
from detext.pipeline.parsing import parse
from detext.pipeline.ragged import owners, sizes_of
from detext.spec.schema import Schema

_SIGNALS, _TOKENS, _IDS = "<signals>", "<tokens>", "<ids>"  # The last two go before a column's name.
_PIECE_BYTES = 2 << 20
# A chunk's memory grows with the bytes of its distinct texts, with its signals, and with its records.
_CHUNK_BYTES, _CHUNK_SIGNALS, _CHUNK_PIECES = 8 << 20, 32 << 20, 64


class Feed(NamedTuple):
    """Records, their schema, and the two steps that turn a batch of them into features."""

    source: Source
    schema: Schema
    parse: Callable[[tf.Tensor], tuple[Inputs, Targets]]
    featurize: Callable[[Inputs], Features]

    def decode(self, records: tf.Tensor) -> Batch:
        inputs, targets = self.parse(records)
        return Batch(self.featurize(inputs), targets)


def precomputed(feed: Feed, layout: Features, scale: Callable[[Wide], Wide], scratch: str) -> Feed:
    """Returns a feed of the same batches, whose records under `scratch` hold their tokens and signals.

    `layout` has the specs of the features, and `scale` is the featurizer's step for numbers.
    """
    old, fields = feed.schema, layout.fields
    names = {_TOKENS + name: name for name in fields.tokens} | {_IDS + name: name for name in fields.ids}
    of_lists = [key for key, name in names.items() if name in old.list_strings]
    of_docs = [key for key in (_SIGNALS, *names) if key not in of_lists]
    schema = dataclasses.replace(old.without([*old.text, *old.ids]), user_ids=of_lists, doc_ids=of_docs)
    records = (
        record
        for chunk in _chunks(feed, layout.lexical.shape[1])
        for record in _with_features(chunk, feed, schema)
    )
    shards = write_shards(records, tempfile.mkdtemp(dir=scratch))
    source = dataclasses.replace(feed.source, shards=shards, compression="", record_filter=None, remote=None)

    def featurize(inputs: Inputs) -> Features:
        strings = inputs.strings
        distinct = {name: tf.unique(strings[_TOKENS + name]) for name in fields.tokens}
        tokens = _unpacked({name: texts for name, (texts, _) in distinct.items()})
        ids = _unpacked({name: strings[_IDS + name] for name in fields.ids})
        signals = tf.reshape(tf.io.decode_raw(strings[_SIGNALS], tf.float32), [-1, layout.lexical.shape[1]])
        places = {name: one for name, (_, one) in distinct.items()}
        return Features(Fields(tokens, places, ids), signals, scale(inputs.wide))

    return Feed(source, schema, lambda batch: parse(batch, schema), featurize)


def _chunks(feed: Feed, signals: int) -> Iterator[list[bytes]]:
    """Yields the records in order, as many at a time as can be featurized in bounded memory."""
    source = feed.source

    def costs(records: tf.Tensor) -> tuple[tf.Tensor, ...]:
        inputs, _ = feed.parse(records)
        texts, _ = tf.unique(tf.concat(list(inputs.strings.values()), 0))
        hashes = tf.strings.to_hash_bucket_fast(texts, 1 << 62)
        return records, hashes, tf.strings.length(texts), tf.size(inputs.wide.lists)

    stored = sum(shard.size for shard in source.shards) * (4 if source.compression else 1)
    pieces = tf_data.in_order(source).batch(max(1, _PIECE_BYTES * source.count // stored))
    chunk: list[list[bytes]] = []
    lengths: dict[int, int] = {}
    total = 0
    for records, hashes, sizes, docs in tf_data.iterate(tf_data.decoded(pieces, source, costs), source):
        chunk.append(records.numpy().tolist())
        lengths.update(zip(hashes.numpy().tolist(), sizes.numpy().tolist(), strict=True))
        total += int(docs) * signals
        if sum(lengths.values()) > _CHUNK_BYTES or total > _CHUNK_SIGNALS or len(chunk) == _CHUNK_PIECES:
            yield list(itertools.chain(*chunk))
            chunk, lengths, total = [], {}, 0
    if chunk:
        yield list(itertools.chain(*chunk))


def _with_features(records: list[bytes], feed: Feed, schema: Schema) -> Iterator[bytes]:
    """Yields the records with the columns of `schema` in place of their texts and ids."""
    fields, signals, wide = feed.decode(tf.constant(records)).features
    columns = {_SIGNALS: list(map(np.ndarray.tobytes, signals.numpy()))}
    for name, tokens in fields.tokens.items():
        columns[_TOKENS + name] = list(map(_packed(tokens).__getitem__, fields.places[name].numpy().tolist()))
    columns |= {_IDS + name: _packed(ids) for name, ids in fields.ids.items()}
    bounds = np.searchsorted(wide.lists.numpy(), np.arange(len(records) + 1)).tolist()
    for number, example in enumerate(map(Example.FromString, records)):
        features = example.features.feature
        for name in {*feed.schema.text, *feed.schema.ids}:
            del features[name]
        for name, values in columns.items():
            start, end = (number, number + 1) if name in schema.user_ids else bounds[number : number + 2]
            features[name].bytes_list.value.extend(values[start:end])
        yield example.SerializeToString()


def _packed(sequences: Packed) -> list[bytes]:
    content = sequences.values.numpy().astype("<i4").tobytes()
    return [content[start:end] for start, end in itertools.pairwise((4 * sequences.splits.numpy()).tolist())]


def _unpacked(columns: dict[str, tf.Tensor]) -> dict[str, Packed]:
    """Undoes `_packed` for each column, in the same few ops for any number of them."""
    if not columns:
        return {}
    strings = tf.concat(list(columns.values()), 0)
    lengths = tf.strings.length(strings) // 4
    values = tf.io.decode_raw(tf.strings.reduce_join(strings), tf.int32)
    whole = Packed(values, owners(lengths), tf.concat([[0], tf.cumsum(lengths)], 0))
    return dict(zip(columns, whole.split(sizes_of(list(columns.values()))), strict=True))
