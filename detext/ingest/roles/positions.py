"""Finds the column of a click log that says where each document was shown. Judgments have none."""

import numpy as np

from detext.ingest import names
from detext.ingest.records import cells
from detext.ingest.roles.sample import Sample, numbered, ranges

_SHOWN = "display(ed)?|shown|result|serp|list|item|doc|product|page|impression|search|ad|rank|abs(olute)?"
_POSITIONS = rf"(({_SHOWN})_?)?(position|pos|slot)(_shown|_in_list|_on_page)?|(display|shown)_(rank|order)"
_RANKS = rf"(({_SHOWN})_)?rank"  # Judgments often have a retriever's.
_JUDGMENTS = r".*(relevan|grade|rating|judg).*|rel"
_OF_SEARCHES = r"(session|impression|search|srch|request|visit)_?(id|key)|propensity"
_FEWEST_SORTED = 10  # Fewer lists may have all their clicks on top by chance.


def position_column(sample: Sample, free: list[str]) -> str:
    """Returns the one of the `free` columns that holds a click log's positions; "" if there is none."""
    for pattern in (_POSITIONS, _RANKS):
        for name in (name for name in free if names.means(pattern, name)):
            places = _places(sample, name)
            if _are_positions(places, sample) and _signs_of_log(places, sample) + (pattern != _RANKS) >= 2:
                return name
    return ""


def check_positions(sample: Sample, name: str) -> None:
    """Refuses a column that is said to hold positions, and mostly holds something else."""
    given = ~np.fromiter(map(cells.is_missing, sample.values(name)), bool)
    if 2 * np.isnan(_places(sample, name)[given]).sum() > given.sum():
        raise sample.first.error(name, "a position must be a whole number, from 0 or from 1.")


def _places(sample: Sample, name: str) -> np.ndarray:
    row = sample.first._replace(values={name: sample.values(name)})
    return cells.positions(row, name, len(sample.rows))


def _are_positions(places: np.ndarray, sample: Sample) -> bool:
    """Whether documents have them with or without a click, vary in a list, and are not the label."""
    grades, lists = sample.grades, sample.lists
    levels = np.unique(grades[~np.isnan(grades)])
    if len(levels) < 2:
        return False
    is_low, is_high = grades == levels[0], grades > levels[0]
    are_given = max(np.isnan(places[is_low]).mean(), np.isnan(places).mean()) <= 0.5
    within = ranges(places, lists)
    if not are_given or 2 * (within > 0).sum() <= len(within):
        return False
    # For each list: the last place of a relevant document, and the first of another.
    last, first = np.full(lists.max() + 1, np.nan), np.full(lists.max() + 1, np.nan)
    np.fmax.at(last, lists[is_high], places[is_high])
    np.fmin.at(first, lists[is_low], places[is_low])
    return bool((last > first).any() or (last < first).sum() < _FEWEST_SORTED)


def _signs_of_log(places: np.ndarray, sample: Sample) -> int:
    """Returns the number of signs that the labels are clicks, less the signs that they are judgments."""
    label, query = sample.args.label_column_name, sample.args.query_column_name
    grades = sample.grades[~np.isnan(sample.grades)]
    is_binary = bool(np.isin(grades, (0, 1)).all())
    queries = numbered(sample.values(query)) if query else sample.lists
    shown = [pair for pair in zip(queries, places, strict=True) if pair[1] == pair[1]]
    others = [name for name in sample.names if name != label]
    signs: list[int] = [
        2 * names.is_action(label),
        is_binary,
        len(set(shown)) < 0.9 * len(shown),  # A query was searched for more than once.
        any(names.means(_OF_SEARCHES, name) for name in others),
        any(names.means(names.ACTIONS, name) for name in others),
    ]
    doubts = [names.means(_JUDGMENTS, label), not is_binary and bool(np.mean(grades > 0) > 0.5)]
    return sum(signs) - sum(doubts)
