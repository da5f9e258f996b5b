"""Boosts LambdaMART trees with LightGBM, for as long as held-out lists gain by it.

With few lists the trees start from a linear model. With many they start from nothing, and it is added last.
"""

import os
import threading
from typing import Any, NamedTuple

import numpy as np

from detext import cores
from detext.features.blend import linear_scores
from detext.spec.blend import MAX_DEPTH, Blend
from detext.train.blending.linear import fit_linear
from detext.train.blending.sample import Sample

_FOLDS = 5
_ENOUGH_LISTS = 1000  # Folds of the training lists are held out beside dev, until there are this many.
MANY_LISTS = 3000  # From here on, trees do better if they start from nothing.
_TREES_IN_ROUND, _MOST_ROUNDS, _PATIENCE = 10, 100, 4
_LINEAR_SPREAD = 0.25  # Of a linear model that is added to finished trees, as a share of their own spread.
_ROUGH_TREES, _ROUGH = 30, {"learning_rate": 0.2, "num_leaves": 16, "bin_construct_sample_cnt": 10_000}
_MOST_LEVELS = 32
_HIGHEST_GRADE = 10  # Higher labels are amounts, and their gain is not 2^y − 1 but y.


class Boosted(NamedTuple):
    """The linear model and the trees, with their summed scores on dev and the lists that chose them."""

    blend: Blend
    dev_scores: np.ndarray
    held_out: int


def import_lightgbm() -> Any:
    """Imports LightGBM, which is slow, and raises OSError on a machine without OpenMP."""
    # OpenMP reads this once. Threads that spin while they wait are five times slower beside another program.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    import lightgbm

    return lightgbm


def boost(
    train: Sample,
    dev: Sample,
    metric: str,
    seed: int,
    is_held_out: bool = True,
    stop: threading.Event | None = None,
) -> Boosted:
    """Fits `train`, and keeps as many trees as are best on dev and, if that is small, in cross-validation.

    Unless `dev` `is_held_out`, it is only scored, and the folds alone decide. Once another thread sets
    `stop`, no more rounds are added.
    """
    settings = _settings(len(train.sizes), seed)
    whole = _Fit(train, dev, settings)
    judges = [whole] if is_held_out else []
    # A fold is a run of lists, so that those of one query or topic, which files keep together, stay so.
    folds = np.arange(len(train.sizes)) * _FOLDS // len(train.sizes)
    for fold in range(_FOLDS if len(train.sizes) >= _FOLDS else 0):
        if sum(len(fit.held.sizes) for fit in judges) < _ENOUGH_LISTS:
            judges.append(_Fit(train.take(folds != fold), train.take(folds == fold), settings))
    rounds: list[np.ndarray] = []  # The metric of each held-out list, before the first round and after each.
    best = 0
    while len(rounds) <= min(_MOST_ROUNDS, best + _PATIENCE) and not (rounds and stop and stop.is_set()):
        for fit in dict.fromkeys([whole, *judges]) if rounds else ():
            fit.advance()
        rounds.append(
            np.concatenate([np.zeros(0), *(fit.held.measure(fit.scores[-1], metric) for fit in judges)])
        )
        best = int(np.argmax([values.sum() for values in rounds]))
    is_large = len(train.sizes) >= MANY_LISTS
    if is_large:  # The curve is flat at its top, so an early peak is mostly noise.
        best = len(rounds) - 1 - first_near_best(rounds[::-1])
    held_out = sum(len(fit.held.sizes) for fit in judges)
    boosted = Boosted(whole.ensemble.blend(whole.sizes[best]), whole.scores[best], held_out)
    return _with_linear(boosted, train, dev, metric) if is_large and is_held_out else boosted


def first_near_best(choices: list[np.ndarray]) -> int:
    """Returns the first choice that is within one standard error of the best. Each has a metric by list."""
    if not len(choices[0]):
        return 0
    gaps = max(choices, key=np.mean) - np.array(choices)
    return int(np.argmax(gaps.mean(1) <= gaps.std(1) / np.sqrt(gaps.shape[1])))


def _with_linear(trees: Boosted, train: Sample, dev: Sample, metric: str) -> Boosted:
    """Adds a little of a linear model, which smooths the trees' steps, unless dev shows that it harms."""
    linear = fit_linear(train)
    scores = linear_scores(dev.features, linear)
    factor = np.float32(_LINEAR_SPREAD * dev.spread(trees.dev_scores) / (dev.spread(scores) or 1))
    both = trees._replace(
        blend=trees.blend._replace(linear=linear * factor), dev_scores=trees.dev_scores + scores * factor
    )
    return (both, trees)[first_near_best([dev.measure(one.dev_scores, metric) for one in (both, trees)])]


def rough_trees(lists: Sample, seed: int) -> "Ensemble":
    """Returns a few small trees that take long steps, for a pilot."""
    ensemble = Ensemble(
        lists, _settings(MANY_LISTS, seed) | _ROUGH, np.zeros(lists.features.shape[1], np.float32)
    )
    ensemble.grow(_ROUGH_TREES)
    return ensemble


def _settings(lists: int, seed: int) -> dict[str, Any]:
    """Returns LightGBM's settings. More lists bear larger trees, and longer steps."""
    return {
        "objective": "lambdarank",
        "learning_rate": 0.05 if lists < MANY_LISTS else 0.07,
        "num_leaves": int(np.clip(lists // 150, 4, 63)),
        "max_depth": MAX_DEPTH,
        "min_data_in_leaf": int(np.clip(lists // 4, 5, 50)),
        "feature_fraction": 0.3,
        "max_bin": 63,
        "bin_construct_sample_cnt": 20_000,
        "use_missing": False,
        "feature_pre_filter": False,
        "num_threads": 1 if lists < MANY_LISTS else cores.quota(),  # 0 takes every core.
        "deterministic": True,
        "force_col_wise": True,
        "seed": seed,
        "verbose": -1,
    }


class Ensemble:
    """Trees that grow on what a `linear` model [F] leaves to learn."""

    def __init__(self, lists: Sample, settings: dict[str, Any], linear: np.ndarray) -> None:
        lightgbm, self._linear = import_lightgbm(), linear
        levels, gains = _levels(lists.targets)
        data = lightgbm.Dataset(
            lists.features,
            levels,
            group=lists.sizes,
            weight=(lists.weights / lists.weights.mean())[lists.owners],
            init_score=linear_scores(lists.features, linear) + lists.bias,
            params=settings,
        )
        # A tree chooses among ten features at least.
        share = {"feature_fraction": min(1, max(settings["feature_fraction"], 10 / len(linear)))}
        self._booster = lightgbm.Booster(settings | share | {"label_gain": gains}, data)

    def __len__(self) -> int:
        return int(self._booster.current_iteration())

    def grow(self, trees: int) -> None:
        """Adds so many trees. LightGBM adds fewer once it finds no split."""
        for _ in range(trees):
            self._booster.update()

    def scores(self, features: np.ndarray, first: int) -> np.ndarray:
        """Returns the sum of the trees from the `first` on, [N]."""
        if first == len(self):
            return np.zeros(len(features))
        # LightGBM keeps a prediction's number of threads for the updates that follow.
        threads = self._booster.params["num_threads"]
        return np.asarray(self._booster.predict(features, first, len(self) - first, num_threads=threads))

    def gains(self) -> np.ndarray:
        """Returns how far the splits on each feature have lowered the loss, [F]."""
        return np.asarray(self._booster.feature_importance("gain"))

    def blend(self, trees: int) -> Blend:
        """Returns the linear model with the first so many trees."""
        nested = self._booster.dump_model(trees)["tree_info"] if trees else []
        return as_arrays([tree["tree_structure"] for tree in nested], self._linear)


class _Fit:
    """An ensemble, with its size and its scores on the `held` lists after each round."""

    def __init__(self, lists: Sample, held: Sample, settings: dict[str, Any]) -> None:
        width = lists.features.shape[1]
        linear = fit_linear(lists) if len(lists.sizes) < MANY_LISTS else np.zeros(width, np.float32)
        self.ensemble, self.held = Ensemble(lists, settings, linear), held
        self.sizes, self.scores = [0], [linear_scores(held.features, linear)]

    def advance(self) -> None:
        self.ensemble.grow(_TREES_IN_ROUND)
        self.scores.append(self.scores[-1] + self.ensemble.scores(self.held.features, self.sizes[-1]))
        self.sizes.append(len(self.ensemble))


def _levels(labels: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Returns the labels as the whole numbers that LightGBM takes, and the gain of each."""
    values = np.unique(labels)
    values = np.unique(np.quantile(values, np.linspace(0, 1, _MOST_LEVELS), method="lower"))
    gains = np.exp2(values) - 1 if values[-1] <= _HIGHEST_GRADE else values
    return np.searchsorted(values, labels), gains.tolist()


def as_arrays(trees: list[dict[str, Any]], linear: np.ndarray) -> Blend:
    """Lays LightGBM's nested trees out breadth first: the roots, and then each node's two children."""
    nodes, rows = list(trees), []
    for place, node in enumerate(nodes):  # The list grows as it is read.
        if "leaf_value" in node:
            rows.append((0, np.inf, place, node["leaf_value"]))
        else:
            rows.append((node["split_feature"], node["threshold"], len(nodes), 0.0))
            nodes += [node["left_child"], node["right_child"]]
    features, exact, children, values = np.array(rows).reshape(-1, 4).T
    # Rounded down, a threshold parts float32 features as the exact one does.
    thresholds = exact.astype(np.float32)
    thresholds = np.where(thresholds > exact, np.nextafter(thresholds, np.float32(-np.inf)), thresholds)
    whole = (one.astype(np.int32) for one in (np.arange(len(trees)), features, children))
    return Blend.of_network(0)._replace(
        **dict(zip(("roots", "features", "children"), whole, strict=True)),
        linear=linear,
        thresholds=thresholds,
        values=values.astype(np.float32),
    )
