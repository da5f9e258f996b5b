"""Gathers a run's evidence from the lists that its best model was scored on."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from detext.args import DetextArg
from detext.args.groups import MULTILABEL, RANKING
from detext.args.metric_names import AGREEMENT, DEFAULT_METRICS
from detext.data.lists import DOCUMENT_KEY, LIST_KEY, Lists
from detext.data.table import taken
from detext.features.queries import plain_texts
from detext.inference.predictions import chosen_classes
from detext.ingest.splits import query_columns, query_texts
from detext.objectives.clicks import Examination
from detext.report import baselines
from detext.report.evidence import MODEL, Evidence
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import MINED, PROPENSITY, TEACHER_SCORE, Schema

_TEXT_CHARACTERS = 160
_QUARTERS = (0.25, 0.5, 0.75)


class Sample(NamedTuple):
    """L lists without padding, and a model's outputs for their N documents."""

    lists: Lists
    outputs: np.ndarray  # [N, outputs]. With trees, the score's linear part and its trees' part may follow.

    @property
    def is_mined(self) -> bool:
        return any(_list_texts(self.lists, MINED))


def collect(
    sample: Sample,
    spec: ModelSpec,
    examination: Examination | None,
    run: str,
    split: str,
    total: int,
    floor: float,
) -> Evidence:
    """Returns the evidence of a model's scores on a `sample` of the `total` lists, beside the baselines'."""
    schema, (lists, outputs) = spec.schema, sample
    labels, queries = _labels(lists, schema), query_texts(lists, query_columns(schema))
    others: dict[str, Any] = (
        {name: scores.tolist() for name, scores in baselines.of_ranker(lists, schema, floor).items()}
        if schema.ranks
        else baselines.of_classifier(labels)
    )
    return Evidence(
        run=run,
        task=schema.task,
        split=split,
        metric=compared_metric(spec.args, any(labels)),
        total=total,
        titles=_titles(lists, queries),
        sizes=lists.sizes.tolist(),
        documents=_documents(lists, schema) if schema.ranks else [],
        labels=labels,
        scores={MODEL: answers(outputs, schema), **others},
        auxiliary=_auxiliary(lists, schema, examination),
        slices=_slices(lists, queries, schema),
        class_names=[] if schema.ranks else schema.class_names or list(map(str, range(schema.num_classes))),
        preferred=schema.baseline and baselines.column_title(schema.baseline),
        examination=_curve(examination, spec.positions),
        floor=floor,
        outcomes=spec.outcomes,
        is_mined=sample.is_mined,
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
    """Returns the true classes of an example, given its stored label."""
    return list((np.flatnonzero(label) if task == MULTILABEL else np.ravel(label).astype(int)).tolist())


def _labels(lists: Lists, schema: Schema) -> list[Any]:
    labels = lists.of_pairs[schema.label]
    return list(labels.tolist()) if schema.ranks else [classes_of(row, schema.task) for row in labels]


def compared_metric(args: DetextArg, has_labels: bool) -> str:
    """Returns the metric to compare by: one with a value for each list, and on labels if there are any."""
    if args.task_type != RANKING:
        return "accuracy"
    is_unfit = args.pmetric == "auc" or (args.pmetric == AGREEMENT and has_labels)
    return DEFAULT_METRICS[RANKING][0] if is_unfit else args.pmetric


def _auxiliary(lists: Lists, schema: Schema, examination: Examination | None) -> dict[str, list[float]]:
    """Returns each document's propensity and teacher's score, by role, where the run has them."""
    columns = lists.auxiliary(schema)
    weights = examination and examination.weights(columns)
    kept = {} if weights is None else {PROPENSITY: (1 / weights).tolist()}
    return kept | ({TEACHER_SCORE: columns[TEACHER_SCORE].tolist()} if TEACHER_SCORE in columns else {})


def _curve(examination: Examination | None, positions: list[int] | None) -> list[list[float]]:
    """Returns [position, chance] for each position whose bias was learned."""
    if not (examination and positions and examination.curve is not None):
        return []
    return [
        [position, float(examination.curve[position])] for position in range(positions[0], positions[1] + 1)
    ]


def _list_texts(lists: Lists, column: str) -> list[bytes]:
    """Returns each list's key or note as text. It is empty where the list has none."""
    values = lists.of_lists.get(column)
    if isinstance(values, np.ndarray):  # The task or the weight may be a slice too.
        return [str(value).removesuffix(".0").encode() for value in values]
    return [b""] * len(lists) if values is None else values.to_pylist()


def _titles(lists: Lists, queries: list[bytes]) -> list[str]:
    named = enumerate(zip(queries, _list_texts(lists, LIST_KEY), strict=True))
    return [_short(query) or f"list {key.decode() or index}" for index, (query, key) in named]


def _documents(lists: Lists, schema: Schema) -> list[str]:
    """Returns the start of each document's text, or else its key, or else its place in its list."""
    if schema.doc_text:
        rows, places = np.unique(lists.document_rows.values, return_inverse=True)
        columns = (taken(lists.documents.strings[name], rows).to_pylist() for name in schema.doc_text)
        texts = [_short(b" | ".join(filter(None, fields))) for fields in zip(*columns, strict=True)]
        return list(map(texts.__getitem__, places.tolist()))
    keys = lists.column(DOCUMENT_KEY).to_pylist() if lists.has_document_keys else [b""] * lists.size
    return [
        f"document {key.decode() or place}" for key, place in zip(keys, lists.places.tolist(), strict=True)
    ]


def _short(text: bytes) -> str:
    start = text[: 4 * _TEXT_CHARACTERS + 4].decode(errors="ignore")
    return start if len(start) <= _TEXT_CHARACTERS else start[:_TEXT_CHARACTERS] + "…"


def _slices(lists: Lists, queries: list[bytes], schema: Schema) -> dict[str, list[str]]:
    """Returns the slice of each list: by each slice column, by task, by text length and by list size."""
    slices = {
        name: [_short(text) or "(empty)" for text in _list_texts(lists, name)] for name in schema.slices
    }
    if schema.task_id:
        slices["task"] = list(map(str, lists.tasks(schema).tolist()))
    words = list(map(len, plain_texts(queries)))
    slices["words in the query" if schema.ranks else "words in the text"] = _ranges(words)
    return slices | {"documents in the list": _ranges(lists.sizes.tolist())}


def _ranges(values: list[int]) -> list[str]:
    """Returns the quartile that each value falls in, named by its lowest and highest value."""
    numbers = np.array(values)
    quarters = np.searchsorted(np.quantile(numbers, _QUARTERS, method="lower"), numbers)
    ends = {one: (numbers[quarters == one].min(), numbers[quarters == one].max()) for one in set(quarters)}
    names = {one: str(low) if low == high else f"{low}–{high}" for one, (low, high) in ends.items()}
    return [names[one] for one in quarters]
