"""The metrics of a stream of scored records, by our conventions or by trec_eval's."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from detext.args.metric_names import check_metric, split_metric
from detext.errors import DetextError
from detext.inference.predictions import Scored, keys_of, uid_of
from detext.inference.predictor import Predictor
from detext.ingest.formats.examples import as_float32
from detext.objectives.clicks import Examination
from detext.objectives.metrics import Evaluation, MetricAccumulator, ScoredBatch
from detext.spec.schema import PADDING, UNRETRIEVED, Schema

_LISTS_AT_ONCE = 256


class StreamEvaluator:
    """Accumulates metrics over scored records, of which it holds only a few at a time."""

    def __init__(
        self,
        schema: Schema,
        metrics: Sequence[str],
        examination: Examination | None = None,
        trec_eval: bool = False,
    ) -> None:
        for name in metrics:
            check_metric(name, schema.task, "all_metrics")
        if trec_eval and not schema.ranks:
            raise DetextError("--trec_eval is for rankers, and this model is a classifier. Remove it.")
        self._schema, self._trec_eval = schema, trec_eval
        self._depth = max(split_metric(name)[1] or 0 for name in metrics)
        self._accumulator = MetricAccumulator(
            schema.task, list(metrics), examination, counts_every_list=trec_eval
        )

    def each_list(self, stream: Iterable[Scored]) -> Iterator[dict[str, Any]]:
        """Yields each list's uid and metrics, and adds the list to the totals."""
        remaining, positions = iter(stream), itertools.count()
        while batch := list(itertools.islice(remaining, _LISTS_AT_ONCE)):
            parts = [
                self._as_trec_eval(one) if self._trec_eval else _as_batch(one, self._schema) for one in batch
            ]
            values = self._accumulator.add(ScoredBatch.concat(parts))
            for index, (record, _) in enumerate(batch):
                defined = {
                    name: None if np.isnan(v[index]) else float(v[index]) for name, v in values.items()
                }
                yield {"uid": uid_of(record, next(positions)), **defined}

    def result(self, stream: Iterable[Scored] = ()) -> Evaluation:
        """Adds the lists in `stream`, and returns the metrics of all the lists so far."""
        for _ in self.each_list(stream):
            pass
        return self._accumulator.result()

    def _as_trec_eval(self, scored: Scored) -> ScoredBatch:
        """Returns one list as trec_eval would rank it: scores are float32, and the later key wins a tie.

        The documents that were not retrieved come last, and irrelevant ones fill a short list up to the
        deepest cut-off.
        """
        record, labels = scored.record, scored.record.columns[self._schema.label]
        keys = np.array([str(key).encode() for key in keys_of(record)])
        scores = np.argsort(np.lexsort((keys, as_float32(scored.outputs[:, 0])))).astype(np.float32)
        missed = record.notes.get(UNRETRIEVED, np.zeros(0, np.float32))
        filling = min(max(0, self._depth - int((labels != PADDING).sum())), 100_000)
        labels = np.concatenate([labels, missed, np.zeros(filling, np.float32)])
        scores = np.pad(scores, (0, len(labels) - len(scores)), constant_values=-np.inf)
        return ScoredBatch(scores[:, None], labels, np.zeros(len(labels), np.int32), {})


def evaluator_for(predictor: Predictor, metrics: Sequence[str] | None, trec_eval: bool) -> StreamEvaluator:
    """Returns an evaluator for a model's scores. Without `metrics`, it takes those of the training run."""
    backend = predictor.backend
    return StreamEvaluator(
        predictor.schema, metrics or backend.spec.args.all_metrics, backend.examination, trec_eval
    )


def _as_batch(scored: Scored, schema: Schema) -> ScoredBatch:
    record, outputs = scored
    labels = record.columns[schema.label]
    signals = {role: record.columns[name] for role, name in schema.signal_roles.items()}
    return ScoredBatch(
        outputs,
        labels if len(labels) == len(outputs) else labels[None],
        np.zeros(len(outputs), np.int32),
        signals,
    )
