"""Ranking, predicting and evaluating need nothing of a model but the back-end interface."""

import numpy as np

from detext.inference.predictor import Predictor
from detext.trained_model import Model
from test.model.building import Built

ROWS = [{"query": "sofa", "doc_text": ["a", "ccc", "bb"], "label": [0, 0, 1]}]


class LongestFirst:
    """A back end in plain Python."""

    examination = None

    def __init__(self, spec):
        self.spec = spec

    def score(self, lists):
        return np.float32([[len(text)] for text in lists.column("doc_text").to_pylist()])


def test_a_back_end_only_has_to_score_lists(tmp_path):
    model = Model(Predictor(LongestFirst(Built(tmp_path, ROWS).spec)))
    assert [row["doc_id"] for row in model.rank("sofa", ROWS[0]["doc_text"])] == [1, 2, 0]
    assert [row["score"] for row in model.predict(ROWS)] == [1, 3, 2]
    assert model.evaluate(ROWS, "mrr").metrics == {"mrr": 0.5}
