"""Fills in the sizes that were not given: classes, tasks, and the widths of dense and sparse columns."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from detext.args.composites import DataArgs
from detext.args.groups import BINARY, MULTICLASS, RANKING
from detext.console import log
from detext.errors import DetextError
from detext.ingest.formats import svmlight
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.sampling import is_sampled, rows_to_inspect
from detext.ingest.records import cells, labels, sparse
from detext.ingest.roles.layout import count_documents

_MAX_SPARSE_SIZE = 1 << 28
_MAX_TASKS = 1000

_SPARSE_COLUMNS = {
    "nums_sparse_ftrs": "sparse_ftrs_column_names",
    "nums_shallow_tower_sparse_ftrs": "shallow_tower_sparse_ftrs_column_names",
}


def find_sizes(args: DataArgs, data: Input, first: list[Row]) -> tuple[DataArgs, list[str]]:
    """Returns the arguments with every size set, and the class names. `first` are `data`'s first rows."""
    class_names, num_classes = _classes(args, data)
    sized = args.replace(
        num_classes=num_classes,
        nums_dense_ftrs=args.nums_dense_ftrs or widths_of(args, first),
        task_ids=args.task_ids or _task_ids(args.task_id_column_name, data),
        **{flag: _sparse_sizes(args, flag, data) for flag in _SPARSE_COLUMNS},
    )
    guessed = [flag for flag in ("task_ids", *_SPARSE_COLUMNS) if getattr(sized, flag) != getattr(args, flag)]
    if args.task_type == MULTICLASS and not (args.num_classes or class_names):
        guessed.append("num_classes")
    if guessed and is_sampled(data):
        log.warning(
            f"Only a sample of the data stands behind --{', --'.join(guessed)}, "
            "and a record with another value stops the run. Give the true values to be safe."
        )
    return sized, class_names


def with_numbered_features(data: Input) -> DataArgs:
    """Returns the arguments with a column, its size and the first feature number set for SVMlight files.

    SVMlight features have numbers and no names, so together they make one dense or sparse column.
    """
    args, files = data.args, [file for file in data.files if data.format_of(file) == "svmlight"]
    if not files:
        return args
    lowest, highest, context = 1, 1, data.context()
    for line in filter(None, (line for file in files for line in svmlight.lines(file.path, context))):
        if line.features.size:
            lowest, highest = min(lowest, int(line.features[0])), max(highest, int(line.features[-1]))
    first = lowest if args.first_feature is None else args.first_feature
    size = max(highest, first) - first + 1
    if size > _MAX_SPARSE_SIZE:
        raise DetextError(
            f"{data.origin}: feature {highest} passes the limit of {_MAX_SPARSE_SIZE}. Renumber."
        )
    is_sparse = args.sparse_ftrs_column_names or (
        size > svmlight.MOST_DENSE and not args.dense_ftrs_column_names
    )
    kind, usual = ("sparse", "wide_ftrs_sp") if is_sparse else ("dense", "dense_features")
    inferred = {f"{kind}_ftrs_column_names": [usual], f"nums_{kind}_ftrs": [size]}
    return args.replace(
        first_feature=first, **{name: getattr(args, name) or inferred[name] for name in inferred}
    )


def _classes(args: DataArgs, data: Input) -> tuple[list[str], int]:
    """Returns the class names (none where labels are numbers) and the number of classes."""
    given, column, task = args.num_classes, args.label_column_name, args.task_type
    if task == RANKING:
        if (given or 1) > 1:
            raise DetextError(
                "--num_classes is for classifiers. Add --task_type classification, or remove it."
            )
        return [], 1
    if task == BINARY and (given or 2) > 2:
        raise DetextError("--num_classes must be 1 or 2 for binary_classification. Remove it.")

    def classes_among(rows: Iterator[Row]) -> tuple[list[str], int]:
        classes = data.each(lambda row: (row, labels.classes_in(row, column, task)), rows)
        return labels.find_classes(classes, column, task)

    names, seen = classes_among(rows_to_inspect(data))
    if names and is_sampled(data):  # No flag can add a name that the sample lacks.
        names, seen = classes_among(data.rows())
    if task == BINARY:
        return names, 2
    if names and given not in (None, seen):
        raise DetextError(f"--num_classes is {given}, but the labels name {seen}. Remove the flag.")
    return names, given or seen


def widths_of(args: DataArgs, rows: list[Row]) -> list[int]:
    """Returns the width of each dense column in the first `rows`."""
    telling = (args.label_column_name, *(args.doc_text_column_names or []))
    sizes = [max(count_documents(row, telling), 1) if args.task_type == RANKING else 1 for row in rows]
    return [_width(rows, sizes, column) for column in args.dense_ftrs_column_names or []]


def _width(rows: list[Row], sizes: list[int], column: str) -> int:
    """Returns a dense column's commonest width, so that an error names the odd record and not the rest."""
    widths: Counter[int] = Counter()
    for row, docs in zip(rows, sizes, strict=True):
        values: Any = row.values.get(column)
        if not cells.is_sequence(values):
            widths[1 // docs] += values is not None
        elif nested := [len(value) for value in values if cells.is_sequence(value)]:
            widths.update(nested)
        elif any(value is not None for value in values):  # Nulls alone show no width.
            widths[len(values) // docs] += 1
    del widths[0]
    return widths.most_common(1)[0][0] if widths.total() else 1


def _task_ids(column: str, data: Input) -> list[int]:
    tasks: set[int] = set()

    def task_of(row: Row) -> tuple[Row, list[int]]:
        return row, cells.integers(row, column, cells.single(row, column)).tolist()

    for row, task in data.each(task_of, rows_to_inspect(data)) if column else ():
        tasks.update(task)
        if len(tasks) > _MAX_TASKS:
            raise row.error(column, f"it passes the limit of {_MAX_TASKS} tasks. Make it an id feature.")
    return sorted(tasks)


def _sparse_sizes(args: DataArgs, flag: str, data: Input) -> list[int]:
    """Returns the sizes that `flag` gives its sparse columns or, without it, those found in the data.

    Raises if no record has a column. Any one record may lack it, so only that reveals a misspelt name.
    """
    given, sizes = getattr(args, flag), []
    for column in getattr(args, _SPARSE_COLUMNS[flag]):
        holders = (row for row in rows_to_inspect(data) if sparse.is_present(column, row.values))
        first = next(holders, None)
        if first is None:
            problem = f"no record has {column}_indices0 or {column}_idx. Check --{_SPARSE_COLUMNS[flag]}."
            raise next(data.rows()).error(column, problem)
        if not given:
            sizes.append(max(_sparse_size(row, column) for row in itertools.chain([first], holders)))
    return sizes or list(given)


def _sparse_size(row: Row, column: str) -> int:
    size = int(sparse.feature_numbers(row, column, ranks=False).max(initial=0)) + 1
    if size > _MAX_SPARSE_SIZE:
        problem = f"feature {size - 1} passes the limit of {_MAX_SPARSE_SIZE}."
        raise row.error(column, f"{problem} Number them from 0.")
    return size
