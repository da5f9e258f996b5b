"""Finds outcomes: columns that are known only once the documents were seen or judged, and so leak the label.

Predicting well is not enough to be one. An outcome has the marks of having been derived from the label: it is
set only on positives, or it copies the label, or several columns make the label up. In the shapes, there are
N documents.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from detext.ingest import names
from detext.ingest.records import cells
from detext.ingest.roles.kinds import text_of
from detext.ingest.roles.sample import ColumnSample, Sample, numbered

_GIVES_AWAY = "an outcome: it alone gives the label away"

_PLACES = r"(.*_)?position|pos|rank|slot|propensity"
_RATERS = r"(.*_)?(rater|annotator|assessor|judge)_?(\d+|[a-e])?(_(grade|rating|score|vote|relevance))?"
_LABELS = rf"(.*_)?label|relevance|grade|{_RATERS}"
# These may be outcomes or features, so their values decide. The first seldom describe a document.
_ENGAGEMENT = r"(.*_)?(click|purchas|booking|conver[st]|dwell|watch|time_on|spent|seconds|scroll|engage).*"
_DOUBTFUL = (
    rf"{_ENGAGEMENT}|(.*_)?(order|cart|sold|sales|revenue|paid|like|duration|label|relevan|grade|rating|rater"
    r"|judg|annot|vote|outcome|target).*"
)
# What was counted earlier, and what is computed from the query and the document.
_OF_PAST = r"(.*_)?(past|prior|prev(ious)?|hist(orical|ory)?|last|avg|average|mean|\d+_?(d|h|w|days?))(_.*)?"
_OF_MATCH = (
    r"(.*_)?(exact\w*|match\w*|bm25\w*|tf_?idf|overlap|sim|similarity|cos|cosine|term|word|phrase|teacher"
    r"|model|pred|predicted|encoder|retriever|ranker|reranker)(_.*)?"
)
_RATES = r"(.*_)?(ctr|cvr|rate)(_.*)?"  # Of the past, unless the labels were cut from them.
_OF_CATALOGUE = r"((doc|item|product)_)?(brand|category|colou?r|genre|price|in_stock)"

_FEWEST = 10  # Documents on each side of a comparison. Fewer may line up by chance.
_PURE = 0.97  # Logs are untidy: some bookings have lost their click.
_EXACT, _SURE, _LIKELY = 0.999, 0.99, 0.95  # AUCs, or shares of the rows.
_AGREEING, _REPEATING = 0.5, 0.75  # Kappas.
_MOST_LEVELS = 40


class Coded(NamedTuple):
    """A column's values in the forms that the tests need, each [N]."""

    numbers: np.ndarray  # NaN where a value is missing, and throughout if the column holds no numbers.
    codes: np.ndarray  # Equal values share one.
    is_missing: np.ndarray

    @classmethod
    def of(cls, values: list[Any], has_decimal_commas: bool = False) -> "Coded":
        first = next((value for value in values if not cells.is_missing(value)), None)
        if not (cells.is_word(first) or cells.is_sequence(first)):
            numbers = cells.loose_numbers(values, has_decimal_commas)
            if not np.isnan(numbers).all():
                return cls(numbers, np.unique(numbers, return_inverse=True)[1], np.isnan(numbers))
        missing = np.array(list(map(cells.is_missing, values)), bool)
        codes = numbered(None if gap else text_of(value) for value, gap in zip(values, missing, strict=True))
        return cls(np.full(len(values), np.nan), codes, missing)


def screen(
    sample: Sample, free: list[ColumnSample], named: list[ColumnSample]
) -> tuple[dict[str, str], list[str]]:
    """Returns the outcomes among the `free` columns with reasons, and the others that give the label away.

    Those that a flag has `named` are no outcomes, whatever they show.
    """
    values = {
        one.name: Coded.of(one.judged_values(), sample.first.has_decimal_commas)
        for one in (*free, *named)
        if _may_leak(one)
    }
    if not values:
        return {}, []
    own = {one.name: values[one.name] for one in free if one.name in values and not one.side}
    grades = sample.grades
    if sample.ranks or not (grades > 1).any():
        reasons = _copies_of_places(own, sample) | _outcomes(own, grades, sample.documents) if own else {}
    else:  # One of many classes may well have values of its own.
        reasons = {name: reason for name in own if (reason := _named_outcome(name))}
        copies = (name for name, one in own.items() if _copies_classes(one.codes, grades))
        reasons |= dict.fromkeys(copies, "the class, written in another way")
    telling = [name for name, one in values.items() if name not in reasons and _gives_away(one, grades)]
    # A joined table knows nothing of a list, but it may count the very labels.
    reasons |= {
        one.name: _GIVES_AWAY for one in free if one.side and one.name in telling and _is_tally(one.name)
    }
    return {name: reasons[name] for name in values if name in reasons}, telling


def _copies_of_places(columns: Mapping[str, Coded], sample: Sample) -> dict[str, str]:
    """Returns the columns that say in another way where a document was shown, as its propensity does."""
    places = [
        one for one in sample.names if names.means(_PLACES, one) or one == sample.args.position_column_name
    ]
    shown = {place: cells.as_positions(sample.numbers(place)) for place in places}
    known = {place: ~np.isnan(one) for place, one in shown.items()}  # A few odd ones must not hide a copy.
    return {
        name: f"it follows from {place!r}, which a ranker cannot know"
        for place in places
        for name, values in columns.items()
        if name != place
        and not _is_named_as_known(name)
        and _copies_classes(values.codes[known[place]], shown[place][known[place]])
    }


def _may_leak(column: ColumnSample) -> bool:
    """Whether the column is worth testing. Keys, main texts and joined lists are not."""
    is_usual = names.fits(names.MAIN_TEXTS, column.name) or names.fits(names.DOC_KEYS, column.name)
    known = (one for row in column.rows if (one := row.get(column.source)) is not None)
    return not (is_usual or (column.side and cells.is_sequence(next(known, None))))


def _named_outcome(name: str) -> str:
    """Returns why the name alone shows an outcome; "" if it does not."""
    if _is_named_as_known(name) or names.means(_RATES, name):
        return ""
    if names.means(_PLACES, name):
        return "named as a place in a ranking, which a ranker cannot know"
    if names.means(_LABELS, name):
        return "named as another label"
    return "named as an outcome, which a ranker cannot know" * names.means(names.ACTIONS, name)


def _outcomes(columns: Mapping[str, Coded], grades: np.ndarray, documents: np.ndarray) -> dict[str, str]:
    """Returns the reason for each column that is an outcome of a ranking, or of a choice of two classes.

    `grades` [N] are the labels, and `documents` [N] a number that the rows of one document share.
    """
    outcomes = {name: reason for name in columns if (reason := _named_outcome(name))}
    # With purchases as the label, what comes with a click is an outcome too.
    actions = {name: columns[name].numbers for name in outcomes if names.means(names.ACTIONS, name)}
    tested = {name: one for name, one in columns.items() if not _is_known_before(name, one, documents)}
    for name, values in tested.items():
        reasons = [
            _set_only_on(values, grades, "positives"),
            outcomes.get(name),
            _GIVES_AWAY * _tells_all(name, values, grades),
            *(_set_only_on(values, signal, f"rows with {other}") for other, signal in actions.items()),
        ]
        if reason := next(filter(None, reasons), ""):
            outcomes[name] = reason
    graded = {name: one for name, one in tested.items() if not names.means(_OF_MATCH, name)}
    return outcomes | dict(_other_grades(graded, grades))


def _copies_classes(codes: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a column's codes [N] spell the classes [N] in another way."""
    pairs = np.unique(np.stack([codes, np.nan_to_num(classes, nan=-1)]), axis=1)
    is_one_to_one = pairs.shape[1] == len(set(pairs[0])) == len(set(pairs[1]))
    return bool(is_one_to_one and 1 < pairs.shape[1] <= len(classes) / _FEWEST)


def _gives_away(values: Coded, grades: np.ndarray, auc: float = _SURE) -> bool:
    """Whether the values alone tell the documents with the lowest label from the others, with this AUC."""
    is_high, is_low = _sides(grades)
    if min(is_high.sum(), is_low.sum()) < _FEWEST:
        return False
    scores = np.nan_to_num(values.numbers, nan=-np.inf)
    if np.isnan(values.numbers).all():
        counts = np.bincount(values.codes)
        if len(counts) * _FEWEST > len(scores):  # So many categories could learn the labels by heart.
            return False
        scores = (np.bincount(values.codes, is_high) / np.maximum(counts, 1))[values.codes]
    lows = np.sort(scores[is_low])
    beaten = sum(np.searchsorted(lows, scores[is_high], side).mean() for side in ("left", "right"))
    return bool(abs(beaten / len(lows) - 1) >= 2 * auc - 1)


def _is_tally(name: str) -> bool:
    """Whether a column is named as a count or a grade that may include the very rows that are labelled."""
    return names.means(_DOUBTFUL, name) and not _is_named_as_known(name)


def _is_named_as_known(name: str) -> bool:
    return names.means(_OF_PAST, name) or names.means(_OF_MATCH, name)


def _sides(grades: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns whether each label is above the lowest, and whether it is the lowest. A bad one is neither."""
    lowest = np.fmin.reduce(grades, initial=np.inf)
    return grades > lowest, grades == lowest


def _is_known_before(name: str, values: Coded, documents: np.ndarray) -> bool:
    """Whether the column is a match with the query, or the same for a document wherever that is shown."""
    if names.means(_DOUBTFUL, name) or not len(documents):
        return False
    if names.means(_OF_MATCH, name) or names.means(_OF_CATALOGUE, name):
        return True
    some = np.zeros(documents.max() + 1, int)
    some[documents] = values.codes
    is_unusual = some != np.bincount(values.codes).argmax()
    return bool(
        (some[documents] == values.codes).all() and (np.bincount(documents)[is_unusual] > 1).sum() >= _FEWEST
    )


def _set_only_on(values: Coded, signal: np.ndarray, which: str) -> str:
    """Returns a reason if the column is set only on `which`, where `signal` [N] is above its lowest."""
    is_high, is_low = _sides(signal)
    if min(is_high.sum(), is_low.sum()) < _FEWEST:
        return ""
    for is_set in _ways_to_be_set(values, is_low):
        hits, strays, share = is_set[is_high].sum(), is_set[is_low].sum(), is_set[is_high].mean()
        # If the column had nothing to do with the label, it would be set on so many of the others.
        expected = is_set.mean() * is_low.sum()
        if min(hits, expected) >= _FEWEST and max(strays / hits, is_set[is_low].mean() / share) <= 1 - _PURE:
            return f"an outcome: set on {share:.0%} of the {which}, and on {'almost ' * bool(strays)}no other"
    return ""


def _tells_all(name: str, values: Coded, grades: np.ndarray) -> bool:
    """Whether the column gives the label away as no feature would. A good score alone does not count."""
    is_high, is_low = _sides(grades)
    if _is_named_as_known(name):
        return False
    if names.means(_RATES, name):
        return _gives_away(values, grades, _EXACT)
    if names.means(_DOUBTFUL, name) or np.isnan(values.numbers).all():
        return _gives_away(values, grades, _LIKELY if names.means(_ENGAGEMENT, name) else _SURE)
    return _lie_apart(values.numbers[is_low], values.numbers[is_high])


def _ways_to_be_set(values: Coded, is_low: np.ndarray) -> Iterator[np.ndarray]:
    """Yields whether each value is set, [N], for each way in which the negatives may say "nothing"."""
    yield ~values.is_missing & (values.numbers != 0)
    yield values.codes != np.bincount(values.codes[is_low]).argmax()


def _lie_apart(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether a gap parts two sets of numbers. A label that is a feature's threshold leaves none."""
    one, other = (np.sort(part[~np.isnan(part)]) for part in (one, other))
    if min(len(one), len(other)) < _FEWEST:
        return False
    lower, upper = (one, other) if one[0] < other[0] else (other, one)
    gap = upper[0] - lower[-1]
    return bool(gap > 2 * min(lower[-1] - lower[-_FEWEST], upper[_FEWEST - 1] - upper[0]))


def _other_grades(columns: Mapping[str, Coded], grades: np.ndarray) -> Iterator[tuple[str, str]]:
    """Yields the columns that grade the same thing as the label, such as each rater's, and the reason."""
    levels = np.unique(grades[~np.isnan(grades)])
    if not 1 < len(levels) <= _MOST_LEVELS:
        return
    alike = {name: one.numbers for name, one in columns.items() if _has_scale(one.numbers, levels)}
    kappas = {name: _kappa(numbers, grades, levels) for name, numbers in alike.items()}
    # A copy of the label would make it up together with any other columns.
    ranked = sorted((name for name in alike if 0.1 < kappas[name] < _PURE), key=lambda name: -kappas[name])
    raters = ranked[: _making_up([alike[name] for name in ranked[:_MOST_LEVELS]], grades, levels)]
    for name in raters:
        yield name, f"one of {len(raters)} grades that together make up the label"
    # Features seldom share a graded label's scale. Raters do, also where someone has overruled them.
    is_panel = sum(kappa >= _AGREEING for kappa in kappas.values()) > 1
    for name in (name for name in alike if len(levels) > 2 and name not in raters):
        if kappas[name] >= (_AGREEING if is_panel or names.means(_DOUBTFUL, name) else _REPEATING):
            yield name, "another grade: it has the label's scale, and mostly its value"


def _has_scale(numbers: np.ndarray, levels: np.ndarray) -> bool:
    """Whether a column has few values, with the label's range."""
    own, slack = np.unique(numbers[~np.isnan(numbers)]), np.ptp(levels) / 3
    is_few = 1 < len(own) <= (_MOST_LEVELS if len(levels) > 2 else 2)
    return bool(is_few and abs(own[0] - levels[0]) <= slack and abs(own[-1] - levels[-1]) <= slack)


def _kappa(numbers: np.ndarray, grades: np.ndarray, levels: np.ndarray) -> float:
    """Returns Cohen's kappa with linear weights: 1 if the numbers equal the grades, and 0 by chance."""
    known = ~np.isnan(numbers + grades)
    if known.sum() < 3 * _FEWEST:
        return 0.0
    numbers, grades = numbers[known], grades[known]
    by_chance = sum(np.mean(grades == level) * np.abs(numbers - level).mean() for level in levels)
    return float(1 - np.abs(numbers - grades).mean() / by_chance) if by_chance else 0.0


def _making_up(columns: list[np.ndarray], grades: np.ndarray, levels: np.ndarray) -> int:
    """Returns how many of the first columns have the label as their rounded mean or median; 0 if none do."""
    fits, unusual = [(np.inf, 0)], 1 - max(np.mean(grades == level) for level in levels)
    for count in range(2 if len(levels) > 2 else 3, len(columns) + 1):
        matrix = np.stack(columns[:count], 1)
        known = (~np.isnan(matrix)).any(1) & ~np.isnan(grades)
        for pooled in (np.nanmean, np.nanmedian):
            steps = np.abs(pooled(matrix[known], 1) - grades[known]) / np.diff(levels).min()
            # A tie may be rounded either way, but fits less well.
            if np.mean(steps > 0.51) <= (1 - _LIKELY) * unusual:
                fits.append((np.mean(steps * (steps > 0.49)), count))
    return min(fits)[1]
