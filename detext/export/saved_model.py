"""The `export` folder: a SavedModel that takes raw strings, with DeText 3.x's inputs and outputs."""

import os
import re

import tensorflow as tf

from detext import storage
from detext.errors import DetextError
from detext.export import warmup
from detext.export.endpoints import Endpoints
from detext.export.signature import as_signature, legal_names
from detext.migrations import upgrade
from detext.model.scorer import Scorer
from detext.spec import model_json
from detext.spec.weights import Weights

_MODEL_JSON = "assets.extra/model.json"
_WEIGHT_KEY = re.compile(r"weights/([^/]+)/\.ATTRIBUTES/VARIABLE_VALUE")


def export(scorer: Scorer, path: str, step: int) -> None:
    """Publishes the scorer's model at `path` as a SavedModel, with its model spec and warm-up requests."""
    endpoints = Endpoints(scorer)
    root = tf.Module()
    root.featurizer = scorer.featurizer
    root.weights = {name.replace("/", "-"): parts[0] for name, parts in scorer.all_variables.items()}
    for name, (function, specs) in endpoints.functions().items():
        setattr(root, name, tf.function(function, [specs], autograph=False))
    offered = endpoints.signatures()
    names = legal_names({name: spec for _, specs in offered.values() for name, spec in specs.items()})
    signatures = {name: as_signature(*endpoint, names) for name, endpoint in offered.items()}
    with storage.publish(path, {"step": step}) as folder:
        try:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(root, folder, signatures, options)
        except tf.errors.OpError as error:
            raise OSError(error.message) from error
        storage.write_bytes(os.path.join(folder, _MODEL_JSON), model_json.encode(scorer.spec))
        storage.write_bytes(os.path.join(folder, warmup.FILE), warmup.requests(signatures, scorer.schema))


def load_scorer(model_dir: str, precision: str = "float32") -> Scorer:
    """Rebuilds a model from an export's model spec and weights. The saved graph is code, and is not run."""
    candidates = (storage.join(model_dir, "export"), model_dir.rstrip("/"))
    path = next((path for path in candidates if storage.is_bundle(path)), None)
    if path is None:
        unfinished = storage.exists(storage.join(model_dir, "hparams"))
        remedy = (
            "Finish the run, with --resume_training." if unfinished else "Name the out_dir of a finished run."
        )
        raise DetextError(f"{model_dir} holds no export of this DeText. {remedy}")
    with storage.fetch(path) as (folder, manifest):
        spec = model_json.decode(storage.read_bytes(os.path.join(folder, _MODEL_JSON)), path)
        scorer = Scorer(spec, precision)
        try:
            scorer.load(upgrade("weights", _stored_weights(folder), path, manifest["format_version"]))
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
            raise DetextError(f"The weights in {path} are damaged. Copy it again, or train anew.") from error
    return scorer


def _stored_weights(folder: str) -> Weights:
    """Reads the weights from the SavedModel's checkpoint, under the names that `export` gave them."""
    stored = tf.train.load_checkpoint(os.path.join(folder, "variables", "variables"))
    keys = filter(None, map(_WEIGHT_KEY.fullmatch, stored.get_variable_to_shape_map()))
    return {key[1].replace("-", "/"): stored.get_tensor(key[0]) for key in keys}
