"""Scores with the files of an ONNX export. In the shapes, a batch has N documents."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detext.data.packed import Packed, distinct
from detext.data.table import Table
from detext.errors import DetextError
from detext.features.featurizer import Featurizer
from detext.inference.backend import by_column, check_is_splittable
from detext.inference.onnx.document_cache import Description, Document, DocumentCache
from detext.inference.onnx.encoding import Encoding
from detext.inference.onnx.sessions import Session
from detext.ingest.records.record import Record
from detext.ingest.records.tabulating import lists_of
from detext.objectives.clicks import examination_of
from detext.objectives.metrics import finite
from detext.spec import model_json
from detext.spec.model_spec import uses_vectors
from detext.spec.onnx_folder import MODEL, PAIR_VECTORS, SCORER, SETTINGS, Settings
from detext.spec.towers import Group, groups

Arrays = dict[str, np.ndarray]


class _OfFiles:
    """A back end that is built from the content of an export's files, and pickles as that."""

    def __init__(self, files: Mapping[str, bytes], origin: str) -> None:
        self._files, self._origin = files, origin
        try:
            spec, settings = model_json.decode(files[MODEL], origin), Settings.decode(files[SETTINGS], origin)
            sessions = {name: Session(files, name) for name in settings.graphs}
            self._scorer, self._featurizer = sessions[SCORER], Featurizer(spec, settings.characters)
        except DetextError:
            raise
        except Exception as error:  # The runtime's errors have no narrower base.
            raise DetextError(
                f"{origin} cannot be loaded ({error!r}). Copy it again, or export anew."
            ) from error
        self.spec, self.fingerprint = spec, settings.fingerprint
        self.examination = examination_of(spec, settings.examination or None)
        self._schema, self._encoding = spec.schema, Encoding(spec, sessions)
        has_vectors = uses_vectors(spec.network, self._schema)
        *self._asking, self._doc = (
            groups(spec.network, self._schema) if has_vectors else [Group("doc", (), ())]
        )
        self._cache = DocumentCache()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._files, self._origin)

    def _score(self, records: Sequence[Record], stored: Mapping[str, np.ndarray]) -> np.ndarray:
        """Returns [N, outputs]. `stored` has the documents' vectors, if `_described` does not."""
        if not any(record.size for record in records):
            return np.zeros((0, self._schema.outputs), np.float32)
        return finite(self._scorer(self.scorer_inputs(records) | _with_a_token(stored))[0])

    def scorer_inputs(self, records: Sequence[Record]) -> Arrays:
        """Returns the vectors, signals and numbers that the graph "scorer" takes, by name."""
        schema, lists = self._schema, lists_of(records, self._schema)
        documents, places = distinct(
            zip(*(lists.column(name).to_pylist() for name in schema.doc_strings), strict=True)
        )
        described = self._cache(documents, self._described) if documents else {}
        given = {key: described[key].padded()[places] for key in described.keys() & self._scorer.shapes}
        for group in self._asking:
            fields = self._featurizer.fields(lists, group.text + group.ids)
            given |= _padded(self._encoding.of_group(group, fields))
        if PAIR_VECTORS in self._scorer.shapes:
            given[PAIR_VECTORS] = self._encoding.of_pairs(self._featurizer.fields(lists, schema.text))
        given |= {"lists": lists.owners, "tasks": lists.tasks(schema), "dense": self._featurizer.dense(lists)}
        for number, entries in enumerate(map(lists.entries, schema.all_sparse)):
            given |= {f"sparse_{number}_{part}": values for part, values in entries._asdict().items()}
        return given | {"signals": self._featurizer.signals(lists)}

    def _described(self, documents: Sequence[Document]) -> Description:
        """Returns the vectors of these documents, unless the caller has them."""
        return {}

    def _encoded(self, columns: Mapping[str, Sequence[bytes]]) -> Description:
        table, rows = Table.of_distinct(columns, len(next(iter(columns.values()))))
        return self._encoding.of_group(self._doc, self._featurizer.document_fields(table, rows))


class OnnxBackend(_OfFiles):
    """A `Backend`."""

    def score(self, records: Sequence[Record]) -> np.ndarray:
        return self._score(records, {})

    def _described(self, documents: Sequence[Document]) -> Description:
        return self._encoded(by_column(documents, self._schema.doc_strings))


class OnnxSplitBackend(_OfFiles):
    """A `SplitBackend`. It refuses a model that has no two towers."""

    def __init__(self, files: Mapping[str, bytes], origin: str) -> None:
        super().__init__(files, origin)
        check_is_splittable(self.spec)
        shapes = self._scorer.shapes
        self.widths = {
            key: shapes[key][-1] for key in (self._doc.key, *self._doc.token_keys) if key in shapes
        }

    def encode(self, columns: Mapping[str, Sequence[bytes]]) -> Arrays:
        vectors = _padded(self._encoded(columns))
        return {key: finite(values) for key, values in vectors.items()}

    def score(self, records: Sequence[Record], vectors: Mapping[str, np.ndarray]) -> np.ndarray:
        return self._score(records, vectors)


def _padded(vectors: Mapping[str, Packed]) -> Arrays:
    return {key: values.padded() for key, values in vectors.items()}


def _with_a_token(given: Mapping[str, np.ndarray]) -> Arrays:
    """Pads stored token vectors if all texts are empty. A graph cannot take a maximum over no tokens."""
    empty = [key for key, values in given.items() if values.ndim == 3 and not values.size]
    return dict(given) | {key: np.pad(given[key], [(0, 0), (0, 1), (0, 0)]) for key in empty}
