"""The model in a run's `export` folder: its spec and its weights, without the SavedModel's graphs."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from detext import storage
from detext.errors import DetextError
from detext.migrations import upgrade
from detext.model.scorer import Scorer
from detext.spec import model_json
from detext.spec.exports import export_path, is_onnx
from detext.spec.model_spec import ModelSpec
from detext.spec.weights import Weights

MODEL_JSON = "assets.extra/model.json"
_WEIGHT_KEY = re.compile(r"weights/([^/]+)/\.ATTRIBUTES/VARIABLE_VALUE")


class Stored(NamedTuple):
    """The model in an export."""

    path: str
    spec: ModelSpec
    weights: Weights
    step: int | None


class ExportRequest(NamedTuple):
    """What `detext export` asks a format to write."""

    stored: Stored
    metrics: Mapping[str, Any]  # Of the model's run; empty if they are not at hand.
    quantize: str = ""


def load_scorer(model_dir: str, precision: str = "float32") -> Scorer:
    """Rebuilds a model from an export's model spec and weights. The saved graph is code, and is not run."""
    return scorer_of(read_export(model_dir), precision)


def scorer_of(stored: Stored, precision: str = "float32") -> Scorer:
    scorer = Scorer(stored.spec, precision)
    with _unless_damaged(stored.path):
        scorer.load(stored.weights)
    return scorer


def read_export(model_dir: str) -> Stored:
    """Reads the export that `model_dir` is or holds."""
    path = export_path(model_dir)
    if is_onnx(path):
        raise DetextError(
            f"{model_dir} is an ONNX export, which is only for scoring. Name the run that it came from."
        )
    with storage.fetch(path) as (folder, manifest):
        spec = model_json.decode(storage.read_bytes(os.path.join(folder, MODEL_JSON)), path)
        with _unless_damaged(path):
            weights = upgrade("weights", _stored_weights(folder), path, manifest["format_version"])
    return Stored(path, spec, weights, manifest.get("step"))


@contextlib.contextmanager
def _unless_damaged(path: str) -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
        raise DetextError(f"The weights in {path} are damaged. Copy it again, or train anew.") from error


def holding(variables: Mapping[str, tf.Variable]) -> tf.Module:
    """Returns the root of a SavedModel from which `read_export` reads these variables, by name."""
    root = tf.Module()
    root.weights = {name.replace("/", "-"): variable for name, variable in variables.items()}
    return root


def _stored_weights(folder: str) -> Weights:
    """Reads the weights from the SavedModel's checkpoint, under the names that `holding` gave them."""
    stored = tf.train.load_checkpoint(os.path.join(folder, "variables", "variables"))
    keys = filter(None, map(_WEIGHT_KEY.fullmatch, stored.get_variable_to_shape_map()))
    return {key[1].replace("-", "/"): stored.get_tensor(key[0]) for key in keys}
