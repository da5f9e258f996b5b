"""The roles that --column_roles gives, which say what a column's values are and whose they are."""

from collections.abc import Iterable
from typing import NamedTuple

from detext.errors import DetextError, suggest

TEXT, TEXTS = "text", "texts"  # One text, or a list of them.
# One whole value, a list of them, or several in one string with commas, semicolons or bars between.
CATEGORY, CATEGORIES, TAGS = "category", "categories", "tags"
NUMBER, BOOLEAN, DATE, VECTOR = "number", "boolean", "date", "vector"

TEXT_KINDS, CATEGORY_KINDS = (TEXT, TEXTS), (CATEGORY, CATEGORIES, TAGS)
LIST_KINDS = (TEXTS, CATEGORIES)
KINDS = (*TEXT_KINDS, *CATEGORY_KINDS, NUMBER, BOOLEAN, DATE, VECTOR)
_OF_QUERY = "query_"


class Role(NamedTuple):
    """A column's kind, and whether it belongs to the query or user and not to the document."""

    kind: str
    is_of_query: bool = False

    def __str__(self) -> str:
        return _OF_QUERY * self.is_of_query + self.kind

    @property
    def flag(self) -> str:
        """The flag that lists the columns which the model reads in this way."""
        side = "user" if self.is_of_query else "doc"
        if self.kind in TEXT_KINDS:
            return f"{side}_text_column_names"
        return f"{side}_id_column_names" if self.kind in CATEGORY_KINDS else "dense_ftrs_column_names"


def parse_column_roles(entries: Iterable[str]) -> dict[str, Role]:
    """Returns the role of each column, from entries such as brand=category and device=query_category."""
    roles = {}
    for entry in entries:
        name, _, role = entry.rpartition("=")
        kind = role.removeprefix(_OF_QUERY)
        if not name or kind not in KINDS:
            raise DetextError(
                f"--column_roles takes COLUMN=ROLE, not {entry!r}.{suggest(kind, KINDS)} The roles are "
                f"{', '.join(KINDS)}, with {_OF_QUERY} in front for a column of the query or user."
            )
        roles[name] = Role(kind, kind != role)
    return roles
