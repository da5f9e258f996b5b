"""Scores with the files of an ONNX export. In the shapes, a batch has N documents."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detext.errors import DetextError
from detext.features.featurizer import Features, Featurizer
from detext.features.inputs import Inputs
from detext.inference.backend import check_is_splittable
from detext.inference.onnx.encoding import Encoding, Vectors
from detext.inference.onnx.sessions import Session
from detext.ingest.records.record import Record
from detext.objectives.clicks import Examination
from detext.objectives.metrics import finite
from detext.spec import model_json
from detext.spec.model_spec import uses_vectors
from detext.spec.onnx_folder import MODEL, SCORER, SETTINGS, Settings
from detext.spec.towers import groups


class _OfFiles:
    """A back end that is built from the content of an export's files, and pickles as that."""

    def __init__(self, files: Mapping[str, bytes], origin: str) -> None:
        self._files, self._origin = files, origin
        try:
            self.spec, settings = (
                model_json.decode(files[MODEL], origin),
                Settings.decode(files[SETTINGS], origin),
            )
            sessions = {name: Session(files, name) for name in settings.graphs}
            self._scorer, self._featurizer = sessions[SCORER], Featurizer(self.spec, settings.characters)
        except DetextError:
            raise
        except Exception as error:  # The runtime's errors have no narrower base.
            raise DetextError(
                f"{origin} cannot be loaded ({error!r}). Copy it again, or export anew."
            ) from error
        args, self._schema, curve = self.spec.args, self.spec.schema, settings.examination
        self.fingerprint, self._encoding = settings.fingerprint, Encoding(self.spec, sessions)
        self._groups = groups(args, self._schema) if uses_vectors(args, self._schema) else ()
        self.examination = None
        if curve or self._schema.propensity:
            self.examination = Examination(
                np.array(curve, np.float32) if curve else None, args.min_propensity
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._files, self._origin)

    def _score(self, records: Sequence[Record], documents: Mapping[str, np.ndarray] | None) -> np.ndarray:
        """Returns [N, outputs]. It encodes the documents unless their vectors are given."""
        if not any(record.size for record in records):
            return np.zeros((0, self._schema.outputs), np.float32)
        inputs = Inputs.of(records, self._schema)
        features = Features(self._featurizer, inputs.strings)
        given = dict(documents or {})
        for group in self._groups:
            given |= {} if group.key in given else self._encoding.of_group(group, features)
        if self.spec.network.bert_mode == "cross":
            given |= self._encoding.of_pairs(features, inputs.lists)
        # A graph cannot take a maximum over no tokens.
        given |= {key: np.pad(one, [(0, 0), (0, 1), (0, 0)]) for key, one in given.items() if not one.size}
        for number, entries in enumerate(inputs.sparse):
            given |= {f"sparse_{number}_{part}": values for part, values in entries._asdict().items()}
        numbers = {"signals": features.signals(inputs), "dense": self._featurizer.scaled(inputs.dense)}
        return finite(self._scorer(given | numbers | {"lists": inputs.lists, "tasks": inputs.tasks})[0])


class OnnxBackend(_OfFiles):
    """A `Backend`."""

    def score(self, records: Sequence[Record]) -> np.ndarray:
        return self._score(records, None)


class OnnxSplitBackend(_OfFiles):
    """A `SplitBackend`. It refuses a model that has no two towers."""

    def __init__(self, files: Mapping[str, bytes], origin: str) -> None:
        super().__init__(files, origin)
        check_is_splittable(self.spec)
        self._doc, shapes = self._groups[-1], self._scorer.shapes
        self.widths = {
            key: shapes[key][-1] for key in (self._doc.key, *self._doc.token_keys) if key in shapes
        }

    def encode(self, columns: Mapping[str, Sequence[bytes]]) -> Vectors:
        vectors = self._encoding.of_group(self._doc, Features(self._featurizer, columns))
        return {key: finite(values) for key, values in vectors.items()}

    def score(self, records: Sequence[Record], vectors: Mapping[str, np.ndarray]) -> np.ndarray:
        return self._score(records, vectors)
