"""`load_model`, and the `Model` that it returns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from detext.errors import DetextError
from detext.evaluation.stream import evaluator_for
from detext.inference.loading import BackendConfig, Path, load_predictor
from detext.inference.one_list import as_row
from detext.inference.predictions import Prediction, predictions
from detext.inference.predictor import Predictor
from detext.ingest.records.reader import RecordReader
from detext.objectives.metrics import Evaluation


def load_model(
    model_dir: Path,
    *,
    document_vectors_file: Path = "",
    first_pass_model_dir: Path = "",
    rerank_top: int = 10,
    precision: str = "float32",
) -> "Model":
    """Loads the best model of a run. `model_dir` is the run's `out_dir`, or the `export` folder in it."""
    config = BackendConfig(precision=precision)
    return Model(load_predictor(model_dir, document_vectors_file, first_pass_model_dir, rerank_top, config))


class Model:
    """A trained model, which is safe to share between threads.

    `data` is whatever train_file may be, or any iterable of dicts. `reading` takes the flags that say how to
    read it, such as `label_map` and `max_bad_rows`.
    """

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._schema = predictor, predictor.schema

    @property
    def task_type(self) -> str:
        return self._schema.task

    @property
    def class_names(self) -> list[str]:
        """The classes in the order of `probabilities`; empty for a ranker, or if the labels were numbers."""
        return list(self._schema.class_names)

    def rank(
        self, query: str | None, documents: Sequence[str | Mapping[str, Any]], **columns: Any
    ) -> list[Prediction]:
        """Ranks one list, and returns {doc_id, score, rank} for each document, best first.

        A document is its text or, if the model reads more, a dict of its columns. `columns` gives those
        that a list has once, such as the user's.
        """
        if not self._schema.ranks:
            raise DetextError("This model is a classifier, and does not rank. Use predict().")
        if isinstance(documents, str | Mapping):
            raise DetextError("rank() takes a list of documents, and got a single one. Put it in a list.")
        if len(documents) == 0:
            return []
        row = as_row(self._schema, query, list(map(self._completed, documents)), columns)
        scored = self._predictor.scored([RecordReader(self._schema, labelled=False).read(row)])
        best_first = sorted(predictions(scored, self._schema), key=lambda row: row["rank"])
        return [{key: row[key] for key in ("doc_id", "score", "rank")} for row in best_first]

    def predict(self, data: Any, **reading: Any) -> Iterator[Prediction]:
        """Streams one row for each document or example, list by list. Labels are not needed."""
        predictor = self._predictor
        return predictions(
            predictor.scored(predictor.records(predictor.input(data, reading), labelled=False)), self._schema
        )

    def evaluate(
        self,
        data: Any,
        metrics: Sequence[str] | str | None = None,
        *,
        trec_eval: bool = False,
        **reading: Any,
    ) -> Evaluation:
        """Scores labelled data, by default with the metrics of the training run."""
        predictor = self._predictor
        evaluator = evaluator_for(predictor, [metrics] if isinstance(metrics, str) else metrics, trec_eval)
        return evaluator.result(
            predictor.scored(predictor.records(predictor.input(data, reading), labelled=True))
        )

    def _completed(self, document: str | Mapping[str, Any]) -> str | Mapping[str, Any]:
        """Returns the document with its missing columns filled in, by its key, from the file of vectors."""
        stored, key = self._predictor.vectors, self._schema.doc_key or "doc_id"
        if not stored or not isinstance(document, Mapping) or key not in document:
            return document
        is_whole = all(name in document for name in self._schema.doc_strings)
        return document if is_whole else stored.columns_of(document[key]) | dict(document)
