"""Prints results as tables."""

from collections.abc import Mapping
from typing import Any

from detext.console import log, print_table, say
from detext.train.run_directory.result import RunResult


def print_result(result: RunResult) -> None:
    """Prints a run's metrics and its comparison with the baselines."""
    means = {name: one["mean"] for name, one in result.cv.items()}
    has_dev = result.dev != means  # Otherwise the folds took its place.
    if result.cv:
        _print_folds(result.cv)
    if has_dev or result.test:
        print_metrics({"dev": result.dev if has_dev else {}, "test": result.test})
    print_comparison(result.comparison)
    chosen = f"best by dev {result.pmetric}" if has_dev else "trained on all the folds"
    log.info(f"The model of step {result.best_step:,}, {chosen}, is in {result.export_dir}")


def _print_folds(cv: Mapping[str, Any]) -> None:
    rows = [
        [
            name,
            cell(one["mean"]),
            "{:.3f} to {:.3f}".format(*one["interval"]),
            " ".join(cell(v, 3) for v in one["folds"]),
        ]
        for name, one in cv.items()
        if one["interval"]
    ]
    print_table(["cross-validated", "mean", "95% interval", "folds"], rows)
    say()


def print_metrics(columns: Mapping[str, Mapping[str, Any]]) -> None:
    columns = {title: metrics for title, metrics in columns.items() if metrics}
    names = dict.fromkeys(name for one in columns.values() for name in one if name != "confusion_matrix")
    print_table(
        ["metric", *columns], [[name, *(cell(one.get(name)) for one in columns.values())] for name in names]
    )


def print_comparison(summary: Mapping[str, Any]) -> None:
    if not summary:
        return
    rows = [
        [
            name,
            cell(one["baseline"]),
            f"{one['difference']:+.4f}",
            "{:+.3f} to {:+.3f}".format(*one["interval"]),
            "<0.001" if one["p_value"] < 0.001 else f"{one['p_value']:.3f}",
            f"{one['wins']}/{one['ties']}/{one['losses']}",
            one["verdict"],
        ]
        for name, one in summary["baselines"].items()
    ]
    say()
    print_table(
        ["against", summary["metric"], "gain", "95% interval", "p", "won/tied/lost", "model is"], rows
    )
    say(summary["verdict"])
    if parts := summary.get("parts"):
        say()
        rows = [
            [
                one["name"],
                f"{one['share']:.0%}",
                cell(one["without"]),
                "{gain:+.4f} ± {margin:.4f}".format(**one),
            ]
            for one in parts
        ]
        print_table(["part of the score", "share", "without it", "it adds"], rows)


def cell(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else f"{value:.{digits}f}"
