"""Traces a model's SavedModel, checks it and publishes it."""

import os
from collections.abc import Callable

import tensorflow as tf

from detext import storage
from detext.console import log
from detext.data.lists import Lists
from detext.export.saved_model import token_inputs, warmup
from detext.export.saved_model.endpoints import Endpoints
from detext.export.saved_model.graphs import Graphs
from detext.export.saved_model.signature import as_signature, legal_names
from detext.export.stored import MODEL_JSON, holding
from detext.model.scorer import Scorer
from detext.spec import model_json


class Exporter:
    """A scorer's SavedModel. Building it traces the graphs, which need no weights, trees or calibration."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._graphs = scorer, Graphs(scorer.spec, scorer.model)
        self._endpoints = Endpoints(scorer.spec, self._graphs)
        self._functions = {
            name: tf.function(function, [specs], autograph=False)
            for name, (function, specs) in self._endpoints.functions().items()
        }
        offered = self._endpoints.signatures()
        names = legal_names({name: spec for _, specs in offered.values() for name, spec in specs.items()})
        self._signatures = {name: as_signature(*endpoint, names) for name, endpoint in offered.items()}
        for function in (*self._functions.values(), *self._signatures.values()):
            function.get_concrete_function()

    def save(
        self, path: str, step: int, sample: Lists | None, when_whole: Callable[[], None] = lambda: None
    ) -> None:
        """Publishes the scorer, as it is now, at `path`, with its model spec and warm-up requests.

        The first few lists of `sample` serve for the check.
        `when_whole` is called just before the export takes the place of an earlier one.
        """
        scorer, blender = self._scorer, self._graphs.blender
        variables = {name: parts[0] for name, parts in scorer.variables.items()}
        if blender:
            blender.load(scorer.weights())
            variables |= blender.variables
        root = holding(variables)
        root.featurizer = self._graphs.featurizer
        for name, function in self._functions.items():
            setattr(root, name, function)
        with storage.publish(path, {"step": step}, when_whole) as folder:
            try:
                options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
                tf.saved_model.save(root, folder, self._signatures, options)
            except tf.errors.OpError as error:
                raise OSError(error.message) from error
            for name, content in self._extra_files().items():
                storage.write_bytes(os.path.join(folder, name), content)

    def _extra_files(self) -> dict[str, bytes]:
        spec = self._scorer.spec
        files = {
            MODEL_JSON: model_json.encode(spec),
            warmup.FILE: warmup.requests(self._signatures, spec.schema),
        }
        if token_inputs.tokenized_columns(spec):
            files |= token_inputs.client_files(spec)
            log.info(
                f"TensorFlow cannot run this tokenizer, so the SavedModel takes token ids from its "
                f"{token_inputs.TOKENIZER_FILE}. load_model and the commands take text."
            )
        return files
