"""The metrics of a stream of scored lists, by our conventions or by trec_eval's."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from detext.args.metric_names import check_metric, is_corrected, named, split_metric
from detext.console import log
from detext.data.lists import as_float32
from detext.errors import DetextError
from detext.inference.keyed_lists import ScoredLists
from detext.inference.predictor import Predictor
from detext.objectives.clicks import Examination
from detext.objectives.metrics import Evaluation, MetricAccumulator, ScoredBatch, reported
from detext.spec.grades import describe_floor, floor_of, widened
from detext.spec.schema import PADDING, Schema

_Chunk = tuple[Sequence[Any], ScoredBatch]  # Some lists, with their uids.


class StreamEvaluator:
    """Accumulates metrics over scored lists, of which it holds only a few at a time.

    Until a label is below 1, it holds scores and labels, since only the lowest grade says what is relevant.
    """

    def __init__(
        self,
        schema: Schema,
        metrics: Sequence[str],
        examination: Examination | None = None,
        trec_eval: bool = False,
        trained: Sequence[float] = (),
    ) -> None:
        """`trained` is the model's `grades`."""
        for name in metrics:
            check_metric(name, schema.task, "all_metrics")
            if is_corrected(name) and (trec_eval or not examination):
                raise DetextError(
                    f"--all_metrics {name} needs a model that was trained with positions or propensities, "
                    f"and no --trec_eval. Use {named(name, corrected=False)}."
                )
        if trec_eval and not schema.ranks:
            raise DetextError("--trec_eval is for rankers, and this model is a classifier. Remove it.")
        self._schema, self._trec_eval, self._trained = schema, trec_eval, trained
        self._depth = max(split_metric(name)[1] or 0 for name in metrics)
        self._accumulator = MetricAccumulator(
            schema.task, reported(metrics, examination), examination, counts_every_list=trec_eval
        )

    def each_list(self, stream: Iterable[ScoredLists]) -> Iterator[dict[str, Any]]:
        """Yields each list's uid and metrics, and adds the list to the totals."""
        chunks, names = self._chunks(stream), None
        if self._schema.ranks and not self._trec_eval:
            chunks = itertools.chain(self._settle_floor(chunks), chunks)
        for uids, batch in chunks:
            values = self._accumulator.add(batch)
            names = names or list(values)  # Every row has the same columns, even if positions are patchy.
            for index, uid in enumerate(uids):
                own = {name: float(one[index]) for name, one in values.items() if not np.isnan(one[index])}
                yield {"uid": uid, **{name: own.get(name) for name in names}}

    def result(self, stream: Iterable[ScoredLists] = ()) -> Evaluation:
        """Adds the lists in `stream`, and returns the metrics of all the lists so far."""
        for _ in self.each_list(stream):
            pass
        return self._accumulator.result()

    def _chunks(self, stream: Iterable[ScoredLists]) -> Iterator[_Chunk]:
        for scored in stream:
            (keyed, outputs), lists = scored, scored.keyed.lists
            if self._trec_eval:
                parts = [self._as_trec_eval(scored, *one) for one in enumerate(keyed.spans())]
                yield keyed.uids, ScoredBatch.concat(parts)
            else:
                labels, auxiliary = lists.of_pairs[self._schema.label], lists.auxiliary(self._schema)
                yield keyed.uids, ScoredBatch(outputs, labels, lists.owners, auxiliary)

    def _settle_floor(self, chunks: Iterator[_Chunk]) -> list[_Chunk]:
        """Reads as many chunks as it takes to know the data's floor, and returns them."""
        held, grades = [], list[float]()
        for uids, batch in chunks:
            held.append((uids, batch))
            grades = widened(grades, batch.labels[batch.labels != PADDING].tolist())
            if grades and grades[0] < 1:
                break
        if floor := floor_of(grades, self._trained):
            self._accumulator.floor = floor
            log.info(describe_floor(floor))
        return held

    def _as_trec_eval(self, scored: ScoredLists, number: int, span: slice) -> ScoredBatch:
        """Returns one list as trec_eval would rank it: scores are float32, and the later key wins a tie.

        The documents that were not retrieved come last, and irrelevant ones fill a short list up to the
        deepest cut-off.
        """
        lists, keys = scored.keyed.lists, np.array([str(key).encode() for key in scored.keyed.keys[span]])
        labels, outputs = lists.of_pairs[self._schema.label][span], as_float32(scored.outputs[span, 0])
        scores = np.argsort(np.lexsort((keys, outputs))).astype(np.float32)
        missed = lists.unretrieved.take(np.array([number])).values if lists.unretrieved else labels[:0]
        filling = min(max(0, self._depth - int((labels != PADDING).sum())), 100_000)
        labels = np.concatenate([labels, missed, np.zeros(filling, np.float32)])
        scores = np.pad(scores, (0, len(labels) - len(scores)), constant_values=-np.inf)
        return ScoredBatch(scores[:, None], labels, np.zeros(len(labels), np.int32), {})


def evaluator_for(predictor: Predictor, metrics: Sequence[str] | None, trec_eval: bool) -> StreamEvaluator:
    """Returns an evaluator for a model's scores. Without `metrics`, it takes those of the training run."""
    spec, examination = predictor.backend.spec, predictor.backend.examination
    usual = [named(name, corrected=False) for name in spec.args.all_metrics]
    return StreamEvaluator(predictor.schema, metrics or usual, examination, trec_eval, spec.grades)
