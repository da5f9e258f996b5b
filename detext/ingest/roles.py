"""Fills in the column flags that were not given, from the names and values in the training data."""

import fnmatch
import itertools
import numbers
import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from detext.args.argv import to_argv
from detext.args.column_roles import parse_column_roles
from detext.args.composites import DataArgs
from detext.args.flag import flags_of
from detext.args.groups import MULTICLASS, MULTILABEL, RANKING, ColumnArgs
from detext.errors import DetextError, brief
from detext.ingest import names
from detext.ingest.columns.assignment import assign_roles, check_are_present
from detext.ingest.columns.excerpt import Excerpt
from detext.ingest.columns.joins import is_joined, uses_all_columns, with_join_keys
from detext.ingest.columns.screening import Screened, screen, with_context
from detext.ingest.formats.row import Row
from detext.ingest.inputs import corpus
from detext.ingest.inputs.input import Input
from detext.ingest.precision import precise_columns
from detext.ingest.records import cells, labels, sparse
from detext.ingest.sizes import find_sizes, widths_of, with_numbered_features
from detext.spec.schema import MINED, UNRETRIEVED, Schema

ROWS_FOR_NAMES = 100
CONTEXT = ("time_column_name", "position_column_name")  # When and where a document was shown.
_TOLD_BY_NAME = [flag for flag in names.FEATURES if "_text_" not in flag]
_KEYS = ("uid_column_name", "doc_key_column_name")


class Roles(NamedTuple):
    """What `find_roles` found."""

    args: DataArgs  # With every column flag set.
    schema: Schema
    unused: list[str]  # The columns without a role.
    reasons: dict[str, str]  # Why a column has its role or none, where its values were looked at.
    outcomes: Mapping[str, str] = MappingProxyType({})  # Those of them that would leak the label.


def find_roles(data: Input) -> Roles:
    """Gives the columns of the training data their roles."""
    data = data.read_as(with_numbered_features(data))
    data = data.read_as(data.args.replace(all_columns=uses_all_columns(data)))
    first = list(itertools.islice(data.rows(), ROWS_FOR_NAMES))
    present = sorted({str(name) for row in first for name in row.values} - {""}, key=_natural_order)
    args, reasons, screened = _screened(data, first, present)
    if args.all_columns or args.column_roles or is_joined(data):
        args, others, joined = _by_values(data.read_as(args), first, present, reasons)
        screened = Screened(screened.outcomes | joined.outcomes, screened.telling + joined.telling)
        reasons = others | reasons
        present = list(dict.fromkeys([*present, *reasons]))
    else:
        check_are_present(args.ignore_column_names, "ignore_column_names", present, data.origin)
    args = _expanded(args, present)
    args = args.replace(**_names(args, first, [name for name in _free(args, present) if name not in reasons]))
    _check_present(args, first[0], present)
    args = args.replace(task_type=args.task_type or _task(args, first))
    args, class_names = find_sizes(args, data.read_as(args), first)
    schema = Schema.of(args, class_names)
    _check_roles(schema, first[0], screened.outcomes)
    _warn_of_telling(data, [name for name in screened.telling if name in schema.inputs])
    schema = Schema.of(args, class_names, precise_columns(data.read_as(args), schema))
    used = columns_in_use(schema) | {name.partition(".")[0] for name in reasons if "." in name}
    unused = [name for name in present if name not in used] + _unjoined(data)
    return Roles(args, schema, unused, reasons, screened.outcomes)


def with_time_and_position(data: Input) -> DataArgs:
    """Returns `data.args`, whose other columns have their roles, with these two inferred where None."""
    first = list(itertools.islice(data.rows(), ROWS_FOR_NAMES))
    excerpt = Excerpt(data, first, data.args.task_type == RANKING)
    taken = _named_columns(data.args)
    return with_context(excerpt, [name for name in _free(data.args, excerpt.names) if name not in taken])[0]


def role_flags(args: DataArgs) -> list[str]:
    """Returns the command-line arguments that give the columns the roles that they have in `args`."""
    left_out = ("feature_names", "first_feature", "ignore_column_names")
    kept = {name: getattr(args, name) for name in flags_of(ColumnArgs) if name not in left_out}
    return to_argv(ColumnArgs(**{name: value for name, value in kept.items() if value}))


def _screened(data: Input, first: list[Row], present: list[str]) -> tuple[DataArgs, dict[str, str], Screened]:
    """Returns the arguments with the time and the position, and why some columns must not be features."""
    given = _expanded(data.args, present)
    free = _free(given, present)
    args = given.replace(**_not_given(given, _singles(given, first, free)))
    ranks = args.task_type == RANKING if args.task_type else _has_grades(args, first)
    excerpt = Excerpt(data.read_as(args), first, ranks)
    declared = [name for name in free for flag in _TOLD_BY_NAME if names.fits(names.FEATURES[flag], name)]
    taken = {*_named_columns(args), *parse_column_roles(args.column_roles), *declared, UNRETRIEVED, MINED}
    taken |= {name + end for name in [*taken, "wide_ftrs_sp"] if name for end in sparse.SUFFIXES}
    # As for the weight, a command for TFRecords that names its label and features names all that it wants.
    is_closed = first[0].is_example and _names_features(given) and given.label_column_name is not None
    free = [name for name in _candidates(args, free) if name not in taken and not is_closed]
    args, reasons = with_context(excerpt, free)
    screened = screen(excerpt, {*taken, *reasons, args.time_column_name, args.position_column_name})
    context = {flag: getattr(args, flag) for flag in CONTEXT}
    return data.args.replace(**context), reasons | screened.outcomes, screened


def _warn_of_telling(data: Input, columns: list[str]) -> None:
    for name in columns:
        data.reading().warn(
            f"Column {name!r} alone gives the label away. If it is not known at the time of ranking, "
            f"leave it out with --ignore_column_names {shlex.quote(name)}."
        )


def _by_values(
    data: Input, first: list[Row], present: list[str], aside: Collection[str]
) -> tuple[DataArgs, dict[str, str], Screened]:
    """Returns what `assign_roles` finds. The columns that were set `aside` get no role."""
    args = _expanded(data.args, present + [name for side in data.side_tables() for name in side.first_names])
    free = _free(args, present)
    args = args.replace(**_not_given(args, _singles(args, first, free)))
    args = with_join_keys(data.read_as(args), present, first[0])
    # Ids and DeText's own columns keep the roles that their names tell.
    usual = {flag: [one for one in free if names.fits(names.FEATURES[flag], one)] for flag in _TOLD_BY_NAME}
    args = args.replace(**_not_given(args, usual) if args.all_columns else {})
    args = args.replace(task_type=args.task_type or _task(args, first))
    args = args.replace(nums_dense_ftrs=args.nums_dense_ftrs or widths_of(args, first))
    taken = {*_named_columns(args), UNRETRIEVED, MINED} & set(present) | set(aside)
    taken |= {name + end for name in _named_columns(args) if name for end in sparse.SUFFIXES}
    return assign_roles(data.read_as(args), first, taken, data.args)


def _unjoined(data: Input) -> list[str]:
    """Returns the columns of a test collection's corpus that its title and text leave unread."""
    if not (data.parts and data.parts.corpus) or data.args.all_columns:
        return []
    return corpus.other_columns(data.parts.corpus, data.reading())


def _natural_order(name: str) -> list[Any]:
    """Returns a sort key that puts f2 before f10."""
    return [
        int(part) if index % 2 else part
        for index, part in enumerate(re.split(r"(\d{1,9})", names.fold(name)))
    ]


def _expanded(args: DataArgs, present: list[str]) -> DataArgs:
    """Returns `args` with each pattern in a feature flag, such as 'feature_*', replaced by its matches."""

    def matches(pattern: str) -> list[str]:
        return [pattern] if pattern in present else fnmatch.filter(present, pattern) or [pattern]

    given = {flag: getattr(args, flag) for flag in names.FEATURES if getattr(args, flag)}
    return args.replace(
        **{flag: [*itertools.chain(*map(matches, patterns))] for flag, patterns in given.items()}
    )


def _names(args: DataArgs, rows: list[Row], present: list[str]) -> dict[str, Any]:
    """Returns an inferred value for each column flag that was not given.

    Features are inferred only if no feature flag is given, or from among --feature_names.
    """
    found = _singles(args, rows, present)
    taken = _named_columns(args) | set(found.values())
    free = [name for name in _candidates(args, present) if name not in taken]
    found |= _features([] if _names_features(args) else free, rows)
    if not any(
        getattr(args, flag) or found[flag] for flag in ("doc_text_column_names", "doc_id_column_names")
    ):
        # Without document text or ids, query and user columns have nothing to be compared with.
        # The query can still say which rows belong together.
        query = found["query_column_name"]
        found["uid_column_name"] = found["uid_column_name"] or query * (query != "query")
        found |= {"query_column_name": "", "user_text_column_names": [], "user_id_column_names": []}
    return _not_given(args, found)


def _singles(args: DataArgs, rows: list[Row], present: list[str]) -> dict[str, Any]:
    """Returns the column, by its name, for each flag that names one."""
    taken = _named_columns(args) | parse_column_roles(args.column_roles).keys()
    free = [name for name in _candidates(args, present) if name not in taken]
    # A command that names its label and features is taken to name every other column that it wants.
    names_all = _names_features(args) and args.label_column_name is not None
    found = {}
    for flag, usual in names.SINGLES.items():
        is_key = flag in (*_KEYS, "label_column_name")
        is_closed = names_all and not is_key and (rows[0].is_example or flag != "query_column_name")
        among = [name for name in present if name not in taken] if is_key else [] if is_closed else free
        found[flag] = next((name for one in usual for name in among if names.fold(name) == one), "")
    return found | {"label_column_name": found["label_column_name"] or "label"}


def _candidates(args: DataArgs, present: list[str]) -> list[str]:
    return [re.sub("(?<=wide_ftrs_sp)_idx", "", name) for name in args.feature_names or present]


def _names_features(args: DataArgs) -> bool:
    return not args.feature_names and any(getattr(args, flag) is not None for flag in names.FEATURES)


def _not_given(args: DataArgs, found: dict[str, Any]) -> dict[str, Any]:
    return {flag: value for flag, value in found.items() if getattr(args, flag) is None}


def _free(args: DataArgs, present: list[str]) -> list[str]:
    return [name for name in present if not names.matches(name, args.ignore_column_names)]


def _named_columns(args: DataArgs) -> set[str]:
    singles = {getattr(args, flag) for flag in names.SINGLES}
    signals = {args.position_column_name, args.propensity_column_name, args.teacher_score_column_name}
    return singles.union(
        signals, [args.time_column_name], *(getattr(args, flag) or [] for flag in names.FEATURES)
    )


def _features(free: list[str], rows: list[Row]) -> dict[str, list[str]]:
    found = {
        flag: [
            name
            for name in free
            if names.fits(pattern, name) and ("_text_" not in flag or _is_text(rows, name))
        ]
        for flag, pattern in names.FEATURES.items()
    }
    if not found["doc_text_column_names"]:
        others = [name for name in free if names.fits(names.OTHER_DOC_TEXT, name)]
        found["doc_text_column_names"] = [name for name in others if _is_text(rows, name)]
    if not any(columns for flag, columns in found.items() if not flag.startswith("user")):
        plain = [name for name in free if not names.fits(names.NOT_FEATURES, name)]
        found["dense_ftrs_column_names"] = [name for name in plain if _is_numeric(rows, name)]
    return found


def _values(rows: list[Row], column: str) -> list[Any]:
    found = (value for row in rows if column in row.values for value in cells.items(row, column))
    return [value for value in found if value is not None]


def _is_text(rows: list[Row], column: str) -> bool:
    """Whether a column holds text, going by its values: a CSV file stores even doc_price as strings."""
    is_sure = names.fits("(doc_)?(text|title)", column)
    values = _values(rows, column)
    return any(map(labels.is_name if is_sure else cells.is_word, values)) or not values


def _is_numeric(rows: list[Row], column: str) -> bool:
    values = _values(rows, column)
    return bool(values) and all(
        isinstance(one, numbers.Number | str) and not cells.is_word(one) for one in values
    )


def _has_grades(args: DataArgs, rows: list[Row]) -> bool:
    """Whether the labels are numbers. The majority decides, so one "n/a" among grades is a bad label."""
    values = _values(rows, args.label_column_name)
    return bool(args.label_map) or 2 * sum(map(cells.is_word, values)) <= len(values)


def _task(args: DataArgs, rows: list[Row]) -> str:
    """Infers the task from the labels."""
    label = args.label_column_name
    values = _values(rows, label)
    if _has_grades(args, rows):
        return RANKING
    if _look_like_lists(args, rows):
        grades = brief(sorted({cells.text(rows[0], label, value).decode() for value in values}))
        raise rows[0].error(
            label,
            f"the labels are names, {grades}. To rank by them, give each a number, as in --label_map Exact=2 "
            "Partial=1 Irrelevant=0. To predict them, add --task_type classification.",
        )
    per_row = [(row, cells.items(row, label)) for row in rows if label in row.values]
    listed = any(not row.is_example and cells.is_sequence(row.values[label]) for row, _ in per_row)
    return MULTILABEL if listed or any(len(found) != 1 for _, found in per_row) else MULTICLASS


def _look_like_lists(args: DataArgs, rows: list[Row]) -> bool:
    """Whether a query has several documents."""
    if args.doc_text_column_names is None:  # Their roles are still to come from their values.
        queries = _values(rows, args.uid_column_name or args.query_column_name)
        documents = _values(rows, args.doc_key_column_name or args.label_column_name)
    else:
        queries = _values(rows, args.query_column_name)
        documents = _values(rows, next(iter(args.doc_text_column_names), ""))
    return bool(queries) and len(set(map(repr, queries))) < len(documents)


def _check_present(args: DataArgs, row: Row, present: list[str]) -> None:
    """Raises if a column that the flags require is not among those `present`."""
    is_optional = (args.has_teacher or args.in_batch_negatives) and args.label_column_name == "label"
    label = "" if is_optional else args.label_column_name
    signals = [args.position_column_name, args.propensity_column_name, args.teacher_score_column_name]
    keys = [getattr(args, flag) for flag in (*_KEYS, "time_column_name")]
    for name in filter(None, [label, *args.feature_names, *keys, *args.dense_ftrs_column_names, *signals]):
        if name not in present:
            cells.cell(row, name)  # Raises, and suggests the most similar column name.


def _check_roles(schema: Schema, row: Row, outcomes: Collection[str]) -> None:
    """Refuses roles that no model can have."""
    if not (schema.doc_strings or schema.dense or schema.all_sparse):
        if outcomes:
            raise DetextError(
                f"{row.where}: only {brief(list(outcomes))} describe a document, and they would leak the "
                "label. Add a column that is known before the documents are ranked."
            )
        raise DetextError(
            f"{row.where}: none of the columns {sorted(row.values)} describes a document. "
            "Name one with --doc_text_column_names or --dense_ftrs_column_names."
        )
    if schema.list_strings and not schema.doc_strings:
        raise DetextError(
            "Query and user columns need document text or ids. Add --doc_text_column_names or, "
            "for a column that only groups rows, name it with --uid_column_name."
        )
    for name, count in _roles_per_column(schema).items():
        if count > 1:
            raise DetextError(f"Column {name!r} has two roles. Name it in one column flag only.")


def _roles_per_column(schema: Schema) -> Counter[str]:
    """Counts each column's roles. Text and ids count as one, because a column may give both."""
    strings = [*set(schema.list_strings), *set(schema.doc_strings)]
    return Counter(
        filter(
            None, [*strings, *schema.dense, *schema.auxiliary, schema.label, schema.weight, schema.task_id]
        )
    )


def columns_in_use(schema: Schema) -> set[str]:
    sparse_parts = {name + suffix for name in schema.all_sparse for suffix in sparse.SUFFIXES}
    return {
        *_roles_per_column(schema),
        *sparse_parts,
        schema.uid,
        schema.doc_key,
        schema.time,
        *schema.notes,
        UNRETRIEVED,
        MINED,
    }
