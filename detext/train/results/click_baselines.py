"""Gives the report's click baselines the lists that they may count: those that the model may learn from."""

from collections.abc import Iterator

import numpy as np

from detext.ingest.inputs.input import Input
from detext.pipeline.opening import open_source
from detext.pipeline.source import Source
from detext.report.past_clicks import is_click_log, past_click_scores
from detext.spec.grades import floor_of
from detext.train.folds.splitting import folds_of
from detext.train.results.samples import Samples

_INSPECTED, _MOST_COUNTED = 20_000, 20_000_000  # Documents.


def click_baselines(samples: Samples, split: str) -> dict[str, np.ndarray]:
    """Returns each baseline's scores [N] on the sample of the split; {} unless the run learns from clicks."""
    job, schema = samples.job, samples.job.scorer.schema
    scored, train = samples.of(split).lists, job.data.train
    # An evaluator task may not have opened the training data, and does so only if its own are clicks.
    if not (schema.ranks and is_click_log(train.first(_INSPECTED) if train else scored, schema)):
        return {}
    train = train or open_source(Input.of(job.args.train_file, "train_file", job.args), schema, job.scratch)
    examination, floor = job.scorer.examination(), floor_of(train.counts.grades)
    baselines: dict[str, np.ndarray] = {}
    for is_own, source in _parts(samples, split, train):
        own = scored.take(np.flatnonzero(is_own))
        past = source.sample_with_keys(source.lists_with(_MOST_COUNTED), 0)
        for name, scores in past_click_scores(own, past, schema, examination, floor).items():
            baselines.setdefault(name, np.zeros(scored.size))[is_own[scored.owners]] = scores
    return baselines


def _parts(samples: Samples, split: str, train: Source) -> Iterator[tuple[np.ndarray, Source]]:
    """Yields which of the sample's lists each model has scored, bool [L], with that model's training data."""
    if split != "train":
        yield np.ones(len(samples.of(split).lists), bool), train
        return
    folds, numbers = folds_of(samples.job), samples.fold_numbers()
    for number in np.unique(numbers).tolist():
        yield numbers == number, folds.keys.part(folds.training(number)).source
