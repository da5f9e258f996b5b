"""The TensorFlow back end. Its graphs are traced on construction, so that no threads race to trace them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detext.cluster.nvidia import warn_of_unusable_gpu
from detext.data.lists import Lists
from detext.data.packed import Packed, splits_of
from detext.data.table import Table
from detext.export.stored import Stored, load_scorer, scorer_of
from detext.inference import forks
from detext.model.scorer import Scorer
from detext.runtime import call_with_tensorflow, full_float32
from detext.spec import model_json
from detext.spec.weights import Weights


class TensorFlowBackend:
    """A `SplitBackend` that is built on a scorer. It pickles as a spec and weights, and so needs no files."""

    def __init__(self, scorer: Scorer, precision: str, is_split: bool = False) -> None:
        """Only with `is_split` does it trace the graphs that encode documents and take their vectors."""
        self._scorer, self._options = scorer, (precision, is_split)
        self.spec, self.examination = scorer.spec, scorer.examination()
        self.widths = scorer.trace(is_split)
        forks.note_running()

    @classmethod
    def load(cls, model_dir: str, precision: str, is_split: bool) -> "TensorFlowBackend":
        """Returns the back end for the export in `model_dir`."""
        forks.refuse_if_forked()
        warn_of_unusable_gpu()
        return cls(load_scorer(model_dir, precision), precision, is_split)

    def __reduce__(self) -> tuple[Any, ...]:
        stored = model_json.encode(self.spec), self._scorer.weights()
        # By name, since unpickling the class itself would import TensorFlow with all its noise.
        return call_with_tensorflow, (f"{__name__}:TensorFlowBackend.unpickled", *stored, *self._options)

    @classmethod
    def unpickled(cls, spec: bytes, stored: Weights, precision: str, is_split: bool) -> "TensorFlowBackend":
        origin = "The pickled model"
        scorer = scorer_of(Stored(origin, model_json.decode(spec, origin), stored, None), precision)
        return cls(scorer, precision, is_split)

    @property
    def fingerprint(self) -> str:
        return self._scorer.fingerprint()

    def prepare(self, documents: Table) -> None:
        self._scorer.featurizer.analyze(documents)

    @full_float32()
    def encode(self, documents: Table, rows: np.ndarray) -> dict[str, Packed]:
        vectors = self._scorer.encode_documents(documents, rows)
        return {kind: _packed(kind, padded) for kind, padded in vectors.items()}

    @full_float32()
    def score(self, lists: Lists, vectors: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
        return self._scorer.outputs(lists, vectors)


def _packed(kind: str, padded: np.ndarray) -> Packed:
    """Returns vectors [n, longest, D] without padding. The last channel of a token's vector is 1."""
    is_real = padded[..., -1] > 0 if "_token_" in kind else np.ones(padded.shape[:2], bool)
    return Packed(padded[is_real], splits_of(is_real.sum(1)))
