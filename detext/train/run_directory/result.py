"""The outcome of a run, as `metrics.json` stores it and `run_detext` returns it."""

import contextlib
import json
from dataclasses import dataclass, field
from typing import Any

from detext import storage
from detext.errors import DetextError
from detext.report.shapes import are_results
from detext.train.run_directory.directory import METRICS, RunDirectory


@dataclass(frozen=True)
class RunResult:
    """The outcome of a finished run: where its model is, and the best model's metrics."""

    out_dir: str
    export_dir: str
    pmetric: str
    best_step: int
    steps: int
    lists_per_second: float
    dev: dict[str, Any]
    test: dict[str, Any]  # Empty without test_file.
    comparison: dict[str, Any]  # The model against the baselines; empty without a report.
    cv: dict[str, Any] = field(default_factory=dict)  # Each metric's mean, interval and folds.


def read_metrics(run: RunDirectory) -> dict[str, Any]:
    """Returns the content of metrics.json."""
    with contextlib.suppress(ValueError):
        stored = json.loads(storage.read_bytes(run.join(METRICS)))
        if are_results(stored):
            return dict(stored)
    raise DetextError(f"{run.join(METRICS)} is damaged. Training with --resume_training writes it again.")


def read_result(run: RunDirectory) -> RunResult:
    stored = read_metrics(run)
    return RunResult(
        out_dir=run.path,
        export_dir=run.export,
        steps=stored["train"]["steps"],
        lists_per_second=stored["train"]["lists_per_second"],
        comparison=stored.get("comparison", {}),
        cv=stored.get("cv", {}),
        **{name: stored[name] for name in ("pmetric", "best_step", "dev", "test")},
    )
