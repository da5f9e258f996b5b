"""Gives each column of the lists, the catalogue and the queries a role, or a reason for having none."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from detext.args import column_roles as roles
from detext.args.column_roles import Role, parse_column_roles
from detext.args.composites import DataArgs
from detext.args.groups import RANKING
from detext.errors import DetextError, suggest
from detext.ingest import names
from detext.ingest.columns import leaks
from detext.ingest.columns.column_sample import Column, ColumnSample
from detext.ingest.columns.excerpt import grades_of
from detext.ingest.columns.joins import is_joined
from detext.ingest.columns.kinds import Finding, is_missing, kind_of
from detext.ingest.columns.screening import Screened
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.sampling import rows_to_inspect
from detext.ingest.records import cells

_ALWAYS_READ = ("uid", "doc_id", "query")  # In a record they have these meanings, whatever the flags say.
_ROWS_FOR_LEAKS = 4000
_DENSE = "dense_ftrs_column_names"


class Choice(NamedTuple):
    """A column's role, or None if it is left out, with the reason and the width of its numbers."""

    role: Role | None
    reason: str
    width: int = 1
    is_mendable: bool = False


def assign_roles(
    data: Input, first: list[Row], taken: set[str], given: DataArgs
) -> tuple[DataArgs, dict[str, str], Screened]:
    """Returns `data.args` with a role for each column but those `taken` in the lists, and the reasons.

    `first` are the first rows of the lists, and `given` the flags before any was inferred. The last result
    is what the labels show of the joined tables' columns.
    """
    args, rows = data.args, rows_to_inspect(data)
    if all(row.values.keys() <= taken - {args.weight_column_name} for row in first):
        rows = itertools.islice(rows, _ROWS_FOR_LEAKS)  # Only the test for leaks needs the lists.
    survey = ColumnSample(rows, first, args, args.task_type == RANKING)
    if given.weight_column_name is None and survey.varies(args.weight_column_name):  # A product's weight.
        args, taken = args.replace(weight_column_name=""), taken - {args.weight_column_name}
    columns = {one.name: one for one in _named_apart(_candidates(data, survey, taken), taken, data.reading())}
    wanted = parse_column_roles(args.column_roles)
    for flag, named in (("column_roles", wanted), ("ignore_column_names", args.ignore_column_names)):
        check_are_present(named, flag, [*columns, *taken], data.origin)
    choices = {name: _choice(column, wanted.get(name), args) for name, column in columns.items()}
    chosen = [one for name, one in columns.items() if choices[name].role and choices[name].width == 1]
    screened = _screened(chosen, survey, first[0], args)
    choices |= {name: Choice(None, reason) for name, reason in screened.outcomes.items()}
    if not _has_document_strings(_with_roles(args, choices)):
        # Strings of the query have nothing to be compared with, though the query still groups rows.
        idle = [name for name, (role, *_) in choices.items() if role and role.flag.startswith("user")]
        choices |= dict.fromkeys(idle, Choice(None, "no document has text or categories to compare it with"))
        args = args.replace(query_column_name=given.query_column_name, uid_column_name=given.uid_column_name)
    args = _with_roles(args, choices)
    _warn_of_losses(data.read_as(args), choices)
    return args, {name: choice.reason for name, choice in choices.items()}, screened


def check_are_present(patterns: Collection[str], flag: str, present: list[str], origin: str) -> None:
    """Refuses a name or pattern in `flag` that means no column."""
    for pattern in patterns:
        if not any(names.matches(name, [pattern]) for name in present):
            hint = suggest(pattern, present) or " Remove it."
            raise DetextError(f"--{flag}: {origin} has no column {pattern!r}.{hint}")


def _has_document_strings(args: DataArgs) -> bool:
    return bool(args.doc_text_column_names or args.doc_id_column_names)


def _warn_of_losses(data: Input, choices: dict[str, Choice]) -> None:
    """Warns of what the user surely wants the model to read, and it will not."""
    args, warn = data.args, data.reading().warn
    for name, choice in choices.items():
        if choice.is_mendable:
            warn(f"Column {name!r} is not used, as it has {choice.reason}.")
    has_query = args.query_column_name or args.user_text_column_names or args.user_id_column_names
    if args.task_type == RANKING and args.doc_text_column_names and not has_query:
        warn("The lists have no query. If they should, name it with --query_column_name or --queries_file.")


def _screened(columns: list[Column], survey: ColumnSample, row: Row, args: DataArgs) -> Screened:
    """Tests the columns of joined tables, and those that a flag names, which stay whatever they show."""
    named = {*parse_column_roles(args.column_roles)}.union(*(getattr(args, f) or [] for f in names.FEATURES))
    labels = [one.get(args.label_column_name) for one in survey.rows]
    grades = grades_of(labels, args, args.task_type == RANKING, row)
    values = {one.name: leaks.Values.of(one.judged) for one in columns if one.side or one.name in named}
    telling = [name for name, one in values.items() if leaks.gives_away(one, grades)]
    tallies = {name: leaks.GIVES_AWAY for name in telling if leaks.is_tally(name) and name not in named}
    return Screened(tallies, [name for name in telling if name not in tallies])


def _with_roles(args: DataArgs, choices: dict[str, Choice]) -> DataArgs:
    """Returns the arguments with each column that has a role in the flag for it, and in --column_roles."""
    flags: dict[str, Any] = {flag: getattr(args, flag) or [] for flag in names.FEATURES}
    widths = dict(zip(flags[_DENSE], args.nums_dense_ftrs, strict=True))
    known = {
        name: role for name, role in parse_column_roles(args.column_roles).items() if name not in choices
    }
    for name, (role, _, width, _) in choices.items():
        if role:
            known[name], widths[name] = role, width
            flags[role.flag] = flags[role.flag] + [name] * (name not in flags[role.flag])
    entries = [f"{name}={role}" for name, role in known.items()]
    return args.replace(**flags, column_roles=entries, nums_dense_ftrs=[widths[one] for one in flags[_DENSE]])


def _candidates(data: Input, survey: ColumnSample, taken: Collection[str]) -> Iterator[Column]:
    args = data.args
    has_catalogue = any(not side.is_of_query for side in data.side_tables()) and is_joined(data)
    yield from (
        one for one in survey.columns(has_catalogue and args.task_type == RANKING) if one.name not in taken
    )
    for side in data.side_tables():
        key = (
            (args.uid_column_name or args.query_column_name) if side.is_of_query else args.doc_key_column_name
        )
        columns = {one.name: one for one in survey.columns_of(side, key)} if key else {}
        query = side.source_of(args.query_column_name, columns, args.query_column_name)
        yield from (one for one in columns.values() if not (side.is_of_query and one.name == query))


def _named_apart(columns: Iterator[Column], taken: Collection[str], reading: ReadContext) -> Iterator[Column]:
    """Yields each column once. Of two that share a name, a side table's gets its prefix.

    If both describe the same thing, the query or the document, the lists' own is used.
    """
    found = list(columns)
    own = {one.name: one for one in found if not one.side}
    of_docs = {one.name for one in found if not one.is_of_query}
    in_use = {*taken, *(one.name for one in found)}
    for one in found:
        twin = own.get(one.name) if one.side else None
        if twin and twin.is_of_query == one.is_of_query:
            continue
        clashes = twin or one.name in (*taken, *_ALWAYS_READ) or (one.is_of_query and one.name in of_docs)
        if not (one.side and clashes):
            yield one
        elif (name := one.side.prefix + one.name) not in in_use:
            yield dataclasses.replace(one, name=name)
        else:
            reading.warn(
                f"{one.side.origin}, column {one.name!r} is not used, as other columns have that name and "
                f"{name!r}. Rename it."
            )


def _choice(column: Column, given: Role | None, args: DataArgs) -> Choice:
    name, found = column.name, kind_of(column.name, column.values)
    widths = Counter(len(cells.items_of(value)) for value in column.values if not is_missing(value))
    width = widths.most_common(1)[0][0] if widths else 1
    named = [flag for flag in names.FEATURES if name in (getattr(args, flag) or [])]
    if names.matches(name, args.ignore_column_names):
        return Choice(None, "--ignore_column_names")
    role: Role | None
    if given:  # A side table's columns can only be those of its own side.
        role = given._replace(is_of_query=column.is_of_query) if column.side else given
        reason = "--column_roles"
    elif named:
        role, reason = _within(named[0], found, column), f"--{named[0]}"
    elif not args.all_columns or name not in (args.feature_names or [name]):
        return Choice(None, "the column flags do not name it")
    elif not found.kind:
        return Choice(None, found.reason, is_mendable=found.is_mendable)
    else:
        role = Role(found.kind, column.is_of_query)
        reason = found.reason + ", constant within each list" * (column.is_of_query and not column.side)
    return Choice(role, reason, width if role and role.kind in (roles.VECTOR, roles.NUMBER) else 1)


def _within(flag: str, found: Finding, column: Column) -> Role | None:
    """Returns the role of a column that a feature flag names. Ids need none: they split at spaces."""
    if "_text_" in flag:
        is_list = any(map(cells.is_sequence, column.values))
        return Role(roles.TEXTS if is_list else roles.TEXT, flag.startswith("user"))
    if flag != _DENSE:
        return None
    kind = found.kind if found.kind in (roles.DATE, roles.VECTOR, roles.BOOLEAN) else roles.NUMBER
    return Role(kind, column.is_of_query and column.side is not None)
