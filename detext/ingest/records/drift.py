"""Warns when a model's input is unlike its training data: missing, on another scale, or in other words."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from detext.args.column_roles import DATE
from detext.data.lists import Lists
from detext.data.table import taken
from detext.features.queries import plain_texts
from detext.features.words import fold
from detext.ingest.records.data_counts import DataCounts
from detext.ingest.records.unknown_ids import UnknownIds
from detext.spec.model_spec import ModelSpec
from detext.spec.profile import Profile
from detext.spec.schema import PADDING, Schema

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
    """Evenly spaced lists of a stream, whose start alone may be unlike the rest."""

    def __init__(self, schema: Schema) -> None:
        self._parts: list[Lists] = []
        self._most, self._stride, self._seen = 2 * sampled_documents(schema), 1, 0

    def add(self, lists: Lists) -> None:
        numbers = np.arange(-self._seen % self._stride, len(lists), self._stride)
        self._parts += [lists.take(numbers).compacted()] if len(numbers) else []
        self._seen += len(lists)
        while self._is_overfull():
            whole = self.lists()
            self._parts = [whole.take(np.arange(0, len(whole), 2)).compacted()]
            self._stride *= 2

    def lists(self) -> Lists:
        return Lists.concat(self._parts)

    def _is_overfull(self) -> bool:
        documents, lists = sum(part.size for part in self._parts), sum(map(len, self._parts))
        return documents > self._most and lists > 2 * ENOUGH_LISTS


class Drift:
    """Compares lists with the profile of a model's training data. `UnknownIds` speaks for the ids."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._schema = spec, spec.schema

    def warnings(self, sample: Lists, counts: DataCounts, origin: str) -> Iterator[str]:
        """Yields the first problem of each column. One that is empty throughout has its own message."""
        was = self._spec.profile
        if not (was and sample.size) or len(sample) < _FEWEST_LISTS:
            return
        now = profile(sample, self._spec)
        messages = [
            f"{origin}, column {name!r}: {problem}"
            for name in filter(counts.filled.get, now.missing)
            for problem in itertools.islice(self._problems(name, was, now), 1)
        ]
        yield from messages[:_COLUMNS_NAMED]
        if len(messages) > _COLUMNS_NAMED:
            yield f"{origin}: {len(messages) - _COLUMNS_NAMED:,} more columns are unlike the training data."

    def rescalings(self, now: Profile, origin: str) -> list[str]:
        """Returns the start of a message for the first few columns whose numbers are on another scale."""
        if not (was := self._spec.profile):
            return []
        messages = [
            f"{origin}, column {name!r}: {change}"
            for name in now.sizes
            for change in itertools.islice(self._rescalings(name, was, now), 1)
        ]
        return messages[:_COLUMNS_NAMED]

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


def profile(lists: Lists, spec: ModelSpec) -> Profile:
    """Returns the figures of these lists, which should have about `sampled_documents`."""
    schema, figures, ids = spec.schema, Profile(len(lists), {}, {}, {}, {}), UnknownIds(spec)
    lists, known = _thinned(lists, schema), _known_words(spec)
    for name in (*schema.list_strings, *schema.doc_strings):
        table, rows = lists.rows_of(name)
        values = Counter(taken(table.strings[name], rows).to_pylist())
        figures.missing[name] = [sum(n for one, n in values.items() if not one.strip()) / values.total()]
        if name in schema.ids:
            figures.unknown[name] = ids.unknown_share(lists, name)
        elif known:
            figures.unknown[name] = _unknown_share(list(values), known)
    for name in schema.dense:
        numbers = lists.column(name)
        figures.missing[name] = np.isnan(numbers).mean(0).round(4).tolist()
        figures.zeros[name] = (numbers == 0).mean(0).round(4).tolist()
        figures.sizes[name] = [_sizes(feature, lists.owners) for feature in np.abs(numbers.T)]
    for name in schema.all_sparse:
        entries = np.diff(lists.sparse[name].splits[lists.document_rows.splits])
        figures.missing[name] = [float(np.mean(entries == 0))]
    return figures


def _thinned(lists: Lists, schema: Schema) -> Lists:
    """Returns the lists without their padding, and only some of the documents of the long ones."""
    if schema.label in lists.of_pairs and (lists.of_pairs[schema.label] != PADDING).any():
        lists = lists.without_padding(schema)
    longest = max(ENOUGH_LISTS, 2 * sampled_documents(schema) // len(lists))
    return lists.where(lists.places % (lists.sizes // longest + 1)[lists.owners] == 0)


def _known_words(spec: ModelSpec) -> set[str]:
    """Returns the words that the model knows, without their marks. A tokenizer's pieces spell any word."""
    known = spec.vocabularies
    words = map(str.casefold, {*([] if known.tokenizer else known.tokens), *known.corpus.frequencies})
    return {word if word.isascii() else fold(word) for word in words}


def _unknown_share(texts: list[bytes], known: set[str]) -> float:
    """Returns the share of the words at the start of some of the texts that are not known."""
    some = texts[:: len(texts) // _TEXTS_READ + 1]
    starts = (text[: 4 * _CHARACTERS_READ].decode(errors="ignore")[:_CHARACTERS_READ] for text in some)
    words = list(itertools.chain(*plain_texts(list(map(str.encode, starts)))))
    return sum(word not in known for word in words) / max(1, len(words))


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
