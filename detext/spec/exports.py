"""Finds a model's export, and tells its kind: a run's SavedModel, or a folder of ONNX graphs."""

from detext import storage
from detext.errors import DetextError
from detext.spec import onnx_folder


def export_path(model_dir: str) -> str:
    """Returns the folder of the export that `model_dir` is or holds."""
    for path in (storage.join(model_dir, "export"), model_dir.rstrip("/")):
        if storage.is_bundle(path) or is_onnx(path):
            return path
    unfinished = storage.exists(storage.join(model_dir, "hparams"))
    remedy = (
        "Finish the run, with --resume_training." if unfinished else "Name the out_dir of a finished run."
    )
    raise DetextError(f"{model_dir} holds no export of this DeText. {remedy}")


def is_onnx(path: str) -> bool:
    """Whether an ONNX export is at `path`, though it may have lost a file."""
    signs = (onnx_folder.SETTINGS, onnx_folder.graph_file(onnx_folder.SCORER))
    return any(storage.exists(storage.join(path, name)) for name in signs)
