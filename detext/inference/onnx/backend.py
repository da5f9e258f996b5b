"""Scores with the files of an ONNX export. In the shapes, a batch has N documents."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.data.table import Table
from detext.errors import DetextError
from detext.features.featurizer import Featurizer
from detext.inference.onnx.encoding import Encoding
from detext.inference.onnx.sessions import Session
from detext.objectives.clicks import examination_of
from detext.objectives.metrics import finite
from detext.spec import model_json
from detext.spec.onnx_folder import MODEL, PAIR_VECTORS, SCORER, SETTINGS, Settings
from detext.spec.towers import groups

Arrays = dict[str, np.ndarray]

_RECENT_BYTES = 128 << 20


class OnnxBackend:
    """A `SplitBackend` that is built from the content of an export's files, and pickles as that."""

    def __init__(self, files: Mapping[str, bytes], origin: str) -> None:
        self._files, self._origin = files, origin
        try:
            spec, settings = model_json.decode(files[MODEL], origin), Settings.decode(files[SETTINGS], origin)
            sessions = {name: Session(files, name) for name in settings.graphs}
            self._scorer, self._featurizer = (
                sessions[SCORER],
                Featurizer(spec, settings.characters, _RECENT_BYTES),
            )
        except DetextError:
            raise
        except Exception as error:  # The runtime's errors have no narrower base.
            raise DetextError(
                f"{origin} cannot be loaded ({error!r}). Copy it again, or export anew."
            ) from error
        self.spec, self.fingerprint = spec, settings.fingerprint
        self.examination = examination_of(spec, settings.examination or None)
        self._schema, self._encoding = spec.schema, Encoding(spec, sessions)
        *self._context, self._doc = groups(spec.network, self._schema)
        self._shapes = shapes = self._scorer.shapes  # It takes no vectors if the network has no share.
        kinds = [] if PAIR_VECTORS in shapes else [self._doc.key, *self._doc.token_keys]
        self.widths = {kind: shapes[kind][-1] for kind in kinds if kind in shapes}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._files, self._origin)

    def prepare(self, documents: Table) -> None:
        self._featurizer.analyze(documents)

    def encode(self, documents: Table, rows: np.ndarray) -> dict[str, Packed]:
        vectors = self._encoding.of_group(self._doc, self._featurizer.document_fields(documents, rows))
        return {kind: one.with_values(finite(one.values)) for kind, one in vectors.items()}

    def score(self, lists: Lists, vectors: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
        return finite(self._scorer(self.scorer_inputs(lists, vectors))[0])

    def scorer_inputs(self, lists: Lists, vectors: Mapping[str, np.ndarray] | None = None) -> Arrays:
        """Returns the vectors, signals and numbers that the graph "scorer" takes, by name."""
        schema, featurizer, inputs = self._schema, self._featurizer, dict(vectors or {})
        for group in (*self._context, self._doc):
            if group.key in self._shapes and group.key not in inputs:
                encoded = self._encoding.of_group(group, featurizer.fields(lists, group.text + group.ids))
                inputs |= {kind: one.padded() for kind, one in encoded.items()}
        if PAIR_VECTORS in self._shapes:
            inputs[PAIR_VECTORS] = self._encoding.of_pairs(featurizer.fields(lists, schema.text))
        for number, entries in enumerate(map(lists.entries, schema.all_sparse)):
            inputs |= {f"sparse_{number}_{part}": values for part, values in entries._asdict().items()}
        inputs |= {"lists": lists.owners, "tasks": lists.tasks(schema), "dense": featurizer.dense(lists)}
        return inputs | {"signals": featurizer.signals(lists)}
