"""The model against each baseline: in all, by slice, and list by list."""

import dataclasses
import functools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from detext.args.metric_names import AGREEMENT
from detext.errors import DetextError
from detext.objectives.clicks import Examination
from detext.objectives.metrics import MetricAccumulator, ScoredBatch
from detext.report.evidence import MODEL, Evidence
from detext.report.statistics import Paired, margin, paired
from detext.spec.schema import PROPENSITY

_EXAMPLES, _DOCUMENTS_SHOWN, _SLICES_SHOWN, _PAIRS_SHOWN = 8, 5, 12, 15


class Slice(NamedTuple):
    name: str
    count: int  # type: ignore[assignment]
    model: float
    baseline: float
    margin: float


class Shown(NamedTuple):
    rank: int
    text: str
    label: float


class Example(NamedTuple):
    title: str
    model: float
    baseline: float
    rankings: tuple[list[Shown], list[Shown]]


@dataclasses.dataclass
class Comparison:
    evidence: Evidence
    values: dict[str, np.ndarray]  # System → [L]; NaN for a list that the metric leaves out.
    tests: dict[str, Paired]

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """[L], with mean 1. On clicks, `values` are each list's metric times this."""
        evidence = self.evidence
        if PROPENSITY not in evidence.signals or evidence.metric == AGREEMENT:
            return np.ones(len(evidence.sizes))
        clicks = np.bincount(evidence.lists, np.divide(evidence.labels, evidence.signals[PROPENSITY]))
        return np.asarray(clicks / clicks[self.counted].mean())

    @property
    def counted(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values[MODEL]))

    @property
    def reference(self) -> str:
        """The baseline that the details are about."""
        return self.evidence.preferred or max(self.tests, key=lambda name: self.tests[name].baseline)

    def verdict(self) -> str:
        def named(verdict: str) -> str:
            *others, last = [name for name, test in self.tests.items() if test.verdict == verdict] or [""]
            return f"{', '.join(others)} and {last}" if others else last

        claims = {"worse": "is worse than", "within noise": "is within noise of", "better": "is better than"}
        found = [f"{claim} {named(verdict)}." for verdict, claim in claims.items() if named(verdict)]
        return "The model " + " It ".join(found)

    def summary(self) -> dict[str, Any]:
        """As metrics.json holds it."""
        return {
            "split": self.evidence.split,
            "metric": self.evidence.metric,
            "lists": len(self.counted),
            "verdict": self.verdict(),
            "baselines": {name: _stored(test) for name, test in self.tests.items()},
        }

    def slices(self) -> dict[str, list[Slice]]:
        found = {}
        for title, keys in self.evidence.slices.items():
            groups: dict[str, list[int]] = {}
            for index in self.counted.tolist():
                groups.setdefault(keys[index], []).append(index)
            largest = sorted(groups, key=lambda key: -len(groups[key]))
            shown = {key: groups[key] for key in sorted(largest[:_SLICES_SHOWN], key=_natural)}
            if rest := [index for key in largest[_SLICES_SHOWN:] for index in groups[key]]:
                shown[f"{len(largest) - _SLICES_SHOWN:,} others"] = rest
            if len(shown) > 1:
                found[title] = [self._slice(key, lists) for key, lists in shown.items()]
        return found

    def examples(self, sign: int) -> list[Example]:
        """The lists that gained most or, with sign −1, lost most."""
        model, baseline = self.values[MODEL], self.values[self.reference]
        gains = np.nan_to_num(sign * (model - baseline))
        chosen = [index for index in np.argsort(-gains, kind="stable")[:_EXAMPLES] if gains[index] > 1e-9]
        rankings = [(self._ranking(index, MODEL), self._ranking(index, self.reference)) for index in chosen]
        return [
            Example(self.evidence.titles[i], model[i] / self.weights[i], baseline[i] / self.weights[i], pair)
            for i, pair in zip(chosen, rankings, strict=True)
        ]

    def classes(self) -> list[dict[str, Any]]:
        """Each class's figures, the worst first."""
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
        """The true class, the one chosen in its place, how often, and one example."""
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

    def _ranking(self, index: int, system: str) -> list[Shown]:
        """Its top, and where the best document went if that is lower. Ties are ordered at random."""
        evidence = self.evidence
        start = sum(evidence.sizes[:index])
        docs = np.random.default_rng(index).permutation(evidence.sizes[index]) + start
        ranked = sorted(docs.tolist(), key=lambda doc: -evidence.scores[system][doc])
        best = max(ranked, key=evidence.labels.__getitem__)
        shown = [
            (rank, doc) for rank, doc in enumerate(ranked, start=1) if rank <= _DOCUMENTS_SHOWN or doc == best
        ]
        return [Shown(rank, evidence.documents[doc], evidence.labels[doc]) for rank, doc in shown]


def compare(evidence: Evidence) -> Comparison:
    values = {name: list_values(evidence, scores) for name, scores in evidence.scores.items()}
    counted = ~np.isnan(values[MODEL])
    if not counted.any():
        raise DetextError(f"No list in {evidence.run}'s {evidence.split} sample has a relevant document.")
    tests = {
        name: paired(values[MODEL][counted], one[counted]) for name, one in values.items() if name != MODEL
    }
    return Comparison(evidence, values, tests)


def list_values(evidence: Evidence, scores: Any) -> np.ndarray:
    """[L]: the metric of each list under these scores, or whether each example is classified right."""
    if not evidence.ranks:
        return np.array(
            [truth == choice for truth, choice in zip(evidence.labels, scores, strict=True)], float
        )
    accumulator = MetricAccumulator(evidence.task, [evidence.metric], Examination(None, 0.0))
    signals = {role: np.array(values) for role, values in evidence.signals.items()}
    accumulator.add(
        ScoredBatch(np.array(scores, float)[:, None], np.array(evidence.labels), evidence.lists, signals)
    )
    return accumulator.contributions(evidence.metric)


def with_rivals(evidence: Evidence, rivals: dict[str, Evidence]) -> Evidence:
    """The first run's evidence, with the other runs' models as baselines."""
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
    return dataclasses.replace(evidence, scores=scores | evidence.scores, preferred=preferred)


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
    number = name.partition(" ")[0].partition("–")[0]
    return float(number) if number.isascii() and number.isdigit() else np.inf, name
