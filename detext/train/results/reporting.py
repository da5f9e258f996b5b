"""Writes a run's evidence and report.html. This comes last, after the model and its metrics are saved."""

import contextlib
from typing import Any

import tensorflow as tf

from detext import storage
from detext.args.flag import narrow
from detext.console import log
from detext.errors import DetextError
from detext.export.stored import read_export, scorer_of
from detext.ingest.formats import tfrecord
from detext.report import page
from detext.report.baselines import EARLIER
from detext.report.calibrating import reliability
from detext.report.comparison import Comparison, compare
from detext.report.evidence import OUT_OF_FOLD, Evidence
from detext.report.gathering import answers, collect
from detext.report.importance import Importance
from detext.report.mistakes import mistakes
from detext.report.parts import parts_of
from detext.train.folds.validation import CrossValidation
from detext.train.preparation.datasets import Datasets, open_datasets, reported_split
from detext.train.preparation.job import Job
from detext.train.preparation.teacher import Teacher, TeacherConfig
from detext.train.results.click_baselines import click_baselines
from detext.train.results.samples import Samples, outputs_of
from detext.train.run_directory import provenance
from detext.train.run_directory.directory import EVIDENCE, METRICS, REPORT, RunDirectory
from detext.train.run_directory.result import read_metrics


def write_report(samples: Samples) -> None:
    """Writes the evidence and report.html. A failure is only a warning."""
    run = samples.run
    try:
        comparison = _gather(samples)
        evidence = comparison.evidence
        storage.write_bytes(run.join(EVIDENCE), evidence.to_bytes())
        run.write_json(METRICS, evidence.results | _findings(comparison))
        if run.has_foreign_report():
            remedy = "detext report writes one to another --output_file."
            return log.warning(f"{run.join(REPORT)} is not a report of DeText, and is kept. {remedy}")
        storage.write_bytes(run.join(REPORT), page.render(comparison).encode())
    except Exception as error:
        log.warning(f"The model is saved, but its report failed: {error!r}. detext report tries again.")
    else:
        log.info(f"Wrote {run.join(REPORT)}")


def measure_evidence(run: RunDirectory) -> Evidence:
    """Returns the evidence of a run that made no report, from its export and the data that it names."""
    read_metrics(run)  # If it is damaged, say so before the slow part.
    stored = read_export(run.path)
    spec, args = stored.spec, stored.spec.args
    with storage.scratch_folder() as scratch:
        teacher = Teacher.of_run(narrow(args, TeacherConfig), run)
        data = open_datasets(args, spec.schema, scratch, teacher, spec.learned)
        provenance.warn_of_changes(
            provenance.stored_entries(run), provenance.entries_of(args, data.by_name(), 0)
        )
        job = Job.reopened(spec, args, data, teacher, scratch)
        job.scorer.load(stored.weights)
        return _gather(Samples(job, run, CrossValidation(job, run) if args.num_folds else None, {})).evidence


def _gather(samples: Samples) -> Comparison:
    """Returns the comparison with the baselines, which holds the whole evidence."""
    job, run, split = samples.job, samples.run, reported_split(samples.job.args)
    scorer, sample, results = job.scorer, samples.of(split), read_metrics(run)
    total = samples.folds.evaluation().lists if samples.folds else results["lists"][split]["total"]
    evidence = collect(
        sample, scorer.spec, scorer.examination(), run.path, _title(split), total, samples.floor(split)
    )
    evidence.scores |= {name: scores.tolist() for name, scores in click_baselines(samples, split).items()}
    evidence.queries = samples.query_numbers(split)
    if samples.folds:
        evidence.slices["fold"] = list(map(str, samples.fold_numbers() + 1))
    if job.earlier:
        evidence.scores[EARLIER] = answers(outputs_of(scorer_of(job.earlier), sample.lists), scorer.schema)
        evidence.preferred = evidence.preferred or EARLIER
    comparison = compare(evidence).strongest_first()
    evidence, importance = comparison.evidence, Importance(scorer.spec, evidence)
    for model, lists in samples.scorers(split):
        importance.add(sample.lists, lists, model.featurizer, model.outputs)
        own = [index for index in comparison.changed_most(-1) if index in lists]
        evidence.explanations += mistakes(model.spec, model.outputs, sample, own)
    evidence.importance, evidence.importance_lists = importance.result()
    if scorer.blend:
        evidence.parts = parts_of(sample.outputs, evidence)
    if calibration := scorer.spec.calibration:
        checked = "test" if job.data.test and not samples.is_mined("test") else samples.calibrating_split
        evidence.reliability = {
            "split": _title(checked),
            **reliability(calibration, samples.outcomes(checked)),
        }
    evidence.data = _data_rows(run, job.data)
    evidence.results, evidence.command = results, run.commands()
    evidence.curves = _curves(run, results["pmetric"], evidence.unit)
    return comparison


def _title(split: str) -> str:
    return OUT_OF_FOLD if split == "train" else split


def _findings(comparison: Comparison) -> dict[str, Any]:
    """Returns what the report adds to metrics.json."""
    measured = comparison.evidence.reliability
    calibration = {"calibration": {key: measured[key] for key in ("split", "error")}} if measured else {}
    return {"comparison": comparison.summary(), **calibration}


def _data_rows(run: RunDirectory, data: Datasets) -> list[dict[str, Any]]:
    """Returns the report's table of data. What the model was trained on comes from the run's record."""
    rows = {
        name: {"name": name, "origin": one.origin, "records": one.count, "fingerprint": one.fingerprint()}
        for name, one in data.by_name().items()
    }
    trained = [one for one in provenance.stored_entries(run) if one.flag == provenance.TRAIN]
    if not trained:
        return list(rows.values())
    rows.pop("train", None)  # An evaluator task has not opened it.
    names = ["train", *(f"train, after step {one.after_step:,}" for one in trained[1:])]
    return [
        {"name": name, "origin": one.path, "records": one.count, "fingerprint": one.records}
        for name, one in zip(names, trained, strict=True)
        if one.records
    ] + list(rows.values())


def _curves(run: RunDirectory, pmetric: str, unit: str) -> dict[str, list[list[float]]]:
    """Returns the [step, value] points of the loss, the dev metric and the rate, by chart title."""
    train, dev = _scalars(run, "train"), _scalars(run, "eval")
    curves = {
        "loss": train.get("loss"),
        f"dev {pmetric}": dev.get(pmetric),
        f"{unit} a second": train.get("lists_per_second"),
    }
    return {
        name: [list(point) for point in sorted(points.items())] for name, points in curves.items() if points
    }


def _scalars(run: RunDirectory, series: str) -> dict[str, dict[int, Any]]:
    """Reads TensorBoard summaries as {tag: {step: value}}. If a step was repeated, the later value counts."""
    scalars: dict[str, dict[int, Any]] = {}
    files = storage.children(run.join("summaries", series))
    for file in (one for one in files if one.name.endswith(".detext")):
        # A killed run may have left half a record, and a live one may be replacing its file.
        with contextlib.suppress(DetextError), storage.open_read(file.path) as stream:
            for event in map(tf.compat.v1.Event.FromString, tfrecord.records_in(stream, file.path)):
                for value in event.summary.value:
                    scalars.setdefault(value.tag, {})[event.step] = value.simple_value
    return scalars
