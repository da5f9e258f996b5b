"""Scores weights on dev or test data, and measures the scores. It decides nothing and writes nothing."""

from dataclasses import dataclass

import numpy as np

from detext.args.flag import narrow
from detext.cluster.replicas import Arrays, Replicas
from detext.cluster.team import Team
from detext.model.scorer import Scorer
from detext.objectives.metrics import Evaluation, MetricAccumulator, ScoredBatch, finite, reported
from detext.pipeline.source import Share, Source
from detext.spec.blend import LINEAR, TREES
from detext.spec.grades import floor_of
from detext.spec.weights import Weights
from detext.train.context import Context
from detext.train.preparation.job import Job

Scores = dict[int, ScoredBatch]  # This process's batches, by their number in the data.

_MOST_SAMPLED_DOCUMENTS = 100_000


@dataclass(frozen=True, kw_only=True)
class EvaluatorConfig:
    """The flags that decide which metrics are computed, and on which batches."""

    task_type: str
    all_metrics: list[str]
    test_batch_size: int
    num_eval_steps: int


class Evaluator:
    """Measures weights on one data set.

    The scorer is on one device, so this works alike in a trainer and in an evaluator task. Trainers that
    evaluate together each score their share of the batches, and must all call the same methods.
    """

    def __init__(
        self, config: EvaluatorConfig, scorer: Scorer, source: Source, replicas: Replicas, team: Team | None
    ) -> None:
        """`team` is None when no training run is in progress, as in `detext report`."""
        self._config, self._scorer, self._source = config, scorer, source
        self._replicas, self._team = replicas, team
        self.floor = floor_of(source.counts.grades, scorer.spec.grades)

    def score(self, weights: Weights) -> Scores:
        """Loads the weights into the scorer, and scores this process's share of the data.

        A blend's outputs are its score, and then its linear part and its trees' part, for the report.
        """
        self._scorer.load(weights)
        config, schema, scores = self._config, self._scorer.schema, {}
        share = Share(self._replicas.rank, self._replicas.trainers)
        for index, lists in self._source.batches(config.test_batch_size, share, config.num_eval_steps):
            if self._team:
                self._team.check()
            parts = self._scorer.parts(lists)
            outputs = np.hstack(
                [sum(parts.values()), *(parts[one] for one in (LINEAR, TREES) if one in parts)]
            )
            labels = lists.of_pairs[schema.label]
            scores[index] = ScoredBatch(finite(outputs), labels, lists.owners, lists.auxiliary(schema))
        return scores

    def measure(self, scores: Scores, weights: Weights) -> Evaluation:
        """Returns the metrics of all the data. Clicks are corrected by the position bias in `weights`."""
        if self._scorer.spec.positions:
            self._scorer.load(weights)
        examination = self._scorer.examination()
        names = reported(self._config.all_metrics, examination)
        accumulator = MetricAccumulator(self._config.task_type, names, examination, floor=self.floor)
        for batch in scores.values():
            accumulator.add(batch)
        return accumulator.result(self._gather)

    def sample(self, scores: Scores, whole: Source | None = None) -> dict[int, np.ndarray]:
        """Returns the outputs of evenly spaced lists, by list number. The choice depends only on the data.

        If the data is a fold, the size of the `whole` decides the spacing.
        """
        count, counts = (whole or self._source).count, (whole or self._source).counts
        stride = -(-(count * counts.documents // counts.records) // _MOST_SAMPLED_DOCUMENTS)
        own: Arrays = {}
        for index, batch in scores.items():
            lists = np.split(batch.outputs, np.flatnonzero(np.diff(batch.lists)) + 1)
            numbered = enumerate(lists, start=index * self._config.test_batch_size)
            own |= {str(number): outputs for number, outputs in numbered if number % stride == 0}
        return {int(number): outputs for share in self._gather(own) for number, outputs in share.items()}

    def _gather(self, arrays: Arrays) -> list[Arrays]:
        if self._team is None:
            return [arrays]
        with self._team.synchronizing("the other trainers to evaluate", can_be_slow=True):
            return self._replicas.gather(arrays)


def evaluator_of(job: Job, split: str, context: Context | None = None) -> Evaluator:
    """Returns an evaluator of one of the job's data sets. Without a `context`, it needs no other task."""
    replicas, team = (context.replicas, context.team) if context else (Replicas(), None)
    return Evaluator(narrow(job.args, EvaluatorConfig), job.scorer, job.feeds[split], replicas, team)
