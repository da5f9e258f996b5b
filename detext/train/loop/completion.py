"""Gives a run's best network its blend. One task fits it, and the other trainers take it from that one."""

import contextlib

import numpy as np

from detext.console import log
from detext.features.blend import blend_width
from detext.spec.blend import Blend, has_blend
from detext.train.blending.blend import USUAL_SHARE
from detext.train.context import Context
from detext.train.loop.evaluator import evaluator_of
from detext.train.plan import Plan
from detext.train.preparation.job import Job
from detext.train.run_directory.checkpoints import Checkpoint

_STEP = "<step>"


def start_trees(job: Job, plan: Plan, cleanup: contextlib.ExitStack) -> None:
    """Has the trees grow beside the network, if the run is sure to need new ones."""
    if job.args.trees and (plan.steps > job.start.step or not (job.is_resumed or job.args.init_from)):
        job.trees.start(cleanup)


def completed(
    job: Job,
    context: Context,
    best: Checkpoint,
    resumed: Checkpoint | None = None,
    share: float = USUAL_SHARE,
) -> Checkpoint:
    """Returns `best` with a blend. `resumed` is the best model from before the run was resumed.

    `share` is the network's, if there is no dev data to choose it.
    """
    team, replicas = context.team, context.replicas
    if replicas.rank == 0 and not has_blend(best.weights):
        best = _best_blend(job, best, resumed, share)
    if replicas.trainers == 1:
        return best
    # A collective would time out while the chief fits, and heartbeats do not.
    team.note(has_blend=True)
    team.wait_for("the trees", lambda: replicas.rank == 0 or team.heard(team.layout.chief, "has_blend"))
    with team.synchronizing("the trees", can_be_slow=True):
        weights = replicas.gather({} if replicas.rank else best.weights | {_STEP: np.array([best.step])})[0]
    return Checkpoint(int(weights.pop(_STEP)[0]), weights, {})


def _best_blend(job: Job, best: Checkpoint, resumed: Checkpoint | None, share: float) -> Checkpoint:
    """Returns a new blend, or an older one that is better on dev. A better network need not blend better."""
    inherited = job.earlier and Blend.within(job.earlier.weights)
    kept = []
    # By the time a run is resumed, another model may be in that folder.
    if inherited and len(inherited.linear) == blend_width(job.scorer.spec):
        kept = [best._replace(weights=best.weights | inherited.named())]
    if job.earlier and not best.step:  # Without a step, the model is still the one that it started from.
        return kept[0] if kept else best
    scorer = job.scorer
    scorer.load(best.weights)
    blend = job.trees.blend(lambda lists: scorer.outputs(lists)[:, 0], scorer.examination(), share)
    job.feeds.release("train")
    new = best._replace(weights=best.weights | blend.named())
    kept += [resumed] if resumed and has_blend(resumed.weights) else []
    if not (kept and job.data.dev):
        return new
    dev = evaluator_of(job, "dev")
    chosen = max(
        new,
        *kept,
        key=lambda one: dev.measure(dev.score(one.weights), new.weights).value(job.args.pmetric),
    )
    if chosen is not new:
        log.info("The earlier trees are better on dev, so they stay, with their linear model and shares.")
    return chosen
