"""Gives a run's best network its blend. One task fits it, and the other trainers take it from that one."""

import numpy as np

from detext.args.flag import narrow
from detext.cluster.replicas import Replicas
from detext.spec.blend import has_blend
from detext.train.blending.blend import blended
from detext.train.checkpoints import Checkpoint
from detext.train.context import Context
from detext.train.evaluator import Evaluator, EvaluatorConfig
from detext.train.preparation.job import Job

_STEP = "<step>"


def completed(job: Job, context: Context, earlier: Checkpoint | None, best: Checkpoint) -> Checkpoint:
    """Returns `best` with a blend. `earlier` is the best model from before the run was resumed."""
    team, replicas = context.team, context.replicas
    if replicas.rank == 0:
        best = best if has_blend(best.weights) else _better(job, earlier, _with_blend(job, best))
    if replicas.trainers == 1:
        return best
    # A collective would time out while the chief fits, and heartbeats do not.
    team.note(has_blend=True)
    team.wait_for("the trees", lambda: replicas.rank == 0 or team.heard(team.layout.chief, "has_blend"))
    with team.synchronizing("the trees", can_be_slow=True):
        weights = replicas.gather({} if replicas.rank else best.weights | {_STEP: np.array([best.step])})[0]
    return Checkpoint(int(weights.pop(_STEP)[0]), weights, {})


def _with_blend(job: Job, best: Checkpoint) -> Checkpoint:
    return best._replace(weights=blended(best.weights, job.scorer, job.feed("train"), job.feed("dev")))


def _better(job: Job, earlier: Checkpoint | None, new: Checkpoint) -> Checkpoint:
    """Returns the blend that is better on dev. A better network need not make a better blend."""
    if not (earlier and has_blend(earlier.weights)):
        return new
    dev = Evaluator(narrow(job.args, EvaluatorConfig), job.scorer, job.feed("dev"), Replicas(), None)
    return max(
        new,
        earlier,
        key=lambda one: dev.measure(dev.score(one.weights), new.weights).metrics[job.args.pmetric],
    )
