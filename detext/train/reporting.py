"""Writes a run's evidence and report.html. This comes last, after the model and its metrics are saved."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from detext import storage
from detext.args.flag import narrow
from detext.cluster.replicas import Replicas
from detext.console import log
from detext.errors import DetextError
from detext.export.saved_model import load_scorer
from detext.inference.predictions import Scored
from detext.ingest.formats import tfrecord
from detext.ingest.records.reader import RecordReader
from detext.ingest.shards.source import Source
from detext.model import weights
from detext.model.scorer import Scorer
from detext.pipeline import tf_data
from detext.report import page
from detext.report.comparison import compare
from detext.report.evidence import Evidence
from detext.report.gathering import collect, without_padding
from detext.report.importance import importance
from detext.report.parts import parts_of
from detext.train import provenance
from detext.train.evaluator import Evaluator, EvaluatorConfig
from detext.train.preparation.datasets import Datasets, open_datasets
from detext.train.preparation.teacher import Teacher, TeacherConfig
from detext.train.result import read_metrics
from detext.train.run_directory import EVIDENCE, METRICS, REPORT, RunDirectory
from detext.train.shuffling import score_shuffled


def write_report(
    run: RunDirectory, scorer: Scorer, data: Datasets, outputs: Mapping[int, np.ndarray]
) -> None:
    """Writes the evidence and report.html. A failure is only a warning.

    `outputs` are the best model's outputs on a sample of `data.final`, by list number.
    """
    try:
        evidence = _gather(run, scorer, data, outputs)
        comparison = compare(evidence)
        storage.write_bytes(run.join(EVIDENCE), evidence.to_bytes())
        run.write_json(METRICS, evidence.results | {"comparison": comparison.summary()})
        if run.has_foreign_report():
            remedy = "detext report writes one to another --output_file."
            return log.warning(f"{run.join(REPORT)} is not a report of DeText, and is kept. {remedy}")
        storage.write_bytes(run.join(REPORT), page.render(evidence, comparison).encode())
    except Exception as error:
        log.warning(f"The model is saved, but its report failed: {error!r}. detext report tries again.")
    else:
        log.info(f"Wrote {run.join(REPORT)}")


def measure_evidence(run: RunDirectory) -> Evidence:
    """Returns the evidence of a run that made no report, from its export and the data that it names."""
    read_metrics(run)  # If it is damaged, say so before the slow part.
    scorer = load_scorer(run.path)
    args = scorer.spec.args
    with storage.scratch_folder() as scratch:
        data = open_datasets(args, scorer.schema, scratch, Teacher.of_run(narrow(args, TeacherConfig), run))
        provenance.warn_of_changes(
            provenance.stored_entries(run), provenance.entries_of(args, data.by_name(), 0)
        )
        evaluator = Evaluator(
            narrow(args, EvaluatorConfig), scorer, scorer.feed(data.final), Replicas(), None
        )
        return _gather(
            run, scorer, data, evaluator.sample(evaluator.score(weights.read(scorer.all_variables)))
        )


def _gather(run: RunDirectory, scorer: Scorer, data: Datasets, outputs: Mapping[int, np.ndarray]) -> Evidence:
    sample = without_padding(list(_sample(data.final, scorer, outputs)), scorer.schema)
    results = read_metrics(run)
    split = "test" if data.test else "dev"
    evidence = collect(
        sample, scorer.spec, scorer.examination(), run.path, split, results["lists"][split]["total"]
    )
    evidence.importance, evidence.importance_lists = importance(
        [one.record for one in sample], scorer.spec, functools.partial(score_shuffled, scorer), evidence
    )
    if scorer.blender:
        evidence.parts = parts_of(np.concatenate([one.outputs for one in sample]), evidence)
    evidence.data = _data_rows(run, data)
    evidence.results, evidence.command = results, run.commands()
    evidence.curves = _curves(run, results["pmetric"], evidence.unit)
    return evidence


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


def _sample(source: Source, scorer: Scorer, outputs: Mapping[int, np.ndarray]) -> Iterator[Scored]:
    """Yields the records whose numbers are in `outputs`, each with its outputs."""
    reader = RecordReader(scorer.schema.as_stored())
    for index, record in enumerate(tf_data.first_records(source, max(outputs) + 1)):
        if index in outputs:
            yield Scored(reader.read(tfrecord.example_row(record, source.origin, index)), outputs[index])


def _curves(run: RunDirectory, pmetric: str, unit: str) -> dict[str, list[list[float]]]:
    """Returns the [step, value] points of the loss, the dev metric and the rate, by chart title."""
    train, dev = _scalars(run, "train"), _scalars(run, "eval")
    found = {
        "loss": train.get("loss"),
        f"dev {pmetric}": dev.get(pmetric),
        f"{unit} a second": train.get("lists_per_second"),
    }
    return {
        name: [list(point) for point in sorted(points.items())] for name, points in found.items() if points
    }


def _scalars(run: RunDirectory, series: str) -> dict[str, dict[int, Any]]:
    """Reads TensorBoard summaries as {tag: {step: value}}. If a step was repeated, the later value counts."""
    found: dict[str, dict[int, Any]] = {}
    files = storage.children(run.join("summaries", series))
    for file in (one for one in files if one.name.endswith(".detext")):
        # A killed run may have left half a record, and a live one may be replacing its file.
        with contextlib.suppress(DetextError), storage.open_read(file.path) as stream:
            for event in map(tf.compat.v1.Event.FromString, tfrecord.records_in(stream, file.path)):
                for value in event.summary.value:
                    found.setdefault(value.tag, {})[event.step] = value.simple_value
    return found
