"""What a search tells: a line for each trial, and the table, command and page in `out_dir/tuning`."""

import os
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from detext import storage
from detext.args import DetextArg
from detext.args.tune_args import Interval
from detext.inference.prediction_files import writer_for
from detext.report import charts, page
from detext.train.run_directory.directory import REPORT, TUNING, RunDirectory
from detext.train.run_directory.result import RunResult
from detext.tuning.findings import FEWEST_FOR_IMPORTANCE, Findings, Gain, figure_of
from detext.tuning.study import is_default

_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


def describe(findings: Findings, number: int, pmetric: str) -> str:
    """Returns the log's line for the trial with this number in the study."""
    place, trial = next((i, one) for i, one in enumerate(findings.trials) if one.number == number)
    facts = trial.user_attrs
    flags = " ".join(f"{name}={value}" for name, value in findings.values_of(trial).items() if value)
    title = f"Trial {place + 1}{', the default' * is_default(trial)} ({facts['seconds']:.0f} s)"
    if "error" in facts:
        return f"{title} is dropped, since {facts['error'].rstrip('.')}.  {flags}"
    note = (
        " (pruned)"
        if trial.state == TrialState.PRUNED
        else " (best so far)" * (trial is max(findings.complete, key=figure_of))
    )
    return f"{title}: {pmetric} {facts['value']:.4f}{note}  {flags}"


def write_outputs(
    run: RunDirectory, findings: Findings, winning: DetextArg, result: RunResult, metric: str
) -> str:
    """Writes the three files, and returns the verdict. `metric` is the one that lists have a value of."""
    rows = [_row(findings, place, result.pmetric) for place in range(len(findings.trials))]
    gain, where = findings.gain(), "the folds" if winning.num_folds else "dev"
    verdict = _verdict(findings, gain, result.pmetric, metric, where)
    writer_for(run.join(TUNING, "trials.csv"))(rows)
    storage.write_bytes(run.join(TUNING, "command.sh"), os.fsencode(f"{winning.command()}\n"))
    importances, scored = findings.importances(), findings.scored
    content = page.rendered(
        "tuning.html",
        run=run.path,
        verdict=verdict,
        gain=gain,
        metric=metric,
        where=where,
        result=result,
        command=winning.command(),
        rows=rows,
        winner=findings.trials.index(findings.winner),
        importances=importances,
        fewest=FEWEST_FOR_IMPORTANCE,
        progress=_scatter(findings, [(findings.trials.index(one) + 1, one) for one in scored], None),
        effects={name: _effect(findings, name, scored) for name in importances or findings.space.ranges},
    )
    storage.write_bytes(run.join(TUNING, REPORT), content.encode())
    return verdict


def _row(findings: Findings, place: int, pmetric: str) -> dict[str, Any]:
    trial = findings.trials[place]
    return {
        "trial": place + 1,
        "state": _STATES[trial.state],
        pmetric: trial.user_attrs.get("value"),
        "seconds": round(trial.user_attrs["seconds"], 1),
        **findings.values_of(trial),
        "note": "the default" if is_default(trial) else trial.user_attrs.get("error", ""),
    }


def _verdict(findings: Findings, gain: Gain | None, pmetric: str, metric: str, where: str) -> str:
    count = f"{len(findings.scored):,} trial{'s' * (len(findings.scored) > 1)}"
    if gain is None:
        return f"The default is the best of {count} on {where}."
    claim = f"gains {gain.test.difference:+.4f} {metric} over the default on {where}"
    if metric != pmetric:
        own = figure_of(findings.winner) - figure_of(findings.default)
        claim = f"gains {own:+.4f} {pmetric}, which is not tested for noise. It {claim}"
    return (
        f"The best of {count} {claim}, "
        f"which is {'more than' if gain.is_real else 'within'} noise (p = {gain.p_value:.3f}). "
        f"On new data, expect about {gain.expected:+.4f}."
    )


def _effect(findings: Findings, name: str, trials: list[FrozenTrial]) -> charts.Scatter | None:
    """Returns the chart of the trials' figures against one flag."""
    allowed, tried = findings.space.ranges[name], [one for one in trials if name in one.params]
    if isinstance(allowed, Interval):
        is_wide = getattr(findings.space.distributions[name], "log", False)
        return _scatter(findings, [(one.params[name], one) for one in tried], None, is_wide)
    return _scatter(findings, [(allowed.index(one.params[name]), one) for one in tried], allowed)


def _scatter(
    findings: Findings,
    points: list[tuple[float, FrozenTrial]],
    choices: list[str] | None,
    is_log: bool = False,
) -> charts.Scatter | None:
    def kind(trial: FrozenTrial) -> str:
        return (
            "winner" if trial is findings.winner else "default" if is_default(trial) else _STATES[trial.state]
        )

    marks = [(x, one.user_attrs["value"], kind(one)) for x, one in points]
    return charts.scatter(marks, choices, is_log) if marks else None
