"""Which metrics each task has, and how their names are written."""

import re
from collections.abc import Sequence

from detext.args.groups import BINARY, MULTICLASS, MULTILABEL, RANKING
from detext.errors import DetextError, suggest
from detext.registry import CLASS_METRICS, RANKING_METRICS

AGREEMENT = "teacher_agreement"
CORRECTED = "corrected_"  # Goes before the name of a ranking metric that is corrected for position bias.
METRICS = {
    RANKING: (*RANKING_METRICS, "auc", AGREEMENT),
    MULTICLASS: (*CLASS_METRICS,),
    BINARY: (*CLASS_METRICS,),
    MULTILABEL: tuple(name for name in CLASS_METRICS if name != "confusion_matrix"),
}

# The first metric of each task is its default pmetric.
DEFAULT_METRICS = {
    RANKING: ["ndcg@10", "map", "mrr", "precision@1"],
    MULTICLASS: ["accuracy", "macro_f1"],
    BINARY: ["auc", "accuracy", "f1"],
    MULTILABEL: ["macro_f1", "f1", "precision", "recall"],
}


def split_metric(metric: str) -> tuple[str, int | None]:
    """Returns a metric's plain name and cut-off: ('ndcg', 10) for 'ndcg@10', and ('map', None) for 'map'."""
    name, _, cutoff = _plain(metric).partition("@")
    return name, int(cutoff) if cutoff else None


def is_corrected(metric: str) -> bool:
    return metric != _plain(metric)


def named(metric: str, corrected: bool) -> str:
    """Returns the name of the metric with the correction for position, if it has one, or without."""
    return CORRECTED * (corrected and split_metric(metric)[0] in RANKING_METRICS) + _plain(metric)


def both_ways(metrics: Sequence[str]) -> list[str]:
    """Returns the plain metrics, and then the corrected ones."""
    return list(dict.fromkeys(named(one, corrected) for corrected in (False, True) for one in metrics))


def _plain(metric: str) -> str:
    rest = metric.removeprefix(CORRECTED)
    return rest if rest.partition("@")[0] in RANKING_METRICS else metric


def check_metric(metric: str, task: str | None, flag: str) -> None:
    """Refuses a metric that `task` lacks or, while the task is unknown, that every task lacks."""
    known = METRICS[task] if task else tuple(dict.fromkeys(sum(METRICS.values(), ())))
    name, at, cutoff = (_plain(metric) if task in (None, RANKING) else metric).partition("@")
    if name not in known:
        scope = f" for {task}" if task else ""
        raise DetextError(f"--{flag} takes {', '.join(known)}{scope}; not {metric!r}.{suggest(name, known)}")
    if at and (name not in RANKING_METRICS or task not in (None, RANKING)):
        raise DetextError(f"--{flag}: {name} takes no cut-off here. Remove @{cutoff}.")
    if at and not re.fullmatch(r"[1-9][0-9]{0,8}", cutoff):
        raise DetextError(f"--{flag}: the cut-off in {metric!r} must be 1 or more, as in {name}@10.")
