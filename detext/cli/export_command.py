"""The command that writes a trained model in another library's format."""

import json
import os
from collections.abc import Mapping
from typing import Any

from detext import storage
from detext.cli.arguments import ExportArgs
from detext.console import log
from detext.errors import DetextError
from detext.registry import EXPORT_FORMATS
from detext.runtime import using_tensorflow
from detext.train.run_directory.directory import METRICS

_METRICS = {"best_step": int, "dev": dict, "test": dict, "lists": dict}


def export(args: ExportArgs) -> None:
    """Write a model as ONNX, to serve without TensorFlow, or for sentence-transformers."""
    if args.quantize and args.format != "onnx":
        raise DetextError("--quantize is for --format onnx. Remove it.")
    folder = storage.admit(args.output_dir)
    with storage.output_folder(folder) as staging, using_tensorflow(args.verbose):
        from detext.export.stored import ExportRequest, read_export

        stored = read_export(storage.admit(args.model_dir))
        order = ExportRequest(stored, _metrics_beside(stored.path, stored.step), args.quantize or "")
        for name, content in EXPORT_FORMATS[args.format](order).items():
            storage.write_bytes(storage.join(staging, name), content)
    log.info(f"Wrote {folder}")


def _metrics_beside(export_dir: str, step: int | None) -> Mapping[str, Any]:
    """Returns the metrics of the run that holds the export, if they are this step's."""
    path = storage.join(os.path.dirname(export_dir) or ".", METRICS)
    try:
        metrics = json.loads(storage.read_bytes(path))
    except (DetextError, ValueError):
        return {}
    return metrics if storage.has_shape(metrics, _METRICS) and metrics["best_step"] == step else {}
