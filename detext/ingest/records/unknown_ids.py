"""Warns of an id column whose values a model mostly does not know, and so cannot use."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from detext.console import log
from detext.errors import brief
from detext.ingest.records.record import Record
from detext.spec.model_spec import ModelSpec
from detext.text.ids import MAX_IDS, canonical_id, written_ids

_MOST_UNKNOWN = 0.5
_RISE = 0.25  # Over the share in training, where the ids that occurred once were unknown too.
_MOST_MISSPELLED = 0.05  # Of the ids that would be known in another case or type.
_RECORDS_COUNTED = 20_000


class UnknownIds:
    """A check of records against a model's ids. It warns once for each input and column."""

    def __init__(self, spec: ModelSpec) -> None:
        self._vocabulary, self._respells = spec.vocabularies.ids, spec.feature_version > 1
        self._columns = list(dict.fromkeys(spec.schema.ids)) if self._vocabulary else []
        self._kinds, self._usual = spec.schema.kinds, spec.profile.unknown if spec.profile else {}
        self._warned: set[tuple[str, str]] = set()

    def watched(self, records: Iterable[Record], origin: str) -> Iterator[Record]:
        """Yields the records, and warns after the last, or once it has counted enough of them."""
        counts = {name: Counter[bytes]() for name in self._columns}
        remaining = iter(records)
        for _, record in zip(range(_RECORDS_COUNTED if counts else 0), remaining, strict=False):
            for name, values in counts.items():
                values.update(record.columns[name])
            yield record
        for name, values in counts.items():
            if (origin, name) not in self._warned and (problem := self._problem(values, name)):
                self._warned.add((origin, name))
                log.warning(f"{origin}, column {name!r}: {problem}")
        yield from remaining

    def unknown_share(self, values: Counter[bytes], column: str) -> float:
        """Returns the share of the ids in a column's values that the model does not know."""
        total, unknown = self._counted(values, column)
        return unknown.total() / max(1, total)

    def _counted(self, values: Counter[bytes], column: str) -> tuple[int, Counter[str]]:
        """Returns the number of all the ids in the values, and the counts of the unknown ones."""
        total, unknown, kind, known = 0, Counter[str](), self._kinds.get(column), self._known
        for value, count in values.items():
            ids = dict.fromkeys(written_ids(value, self._respells, kind)[:MAX_IDS])
            total += count * len(ids)
            for one in itertools.filterfalse(known.__contains__, ids):
                if not (self._respells and canonical_id(one) in known):
                    unknown[one] += count
        return total, unknown

    def _problem(self, values: Counter[bytes], column: str) -> str:
        (total, unknown), usual = self._counted(values, column), self._usual.get(column)
        alike = Counter({one: count for one, count in unknown.items() if _loosely(one) in self._loose})
        most = max(_MOST_UNKNOWN, (usual or 0) + _RISE)
        if unknown.total() <= most * total and alike.total() <= _MOST_MISSPELLED * total:
            return ""
        [(example, _)] = (alike or unknown).most_common(1)
        share = f"{unknown.total() / total:.0%} of its ids ({unknown.total():,} of {total:,})"
        remedy = (
            f"Training had {brief(self._loose[_loosely(example)])}. Write them as it did."
            if alike
            else "Check that they are written as in training. An id that it saw once or never is unknown."
        )
        before = "" if usual is None else f" In training, {usual:.0%} were."
        return (
            f"{share} are unknown to the model, such as {brief(example)}, and count as one.{before} {remedy}"
        )

    @functools.cached_property
    def _known(self) -> set[str]:
        return {*self._vocabulary, *map(canonical_id, self._vocabulary if self._respells else [])}

    @functools.cached_property
    def _loose(self) -> dict[str, str]:
        return {_loosely(known): known for known in self._vocabulary}


def _loosely(written: str) -> str:
    """Returns what is left of an id without its case, its type and the zeros that spreadsheets drop."""
    return canonical_id(written).casefold().lstrip("0")
