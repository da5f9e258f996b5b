"""The fields that a prediction has only on request: its probability, and its explanation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from detext.errors import DetextError
from detext.inference.explanations.shapley import Explainer, Explanation
from detext.inference.keyed_lists import KeyedLists
from detext.spec.model_spec import ModelSpec


class Extras:
    """The `MoreFields` of one model's predictions. It refuses at once what the model cannot give."""

    def __init__(self, spec: ModelSpec, probabilities: bool, explainer: Explainer | None) -> None:
        self._schema, self._explainer = spec.schema, explainer
        self._calibration = spec.calibration if probabilities else None
        if probabilities and not self._schema.ranks:
            raise DetextError("--probabilities is for rankers. A classifier's predictions always have them.")
        if probabilities and not self._calibration:
            raise DetextError(
                "This model has no calibration, which needs dev lists with relevant and other documents, and "
                "no mined negatives. To add one, train with --init_from this model, --num_train_steps 0 and "
                "a --dev_file of a search's own candidates, judged or clicked."
            )

    def __call__(
        self, keyed: KeyedLists, number: int, docs: np.ndarray, outputs: np.ndarray
    ) -> list[dict[str, Any]]:
        schema, ranks = self._schema, self._schema.ranks
        output = int(outputs[0].argmax())  # Of a classifier, the likeliest class is explained.
        scores = outputs[docs, output].astype(float)
        fields: list[dict[str, Any]] = [{} if ranks else {"score": score} for score in scores.tolist()]
        if self._calibration:
            chances = self._calibration.curve(keyed.task(number, schema)).probabilities(scores)
            for own, chance in zip(fields, chances.tolist(), strict=True):
                own["probability"] = chance
        if self._explainer:
            explanation = self._explainer.explain(keyed.lists.take(np.array([number])), docs, scores, output)
            for own, more in zip(fields, _named(explanation, self._explainer), strict=True):
                own |= more
        return fields


def _named(explanation: Explanation, explainer: Explainer) -> Iterator[dict[str, Any]]:
    """Yields each document's contributions by column and, where a column has several, by feature."""
    for values in np.asarray(explanation.contributions).tolist():
        columns: dict[str, float] = {}
        features = {}
        for player, value in zip(explainer.players, values, strict=True):
            columns[player.column] = columns.get(player.column, 0.0) + value
            if player.index is not None:
                features[str(player)] = value
        split = {"feature_contributions": features} if features else {}
        yield {"base": explanation.base, "contributions": columns, **split}
