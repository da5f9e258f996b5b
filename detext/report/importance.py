"""Permutation importance: how much the metric falls when one column is shuffled among documents or lists."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from detext.ingest.records.record import Record
from detext.report.comparison import list_values
from detext.report.evidence import MODEL, Evidence
from detext.report.gathering import answers, of_lists
from detext.report.statistics import margin
from detext.spec.model_spec import ModelSpec
from detext.spec.schema import Schema

# How many documents may be scored over all the shuffles, by kind of model.
_BUDGETS = {"bert": 1_500, "words": 20_000, "numbers": 500_000}
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 150, 4_000
_FEWEST_LISTS = 3


class Feature(NamedTuple):
    """The unit that is shuffled: a whole column, or some of the numbers in a dense column."""

    column: str
    numbers: slice | None = None  # Their place among all the dense features.


# Returns a model's outputs [N, outputs] for a batch, once for each of the features with that one shuffled.
ScoreShuffled = Callable[[list[Record], list[Feature]], list[np.ndarray]]


def importance(
    records: Sequence[Record], spec: ModelSpec, score_shuffled: ScoreShuffled, evidence: Evidence
) -> tuple[list[dict[str, Any]], int]:
    """Returns each feature's fall and its margin, the largest first, and how many lists were measured."""
    args, schema = spec.args, spec.schema
    budget = _BUDGETS["numbers" if not schema.text else "bert" if spec.transformer else "words"]
    # Each number of a dense column is shuffled alone if the budget allows, and else the column as a whole.
    features = dict(_features(schema, each_number=sum(schema.dense.values()) * _FEWEST_DOCUMENTS <= budget))
    documents = int(np.clip(budget // len(features), _FEWEST_DOCUMENTS, _MOST_DOCUMENTS))
    values = list_values(evidence, evidence.scores[MODEL])
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))
    lists = np.sort(drawn[: 1 + np.searchsorted(np.cumsum(np.array(evidence.sizes)[drawn]), documents)])

    # Columns are shuffled within batches, which are about as large as in evaluation.
    batches = np.array_split(lists, max(1, len(lists) // max(args.test_batch_size, _FEWEST_LISTS)))
    scored = [score_shuffled([records[index] for index in batch], [*features.values()]) for batch in batches]
    outputs = dict(zip(features, zip(*scored, strict=True), strict=True))
    part = of_lists(evidence, lists)
    before = list_values(part, part.scores[MODEL])
    falls = {
        name: before - list_values(part, answers(np.concatenate(one), schema))
        for name, one in outputs.items()
    }
    rows = [
        {"name": name, "fall": float(fall.mean()), "margin": margin(fall)} for name, fall in falls.items()
    ]
    return sorted(rows, key=lambda row: -row["fall"]), len(lists)


def _features(schema: Schema, each_number: bool) -> Iterator[tuple[str, Feature]]:
    """Yields each feature with its title."""
    start = 0
    for name in schema.list_strings + schema.doc_strings:
        yield name, Feature(name)
    for name, width in schema.dense.items():
        if each_number and width > 1:
            for index in range(width):
                yield f"{name}[{index}]", Feature(name, slice(start + index, start + index + 1))
        else:
            yield name, Feature(name, slice(start, start + width))
        start += width
    for name in schema.all_sparse:
        yield name, Feature(name)
