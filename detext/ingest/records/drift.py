"""Warns when a model's input is unlike its training data: missing, on another scale, or in other words."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from detext.args.column_roles import DATE
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.record import Record
from detext.ingest.records.unknown_ids import UnknownIds
from detext.spec.model_spec import ModelSpec
from detext.spec.profile import Profile
from detext.spec.schema import PADDING, Schema
from detext.text.plain_words import letters, plain_words

_MOST_DOCUMENTS, _MOST_VALUES = 5000, 1_000_000  # In a sample.
_TEXTS_READ, _CHARACTERS_READ = 500, 200
_FEWEST_LISTS, ENOUGH_LISTS = 5, 40  # A sample has the latter, however long they are.
_MOSTLY, _MOSTLY_NEW_WORDS = 0.5, 2 / 3  # New topics alone made 39% of the words new, in Arabic.
_RISE = 0.25  # A share must exceed training's by this much, and by what chance can do to so few lists.
_FACTOR, _WIDTHS = 5, 3  # Another scale: so many times as large, or so many widths of the bulk beyond it.
_COLUMNS_NAMED = 5


def sampled_documents(schema: Schema) -> int:
    return min(_MOST_DOCUMENTS, _MOST_VALUES // max(1, sum(schema.dense.values())))


class EvenSample:
    """Evenly spaced records of a stream, whose start alone may be unlike the rest."""

    def __init__(self, schema: Schema) -> None:
        self.records: list[Record] = []
        self._most, self._stride, self._seen, self._documents = 2 * sampled_documents(schema), 1, 0, 0

    def add(self, record: Record) -> None:
        if self._seen % self._stride == 0:
            self.records.append(record)
            self._documents += record.size
        self._seen += 1
        if self._documents > self._most and len(self.records) > 2 * ENOUGH_LISTS:
            self.records, self._stride = self.records[::2], 2 * self._stride
            self._documents = sum(one.size for one in self.records)


class Drift:
    """Compares records with the profile of a model's training data. `UnknownIds` speaks for the ids."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._schema = spec, spec.schema

    def warnings(self, sample: list[Record], counts: DataCounts, origin: str) -> Iterator[str]:
        """Yields the first problem of each column. One that is empty throughout has its own message."""
        was = self._spec.profile
        if not was or len(sample) < _FEWEST_LISTS:
            return
        now = self.profile(sample)
        found = [
            f"{origin}, column {name!r}: {problem}"
            for name in filter(counts.filled.get, now.missing)
            for problem in itertools.islice(self._problems(name, was, now), 1)
        ]
        yield from found[:_COLUMNS_NAMED]
        if len(found) > _COLUMNS_NAMED:
            yield f"{origin}: {len(found) - _COLUMNS_NAMED:,} more columns are unlike the training data."

    def rescalings(self, now: Profile, origin: str) -> list[str]:
        """Returns the start of a message for the first few columns whose numbers are on another scale."""
        if not (was := self._spec.profile):
            return []
        found = [
            f"{origin}, column {name!r}: {change}"
            for name in now.sizes
            for change in itertools.islice(self._rescalings(name, was, now), 1)
        ]
        return found[:_COLUMNS_NAMED]

    def profile(self, records: list[Record]) -> Profile:
        """Returns the figures of these records."""
        schema, found = self._schema, Profile(len(records), {}, {}, {}, {})
        longest = max(1, 2 * sampled_documents(schema) // len(records))
        records = [self._thinned(record, longest) for record in records]
        owners = np.repeat(np.arange(len(records)), [record.size for record in records])
        for name in (*schema.list_strings, *schema.doc_strings):
            values = Counter(value for record in records for value in record.columns[name])
            found.missing[name] = [sum(n for one, n in values.items() if not one.strip()) / values.total()]
            if name in schema.ids:
                found.unknown[name] = self._ids.unknown_share(values, name)
            elif self._words:
                found.unknown[name] = self._new_words(values)
        for name, width in schema.dense.items():
            numbers = np.concatenate([record.columns[name] for record in records]).reshape(-1, width)
            found.missing[name] = np.isnan(numbers).mean(0).round(4).tolist()
            found.zeros[name] = (numbers == 0).mean(0).round(4).tolist()
            found.sizes[name] = [_sizes(feature, owners) for feature in np.abs(numbers.T)]
        for name in schema.all_sparse:
            found.missing[name] = [float(np.mean([not len(r.columns[f"{name}_values"]) for r in records]))]
        return found

    def _thinned(self, record: Record, longest: int) -> Record:
        """Returns the list without its padding and, if it is long, with only some of its documents."""
        real = np.flatnonzero(record.columns[self._schema.label] != PADDING).tolist()
        kept = real[:: len(real) // max(longest, ENOUGH_LISTS) + 1]
        return (
            record.take(kept, self._schema) if self._schema.ranks and 0 < len(kept) < record.size else record
        )

    def _problems(self, name: str, was: Profile, now: Profile) -> Iterator[str]:
        rise, width = _RISE + 1 / math.sqrt(min(was.lists, now.lists)), len(now.missing[name])
        check = "Check where it comes from, or train on such data."
        for place in range(width):
            values = _values(place, width)
            for state, old, new in (("missing", was.missing, now.missing), ("0", was.zeros, now.zeros)):
                if name in new and new[name][place] > max(_MOSTLY, old[name][place] + rise):
                    shares = f"{new[name][place]:.0%} of {values} are {state}, against {old[name][place]:.0%}"
                    yield f"{shares} in training. {check}"
        for change in self._rescalings(name, was, now):
            yield f"{change} in training. Check their unit, or train on such data."
        if name in was.unknown and name not in self._schema.ids:
            usual, share = was.unknown[name], now.unknown[name]
            if share > max(_MOSTLY_NEW_WORDS, usual + rise):
                shares = f"{share:.0%} of its words are unknown to the model, against {usual:.0%}"
                yield f"{shares} in training. {check}"

    def _rescalings(self, name: str, was: Profile, now: Profile) -> Iterator[str]:
        if name in now.sizes and self._schema.kinds.get(name) != DATE:  # Dates move on by themselves.
            for place, (before, after) in enumerate(zip(was.sizes[name], now.sizes[name], strict=True)):
                if _is_rescaled(before, after):
                    values = _values(place, len(now.sizes[name]))
                    yield f"{values} are typically of size {after[1]:,.4g}, against {before[1]:,.4g}"

    def _new_words(self, texts: Counter[bytes]) -> float:
        some = list(texts)[:: len(texts) // _TEXTS_READ + 1]
        starts = (text[: 4 * _CHARACTERS_READ].decode(errors="ignore")[:_CHARACTERS_READ] for text in some)
        words = Counter(word for start in starts for word in plain_words(start.encode()))
        unknown = sum(count for word, count in words.items() if letters([word]) not in self._words)
        return unknown / max(1, words.total())

    @functools.cached_property
    def _words(self) -> set[str]:
        """The words that the model knows, without their marks. A tokenizer's pieces spell any word."""
        known = self._spec.vocabularies
        words = (*([] if known.tokenizer else known.tokens), *known.corpus.frequencies)
        return {letters([word.casefold()]) for word in words}

    @functools.cached_property
    def _ids(self) -> UnknownIds:
        return UnknownIds(self._spec)


def _values(place: int, width: int) -> str:
    return f"its values at index {place}" if width > 1 else "its values"


def _sizes(sizes: np.ndarray, owners: np.ndarray) -> list[float]:
    """Returns a feature's entry in `Profile.sizes`, given its absolute values and their lists, both [N]."""
    counted = sizes > 0
    ordered = np.sort(sizes[counted]) if counted.any() else np.zeros(1)
    percentiles = ordered[(np.array([0.1, 0.5, 0.9]) * len(ordered)).astype(int)]
    return [*percentiles.tolist(), len(np.unique(owners[counted]))]


def _is_rescaled(before: list[float], after: list[float]) -> bool:
    """Whether the new median is far from the old, and outside the old bulk, which a wide one rarely is."""
    (low, middle, high, lists), (new_low, new, new_high, new_lists) = before, after
    if min(lists, new_lists) < _FEWEST_LISTS:
        return False
    # The values of a list may all be one, so in a few lists nearly all of them must have moved.
    lowest, highest = (new, new) if min(lists, new_lists) >= 6 * _FEWEST_LISTS else (new_low, new_high)
    is_larger = lowest > high and (new > _FACTOR * middle or lowest > high + _WIDTHS * (high - low) > high)
    is_smaller = highest < low and (new < middle / _FACTOR or highest < low - _WIDTHS * (high - low) < low)
    return is_larger or is_smaller
