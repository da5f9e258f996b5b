"""Gathers a run's evidence from the lists that its best model was scored on."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from detext.args import DetextArg
from detext.args.groups import MULTILABEL, RANKING
from detext.args.metric_names import AGREEMENT, DEFAULT_METRICS
from detext.inference.keyed_lists import keys_of
from detext.inference.predictions import Scored, chosen_classes
from detext.ingest.records.record import Record
from detext.objectives.clicks import Examination
from detext.report import baselines
from detext.report.evidence import MODEL, Evidence
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import MINED, PADDING, PROPENSITY, TEACHER_SCORE, UNREAD_QUERY, Schema
from detext.text.plain_words import plain_words

_TEXT_CHARACTERS = 160
_QUARTERS = (0.25, 0.5, 0.75)


def without_padding(sample: Sequence[Scored], schema: Schema) -> list[Scored]:
    """Returns the sample without its padding documents, and without the lists that had nothing else."""
    if not schema.ranks:
        return list(sample)
    reals = (np.flatnonzero(record.columns[schema.label] != PADDING) for record, _ in sample)
    return [
        one
        if len(real) == one.record.size
        else Scored(one.record.take(real.tolist(), schema), one.outputs[real])
        for one, real in zip(sample, reals, strict=True)
        if len(real)
    ]


def collect(
    sample: Sequence[Scored],
    spec: ModelSpec,
    examination: Examination | None,
    run: str,
    split: str,
    total: int,
    floor: float,
) -> Evidence:
    """Returns the evidence of a model's scores on a `sample` of the `total` lists, beside the baselines'."""
    schema, records = spec.schema, [one.record for one in sample]
    outputs = np.concatenate([one.outputs for one in sample])
    labels = _labels(records, schema)
    others: dict[str, Any] = (
        {name: scores.tolist() for name, scores in baselines.of_ranker(records, schema, floor).items()}
        if schema.ranks
        else baselines.of_classifier(labels)
    )
    return Evidence(
        run=run,
        task=schema.task,
        split=split,
        metric=compared_metric(spec.args, any(labels)),
        total=total,
        titles=[_title(record, index, schema) for index, record in enumerate(records)],
        sizes=[record.size for record in records],
        documents=[text for record in records for text in _documents(record, schema)] if schema.ranks else [],
        labels=labels,
        scores={MODEL: answers(outputs, schema), **others},
        auxiliary=_signals(records, schema, examination),
        slices=_slices(records, schema),
        class_names=[] if schema.ranks else schema.class_names or list(map(str, range(schema.num_classes))),
        preferred=schema.baseline and baselines.column_title(schema.baseline),
        examination=_curve(examination, spec.positions),
        floor=floor,
        outcomes=spec.outcomes,
        is_mined=any(MINED in record.notes for record in records),
    )


def of_lists(evidence: Evidence, lists: np.ndarray) -> Evidence:
    """Returns the evidence of only these lists. Only the fields that metrics read are cut down."""
    docs = np.flatnonzero(np.isin(evidence.lists, lists)).tolist()
    return dataclasses.replace(
        evidence,
        sizes=[evidence.sizes[index] for index in lists],
        labels=[evidence.labels[doc] for doc in docs],
        scores={MODEL: [evidence.scores[MODEL][doc] for doc in docs]},
        auxiliary={role: [values[doc] for doc in docs] for role, values in evidence.auxiliary.items()},
    )


def answers(outputs: np.ndarray, schema: Schema) -> list[Any]:
    """Returns a ranker's scores, or each example's chosen classes."""
    return outputs[:, 0].tolist() if schema.ranks else [chosen_classes(row, schema.task) for row in outputs]


def classes_of(label: np.ndarray, task: str) -> list[int]:
    """Returns the true classes of an example, given its label as records store it."""
    return list((np.flatnonzero(label) if task == MULTILABEL else np.ravel(label).astype(int)).tolist())


def _labels(records: list[Record], schema: Schema) -> list[Any]:
    columns = [record.columns[schema.label] for record in records]
    if schema.ranks:
        return list(np.concatenate(columns).tolist())
    return [classes_of(row, schema.task) for row in columns]


def compared_metric(args: DetextArg, has_labels: bool) -> str:
    """Returns the metric to compare by: one with a value for each list, and on labels if there are any."""
    if args.task_type != RANKING:
        return "accuracy"
    is_unfit = args.pmetric == "auc" or (args.pmetric == AGREEMENT and has_labels)
    return DEFAULT_METRICS[RANKING][0] if is_unfit else args.pmetric


def _signals(
    records: list[Record], schema: Schema, examination: Examination | None
) -> dict[str, list[float]]:
    """Returns each document's propensity and teacher's score, by role, where the run has them."""
    roles = schema.auxiliary_roles
    found = {
        role: np.concatenate([record.columns[name] for record in records]) for role, name in roles.items()
    }
    weights = examination and examination.weights(found)
    kept = {} if weights is None else {PROPENSITY: (1 / weights).tolist()}
    return kept | ({TEACHER_SCORE: found[TEACHER_SCORE].tolist()} if TEACHER_SCORE in found else {})


def _curve(examination: Examination | None, positions: list[int] | None) -> list[list[float]]:
    """Returns [position, chance] for each position whose bias was learned."""
    if not (examination and positions and examination.curve is not None):
        return []
    return [
        [position, float(examination.curve[position])] for position in range(positions[0], positions[1] + 1)
    ]


def _query_text(record: Record, schema: Schema) -> bytes:
    """Returns the query, or a classifier's text."""
    columns = [schema.query] if schema.query else [] if schema.ranks else schema.doc_text
    return b" ".join(record.columns[name][0] for name in columns) or record.notes.get(UNREAD_QUERY, [b""])[0]


def _title(record: Record, index: int, schema: Schema) -> str:
    return _short(_query_text(record, schema)) or f"list {index if record.uid is None else record.uid}"


def _documents(record: Record, schema: Schema) -> list[str]:
    texts = [_short(b" | ".join(filter(None, doc))) for doc in record.documents(schema.doc_text)]
    return texts or [f"document {key}" for key in keys_of(record)]


def _short(text: bytes) -> str:
    start = text[: 4 * _TEXT_CHARACTERS + 4].decode(errors="ignore")
    return start if len(start) <= _TEXT_CHARACTERS else start[:_TEXT_CHARACTERS] + "…"


def _slices(records: list[Record], schema: Schema) -> dict[str, list[str]]:
    """Returns the slice of each list: by each slice column, by task, by text length and by list size."""
    slices = {name: [_short(one.notes[name][0]) or "(empty)" for one in records] for name in schema.slices}
    if schema.task_id:
        slices["task"] = [str(record.columns[schema.task_id][0]) for record in records]
    words = [len(plain_words(_query_text(record, schema))) for record in records]
    slices["words in the query" if schema.ranks else "words in the text"] = _ranges(words)
    return slices | {"documents in the list": _ranges([record.size for record in records])}


def _ranges(values: list[int]) -> list[str]:
    """Returns the quartile that each value falls in, named by its lowest and highest value."""
    numbers = np.array(values)
    quarters = np.searchsorted(np.quantile(numbers, _QUARTERS, method="lower"), numbers)
    ends = {one: (numbers[quarters == one].min(), numbers[quarters == one].max()) for one in set(quarters)}
    names = {one: str(low) if low == high else f"{low}–{high}" for one, (low, high) in ends.items()}
    return [names[one] for one in quarters]
