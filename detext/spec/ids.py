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
CELL_END = b"\xff"  # No UTF-8 has this byte.

BOOLEANS = frozenset(["true", "TRUE", "false", "FALSE"])
_NO_BREAK = "\u00a0".encode()
_SEPARATORS = bytes.maketrans(b"\t\r\f\v", b"    ")
_TAG_SEPARATORS = bytes.maketrans(b"\t\r\f\v,;|", b"    \n\n\n")


def category_spellings(kind: str | None) -> list[tuple[str, str]]:
    """Returns the replacements that write a column's categories as ids; none if it holds ids already.

    A record has one category on each line. Its spaces become no-break spaces, so that it stays whole.
    """
    between = r"[\n,;|]" if kind == TAGS else r"\n"
    whole = [(r"[ \t\r\f\v]+", "\u00a0"), (f"^\u00a0|\u00a0?{between}\u00a0?|\u00a0$", " ")]
    return whole if kind in CATEGORY_KINDS else []


def canonical_id(written: str) -> str:
    """Returns 13 for 13.0, and True for true. Ids such as 007 and 1.10 stay as they are written."""
    if ".0" not in written and written not in BOOLEANS:  # Most ids need no pattern.
        return written
    for pattern, replacement in RESPELLINGS:
        written = re.sub(pattern, replacement, written)
    return written


def canonical_ids(written: list[str]) -> list[str]:
    """Returns `canonical_id` of each. It is the same list if none could change."""
    is_plain = ".0" not in " ".join(written) and BOOLEANS.isdisjoint(written)
    return written if is_plain else list(map(canonical_id, written))


def spaced_ids(values: list[bytes], without_midnight: bool, kind: str | None) -> bytes:
    """Returns cells as one line, in which ASCII whitespace parts the ids, and CELL_END ends each cell."""
    cells = b"\n" + (b"\n%b\n" % CELL_END).join([*values, b""])
    cells = _categories_as_ids(cells, kind) if kind in CATEGORY_KINDS else cells
    if without_midnight and b"00:00:00" in cells:
        cells = re.sub(MIDNIGHT[0].encode(), MIDNIGHT[1].encode(), cells)
    return cells


def _categories_as_ids(lines: bytes, kind: str | None) -> bytes:
    """Applies `category_spellings` to cells between line ends, in a tenth of the time that `re` takes."""
    lines = lines.translate(_TAG_SEPARATORS if kind == TAGS else _SEPARATORS)
    while b"  " in lines:
        lines = lines.replace(b"  ", b" ")
    lines = lines.replace(b" ", _NO_BREAK).replace(_NO_BREAK + b"\n", b"\n").replace(b"\n" + _NO_BREAK, b"\n")
    return lines.replace(b"\n", b" ")
