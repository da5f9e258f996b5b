"""A finished fold, as `checkpoints/fold-N` stores it: its model, and that model's scores on its queries."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from detext import storage
from detext.migrations import upgrade
from detext.model.scorer import Scorer
from detext.spec import model_json
from detext.spec.model_spec import ModelSpec
from detext.spec.weights import Weights
from detext.train.run_directory.checkpoints import WEIGHTS, write_arrays
from detext.train.run_directory.directory import RunDirectory

_SCORES, _MODEL, _VALUES = "scores.safetensors", "model.json", "values/"
_FACTS = {
    **dict.fromkeys(("recipe", "metrics"), dict),
    **dict.fromkeys(("progress", "share"), storage.NUMBER),
    **dict.fromkeys(("lists", "left_out"), int),
}


class Fold(NamedTuple):
    """What a fold's model chose on its dev data, and how it did on the fold."""

    recipe: dict[str, Any]  # The flags and the data that it was trained with.
    progress: float  # Its best step, as a share of the planned steps.
    share: float  # The network's share of its score.
    metrics: dict[str, Any]
    lists: int
    left_out: int
    values: dict[str, np.ndarray]  # For the metrics that have one: each list's value, or NaN.
    outputs: dict[int, np.ndarray]  # For a sample of its lists, by their number in the training data.


def save_fold(run: RunDirectory, number: int, fold: Fold, spec: ModelSpec, weights: Weights) -> None:
    scores = {
        "numbers": np.array(list(fold.outputs)),
        "sizes": np.array(list(map(len, fold.outputs.values()))),
        "outputs": np.concatenate(list(fold.outputs.values())),
        **{_VALUES + name: values for name, values in fold.values.items()},
    }
    with storage.publish(_path(run, number), {key: getattr(fold, key) for key in _FACTS}) as folder:
        Path(folder, _MODEL).write_bytes(model_json.encode(spec))
        for name, arrays in ((WEIGHTS, weights), (_SCORES, scores)):
            write_arrays(os.path.join(folder, name), arrays)


def has_fold(run: RunDirectory, number: int) -> bool:
    return storage.is_bundle(_path(run, number))


def load_fold(run: RunDirectory, number: int) -> Fold:
    with storage.fetch(_path(run, number)) as (folder, facts):
        if not storage.has_shape(facts, _FACTS):
            raise storage.DamagedBundle(f"{_path(run, number)} is damaged: its manifest is not a fold's.")
        scores = safetensors.numpy.load_file(os.path.join(folder, _SCORES))
    lists = np.split(scores["outputs"], np.cumsum(scores["sizes"])[:-1])
    return Fold(
        **{key: facts[key] for key in _FACTS},
        values={name.removeprefix(_VALUES): one for name, one in scores.items() if name.startswith(_VALUES)},
        outputs=dict(zip(scores["numbers"].tolist(), lists, strict=True)),
    )


def load_fold_scorer(run: RunDirectory, number: int) -> Scorer:
    path = _path(run, number)
    with storage.fetch(path) as (folder, facts):
        scorer = Scorer(model_json.decode(Path(folder, _MODEL).read_bytes(), path))
        weights = safetensors.numpy.load_file(os.path.join(folder, WEIGHTS))
    scorer.load(upgrade("weights", weights, path, facts["format_version"]))
    return scorer


def _path(run: RunDirectory, number: int) -> str:
    return run.join("checkpoints", f"fold-{number + 1}")
