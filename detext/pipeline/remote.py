"""Streams TFRecord shards from a remote store, which TensorFlow cannot read itself."""

import itertools
from collections.abc import Iterator

import numpy as np

from detext import storage
from detext.errors import DetextError
from detext.ingest.formats import tfrecord

_CHUNK = 64


class RemoteShards:
    """A reader of remote shards for tf.data, which keeps its last error in `failure`."""

    def __init__(self, cache: storage.ShardCache) -> None:
        self._cache = cache
        self.failure: DetextError | None = None  # tf.data passes an error on only as a traceback's text.

    def chunks(self, shard: storage.File) -> Iterator[np.ndarray]:
        """Yields the shard's serialized records, in object arrays of up to 64."""
        try:
            with self._cache.open(shard) as stream, storage.decompressed(stream, shard.path) as content:
                records = tfrecord.records_in(content, shard.path)
                while chunk := list(itertools.islice(records, _CHUNK)):
                    yield np.array(chunk, object)  # A bytes array would drop trailing zeros.
        except DetextError as error:
            self.failure = error
            raise
