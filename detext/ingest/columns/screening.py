"""Sets aside the columns of the lists that must not become features: the time, the position and outcomes."""

from collections.abc import Collection
from typing import NamedTuple

from detext.args.composites import DataArgs
from detext.ingest import names
from detext.ingest.columns import leaks
from detext.ingest.columns.excerpt import Excerpt
from detext.ingest.columns.positions import check_positions, position_column
from detext.ingest.columns.times import time_columns
from detext.ingest.formats.nesting import holds_objects


class Screened(NamedTuple):
    """What a look at the labels showed of the columns that no flag names."""

    outcomes: dict[str, str]  # Those that would leak the label, and why.
    telling: list[str]  # Those that alone give the label away, and yet show no sign of being outcomes.


def with_context(excerpt: Excerpt, free: list[str]) -> tuple[DataArgs, dict[str, str]]:
    """Returns the arguments with the time and the position taken from the `free` columns, and the reasons."""
    args, reasons = excerpt.args, dict[str, str]()
    time, position = args.time_column_name, args.position_column_name
    if time is None:
        time, *others = time_columns(excerpt, free) or [""]
        reasons |= {time: "the same within a list, so the latest lists can be held out"}
        reasons |= dict.fromkeys(others, "the time again, and later times are outside what training saw")
    if position is None:
        is_possible = excerpt.ranks and not (args.propensity_column_name or args.in_batch_negatives)
        position = position_column(excerpt, free) if is_possible else ""
        reasons |= {position: "the labels look like clicks, so their bias is learned"}
    elif position in excerpt.names:
        check_positions(excerpt, position)
    reasons.pop("", None)
    return args.replace(time_column_name=time, position_column_name=position), reasons


def screen(excerpt: Excerpt, taken: Collection[str]) -> Screened:
    """Looks for outcomes among the columns that are not `taken`. A key or a main text is none."""

    def is_free(name: str) -> bool:
        is_known = name in taken or names.fits(names.MAIN_TEXTS, name) or names.fits(names.DOC_KEYS, name)
        return not (is_known or names.matches(name, excerpt.args.ignore_column_names))

    if not any(map(is_free, excerpt.names)):
        return Screened({}, [])
    values = {name: excerpt.values(name) for name in excerpt.columns if is_free(name)}
    columns = {
        name: leaks.Values.of(found, excerpt.first.has_decimal_commas)
        for name, found in values.items()
        if not any(map(holds_objects, found))
    }
    grades = excerpt.grades
    if excerpt.ranks or not (grades > 1).any():
        found = leaks.outcomes(columns, grades, excerpt.documents)
    else:  # One of many classes may well have values of its own.
        found = {name: reason for name in columns if (reason := leaks.named_outcome(name))}
        copies = (name for name, one in columns.items() if leaks.copies_classes(one, grades))
        found |= dict.fromkeys(copies, "the class, written in another way")
    telling = [name for name, one in columns.items() if name not in found and leaks.gives_away(one, grades)]
    return Screened({name: found[name] for name in columns if name in found}, telling)
