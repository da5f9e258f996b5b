"""Says what role each column has, for the log and for `detext inspect`."""

from collections.abc import Sequence

from detext.args.column_roles import parse_column_roles
from detext.console import log
from detext.ingest import names
from detext.ingest.roles.inference import Roles
from detext.spec.schema import UNREAD_QUERY, Schema

_NAMES_SHOWN, _REASONS_SHOWN = 12, 200


def report_roles(roles: Roles) -> None:
    """Logs the task and the columns of each role."""
    schema = roles.schema
    classes = "" if schema.ranks else f", {schema.num_classes} classes"
    log.info(f"Task: {schema.task}{classes}. Columns:")
    for role, columns in described_roles(roles).items():
        log.info(f"  {role:<14} {columns}")
    reasons = reason_rows(roles)
    width = max((len(name) for name, _, _ in reasons), default=0)
    for name, role, reason in reasons:
        log.info(f"  {name:<{max(min(width, 30), 14)}} {role:<16} {reason}")
    for hint in filter(None, (outcome_hint(roles), unused_hint(roles))):
        log.info(hint)
    if schema.outputs == 1 and schema.class_names:
        log.info(f"The positive class is {schema.class_names[-1]!r}.")


def described_roles(roles: Roles) -> dict[str, str]:
    """Returns each role's columns as one line of text, but for those in `reason_rows`."""
    columns_of = roles.schema.without(roles.reasons.keys() - {*roles.schema.notes}).roles()
    columns_of["not used"] = [name for name in roles.unused if name not in roles.reasons]
    return {role: _listed(columns) for role, columns in columns_of.items() if columns}


def reason_rows(roles: Roles) -> list[tuple[str, str, str]]:
    """Returns the name, the role and the reason for it, of each column whose values were looked at."""
    kinds = parse_column_roles(roles.args.column_roles)
    rows = [
        (name, str(kinds[name]) if name in kinds else _other_role(name, roles.schema), reason)
        for name, reason in roles.reasons.items()
    ]
    more = len(rows) - _REASONS_SHOWN
    return rows[:_REASONS_SHOWN] + [(f"{more:,} more", "", "hparams has them in column_roles")] * (more > 0)


def unused_hint(roles: Roles) -> str:
    """Returns a sentence on --all_columns if it is off, and could make features of unused columns."""
    ignored = [*roles.args.ignore_column_names, UNREAD_QUERY]
    unused = [name for name in roles.unused if name not in roles.reasons and not names.matches(name, ignored)]
    is_of_use = unused and not roles.args.all_columns
    return f"Add --all_columns to learn from {_listed(unused)} too." if is_of_use else ""


def outcome_hint(roles: Roles) -> str:
    """Returns a sentence on the columns that were left out as leaks, if there are any."""
    hint = "Columns that would leak the label are left out. --column_roles keeps one that is known in time."
    return hint if roles.outcomes else ""


def _other_role(name: str, schema: Schema) -> str:
    roles = dict.fromkeys(schema.ids, "ids") | {schema.time: "time", schema.position: "position"}
    return roles.get(name, "not used")


def _listed(columns: Sequence[str]) -> str:
    more = len(columns) - _NAMES_SHOWN
    return ", ".join(columns[:_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)
