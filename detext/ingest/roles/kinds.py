"""Tells a column's kind from its name and a sample of its values, and says why."""

import contextlib
import itertools
import numbers
import re
from collections import Counter
from typing import Any, NamedTuple

from detext.args import column_roles as roles
from detext.errors import brief
from detext.ingest import names
from detext.ingest.records import cells
from detext.ingest.records.cells import is_missing
from detext.spec import dates

_MOST = 0.9  # The share of its values that decides a column's kind. The others are then bad values.
_LONGEST_CATEGORY = 48  # Characters, on average.
_RECURRING = 0.4  # Strings are categories if this share of them is in another row too.
_FEWEST_FOR_KEYS = 100  # Fewer codes may all differ by chance.
_TEXTS = (
    r"(.*[_.])?(title|headline|text|body|description|overview|summary|abstract|content|passage)s?"
    rf"|((product|item|doc|document|listing|display)[_.])?name|{names.OTHER_DOC_TEXT}"
)
_CATEGORIES = r"(.*[_.])?(brand|category|colou?r|genre|type|size|country|language|locale|device|segment)"
_CODES = r"(.*[_.])?(zip|(zip|post|postal|bar)?code|category|type)"
_URL = re.compile(r"(\w+://|www\.|data:)\S+|/?[\w./-]+\.(jpe?g|png|gif|webp|svg|pdf|html?)|/[\w./%?=&-]+")
_CODE = re.compile(r"(?=.*[0-9])[!-~]+")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_AND_MONTH = rf"[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.]|[0-9]{{1,2}}[- ]{_MONTH}[- ]|{_MONTH} [0-9]{{1,2}},? "
_OTHER_DATE = re.compile(rf"({_DAY_AND_MONTH})[0-9]{{2}}([0-9]{{2}})?( .*)?", re.IGNORECASE)
_AMOUNT = re.compile(r"[$€£¥₹] ?[0-9][0-9.,]*|[0-9][0-9.,]* ?[$€£¥₹%]")
_PRINTED_LIST = re.compile(r"""\[\s*(['"{].*|[-+0-9.e,\s]*)\]""", re.DOTALL)
_NO_DATE, _PADDED = re.compile(dates.NO_DATE), re.compile("0[0-9]+")
_MOST_ITEMS = 5000  # Of a column's lists, so many items tell their kind.
_BOOLEANS = {"true", "false"}


class Finding(NamedTuple):
    """A column's kind, or None if it is left out, and the reason."""

    kind: str | None
    reason: str
    is_mendable: bool = False  # It is left out only for how it is written, which deserves a warning.


def kind_of(name: str, values: list[Any]) -> Finding:
    """Returns the kind of a column that has these values in distinct documents, or in distinct queries."""
    name, known = names.in_words(name), [one for one in values if one is not None and not is_missing(one)]
    if not known:
        return Finding(None, "empty")
    if len(known) == len(values) > 1 and all(repr(value) == repr(known[0]) for value in known):
        return Finding(None, "the same everywhere")
    if any(map(cells.is_sequence, known)):
        return _of_lists(name, [cells.items_of(value) for value in known])
    if any(isinstance(value, bytes) and b"\0" in value for value in known):
        return Finding(None, "binary data")
    texts = list(map(text_of, known))
    return _of_keys(name, texts) or _of_numbers(name, known, texts) or _of_strings(name, texts)


def text_of(value: Any) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def _mostly(matches: Any, texts: list[Any]) -> bool:
    allowed = int((1 - _MOST) * len(texts) + 1e-9)
    misses = itertools.islice(itertools.filterfalse(matches, texts), allowed + 1)
    return len(list(misses)) <= allowed


def _are_distinct(texts: list[str]) -> bool:
    return len(set(texts)) >= _MOST * len(texts)


def _of_keys(name: str, texts: list[str]) -> Finding | None:
    if _mostly(_URL.fullmatch, texts):
        return Finding(None, "URLs or paths")
    if names.is_key(name):
        recurring = Finding(roles.CATEGORY, "named as an id, and recurs")
        return Finding(None, "a key") if _are_distinct(texts) else recurring
    if names.fits(names.ROW_NUMBERS, name) and len(set(texts)) == len(texts):
        return Finding(None, "row numbers")
    return None


def _of_numbers(name: str, values: list[Any], texts: list[str]) -> Finding | None:
    """Returns the kind of a column of booleans, numbers or dates; None for another."""
    given = list(itertools.filterfalse(_NO_DATE.fullmatch, texts)) or texts
    if all(text.lower() in _BOOLEANS for text in given):
        return Finding(roles.BOOLEAN, "true or false")
    if _mostly(_is_date, given):
        return Finding(roles.DATE, "dates")
    if is_other_date(given):
        return Finding(None, "dates that do not start with the year: write them as 2024-03-31", True)
    if not _mostly(is_number, values):
        return None
    is_named = names.fits(_CODES, name)
    if not is_named and not any(map(_PADDED.fullmatch, texts)):
        return Finding(roles.NUMBER, "numbers")
    if len(texts) >= _FEWEST_FOR_KEYS and _are_distinct(texts):
        return Finding(None, "a key: codes that do not recur")
    return Finding(roles.CATEGORY, "numbers, named as codes" if is_named else "codes with leading zeros")


def is_other_date(texts: list[str]) -> bool:
    """Whether the texts are dates that do not start with the year."""
    return _mostly(_OTHER_DATE.fullmatch, texts)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number) or (isinstance(value, str) and not cells.is_word(value))


def _is_date(text: str) -> bool:
    with contextlib.suppress(ValueError):
        dates.days_of(text)
        return True
    return False


def _of_strings(name: str, texts: list[str]) -> Finding:
    if names.fits(_TEXTS, name):
        return Finding(roles.TEXT, "named as a text")
    if _mostly(_PRINTED_LIST.fullmatch, texts):
        return Finding(None, "lists written as text: give them as lists", True)
    if _are_tags(texts):
        return Finding(roles.TAGS, "short values that recur, between commas, semicolons or bars")
    if _are_categories(texts):
        return Finding(roles.CATEGORY, f"{len(set(texts)):,} short values that recur")
    if names.fits(_CATEGORIES, name) and _are_short(texts):
        return Finding(roles.CATEGORY, "named as a category")
    if _mostly(_AMOUNT.fullmatch, texts):
        return Finding(None, "amounts with a unit: write them as plain numbers", True)
    if 0 < 2 * len(words := list(filter(cells.is_word, texts))) < len(texts):
        return Finding(None, f"numbers beside values such as {brief(words[0])}: mend or empty those", True)
    if _are_distinct(texts) and _mostly(_CODE.fullmatch, texts):
        return Finding(None, "a key: codes that do not recur")
    return Finding(roles.TEXT, "strings that seldom recur" if _are_short(texts) else "long strings")


def _are_tags(texts: list[str]) -> bool:
    """Whether the texts' parts recur in other places. Those of "Paris, France" keep theirs."""
    if not _are_short([tag for text in texts[:100] for tag in re.split("[,;|]", text)]):
        return False
    parts = [(place, tag.strip()) for text in texts for place, tag in enumerate(re.split("[,;|]", text))]
    places = Counter(tag for _, tag in set(parts))
    moves = [places[tag] > 1 for place, tag in parts if place]
    are_listed = len(moves) > len(texts) / 10 and sum(moves) >= len(moves) / 2
    return are_listed and _are_categories([tag for _, tag in parts])


def _are_short(texts: list[str]) -> bool:
    return sum(map(len, texts)) <= _LONGEST_CATEGORY * len(texts)


def _are_categories(texts: list[str]) -> bool:
    recurring = sum(count for count in Counter(texts).values() if count > 1)
    return _are_short(texts) and recurring >= _RECURRING * len(texts)


def _of_lists(name: str, lists: list[list[Any]]) -> Finding:
    items = list(itertools.islice(itertools.filterfalse(is_missing, itertools.chain(*lists)), _MOST_ITEMS))
    if any(map(cells.is_sequence, items)):
        return Finding(None, "lists of lists")
    if all(isinstance(item, numbers.Number) for item in items):
        [(width, count)] = Counter(map(len, lists)).most_common(1)
        if count >= _MOST * len(lists) and not names.is_key(name.removesuffix("s")):
            return Finding(roles.VECTOR, f"{width:,} numbers each")
        if any(item % 1 for item in items):
            return Finding(None, "lists of numbers that differ in length")
    texts = list(map(text_of, items))
    if _mostly(_URL.fullmatch, texts):
        return Finding(None, "URLs or paths")
    if _are_short(texts):
        return Finding(roles.CATEGORIES, "lists of short values")
    return Finding(roles.TEXTS, "lists of long strings")
