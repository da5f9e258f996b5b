"""Opens a stored model. This is the one place that picks a back end, and imports it."""

from dataclasses import dataclass
from os import PathLike

from detext import storage
from detext.errors import DetextError
from detext.inference.backend import SplitBackend
from detext.inference.document_vectors import DocumentVectors
from detext.inference.predictor import Predictor
from detext.inference.stored_vectors import StoredVectors
from detext.runtime import using_tensorflow
from detext.spec.exports import export_path, is_onnx
from detext.spec.towers import why_unsplittable

Path = str | PathLike[str]


@dataclass(frozen=True, kw_only=True)
class BackendConfig:
    """The options of a back end. `verbose` shows its library's own messages."""

    precision: str = "float32"
    verbose: bool = False


def load_predictor(
    model_dir: Path,
    vectors_file: Path,
    first_dir: Path,
    top: int,
    config: BackendConfig,
    serves: bool = False,
) -> Predictor:
    """Loads a model, and perhaps its stored vectors or a first pass that picks the `top` documents.

    With two passes, the vectors are the first model's, because the second sees few documents.
    An ONNX export, and any model that `serves`, keeps the vectors of recent documents.
    """
    first = load_predictor(first_dir, vectors_file, "", top, config, serves) if first_dir else None
    if vectors_file and not first:
        backend = load_split_backend(model_dir, config)
        return Predictor(
            DocumentVectors(backend, StoredVectors.read(backend, storage.admit(str(vectors_file))))
        )
    path = _export_in(model_dir)
    backend = _load(path, config, is_split=serves)
    return Predictor(DocumentVectors(backend) if serves or is_onnx(path) else backend, first, top)


def load_split_backend(model_dir: Path, config: BackendConfig) -> SplitBackend:
    """Loads a model, and refuses one whose documents cannot be encoded ahead of time."""
    backend = _load(_export_in(model_dir), config, is_split=True)
    if reason := why_unsplittable(backend.spec):
        raise DetextError(reason)
    if not backend.spec.schema.ranks:
        raise DetextError("This model is a classifier, and has no documents to encode ahead of time.")
    return backend


def _export_in(model_dir: Path) -> str:
    return export_path(storage.admit(str(model_dir)))


def _load(path: str, config: BackendConfig, is_split: bool) -> SplitBackend:
    if is_onnx(path):
        from detext.inference.onnx.backend import OnnxBackend

        return OnnxBackend(_onnx_files(path, config), path)
    with using_tensorflow(config.verbose):
        from detext.inference.tensorflow_backend import TensorFlowBackend

        return TensorFlowBackend.load(path, config.precision, is_split)


def _onnx_files(path: str, config: BackendConfig) -> dict[str, bytes]:
    if config.precision == "bfloat16":
        raise DetextError(
            f"{path} is an ONNX export, whose precision was fixed when it was written. Remove --precision."
        )
    return storage.read_bundle(path)
