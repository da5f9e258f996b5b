"""Fills in the column flags that were not given. A flag comes first, then a usual name, then the values."""

import fnmatch
import itertools
import re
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
from detext.ingest.formats.row import Row
from detext.ingest.inputs import corpus
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.side_tables import SideTable
from detext.ingest.records import cells, sparse
from detext.ingest.roles import features, joins
from detext.ingest.roles.features import Choice
from detext.ingest.roles.positions import check_positions, position_column
from detext.ingest.roles.precision import precise_columns
from detext.ingest.roles.sample import ColumnSample, Sample
from detext.ingest.roles.sizes import find_sizes, widths_of, with_numbered_features
from detext.ingest.roles.times import time_columns
from detext.spec.schema import MINED, UNRETRIEVED, Schema

CONTEXT = ("time_column_name", "position_column_name")  # When and where a document was shown.
_KEYS = ("uid_column_name", "doc_key_column_name")
_ALWAYS_SOUGHT = (*_KEYS, "label_column_name")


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
    data = data.read_as(data.args.replace(all_columns=joins.uses_all_columns(data)))
    first = data.first_rows()
    present = sorted({str(name) for row in first for name in row.values} - {""}, key=features.natural_order)
    sides = joins.joined_tables(data, first[0])
    given = _expanded(data.args, present + [name for side in sides for name in side.first_names])
    args = _filled(given, _by_name(given, first[0], present))
    args = joins.with_join_keys(args, data.side_tables() if data.parts else sides, present, first[0])
    args = args.replace(task_type=args.task_type or _task(args, first))
    args, choices, joined = _with_features(data.read_as(args), given, first, present, sides)

    present = list(dict.fromkeys([*present, *(one.name for one in joined), *choices]))
    reasons = {name: choice.reason for name, choice in choices.items() if choice.reason}
    outcomes = {name: choice.reason for name, choice in choices.items() if choice.is_outcome}
    _check_present(args, first[0], set(present))
    args, class_names = find_sizes(args, data.read_as(args), first)
    schema = Schema.of(args, class_names)
    _check_roles(schema, first[0], outcomes)
    if args.all_columns and schema.ranks and schema.doc_text and not schema.list_strings:
        remedy = "If they should, name it with --query_column_name or --queries_file."
        data.context().warn(f"The lists have no query. {remedy}")
    schema = Schema.of(args, class_names, precise_columns(data.read_as(args), schema, joined))
    used = columns_in_use(schema) | {name.partition(".")[0] for name in reasons if "." in name}
    unused = [name for name in present if name not in used]
    if data.parts and data.parts.corpus and not sides:
        unused += corpus.other_columns(data.parts.corpus, data.context())
    return Roles(args, schema, unused, reasons, outcomes)


def with_time_and_position(data: Input) -> DataArgs:
    """Returns `data.args`, whose other columns have their roles, with these two inferred where None."""
    first = data.first_rows()
    free = _undecided(data.args, list(dict.fromkeys(str(name) for row in first for name in row.values)))
    return _with_context(data.args, Sample(data, first), free)[0]


def role_flags(args: DataArgs) -> list[str]:
    """Returns the command-line arguments that give the columns the roles that they have in `args`."""
    left_out = ("feature_names", "first_feature", "ignore_column_names", "all_columns")
    kept = {name: getattr(args, name) for name in flags_of(ColumnArgs) if name not in left_out}
    return to_argv(ColumnArgs(**{name: value for name, value in kept.items() if value}))


def _with_features(
    data: Input, given: DataArgs, first: list[Row], present: list[str], sides: list[SideTable]
) -> tuple[DataArgs, dict[str, Choice], list[ColumnSample]]:
    """Returns `data.args` with the time, the position and the features, the choices, and the joined columns.

    `given` are the flags before any was inferred, and `first` the lists' first rows.
    """
    args, is_named = data.args, _names_features(given) and not given.all_columns
    # As for the weight, a command for TFRecords that names its label and features names all that it wants.
    is_closed = first[0].is_example and _names_features(given) and given.label_column_name is not None
    free = [] if is_closed else _undecided(args, present)
    undecided = [name for name in parse_column_roles(args.column_roles) if name not in _taken(args)]
    undecided += [*free, args.weight_column_name] if args.all_columns else []
    sample = Sample(data, first, undecided)
    if args.all_columns and given.weight_column_name is None and sample.varies(args.weight_column_name):
        args = args.replace(weight_column_name="")  # It is a product's weight.
    args, choices = _with_context(args, sample, free)

    columns = [] if is_named else joins.collection_texts(data, sides)
    if sides or undecided or not is_named:
        candidates = features.candidates(data, sample, sides, _taken(args).intersection(present))
        columns += [one for one in candidates if one.name not in choices]
    features.check_names(args, [*present, *(one.name for one in columns)], data.origin)
    choices |= features.choose(data.read_as(args), sample, columns, is_named)
    args = features.with_choices(args, choices, args.nums_dense_ftrs or widths_of(args, first))
    return *_without_idle_query(args, given, choices), [one for one in columns if one.side]


def _with_context(args: DataArgs, sample: Sample, free: list[str]) -> tuple[DataArgs, dict[str, Choice]]:
    """Returns the arguments with the time and the position, and the reasons for those that were `free`."""
    time, position, reasons = args.time_column_name, args.position_column_name, dict[str, str]()
    if time is None:
        time, *others = time_columns(sample, free) or [""]
        reasons |= {time: "the same within a list, so the latest lists can be held out"}
        reasons |= dict.fromkeys(others, "the time again, and later times are outside what training saw")
    if position is None:
        is_possible = sample.ranks and not (args.propensity_column_name or args.in_batch_negatives)
        position = position_column(sample, free) if is_possible else ""
        reasons |= {position: "the labels look like clicks, so their bias is learned"}
    elif position in sample.first.values:
        check_positions(sample, position)
    choices = {name: Choice(None, reason) for name, reason in reasons.items() if name}
    return args.replace(time_column_name=time, position_column_name=position), choices


def _without_idle_query(
    args: DataArgs, given: DataArgs, choices: dict[str, Choice]
) -> tuple[DataArgs, dict[str, Choice]]:
    """Leaves out the query's and the user's strings, unless a document has some to compare them with."""
    if args.doc_text_column_names or args.doc_id_column_names:
        return args, choices
    query, idle = args.query_column_name, {*args.user_text_column_names, *args.user_id_column_names}
    inferred = {
        "query_column_name": "",
        "uid_column_name": args.uid_column_name or query * (query != "query"),  # It still groups the rows.
        "user_text_column_names": [],
        "user_id_column_names": [],
    }
    args = args.replace(
        **{flag: value for flag, value in inferred.items() if getattr(given, flag) is None},
        column_roles=[entry for entry in args.column_roles if entry.rpartition("=")[0] not in idle],
    )
    left_out = Choice(None, "no document has text or categories to compare it with")
    return args, choices | dict.fromkeys(idle.intersection(choices), left_out)


def _expanded(args: DataArgs, present: list[str]) -> DataArgs:
    """Returns `args` with each pattern in a feature flag, such as 'feature_*', replaced by its matches."""

    def matches(pattern: str) -> list[str]:
        return [pattern] if pattern in present else fnmatch.filter(present, pattern) or [pattern]

    given = {flag: getattr(args, flag) for flag in names.FEATURES if getattr(args, flag)}
    return args.replace(
        **{flag: [*itertools.chain(*map(matches, patterns))] for flag, patterns in given.items()}
    )


def _by_name(args: DataArgs, row: Row, present: list[str]) -> dict[str, Any]:
    """Returns the flags that names alone tell: those of one column, and DeText's ids and wide features."""
    free = _undecided(args.replace(feature_names=[]), present)
    listed = [name for name in free if name in (args.feature_names or [name])]
    # A command that names its label and features is taken to name every other column that it wants.
    names_all = _names_features(args) and args.label_column_name is not None
    flags: dict[str, Any] = {}
    for flag in names.SINGLES:
        is_closed = names_all and (row.is_example or flag != "query_column_name")
        flags[flag] = names.usual_name(flag, free if flag in _ALWAYS_SOUGHT else [] if is_closed else listed)
    stems = [re.sub("(?<=wide_ftrs_sp)_idx", "", name) for name in args.feature_names or listed]
    for flag, pattern in names.FEATURES.items():
        is_sought = "_text_" not in flag and (args.all_columns or not _names_features(args))
        flags[flag] = [name for name in stems if is_sought and names.fits(pattern, name)] or None
    return flags | {"label_column_name": flags["label_column_name"] or "label"}


def _names_features(args: DataArgs) -> bool:
    return not args.feature_names and any(getattr(args, flag) is not None for flag in names.FEATURES)


def _filled(args: DataArgs, inferred: Mapping[str, Any]) -> DataArgs:
    return args.replace(**{flag: value for flag, value in inferred.items() if getattr(args, flag) is None})


def _undecided(args: DataArgs, present: list[str]) -> list[str]:
    """Returns the columns that the flags neither name nor rule out."""
    taken = {*_taken(args), *parse_column_roles(args.column_roles)}
    return [
        name
        for name in args.feature_names or present
        if not (name in taken or names.matches(name, args.ignore_column_names))
    ]


def _taken(args: DataArgs) -> set[str]:
    """Returns the columns that have a role in these flags, with the parts of the sparse ones."""
    singles = (*names.SINGLES, *CONTEXT, "propensity_column_name", "teacher_score_column_name")
    listed = (name for flag in names.FEATURES for name in getattr(args, flag) or [])
    columns = {*(getattr(args, flag) for flag in singles), *listed}
    return {UNRETRIEVED, MINED, *(name + end for name in columns if name for end in ("", *sparse.SUFFIXES))}


def _values(rows: list[Row], column: str) -> list[Any]:
    return [value for row in rows for value in cells.items_of(row.values.get(column)) if value is not None]


def _task(args: DataArgs, rows: list[Row]) -> str:
    """Infers the task from the labels. The majority decides, so one "n/a" among grades is a bad label."""
    label = args.label_column_name
    values = _values(rows, label)
    if args.label_map or 2 * sum(map(cells.is_word, values)) <= len(values):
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
    return MULTILABEL if listed or any(len(labels) != 1 for _, labels in per_row) else MULTICLASS


def _look_like_lists(args: DataArgs, rows: list[Row]) -> bool:
    """Whether a query has several documents."""
    uid = args.uid_column_name if args.doc_key_column_name else ""
    queries = _values(rows, args.query_column_name) or _values(rows, uid)
    texts = [name for name in rows[0].values if names.fits(names.ANY_DOC_TEXT, str(name))]
    telling = [args.doc_key_column_name, *(args.doc_text_column_names or texts)]
    column = next(filter(None, telling), args.label_column_name)
    return bool(queries) and len(set(map(repr, queries))) < len(_values(rows, column))


def _check_present(args: DataArgs, row: Row, present: set[str]) -> None:
    """Raises if a column that the flags require is not among those `present`."""
    is_optional = (args.has_teacher or args.in_batch_negatives) and args.label_column_name == "label"
    label = "" if is_optional else args.label_column_name
    auxiliary = [args.position_column_name, args.propensity_column_name, args.teacher_score_column_name]
    keys = [getattr(args, flag) for flag in (*_KEYS, "time_column_name")]
    for name in filter(None, [label, *args.feature_names, *keys, *args.dense_ftrs_column_names, *auxiliary]):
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
    singles = [schema.label, schema.weight, schema.task_id]
    return Counter(filter(None, [*strings, *schema.dense, *schema.auxiliary, *singles]))


def columns_in_use(schema: Schema) -> set[str]:
    sparse_parts = {name + suffix for name in schema.all_sparse for suffix in sparse.SUFFIXES}
    others = {schema.uid, schema.doc_key, schema.time, *schema.notes, UNRETRIEVED, MINED}
    return {*_roles_per_column(schema), *sparse_parts, *others}
