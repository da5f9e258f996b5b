"""Checks that stored metrics and evidence are as a run writes them, before a report relies on them."""

from typing import Any

from detext.args.groups import RANKING
from detext.args.metric_names import AGREEMENT, METRICS, check_metric
from detext.errors import DetextError
from detext.storage import NUMBER, has_shape

_METRIC = (*NUMBER, type(None))
_RESULTS = {
    "dev": dict,
    "test": dict,
    "pmetric": str,
    "best_step": int,
    "train": {"steps": int, "lists_per_second": NUMBER},
    "lists": {str: {"total": int, "left_out": int}},
}
_EVIDENCE = {
    **dict.fromkeys(("run", "task", "split", "metric", "preferred", "command"), str),
    **dict.fromkeys(("total", "importance_lists"), int),
    **{key: [str] for key in ("titles", "documents", "class_names")},
    **{key: [int] for key in ("sizes", "document_rows", "queries")},
    "floor": NUMBER,
    "is_mined": bool,
    "outcomes": {str: str},
    "signals": {str: [NUMBER]},
    "slices": {str: [str]},
    "importance": [{"name": str, "fall": NUMBER, "margin": NUMBER}],
    "parts": [{"name": str, **dict.fromkeys(("share", "without", "gain", "margin"), NUMBER)}],
    "curves": {str: [[NUMBER]]},
    "examination": [[NUMBER]],
    "data": [{"name": str, "origin": str, "records": int, "fingerprint": str}],
    "reliability": (type(None), {"split": str, "error": NUMBER, "bins": [[NUMBER]]}),
    "explanations": [{"list": int, "above": int, "below": int, "leads": [{"name": str, "lead": NUMBER}]}],
}
_CV = {str: {"mean": _METRIC, "interval": (type(None), [NUMBER]), "folds": [_METRIC]}}


def are_results(stored: Any) -> bool:
    """Whether `stored` is the content of a metrics.json."""
    if not (has_shape(stored, _RESULTS) and has_shape(stored.get("cv", {}), _CV)):
        return False
    if any(one["interval"] and len(one["interval"]) != 2 for one in stored.get("cv", {}).values()):
        return False
    splits = ["dev", "test"] if stored["test"] else ["dev"]
    figures = (value for one in splits for name, value in stored[one].items() if name != "confusion_matrix")
    return set(stored["lists"]) == set(splits) and all(has_shape(value, _METRIC) for value in figures)


def is_evidence(stored: Any) -> bool:
    """Whether `stored` is the content of an evidence.json.gz."""
    if not (has_shape(stored, _EVIDENCE) and are_results(stored["results"]) and stored["task"] in METRICS):
        return False
    ranks = stored["task"] == RANKING
    values = [NUMBER] if ranks else [[int]]
    if not has_shape(stored, {"labels": values, "scores": {str: values}}):
        return False
    sizes, scores = stored["sizes"], stored["scores"]
    columns = [stored["labels"], *scores.values()]
    curves = [*stored["curves"].values(), *filter(None, [stored["examination"]])]
    return (
        min(sizes, default=0) > 0
        and all(len(one) == len(sizes) for one in (stored["titles"], *stored["slices"].values()))
        and all(0 <= row < len(stored["documents"]) for row in stored["document_rows"])
        and len(stored["queries"]) in (0, len(sizes))
        and all(len(one) == sum(sizes) for one in (*columns, *stored["signals"].values()))
        and all(set(map(len, points)) == {2} for points in curves)
        and (not stored["reliability"] or set(map(len, stored["reliability"]["bins"])) == {3})
        and all(_is_pair(one, sizes) for one in stored["explanations"])
        and bool(stored["data"] and stored["importance"])
        and {"model"} < scores.keys()
        and stored["preferred"] in ("", *scores.keys() - {"model"})
        and (_can_rank(stored) if ranks else _are_classes(columns, len(stored["class_names"])))
    )


def _is_pair(explained: dict[str, Any], sizes: list[int]) -> bool:
    size = sizes[explained["list"]] if 0 <= explained["list"] < len(sizes) else 0
    return all(0 <= explained[key] < size for key in ("above", "below"))


def _can_rank(stored: dict[str, Any]) -> bool:
    try:
        check_metric(stored["metric"], RANKING, "pmetric")
    except DetextError:
        return False
    has_auxiliary = stored["metric"] != AGREEMENT or bool(stored["signals"])
    return has_auxiliary and len(stored["document_rows"]) == len(stored["labels"])


def _are_classes(columns: list[list[list[int]]], count: int) -> bool:
    return all(0 <= index < count for column in columns for classes in column for index in classes)
