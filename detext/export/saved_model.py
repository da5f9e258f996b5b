"""The `export` folder: a SavedModel that has DeText 3.x's inputs and outputs."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from detext import storage
from detext.console import log
from detext.errors import DetextError
from detext.export import token_inputs, warmup
from detext.export.endpoints import Endpoints
from detext.export.signature import as_signature, legal_names
from detext.migrations import upgrade
from detext.model.scorer import Scorer
from detext.spec import model_json
from detext.spec.exports import export_path, is_onnx
from detext.spec.model_spec import ModelSpec
from detext.spec.weights import Weights

_MODEL_JSON = "assets.extra/model.json"
_WEIGHT_KEY = re.compile(r"weights/([^/]+)/\.ATTRIBUTES/VARIABLE_VALUE")


def export(scorer: Scorer, path: str, step: int, when_whole: Callable[[], None] = lambda: None) -> None:
    """Publishes the scorer's model at `path` as a SavedModel, with its model spec and warm-up requests.

    `when_whole` is called just before it takes the place of an earlier export.
    """
    extras = {_MODEL_JSON: model_json.encode(scorer.spec)}
    if token_inputs.tokenized_columns(scorer.spec):
        scorer, extras = token_inputs.IdScorer(scorer), extras | token_inputs.client_files(scorer.spec)
        log.info(
            f"TensorFlow cannot run this tokenizer, so the SavedModel takes token ids from its "
            f"{token_inputs.TOKENIZER_FILE}. load_model and the commands take text."
        )
    endpoints = Endpoints(scorer)
    root = tf.Module()
    root.featurizer = scorer.featurizer
    root.weights = {name.replace("/", "-"): parts[0] for name, parts in scorer.all_variables.items()}
    for name, (function, specs) in endpoints.functions().items():
        setattr(root, name, tf.function(function, [specs], autograph=False))
    offered = endpoints.signatures()
    names = legal_names({name: spec for _, specs in offered.values() for name, spec in specs.items()})
    signatures = {name: as_signature(*endpoint, names) for name, endpoint in offered.items()}
    with storage.publish(path, {"step": step}, when_whole) as folder:
        try:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(root, folder, signatures, options)
        except tf.errors.OpError as error:
            raise OSError(error.message) from error
        for name, content in (extras | {warmup.FILE: warmup.requests(signatures, scorer.schema)}).items():
            storage.write_bytes(os.path.join(folder, name), content)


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
        spec = model_json.decode(storage.read_bytes(os.path.join(folder, _MODEL_JSON)), path)
        with _unless_damaged(path):
            weights = upgrade("weights", _stored_weights(folder), path, manifest["format_version"])
    return Stored(path, spec, weights, manifest.get("step"))


@contextlib.contextmanager
def _unless_damaged(path: str) -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
        raise DetextError(f"The weights in {path} are damaged. Copy it again, or train anew.") from error


def _stored_weights(folder: str) -> Weights:
    """Reads the weights from the SavedModel's checkpoint, under the names that `export` gave them."""
    stored = tf.train.load_checkpoint(os.path.join(folder, "variables", "variables"))
    keys = filter(None, map(_WEIGHT_KEY.fullmatch, stored.get_variable_to_shape_map()))
    return {key[1].replace("-", "/"): stored.get_tensor(key[0]) for key in keys}
