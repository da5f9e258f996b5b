"""`load_model`, and the `Model` that it returns."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Any

from detext.args import coercion
from detext.args.flag import Flag
from detext.args.groups import PRECISIONS
from detext.errors import DetextError
from detext.evaluation.stream import evaluator_for
from detext.inference import forks
from detext.inference.loading import BackendConfig, Path, load_predictor
from detext.inference.one_list import ListReader
from detext.inference.predictions import Prediction, best_first
from detext.inference.predictor import Predictor
from detext.objectives.metrics import Evaluation
from detext.spec.schema import Schema

# The options are read as the flags of the same names are.
_TOP = Flag("rerank_top", int, False, 10, "", low=1)
_PRECISION = Flag("precision", str, False, "float32", "", PRECISIONS)
_METRICS = Flag("all_metrics", str, True, [], "")
_TREC_EVAL = Flag("trec_eval", bool, False, False, "")
_PROBABILITIES, _EXPLAIN = (Flag(name, bool, False, False, "") for name in ("probabilities", "explain"))


def load_model(
    model_dir: Path,
    *,
    document_vectors_file: Path | None = "",
    first_pass_model_dir: Path | None = "",
    rerank_top: int = 10,
    precision: str = "float32",
) -> "Model":
    """Loads the best model of a run. `model_dir` is its `out_dir`, its `export`, or an ONNX export."""
    predictor = load_predictor(
        coercion.path(model_dir, "model_dir"),
        coercion.optional_path(document_vectors_file, "document_vectors_file"),
        coercion.optional_path(first_pass_model_dir, "first_pass_model_dir"),
        _TOP.parse(coercion.limit(rerank_top)),
        BackendConfig(precision=_PRECISION.parse(precision)),
    )
    return Model(predictor)


class Model:
    """A trained model, which is safe to share between threads, and pickles with its weights and vectors.

    `data` is whatever train_file may be, or any iterable of dicts. `reading` takes the flags that say how to
    read it, such as `label_map` and `max_bad_rows`.
    """

    def __init__(self, predictor: Predictor) -> None:
        self._loaded, self._schema, self._reader = predictor, predictor.schema, ListReader(predictor)

    def __getstate__(self) -> tuple[Schema, bytes]:
        # As bytes, so that `__setstate__` can choose not to build the back end.
        return self._schema, pickle.dumps(self._predictor, pickle.HIGHEST_PROTOCOL)

    def __setstate__(self, state: tuple[Schema, bytes]) -> None:
        self._schema, predictor = state
        # A pool hangs on an error in unpickling, so a forked process gets its error at the first call.
        if not forks.is_forked():
            self._loaded = pickle.loads(predictor)
            self._reader = ListReader(self._loaded)

    @property
    def _predictor(self) -> Predictor:
        forks.refuse_if_forked()
        return self._loaded

    @property
    def task_type(self) -> str:
        return self._schema.task

    @property
    def class_names(self) -> list[str]:
        """The classes in the order of `probabilities`; empty for a ranker, or if the labels were numbers."""
        return list(self._schema.class_names)

    def rank(self, /, query: str | None, documents: Any, **columns: Any) -> list[Prediction]:
        """Ranks one list, and returns {doc_id, score, rank} for each document, best first.

        `documents` is a table, or an iterable. A document is its text or, if the model reads more, a dict
        of its columns. `columns` gives those that a list has once, such as the user's. With
        `probabilities=True`, each row also has the `probability` that the document is relevant.
        """
        return self._ranked(query, documents, columns, explain=False)

    def explain(self, /, query: str | None, documents: Any, **columns: Any) -> list[Prediction]:
        """Returns the rows of `rank`, with a `base` and `contributions` by column that sum to the score."""
        return self._ranked(query, documents, columns, explain=True)

    def predict(self, /, data: Any, **reading: Any) -> Iterator[Prediction]:
        """Streams one row for each document or example, list by list. Labels are not needed.

        `probabilities=True` and `explain=True` add the fields of `rank` and `explain`.
        """
        predictor = self._predictor
        extras = {flag.name: flag.parse(reading.pop(flag.name, None)) for flag in (_PROBABILITIES, _EXPLAIN)}
        return predictor.predictions(
            predictor.batches(predictor.input(data, reading), labelled=False), **extras
        )

    def evaluate(
        self,
        /,
        data: Any,
        metrics: Iterable[str] | str | None = None,
        *,
        trec_eval: bool = False,
        **reading: Any,
    ) -> Evaluation:
        """Scores labelled data, by default with the metrics of the training run."""
        predictor = self._predictor
        evaluator = evaluator_for(predictor, _METRICS.parse(metrics), _TREC_EVAL.parse(trec_eval))
        batches = predictor.batches(predictor.input(data, reading), labelled=True)
        return evaluator.result(map(predictor.score, batches))

    def _ranked(self, query: Any, documents: Any, columns: dict[str, Any], explain: bool) -> list[Prediction]:
        predictor, schema = self._predictor, self._schema
        if not schema.ranks:
            raise DetextError("This model is a classifier, and does not rank. Use predict().")
        # It is no parameter of its own, because a model may have a column of this name.
        is_column = _PROBABILITIES.name in (*schema.list_strings, *schema.list_dense, schema.task_id)
        probabilities = not is_column and _PROBABILITIES.parse(columns.pop(_PROBABILITIES.name, None))
        if not (keyed := self._reader.read(query, documents, columns)):
            return []
        extras = predictor.extras(probabilities, explain)
        predictor.spot_check(keyed.lists, "rank()")
        return best_first(predictor.score(keyed), schema, extras)
