"""Fits a run's trees. They need nothing of the network, so they grow in a thread while that trains."""

import contextlib
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from detext.data.lists import Lists
from detext.features.blend import blend_features, blend_width
from detext.objectives.clicks import Examination, examination_of
from detext.pipeline.feeds import Feeds, dense_of, signals_of
from detext.spec.blend import Blend
from detext.spec.grades import floor_of
from detext.spec.model_spec import ModelSpec, is_trees_alone
from detext.train.blending.blend import fit_trees, with_network, without_network
from detext.train.blending.boosting import Boosted
from detext.train.blending.pilot import Pilot, needs_network, run_pilot
from detext.train.blending.sample import MOST_DOCUMENTS, TreeData


class Trees:
    """The pilot and the boosting of one model, each done once."""

    def __init__(self, feeds: Feeds) -> None:
        self._feeds, self._spec = feeds, feeds.spec
        self._boosting: Future[Boosted] | None = None

    @functools.cached_property
    def pilot(self) -> Pilot | None:
        """The pilot of a model that learns no position bias."""
        return self._pilot(examination_of(self._spec, self._spec.propensities))

    def need_network(self) -> bool:
        """Whether a network might add to the trees."""
        pilot, feeds = self.pilot, self._feeds
        return not pilot or needs_network(pilot, self._spec, feeds.featurizer, feeds["train"].count)

    def start(self, cleanup: contextlib.ExitStack) -> None:
        """Boosts in the background until `cleanup`, unless the trees need the network's position bias."""
        if not (self._boosting or self._spec.positions) and self.pilot:
            _ = self.pilot.train.sample, self.pilot.dev.sample  # Both threads read them.
            stop = threading.Event()
            thread = cleanup.enter_context(ThreadPoolExecutor(1, "trees"))
            cleanup.callback(stop.set)
            self._boosting = thread.submit(fit_trees, self.pilot, stop)

    def blend(
        self, network: Callable[[Lists], np.ndarray], examination: Examination | None, share: float
    ) -> Blend:
        """Returns the blend with a `network` that gives scores [N]. Without dev data, it has this `share`."""
        args = self._spec.args
        if not (pilot := self._pilot(examination) if self._spec.positions else self.pilot):
            return Blend.of_network(blend_width(self._spec))
        boosted = self._boosting.result() if self._boosting else fit_trees(pilot)
        if is_trees_alone(args):
            return without_network(pilot, boosted)
        return with_network(pilot, boosted, network, args.test_batch_size, share)

    def _pilot(self, examination: Examination | None) -> Pilot | None:
        dev = self._data("dev", examination) if "dev" in self._feeds else None
        return run_pilot(self._data("train", examination), dev, self._spec.args)

    def _data(self, split: str, examination: Examination | None) -> TreeData:
        spec, source, featurizer = self._spec, self._feeds[split], self._feeds.featurizer
        schema = spec.schema
        lists = source.gathered(MOST_DOCUMENTS, spec.args.random_seed)

        def features(batch: Lists) -> np.ndarray:
            return blend_features(batch, schema, signals_of(batch, featurizer), dense_of(batch, featurizer))

        # As in the metrics, a dev list has no weight.
        weights = _list_weights(lists, spec) if split == "train" else np.ones(len(lists))
        floor = floor_of(source.counts.grades, spec.grades)
        return TreeData(lists, schema, features, weights, examination, floor)


def _list_weights(lists: Lists, spec: ModelSpec) -> np.ndarray:
    """Returns each list's own weight times its task's, [L]."""
    args, schema = spec.args, spec.schema
    if not (schema.task_id and args.task_weights):
        return lists.weights(schema)
    is_task = lists.tasks(schema)[:, None] == args.task_ids
    return np.asarray(lists.weights(schema) * (is_task @ args.task_weights))
