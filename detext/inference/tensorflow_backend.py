"""The TensorFlow back end. Its graphs are traced on construction, so that no threads race to trace them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from detext.cluster.nvidia import warn_of_unusable_gpu
from detext.export.stored import Stored, load_scorer, scorer_of
from detext.inference import forks
from detext.inference.backend import check_is_splittable
from detext.ingest.records.record import Record, serialized
from detext.model import weights
from detext.model.scorer import Scorer, output_spec
from detext.objectives.metrics import finite
from detext.runtime import call_with_tensorflow, full_float32
from detext.spec import model_json
from detext.spec.weights import Weights

Self = TypeVar("Self", bound="_OfScorer")


class _OfScorer:
    """A back end that is built on a scorer. It pickles as a spec and weights, and so needs no files."""

    def __init__(self, scorer: Scorer, precision: str) -> None:
        self._scorer, self._precision = scorer, precision  # The graph holds its variables only weakly.
        self.spec, self.examination = scorer.spec, scorer.examination()
        forks.note_running()

    @classmethod
    def load(cls: type[Self], model_dir: str, precision: str) -> Self:
        """Returns the back end for the export in `model_dir`."""
        forks.refuse_if_forked()
        warn_of_unusable_gpu()
        return cls(load_scorer(model_dir, precision), precision)

    def __reduce__(self) -> tuple[Any, ...]:
        stored = model_json.encode(self.spec), weights.read(self._scorer.all_variables)
        # By name, since unpickling the class itself would import TensorFlow with all its noise.
        builder = f"{__name__}:{type(self).__name__}.unpickled"
        return call_with_tensorflow, (builder, *stored, self._precision)

    @classmethod
    def unpickled(cls: type[Self], spec: bytes, stored: Weights, precision: str) -> Self:
        origin = "The pickled model"
        return cls(
            scorer_of(Stored(origin, model_json.decode(spec, origin), stored, None), precision), precision
        )


class TensorFlowBackend(_OfScorer):
    """A `Backend`."""

    def __init__(self, scorer: Scorer, precision: str) -> None:
        super().__init__(scorer, precision)
        self._score = scorer.score_records

    @full_float32()
    def score(self, records: Sequence[Record]) -> np.ndarray:
        return finite(self._score(_serialized(records)))


class TensorFlowSplitBackend(_OfScorer):
    """A `SplitBackend`. It refuses a model that has no two towers."""

    def __init__(self, scorer: Scorer, precision: str) -> None:
        super().__init__(scorer, precision)
        check_is_splittable(scorer.spec)
        self.fingerprint = scorer.fingerprint()
        vectors = output_spec(scorer.encode_documents)
        self.widths = {name: one.shape[-1] for name, one in vectors.items()}
        self._score = tf.function(
            lambda records, vectors: scorer.score_with(vectors, scorer.parse(records)[0]),
            [tf.TensorSpec([None], tf.string), vectors],
            autograph=False,
        ).get_concrete_function()

    @full_float32()
    def encode(self, columns: Mapping[str, Sequence[bytes]]) -> dict[str, np.ndarray]:
        vectors = self._scorer.encode_documents({name: tf.constant(one) for name, one in columns.items()})
        return {name: finite(values) for name, values in vectors.items()}

    @full_float32()
    def score(self, records: Sequence[Record], vectors: Mapping[str, np.ndarray]) -> np.ndarray:
        return finite(self._score(_serialized(records), vectors))


def _serialized(records: Sequence[Record]) -> tf.Tensor:
    return tf.constant(serialized(records))
