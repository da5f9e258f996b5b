"""The TensorFlow back end. Its graphs are traced on construction, so that no threads race to trace them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from detext.cluster.nvidia import warn_of_unusable_gpu
from detext.data.table import Table, strings_of
from detext.export.stored import Stored, load_scorer, scorer_of
from detext.inference import forks
from detext.inference.backend import check_is_splittable
from detext.ingest.records.record import Record
from detext.ingest.records.tabulating import lists_of
from detext.model.scorer import Scorer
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
        stored = model_json.encode(self.spec), self._scorer.weights()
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

    @full_float32()
    def score(self, records: Sequence[Record]) -> np.ndarray:
        return self._scorer.outputs(lists_of(records, self.spec.schema))


class TensorFlowSplitBackend(_OfScorer):
    """A `SplitBackend`. It refuses a model that has no two towers."""

    def __init__(self, scorer: Scorer, precision: str) -> None:
        super().__init__(scorer, precision)
        check_is_splittable(scorer.spec)
        self.fingerprint = scorer.fingerprint()
        self.widths = scorer.vector_widths

    @full_float32()
    def encode(self, columns: Mapping[str, Sequence[bytes]]) -> dict[str, np.ndarray]:
        strings = {name: strings_of(values) for name, values in columns.items()}
        return self._scorer.encode_documents(Table(len(next(iter(columns.values()))), strings))

    @full_float32()
    def score(self, records: Sequence[Record], vectors: Mapping[str, np.ndarray]) -> np.ndarray:
        return self._scorer.outputs(lists_of(records, self.spec.schema), vectors)
