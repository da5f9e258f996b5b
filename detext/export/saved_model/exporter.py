"""Traces a model's SavedModel, checks it and publishes it."""

import os
from collections.abc import Callable

import tensorflow as tf

from detext import storage
from detext.console import log
from detext.data.lists import Lists
from detext.export.saved_model import token_inputs, warmup
from detext.export.saved_model.checking import is_fit_to_serve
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
        offered = self._endpoints.signatures()
        names = legal_names({name: spec for _, specs in offered.values() for name, spec in specs.items()})
        self._signatures = {name: as_signature(*endpoint, names) for name, endpoint in offered.items()}

    def save(
        self, path: str, step: int, sample: Lists | None, when_whole: Callable[[], None] = lambda: None
    ) -> None:
        """Publishes the scorer, as it is now, at `path`, with its model spec and warm-up requests.

        A SavedModel that fails its check on `sample` is published without its functions. It then cannot
        serve wrong scores, and still holds all that `load_model` reads.
        `when_whole` is called just before the export takes the place of an earlier one.
        """
        scorer, blender = self._scorer, self._graphs.blender
        variables = {name: parts[0] for name, parts in scorer.variables.items()}
        if blender and scorer.blend:
            blender.load(scorer.blend)
            variables |= blender.variables
        root, signatures, files = holding(variables), {}, {MODEL_JSON: model_json.encode(scorer.spec)}
        if is_fit_to_serve(self._endpoints, scorer, sample):
            root.featurizer, signatures = self._graphs.featurizer, self._signatures
            files |= self._client_files()
            for name, (function, specs) in self._endpoints.functions().items():
                setattr(root, name, tf.function(function, [specs], autograph=False))
        with storage.publish(path, {"step": step}, when_whole) as folder:
            try:
                options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
                tf.saved_model.save(root, folder, signatures, options)
            except tf.errors.OpError as error:
                raise OSError(error.message) from error
            for name, content in files.items():
                storage.write_bytes(os.path.join(folder, name), content)

    def _client_files(self) -> dict[str, bytes]:
        spec = self._scorer.spec
        files = {warmup.FILE: warmup.requests(self._signatures, spec.schema)}
        if token_inputs.tokenized_columns(spec):
            files |= token_inputs.client_files(spec)
            log.info(
                f"TensorFlow cannot run this tokenizer, so the SavedModel takes token ids from its "
                f"{token_inputs.TOKENIZER_FILE}. load_model and the commands take text."
            )
        return files
