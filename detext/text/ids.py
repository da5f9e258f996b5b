"""The one spelling of an id that files and callers type in several ways. The patterns suit `re` and RE2."""

import re

from detext.args.column_roles import CATEGORY_KINDS, TAGS

# A date that went through a timestamp column has gained a time, which would count as a second id.
MIDNIGHT = (r"([0-9]{4}-[0-9]{2}-[0-9]{2})[ T]00:00:00", r"\1")
RESPELLINGS = (
    (r"^(-?[1-9][0-9]*|0)\.0+$", r"\1"),  # pandas writes 13 as 13.0 when its column has a gap.
    (r"^(?:true|TRUE)$", "True"),
    (r"^(?:false|FALSE)$", "False"),
)
MAX_IDS = 100  # Any further ids in a value are dropped.


def category_spellings(kind: str | None) -> list[tuple[str, str]]:
    """Returns the replacements that write a column's categories as ids; none if it holds ids already.

    A record has one category on each line. Its spaces become no-break spaces, so that it stays whole.
    """
    between = r"[\n,;|]" if kind == TAGS else r"\n"
    whole = [(r"[ \t\r\f\v]+", "\u00a0"), (f"^\u00a0|\u00a0?{between}\u00a0?|\u00a0$", " ")]
    return whole if kind in CATEGORY_KINDS else []


def canonical_id(written: str) -> str:
    """Returns 13 for 13.0, and True for true. Ids such as 007 and 1.10 stay as they are written."""
    for pattern, replacement in RESPELLINGS:
        written = re.sub(pattern, replacement, written)
    return written


def written_ids(value: bytes, without_midnight: bool) -> list[str]:
    """Returns the ids in a cell, which ASCII whitespace separates."""
    value = re.sub(*MIDNIGHT, value.decode()).encode() if without_midnight else value
    return [one.decode() for one in value.split()[:MAX_IDS]]
