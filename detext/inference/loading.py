"""Opens a stored model. This is the one place that picks a back end, and imports it."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from detext import storage
from detext.errors import DetextError
from detext.inference.backend import Backend, SplitBackend
from detext.inference.document_vectors import DocumentVectors
from detext.inference.predictor import Predictor
from detext.runtime import using_tensorflow
from detext.spec.exports import export_path, is_onnx

Path = str | PathLike[str]


@dataclass(frozen=True, kw_only=True)
class BackendConfig:
    """The options of a back end. `verbose` shows its library's own messages."""

    precision: str = "float32"
    verbose: bool = False


def load_predictor(
    model_dir: Path, vectors_file: Path, first_dir: Path, top: int, config: BackendConfig
) -> Predictor:
    """Loads a model, and perhaps its stored vectors or a first pass that picks the `top` documents.

    With two passes, the vectors are the first model's, because the second sees few documents.
    """
    if first_dir:
        return Predictor(
            load_backend(model_dir, config), load_predictor(first_dir, vectors_file, "", top, config), top
        )
    if vectors_file:
        return Predictor(
            DocumentVectors(load_split_backend(model_dir, config), storage.admit(str(vectors_file)))
        )
    return Predictor(load_backend(model_dir, config))


def load_backend(model_dir: Path, config: BackendConfig) -> Backend:
    return _load(model_dir, config, is_split=False)


def load_split_backend(model_dir: Path, config: BackendConfig) -> SplitBackend:
    return _load(model_dir, config, is_split=True)


def _load(model_dir: Path, config: BackendConfig, is_split: bool) -> Any:
    path = export_path(storage.admit(str(model_dir)))
    if is_onnx(path):
        from detext.inference.onnx.backend import OnnxBackend, OnnxSplitBackend

        return (OnnxSplitBackend if is_split else OnnxBackend)(_onnx_files(path, config), path)
    with using_tensorflow(config.verbose):
        from detext.inference.tensorflow_backend import TensorFlowBackend, TensorFlowSplitBackend

        return (TensorFlowSplitBackend if is_split else TensorFlowBackend).load(path, config.precision)


def _onnx_files(path: str, config: BackendConfig) -> dict[str, bytes]:
    if config.precision == "bfloat16":
        raise DetextError(
            f"{path} is an ONNX export, whose precision was fixed when it was written. Remove --precision."
        )
    return storage.read_bundle(path)
