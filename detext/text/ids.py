"""The one spelling of an id that files and callers type in several ways. The patterns suit `re` and RE2."""

import re

# A date that went through a timestamp column has gained a time, which would count as a second id.
MIDNIGHT = (r"([0-9]{4}-[0-9]{2}-[0-9]{2})[ T]00:00:00", r"\1")
RESPELLINGS = (
    (r"^(-?[1-9][0-9]*|0)\.0+$", r"\1"),  # pandas writes 13 as 13.0 when its column has a gap.
    (r"^(?:true|TRUE)$", "True"),
    (r"^(?:false|FALSE)$", "False"),
)
MAX_IDS = 100  # Any further ids in a value are dropped.


def canonical_id(written: str) -> str:
    """Returns 13 for 13.0, and True for true. Ids such as 007 and 1.10 stay as they are written."""
    for pattern, replacement in RESPELLINGS:
        written = re.sub(pattern, replacement, written)
    return written


def written_ids(value: bytes, without_midnight: bool) -> list[str]:
    """Returns the ids in a cell, which ASCII whitespace separates."""
    value = re.sub(*MIDNIGHT, value.decode()).encode() if without_midnight else value
    return [one.decode() for one in value.split()[:MAX_IDS]]
