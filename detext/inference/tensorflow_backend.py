"""The TensorFlow back end. Its graphs are traced on construction, so that no threads race to trace them."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from detext.errors import DetextError
from detext.export.saved_model import load_scorer
from detext.ingest.records.record import Record
from detext.model.scorer import finite, output_spec


class TensorFlowBackend:
    """A `Backend` for the export in `model_dir`."""

    def __init__(self, model_dir: str, precision: str) -> None:
        self._scorer = load_scorer(model_dir, precision)  # The graph holds its variables only weakly.
        self.spec, self.examination = self._scorer.spec, self._scorer.examination()
        self._score = self._scorer.score_records

    def score(self, records: Sequence[Record]) -> np.ndarray:
        return finite(self._score(_serialized(records)))


class TensorFlowSplitBackend:
    """A `SplitBackend` for the export in `model_dir`. It refuses a model that has no two towers."""

    def __init__(self, model_dir: str, precision: str) -> None:
        self._scorer = scorer = load_scorer(model_dir, precision)
        if scorer.why_unsplittable:
            raise DetextError(scorer.why_unsplittable)
        if not scorer.schema.ranks:
            raise DetextError("This model is a classifier, and has no documents to encode ahead of time.")
        self.spec, self.examination, self.fingerprint = (
            scorer.spec,
            scorer.examination(),
            scorer.fingerprint(),
        )
        vectors = output_spec(scorer.encode_documents)
        self.widths = {name: one.shape[-1] for name, one in vectors.items()}
        self._score = tf.function(
            lambda records, vectors: scorer.score_with(vectors, scorer.parse(records)[0]),
            [tf.TensorSpec([None], tf.string), vectors],
            autograph=False,
        ).get_concrete_function()

    def encode(self, columns: Mapping[str, Sequence[bytes]]) -> dict[str, np.ndarray]:
        vectors = self._scorer.encode_documents({name: tf.constant(one) for name, one in columns.items()})
        return {name: finite(values) for name, values in vectors.items()}

    def score(self, records: Sequence[Record], vectors: Mapping[str, np.ndarray]) -> np.ndarray:
        return finite(self._score(_serialized(records), vectors))


def _serialized(records: Sequence[Record]) -> tf.Tensor:
    return tf.constant([record.serialize() for record in records])
