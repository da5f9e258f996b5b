"""Chooses the features among the columns of the lists, the catalogue and the queries, and says why."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from detext.args import column_roles as roles
from detext.args.column_roles import Role, parse_column_roles
from detext.args.composites import DataArgs
from detext.errors import DetextError, suggest
from detext.ingest import names
from detext.ingest.inputs.input import Input
from detext.ingest.inputs.side_tables import SideTable
from detext.ingest.records import cells, labels, sparse
from detext.ingest.roles import leaks
from detext.ingest.roles.kinds import is_number, kind_of
from detext.ingest.roles.sample import ColumnSample, Sample

_DENSE = "dense_ftrs_column_names"
_ALWAYS_READ = ("uid", "doc_id", "query")  # In a record they have these meanings, whatever the flags say.


class Choice(NamedTuple):
    """A column's role, or None if it is left out. A role without a reason comes from the name alone."""

    role: Role | None
    reason: str = ""
    width: int = 1  # Of its numbers.
    is_outcome: bool = False


def candidates(
    data: Input, sample: Sample, sides: list[SideTable], taken: Collection[str]
) -> list[ColumnSample]:
    """Returns each column that is not `taken`. Of two that share a name, a side table's gets its prefix.

    If both describe the same thing, the query or the document, the lists' own is used.
    """
    own = {one.name: one for one in sample.own_columns(taken, any(not side.is_of_query for side in sides))}
    joined = [(side, one) for side in sides for one in sample.joined_columns(side)]
    of_documents = {one.name for side, one in joined if not side.is_of_query}
    in_use = {*taken, *own, *(one.name for _, one in joined)}
    columns = [own[name] for name in sorted(own, key=natural_order)]  # A record's columns have no order.
    for side, one in joined:
        twin, prefixed = own.get(one.name), side.prefix + one.name
        if twin and twin.is_of_query == one.is_of_query:
            continue
        is_ambiguous = one.is_of_query and one.name in of_documents
        if not (twin or is_ambiguous or one.name in (*taken, *_ALWAYS_READ)):
            columns.append(one)
        elif prefixed not in in_use:
            columns.append(one._replace(name=prefixed))
        else:
            problem = f"is not used, as other columns have that name and {prefixed!r}"
            data.context().warn(f"{side.origin}, column {one.name!r} {problem}. Rename it.")
    return columns


def check_names(args: DataArgs, present: list[str], origin: str) -> None:
    """Refuses a name or pattern in --column_roles or --ignore_column_names that means no column."""
    flags = {
        "column_roles": [*parse_column_roles(args.column_roles)],
        "ignore_column_names": args.ignore_column_names,
    }
    for flag, patterns in flags.items():
        for pattern in (one for one in patterns if not any(names.matches(name, [one]) for name in present)):
            hint = suggest(pattern, present) or " Remove it."
            raise DetextError(f"--{flag}: {origin} has no column {pattern!r}.{hint}")


def choose(data: Input, sample: Sample, columns: list[ColumnSample], is_named: bool) -> dict[str, Choice]:
    """Returns the choice for each column that has one. With `is_named`, only the flags choose."""
    args, warn = data.args, data.context().warn
    choices = _by_flags(args, columns)
    free = [one for one in columns if one.name not in choices and not is_named]
    free = [one for one in free if one.name in (args.feature_names or [one.name])]
    named = [one for one in columns if one.name in choices and choices[one.name].role]
    outcomes, telling = leaks.screen(sample, free, named)
    choices |= {name: Choice(None, reason, is_outcome=True) for name, reason in outcomes.items()}
    free = [one for one in free if one.name not in outcomes]
    choices |= _by_names(args, free)
    for column in (one for one in free if args.all_columns and one.name not in choices):
        choices[column.name] = _by_values(data, column, sample)
    for name in (name for name in telling if name in choices and choices[name].role):
        remedy = f"at the time of ranking, leave it out with --ignore_column_names {shlex.quote(name)}"
        warn(f"Column {name!r} alone gives the label away. If it is not known {remedy}.")
    return choices


def _by_flags(args: DataArgs, columns: list[ColumnSample]) -> dict[str, Choice]:
    given, choices = parse_column_roles(args.column_roles), {}
    flags = {name: flag for flag in names.FEATURES for name in getattr(args, flag) or []}
    for column in columns:
        name = column.name
        if names.matches(name, args.ignore_column_names):
            choices[name] = Choice(None, "--ignore_column_names")
        elif name in given:  # A side table's columns can only be those of its own side.
            role = given[name]._replace(is_of_query=column.is_of_query) if column.side else given[name]
            choices[name] = _choice(column, role, "--column_roles")
        elif name in flags and column.side:
            choices[name] = _choice(column, _within(flags[name], column), f"--{flags[name]}")
        elif name in flags:
            choices[name] = Choice(None)  # It keeps the role that it has.
    return choices


def _by_names(args: DataArgs, columns: list[ColumnSample]) -> dict[str, Choice]:
    """Returns the texts that have usual names and, without --all_columns or any such, the numbers."""

    def texts(pattern: str, is_of_query: bool = False, reason: str = "") -> dict[str, Choice]:
        return {
            one.name: Choice(Role(roles.TEXT, is_of_query), "named as a text" if one.side else reason)
            for one in columns
            if names.fits(pattern, one.name) and _is_text(one, args.all_columns)
        }

    chosen = texts(names.FEATURES["doc_text_column_names"])
    chosen = chosen or texts(names.OTHER_DOC_TEXT, reason="named as a text" * args.all_columns)
    has_others = any(getattr(args, flag) for flag in names.FEATURES if not flag.startswith("user"))
    if not (args.all_columns or chosen or has_others):
        chosen = {one.name: _choice(one, Role(roles.NUMBER), "") for one in columns if _is_numeric(one)}
    return chosen | texts(names.FEATURES["user_text_column_names"], is_of_query=True)


def _items(column: ColumnSample) -> Iterator[Any]:
    return (item for value in column.values() for item in cells.items_of(value) if item is not None)


def _is_text(column: ColumnSample, all_columns: bool) -> bool:
    """Whether a column that is named as a text holds words or nothing. CSV has even doc_price as strings."""
    kind = kind_of(column.name, column.values()[:100]).kind
    is_more = column.side or names.is_key(column.name) or kind in (roles.DATE, *roles.LIST_KINDS)
    if "." in column.name or (all_columns and is_more):  # Its values decide.
        return False
    is_word = labels.is_name if names.fits("(doc_)?(text|title)", column.name) else cells.is_word
    return any(map(is_word, _items(column))) or next(_items(column), None) is None


def _is_numeric(column: ColumnSample) -> bool:
    is_own = not column.side and "." not in column.name
    is_feature = is_own and not (names.is_key(column.name) or names.fits(names.ROW_NUMBERS, column.name))
    return is_feature and next(_items(column), None) is not None and all(map(is_number, _items(column)))


def _by_values(data: Input, column: ColumnSample, sample: Sample) -> Choice:
    stem, values = column.name.rpartition("_")[0], column.values()
    is_sparse = f"{stem}_indices0" in sample.names or (
        f"{stem}_idx" in sample.names and any(map(cells.is_sequence, values))
    )
    if is_sparse and column.name.endswith(sparse.SUFFIXES):
        return Choice(None, f"sparse: to use it, give --sparse_ftrs_column_names {shlex.quote(stem)}")
    finding = kind_of(column.name, values)
    if finding.is_mendable:
        data.context().warn(f"Column {column.name!r} is not used, as it has {finding.reason}.")
    whose = ", constant within each list" * bool(finding.kind and column.is_of_query and not column.side)
    role = Role(finding.kind, column.is_of_query) if finding.kind else None
    return _choice(column, role, finding.reason + whose)


def _choice(column: ColumnSample, role: Role | None, reason: str) -> Choice:
    if not (role and role.kind in (roles.VECTOR, roles.NUMBER)):
        return Choice(role, reason)
    filled = itertools.islice(itertools.filterfalse(cells.is_missing, column.values()), 100)
    widths = Counter(len(cells.items_of(value)) for value in filled)
    return Choice(role, reason, max(widths, key=widths.__getitem__, default=1))


def _within(flag: str, column: ColumnSample) -> Role | None:
    """Returns the role of a joined column that a feature flag names. Ids need none: they split at spaces."""
    if "_text_" in flag:
        is_list = any(map(cells.is_sequence, column.values()))
        return Role(roles.TEXTS if is_list else roles.TEXT, flag.startswith("user"))
    if flag != _DENSE:
        return None
    kind = kind_of(column.name, column.values()).kind
    kind = kind if kind in (roles.DATE, roles.VECTOR, roles.BOOLEAN) else roles.NUMBER
    return Role(kind, column.is_of_query)


def with_choices(args: DataArgs, choices: dict[str, Choice], named_widths: list[int]) -> DataArgs:
    """Returns the arguments with each column in its role's flag and, given a reason, in --column_roles.

    `named_widths` are those of the dense columns that `args` name already.
    """
    flags: dict[str, Any] = {flag: dict.fromkeys(getattr(args, flag) or []) for flag in names.FEATURES}
    widths = dict(zip(flags[_DENSE], named_widths, strict=False))
    kinds = {name: one for name, one in parse_column_roles(args.column_roles).items() if name not in choices}
    for name, (role, reason, width, _) in choices.items():
        if role:
            widths[name], flags[role.flag][name] = width, None
            kinds |= {name: role} if reason else {}
    are_all_given = named_widths and args.dense_ftrs_column_names is None  # By --nums_dense_ftrs alone.
    return args.replace(
        **{flag: list(columns) for flag, columns in flags.items()},
        column_roles=[f"{name}={role}" for name, role in kinds.items()],
        nums_dense_ftrs=named_widths if are_all_given else [widths[name] for name in flags[_DENSE]],
    )


def natural_order(name: str) -> list[Any]:
    """Returns a sort key that puts f2 before f10."""
    parts = re.split(r"(\d{1,9})", names.fold(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
