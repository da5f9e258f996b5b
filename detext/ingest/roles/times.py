"""Finds the column that says when each list was shown or judged."""

import contextlib
import re

import numpy as np

from detext.ingest import names
from detext.ingest.records import cells
from detext.ingest.roles.kinds import is_other_date, text_of
from detext.ingest.roles.layout import LIST
from detext.ingest.roles.sample import Sample, numbered, ranges
from detext.spec import dates

_EVENTS = (
    "event|log(ged)?|search(ed)?|srch|request(ed)?|impression|query|session|visit|shown|served|ranked|ranking"
    "|judged|rated|labell?ed|server|unix|epoch|utc|local"
)
_UNIT = "(_(s|sec|secs|seconds|ms|millis|us|ns|utc|unix|epoch|local))?"
_STAMPS = rf"(({_EVENTS})_?)?(@?time_?stamp|ts|date_?time|epoch|unix_?time){_UNIT}"
_MOMENTS = rf"(({_EVENTS})_?)?time{_UNIT}|({_EVENTS}|created)_(at|on){_UNIT}"
_DAYS = rf"(({_EVENTS})_?)?(date|day|dt|ds)"
# Dates that a query asks for, or that belong to its user or to a document.
_OTHERS = (
    r".*(check_?(in|out)|depart|arriv|return|pick_?up|drop_?off|deliver|travel|stay|start|end|from|until|due"
    r"|deadline|publi|releas|updat|modif|expir|birth|sign_?up|regist|join|last|first|user|customer|account).*"
)
_EPOCH_1973 = 9.4e7  # A smaller number is a count or a duration, if its name does not say otherwise.
_SAME_SEARCH = 600 / dates.SECONDS_IN_DAY  # In days. A page's rows may be logged one by one.
_MOST = 0.9


def time_columns(sample: Sample, free: list[str]) -> list[str]:
    """Returns those of the `free` columns that hold the lists' time, with the surest and finest first."""
    named = [name for one in (_STAMPS, _MOMENTS, _DAYS) for name in free if names.means(one, name)]
    if times := [name for name in dict.fromkeys(named) if _is_time(sample, name)]:
        return times
    others = (name for name in free if name not in named and not names.means(_OTHERS, name))
    times = [name for name in others if _has_clock(sample, name) and _is_time(sample, name, is_named=False)]
    return times if len(times) == 1 else []


def _has_clock(sample: Sample, name: str) -> bool:
    """Whether a column starts with a date, and has times of day."""
    value = sample.first.values.get(name)
    is_date = re.search(r"\d{4}[-/]\d\d?[-/]\d\d?[ T]\d|datetime\(|Timestamp\(", repr(value)[:100])
    return bool(is_date and sample.ranks and (np.nan_to_num(_days(sample, name)) % 1).any())


def _is_time(sample: Sample, name: str, is_named: bool = True) -> bool:
    times = _times(sample, name)
    is_filled = len(times) and np.isnan(times).mean() <= 0.2
    return bool(is_filled and numbered(sample.values(name)).any() and _is_of_lists(times, sample, is_named))


def _times(sample: Sample, name: str) -> np.ndarray:
    """Returns a column's times, [N]: in days where the unit is known, and NaN where there is none."""
    numbers, values = sample.numbers(name), sample.values(name)
    known = numbers[~np.isnan(numbers)]
    if 2 * len(known) <= len(numbers):
        # The reader refuses these and says how to write them, which is better than a misleading figure.
        is_stamp = not names.means(_DAYS, name) and is_other_date(list(map(text_of, values)))
        return numbered(values).astype(float) if is_stamp else _days(sample, name)
    if (typical := np.median(known)) >= _EPOCH_1973:
        return cells.in_seconds(numbers) / dates.SECONDS_IN_DAY
    is_packed = 19_000_101 <= typical <= 21_001_231  # Such as 20240331.
    is_count = (
        names.means("day", name) and len(set(known)) > 7 and "month" not in map(names.fold, sample.names)
    )
    is_in_order = not (np.diff(numbers[: sample.in_runs]) < 0).any()
    is_time = names.means(_STAMPS, name) or is_packed or is_count or is_in_order
    return numbers if is_time else np.full(len(numbers), np.nan)


def _days(sample: Sample, name: str) -> np.ndarray:
    texts = ["" if cells.is_missing(value) else text_of(value) for value in sample.values(name)]
    days = dict.fromkeys(texts, np.nan)
    for text in days:
        with contextlib.suppress(ValueError):
            days[text] = dates.days_of(text)
    return np.array([days[text] for text in texts])


def _is_of_lists(times: np.ndarray, sample: Sample, is_named: bool) -> bool:
    """Whether the rows of a list have one time. Without a list key the time divides a query's rows."""
    within = ranges(times, sample.lists)
    if not len(within):  # Only the name tells whose date it is.
        return is_named
    if sample.args.uid_column_name or LIST in sample.rows[0]:
        slack = max(_SAME_SEARCH, (np.nanmax(times) - np.nanmin(times)) / 100)
        return bool(np.mean(within <= slack) >= _MOST)
    if not within.any():
        return True
    in_runs = slice(sample.in_runs)  # The other rows lack the rest of their page.
    searches = numbered(zip(sample.lists[in_runs].tolist(), times[in_runs].tolist(), strict=True))
    pages = np.count_nonzero(ranges(sample.documents[in_runs].astype(float), searches))
    are_pages = pages >= _MOST * (searches.max() + 1)
    is_log = names.is_action(sample.args.label_column_name) or np.isin(sample.grades, (0, 1)).all()
    return bool(are_pages and is_log)
