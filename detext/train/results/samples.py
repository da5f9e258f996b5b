"""The scored lists from which a finished run fits its calibration and makes its report."""

import functools
from collections.abc import Iterator, Mapping

import numpy as np

from detext.console import log
from detext.data.lists import Lists
from detext.data.packed import distinct
from detext.ingest.splits import query_hashes
from detext.model.scorer import Scorer
from detext.pipeline.source import Source
from detext.report.calibrating import Outcomes, calibrate
from detext.report.gathering import Sample
from detext.spec.calibration import Calibration
from detext.spec.grades import floor_of
from detext.spec.schema import PADDING
from detext.train.folds.splitting import folds_of
from detext.train.folds.stored_fold import load_fold_scorer
from detext.train.folds.validation import CrossValidation
from detext.train.loop.evaluator import evaluator_of
from detext.train.preparation.job import Job
from detext.train.run_directory.directory import RunDirectory
from detext.train.splits.holdout import are_few
from detext.train.splits.parts import held_part

Outputs = Mapping[int, np.ndarray]  # A model's outputs on some lists, by their number in the data.


class Samples:
    """The final model's scores on dev and test, and the folds' on the training data.

    The job's scorer must hold the final model.
    """

    def __init__(
        self, job: Job, run: RunDirectory, folds: CrossValidation | None, outputs: Mapping[str, Outputs]
    ) -> None:
        """What `outputs` lacks is scored when it is needed."""
        self.job, self.run, self.folds, self._outputs = job, run, folds, dict(outputs)
        self.calibrating_split = "dev" if job.data.dev else "train"
        self._fold_of: dict[int, int] = {}
        if folds:
            self._fold_of = {key: number for number, fold in enumerate(folds.folds) for key in fold.outputs}
            self._outputs["train"] = {key: one for fold in folds.folds for key, one in fold.outputs.items()}
        self._numbered = functools.cache(self._read)

    def of(self, split: str) -> Sample:
        """Returns the sample of "dev", "test" or "train", without padding."""
        return self._numbered(split)[1]

    def fold_numbers(self) -> np.ndarray:
        """Returns the fold of each list in the sample of "train", [L]."""
        return np.array([self._fold_of[key] for key in self._numbered("train")[0].tolist()])

    def query_numbers(self, split: str) -> list[int]:
        """Returns a number for each list's query, [L], where the sample stands for new queries; else none."""
        schema, sample = self.job.scorer.schema, self.of(split)
        if schema.time:
            return []
        hashes = query_hashes(sample.lists, schema).tolist()
        _, numbers = distinct(query or -1 - index for index, query in enumerate(hashes))
        # Only a sample of few queries can come from training data of few, so most runs are spared that pass.
        train = self.job.data.train
        recur = are_few(numbers) and train and are_few(train.keys.groups)
        return [] if recur else numbers.tolist()

    def scorers(self, split: str) -> Iterator[tuple[Scorer, np.ndarray]]:
        """Yields each model that has scored the sample, one at a time, with the indices of its lists."""
        if split != "train":
            yield self.job.scorer, np.arange(len(self.of(split).lists))
            return
        folds = self.fold_numbers()
        for number in np.unique(folds).tolist():
            yield load_fold_scorer(self.run, number), np.flatnonzero(folds == number)

    def floor(self, split: str) -> float:
        """Returns the label above which the data set's documents are relevant."""
        grades, spec = self.job.data.by_name()[split].counts.grades, self.job.scorer.spec
        return floor_of(grades, spec.grades) if spec.schema.ranks else 0.0

    def is_mined(self, split: str) -> bool:
        """Whether the data set has mined negatives, or got them when its folds were scored."""
        counts = self.job.data.by_name()[split].counts
        return counts.mined > 0 or self.of(split).is_mined

    def calibration(self) -> Calibration | None:
        """Returns the final model's calibration on dev, or else on the folds; None if it can have none."""
        if self.is_mined(self.calibrating_split):
            log.info(
                "The model gives no probabilities: dev's negatives were mined or sampled, so the share of "
                "relevant documents there is not that of a search."
            )
            return None
        return calibrate(self.outcomes(self.calibrating_split))

    def outcomes(self, split: str) -> Outcomes:
        """Returns the sample's scores and relevance. The folds' scores come on the final model's scale."""
        scorer, sample = self.job.scorer, self.of(split)
        outcomes = Outcomes.of(sample, scorer.schema, scorer.examination(), self.floor(split))
        if split != "train":
            return outcomes
        folds = self.fold_numbers()[sample.lists.owners]
        scores = outcomes.scores.copy()
        for own in (folds == number for number in np.unique(folds)):
            standard = (scores[own] - scores[own].mean()) / (scores[own].std() or 1)
            scores[own] = self._final_scores[own].mean() + standard * self._final_scores[own].std()
        return outcomes._replace(scores=scores)

    @functools.cached_property
    def _final_scores(self) -> np.ndarray:
        """The final model's scores on the sample of "train", [N]."""
        return outputs_of(self.job.scorer, self.of("train").lists)[:, 0].astype(float)

    def _read(self, split: str) -> tuple[np.ndarray, Sample]:
        """Returns the numbers that the sample's lists have in the data [L], and the sample."""
        job, schema = self.job, self.job.scorer.schema
        if split not in self._outputs:
            evaluator = evaluator_of(job, split)
            self._outputs[split] = evaluator.sample(evaluator.score(job.scorer.weights()))
        numbers, picked, parts = np.array(sorted(self._outputs[split])), [], []
        for source, own in self._scored_sources(split, numbers[-1] + 1):
            if len(places := np.flatnonzero(np.isin(own, numbers))):
                picked.append(own[places])
                parts.append(source.pick(places))
        lists = Lists.concat(parts).take(np.concatenate(picked).argsort())
        outputs = np.concatenate([self._outputs[split][number] for number in numbers.tolist()])
        is_real = lists.of_pairs[schema.label] != PADDING if schema.ranks else np.ones(lists.size, bool)
        return numbers[np.unique(lists.owners[is_real])], Sample(lists.where(is_real), outputs[is_real])

    def _scored_sources(self, split: str, count: int) -> Iterator[tuple[Source, np.ndarray]]:
        """Yields the split's first `count` lists as they were scored, in parts, each with their numbers."""
        job, source = self.job, self.job.data.by_name()[split]
        if split != "train" or not source.counts.has_only_positives:
            yield source, np.arange(count)
            return
        folds = folds_of(job)  # Training took its negatives from the batch, but each fold had some mined.
        for is_held in (folds.of_records == number for number in range(job.args.num_folds)):
            held = held_part(folds.keys.source, is_held, job.args, job.scratch)
            yield held, np.flatnonzero(is_held)


def outputs_of(scorer: Scorer, lists: Lists) -> np.ndarray:
    """Returns a model's outputs [N, outputs], which it computes batch by batch."""
    return np.concatenate(list(map(scorer.outputs, lists.batches(scorer.spec.args.test_batch_size))))
