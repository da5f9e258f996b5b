"""Gives each column a role, from the flags, its name and a sample of its values."""

from detext.ingest.roles.inference import (
    CONTEXT,
    ROWS_FOR_NAMES,
    Roles,
    columns_in_use,
    find_roles,
    role_flags,
    with_time_and_position,
)

__all__ = [
    "CONTEXT",
    "ROWS_FOR_NAMES",
    "Roles",
    "columns_in_use",
    "find_roles",
    "role_flags",
    "with_time_and_position",
]
