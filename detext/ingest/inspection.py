"""`detext inspect`: reports what a data set holds, and warns of leaks that would mislead."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from detext.args.groups import MULTILABEL
from detext.ingest import splits
from detext.ingest.records.record import Record
from detext.spec.schema import PADDING, Schema

_TEXTS_SAMPLED = 5000
_MOST_SHOWN = 6
_SURE = 4.0  # The standard errors by which labels must follow file order before a warning is given.


@dataclass
class Profile:
    """Statistics of one data set: list lengths, labels, missing values, queries and a sample of texts."""

    schema: Schema
    sizes: Counter[int] = field(default_factory=Counter)
    labels: Counter[float] = field(default_factory=Counter)
    without_positive: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    values: Counter[str] = field(default_factory=Counter)
    _hashes: splits.QueryHashes = field(default_factory=splits.QueryHashes)
    _keys: set[str] = field(default_factory=set)  # Of the lists without a query.
    texts: dict[str, list[bytes]] = field(default_factory=dict)  # An even sample of each column.
    _strides: Counter[str] = field(default_factory=Counter)
    # The count, sum and sum of squares of the lists' leads: how early in a list its high labels come.
    _leads: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    _repeats: int = 0  # Examples that have the same class as the previous example.
    _last: bytes = b""

    @classmethod
    def of(cls, records: Iterable[Record], schema: Schema) -> "Profile":
        profile = cls(schema)
        for record in records:
            profile._add_labels(record.columns[schema.label])
            profile._add_features(record)
        return profile

    @property
    def records(self) -> int:
        return self.sizes.total()

    def _add_labels(self, labels: np.ndarray) -> None:
        labels = labels[labels != PADDING]
        self.sizes[len(labels) if self.schema.ranks else 1] += 1
        self.labels.update((np.flatnonzero(labels) if self.schema.task == MULTILABEL else labels).tolist())
        self.without_positive += not labels.any()
        self._repeats += labels.tobytes() == self._last
        self._last = labels.tobytes()
        if self.schema.ranks and len(labels) and labels.min() < labels.max():
            # How far the labels' centre of mass lies ahead of the list's middle.
            lead = 0.5 - float(np.linspace(0, 1, len(labels)) @ labels / labels.sum())
            self._leads = [total + lead**power for power, total in enumerate(self._leads)]

    def _add_features(self, record: Record) -> None:
        schema, columns = self.schema, record.columns
        for name in dict.fromkeys([*schema.text, *schema.ids, *schema.dense]):
            values = columns[name]
            self.values[name] += len(values)
            is_text = isinstance(values, list)
            self.missing[name] += (
                sum(not v.strip() for v in values) if is_text else int(np.isnan(values).sum())
            )
        for name in schema.text:
            sample = self.texts.setdefault(name, [])
            if self.records % (1 << self._strides[name]) == 0:
                sample += columns[name]
            if len(sample) > 2 * _TEXTS_SAMPLED:
                self.texts[name], self._strides[name] = sample[::2], self._strides[name] + 1
        if query := splits.query_text(record.notes | columns, splits.query_columns(schema)):
            self._hashes.add(query)
        elif record.uid is not None:
            self._keys.add(str(record.uid))

    @property
    def queries(self) -> set[int | str]:
        """The hashes of the queries, or else the lists' keys."""
        return {*self._hashes.result().tolist(), *self._keys}

    def facts(self, lengths: Callable[[list[bytes]], np.ndarray], room: int) -> Iterator[tuple[str, str]]:
        """Yields the name and value of each statistic, as text for a table.

        `lengths` returns the number of tokens in each text. The model reads at most `room` tokens of a
        text.
        """
        schema = self.schema
        yield schema.unit, f"{self.records:,}"
        if schema.ranks:
            sizes = np.array(sorted(self.sizes.elements()))
            yield "documents", f"{sizes.sum():,}"
            yield "list length", f"{sizes[0]:,} to {sizes[-1]:,}; median {np.median(sizes):g}"
            yield "lists with no positive", _share(self.without_positive, self.records)
        yield "labels", self._commonest_labels()
        gaps = (+self.missing).most_common()
        for name, count in gaps[:_MOST_SHOWN]:
            yield f"missing in {name}", _share(count, self.values[name])
        if not gaps or gaps[_MOST_SHOWN:]:
            yield "missing values", f"also in {len(gaps) - _MOST_SHOWN:,} more columns" if gaps else "none"
        for name, texts in self.texts.items():
            tokens = lengths(texts)
            cut = np.maximum(tokens - room, 0)
            shares = f"{np.mean(cut > 0):.1%} of texts and {cut.sum() / max(tokens.sum(), 1):.1%} of tokens"
            yield f"max_len cuts in {name}", shares

    def _commonest_labels(self) -> str:
        names = self.schema.class_names
        shown = self.labels.most_common(_MOST_SHOWN)
        parts = [
            f"{names[int(label)] if names else format(label, 'g')}: {count:,}"
            for label, count in (shown if names else sorted(shown))
        ]
        more = len(self.labels) - len(shown)
        return ", ".join(parts) + (f", and {more:,} more" if more else "")

    def order_leak(self) -> str:
        """Returns a warning if the labels follow the order of the file, and otherwise ""."""
        if not self.schema.ranks:
            chance = sum((count / self.labels.total()) ** 2 for count in self.labels.values())
            is_sorted = self.records > 20 and self._repeats / self.records > (1 + chance) / 2
            return "It is sorted by class. Shuffle it before you split it yourself." * is_sorted
        count, total, squares = self._leads
        if self.schema.position or count < 2:
            return ""
        if abs(total) <= _SURE * np.sqrt(max(squares - total**2 / count, 1e-9)):
            return ""
        return (
            f"Its labels follow file order: relevant documents come {'early' if total > 0 else 'late'}. "
            "DeText never reads that order, but a feature that does, such as a position, would leak them."
        )


def shared_queries(profiles: list[tuple[str, Profile]]) -> Iterator[str]:
    """Yields a warning for each pair of named data sets that have queries in common."""
    for (one, first), (other, second) in itertools.combinations(profiles, 2):
        # Data that is split by time has queries on both sides, as a model in service does.
        if not first.schema.time and (shared := len(first.queries & second.queries)):
            what = "queries" if first.schema.ranks else "texts"
            yield (
                f"{shared:,} of the {len(second.queries):,} {what} in {other} are also in {one}, "
                "which flatters the metrics. detext convert --split keeps each on one side."
            )


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({part / max(whole, 1):.1%})"
