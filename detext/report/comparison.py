"""Compares the model with each baseline: overall, by slice, and list by list."""

import dataclasses
import functools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from detext.args.metric_names import is_corrected
from detext.errors import DetextError
from detext.objectives.clicks import Examination
from detext.objectives.metrics import MetricAccumulator, ScoredBatch
from detext.report.evidence import MODEL, Evidence
from detext.report.statistics import Paired, margin, paired
from detext.spec.grades import above
from detext.spec.schema import PROPENSITY

_EXAMPLES, _DOCUMENTS_SHOWN, _SLICES_SHOWN, _PAIRS_SHOWN = 8, 5, 12, 15
_CLAIMS = {"worse": "is worse than", "within noise": "is within noise of", "better": "is better than"}
_OF_MINED = " This is on mined negatives, which nobody judged."


class Slice(NamedTuple):
    """The mean metric of the model and a baseline on a group of lists, and the difference's 95% margin."""

    name: str
    count: int  # type: ignore[assignment]
    model: float
    baseline: float
    margin: float


class RankedDocument(NamedTuple):
    """One document of a ranking that the report shows."""

    rank: int
    text: str
    label: float


class Mistake(NamedTuple):
    """A document that is above a more relevant one, and what each column adds to its lead."""

    above: str
    below: str
    leads: list[dict[str, Any]]


class Example(NamedTuple):
    """One list that the report shows, with the model's and the baseline's metric and ranking."""

    title: str
    model: float
    baseline: float
    rankings: tuple[list[RankedDocument], list[RankedDocument]]
    mistake: Mistake | None


@dataclasses.dataclass
class Comparison:
    """The metric of the model and of each baseline on every list, and a paired test for each baseline."""

    evidence: Evidence
    values: dict[str, np.ndarray]  # Each system's metric [L]; NaN for a list that the metric leaves out.
    tests: dict[str, Paired]

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """Each list's weight [L], with mean 1. On clicks, `values` are each list's metric times this."""
        evidence = self.evidence
        if not is_corrected(evidence.metric):
            return np.ones(len(evidence.sizes))
        labels = above(np.array(evidence.labels), evidence.floor)
        clicks = np.bincount(evidence.lists, labels / evidence.auxiliary[PROPENSITY])
        return np.asarray(clicks / clicks[self.counted].mean())

    @property
    def counted(self) -> np.ndarray:
        """The indices of the lists that the metric does not leave out."""
        return np.flatnonzero(~np.isnan(self.values[MODEL]))

    @property
    def reference(self) -> str:
        """The baseline that slices and examples compare with: the preferred one, or else the strongest."""
        return self.evidence.preferred or self._by_strength[0]

    def verdict(self) -> str:
        """Returns sentences that say which baselines the model is worse than, level with, and better than.

        They lead with the strongest baseline, unless the evidence is of a format that did not put it first.
        """

        def named(verdict: str) -> str:
            *others, last = [name for name, test in self.tests.items() if test.verdict == verdict]
            return f"{', '.join(others)} and {last}" if others else last

        standings = [test.verdict for test in self.tests.values()]
        leading = standings[:1] if next(iter(self.tests)) == self._by_strength[0] else []
        verdicts = dict.fromkeys([*leading, *(one for one in _CLAIMS if one in standings)])
        claims = " It ".join(f"{_CLAIMS[verdict]} {named(verdict)}." for verdict in verdicts)
        return f"The model {claims}{_OF_MINED * self.evidence.is_mined}"

    def strongest_first(self) -> "Comparison":
        """Returns the comparison with its baselines in that order, in its evidence too."""
        scores = {name: self.evidence.scores[name] for name in (MODEL, *self._by_strength)}
        tests = {name: self.tests[name] for name in self._by_strength}
        return Comparison(dataclasses.replace(self.evidence, scores=scores), self.values, tests)

    @property
    def _by_strength(self) -> list[str]:
        # Rounded, so that baselines which give the same rankings keep their order.
        return sorted(self.tests, key=lambda name: -round(self.tests[name].baseline, 9))

    def summary(self) -> dict[str, Any]:
        """Returns the comparison as metrics.json holds it."""
        return {
            "split": self.evidence.split,
            "metric": self.evidence.metric,
            "lists": len(self.counted),
            "verdict": self.verdict(),
            "baselines": {name: _stored(test) for name, test in self.tests.items()},
            "parts": self.evidence.parts,
        }

    def slices(self) -> dict[str, list[Slice]]:
        """Returns the slices for each way of grouping the lists. Beyond the largest, groups are merged."""
        slices = {}
        for title, keys in self.evidence.slices.items():
            groups: dict[str, list[int]] = {}
            for index in self.counted.tolist():
                groups.setdefault(keys[index], []).append(index)
            largest = sorted(groups, key=lambda key: -len(groups[key]))
            shown = {key: groups[key] for key in sorted(largest[:_SLICES_SHOWN], key=_natural)}
            if rest := [index for key in largest[_SLICES_SHOWN:] for index in groups[key]]:
                shown[f"{len(largest) - _SLICES_SHOWN:,} others"] = rest
            if len(shown) > 1:
                slices[title] = [self._slice(key, lists) for key, lists in shown.items()]
        return slices

    def changed_most(self, sign: int) -> list[int]:
        """Returns the lists where the model gains most over the reference or, with sign −1, loses most."""
        gains = np.nan_to_num(sign * (self.values[MODEL] - self.values[self.reference]))
        return [int(index) for index in np.argsort(-gains, kind="stable")[:_EXAMPLES] if gains[index] > 1e-9]

    def examples(self, sign: int) -> list[Example]:
        """Returns the lists of `changed_most` as the page shows them."""
        model, baseline = (
            self.values[system] / np.maximum(self.weights, 1e-12) for system in (MODEL, self.reference)
        )
        return [
            Example(
                self.evidence.titles[index],
                model[index],
                baseline[index],
                rankings=(self._ranking(index, MODEL), self._ranking(index, self.reference)),
                mistake=self._mistake(index) if sign < 0 else None,
            )
            for index in self.changed_most(sign)
        ]

    def classes(self) -> list[dict[str, Any]]:
        """Returns each class's number of examples, precision, recall and F1, the lowest F1 first."""
        truths, choices = self.evidence.labels, self.evidence.scores[MODEL]
        true, chosen = (Counter(index for row in rows for index in row) for rows in (truths, choices))
        right = Counter(
            index for truth, choice in zip(truths, choices, strict=True) for index in {*truth} & {*choice}
        )
        rows = [
            {
                "name": self.evidence.class_names[index],
                "examples": true[index],
                "precision": right[index] / max(chosen[index], 1),
                "recall": right[index] / max(true[index], 1),
                "f1": 2 * right[index] / (true[index] + chosen[index]),
            }
            for index in sorted(true | chosen)
        ]
        return sorted(rows, key=lambda row: row["f1"])

    def confusions(self) -> list[tuple[str, str, int, str]]:
        """Returns the commonest mistakes as (true class, chosen class, count, one example)."""
        evidence, examples = self.evidence, {}
        pairs: Counter[tuple[int, int]] = Counter()
        for title, truth, choice in zip(
            evidence.titles, evidence.labels, evidence.scores[MODEL], strict=True
        ):
            for pair in ((true, chosen) for true in {*truth} - {*choice} for chosen in {*choice} - {*truth}):
                pairs[pair] += 1
                examples[pair] = title
        names = evidence.class_names
        return [
            (names[a], names[b], count, examples[a, b]) for (a, b), count in pairs.most_common(_PAIRS_SHOWN)
        ]

    def _slice(self, name: str, lists: list[int]) -> Slice:
        model, baseline = (
            self.values[one][lists] / self.weights[lists].mean() for one in (MODEL, self.reference)
        )
        return Slice(name, len(lists), float(model.mean()), float(baseline.mean()), margin(model - baseline))

    def _mistake(self, index: int) -> Mistake | None:
        evidence, start = self.evidence, sum(self.evidence.sizes[:index])
        for one in (one for one in evidence.explanations if one["list"] == index):
            upper, lower = (evidence.documents[start + one[key]] for key in ("above", "below"))
            return Mistake(upper, lower, one["leads"])
        return None

    def _ranking(self, index: int, system: str) -> list[RankedDocument]:
        """Returns a list's top documents under `system`, and the best-labelled one. Ties fall at random."""
        evidence = self.evidence
        start = sum(evidence.sizes[:index])
        docs = np.random.default_rng(index).permutation(evidence.sizes[index]) + start
        ranked = sorted(docs.tolist(), key=lambda doc: -evidence.scores[system][doc])
        best = max(ranked, key=evidence.labels.__getitem__)
        shown = [
            (rank, doc) for rank, doc in enumerate(ranked, start=1) if rank <= _DOCUMENTS_SHOWN or doc == best
        ]
        return [RankedDocument(rank, evidence.documents[doc], evidence.labels[doc]) for rank, doc in shown]


def compare(evidence: Evidence) -> Comparison:
    """Computes every system's metric on each list, and tests the model against each baseline."""
    values = {name: list_values(evidence, scores) for name, scores in evidence.scores.items()}
    counted = ~np.isnan(values[MODEL])
    if not counted.any():
        raise DetextError(f"No list in {evidence.run}'s {evidence.split} sample has a relevant document.")
    model, queries = values[MODEL][counted], np.array(evidence.queries)[counted] if evidence.queries else None
    tests = {name: paired(model, one[counted], queries) for name, one in values.items() if name != MODEL}
    return Comparison(evidence, values, tests)


def list_values(evidence: Evidence, scores: Any) -> np.ndarray:
    """Returns [L]: each list's metric under these scores or, for a classifier, 1 where it is right."""
    if not evidence.ranks:
        return np.array(
            [truth == choice for truth, choice in zip(evidence.labels, scores, strict=True)], float
        )
    accumulator = MetricAccumulator(
        evidence.task, [evidence.metric], Examination(None, 0.0), floor=evidence.floor
    )
    auxiliary = {role: np.array(values) for role, values in evidence.auxiliary.items()}
    accumulator.add(
        ScoredBatch(np.array(scores, float)[:, None], np.array(evidence.labels), evidence.lists, auxiliary)
    )
    return accumulator.contributions(evidence.metric)


def with_rivals(evidence: Evidence, rivals: dict[str, Evidence]) -> Evidence:
    """Returns the evidence with the models of other runs, scored on the same lists, added as baselines."""
    for name, rival in rivals.items():
        lists = ((one.task, one.sizes, one.labels, one.class_names) for one in (evidence, rival))
        is_alike = next(lists) == next(lists)
        if not is_alike or (
            evidence.titles != rival.titles and evidence.data[-1]["origin"] != rival.data[-1]["origin"]
        ):
            raise DetextError(
                f"{evidence.run} and {name} were scored on different lists, so they cannot be compared. "
                "Train both with the same --test_file."
            )
    scores = {f"run {name}": rival.scores[MODEL] for name, rival in rivals.items()}
    preferred = next(iter(scores), evidence.preferred)
    joined = dataclasses.replace(evidence, scores=scores | evidence.scores, preferred=preferred)
    return compare(joined).strongest_first().evidence if rivals else evidence


def _stored(test: Paired) -> dict[str, Any]:
    """Returns a baseline's entry in metrics.json."""
    return {
        "model": test.model,
        "baseline": test.baseline,
        "difference": test.difference,
        "interval": test.interval,
        "p_value": test.p_value,
        "wins": test.wins,
        "ties": test.ties,
        "losses": test.losses,
        "verdict": test.verdict,
    }


def _natural(name: str) -> tuple[float, str]:
    """Returns a sort key that orders names by their leading number, and puts the others last."""
    number = name.partition(" ")[0].partition("–")[0]
    return float(number) if number.isascii() and number.isdigit() else np.inf, name
