"""A shuffle reuses the scaled numbers, and must still score as rows that were written that way do."""

import numpy as np
import pytest

from detext.report import importance
from test.model.building import Built

SIZE = 6
ROW = {
    "query": "red 2001 shoe",
    "doc_text": ["red shoe", "blue hat", "shoe", "red", "a green shoe", "hat"],
    "year": [2001, 1999, 2010, 1980, 1995, 2020],  # The query names one, which is a signal.
    "price": [3.5, 1.0, 80.0, 12.0, 0.5, 7.0],
    "shape": [[1.0, 9.0], [2.0, 4.0], [0.5, 1.0], [7.0, 3.0], [3.0, 2.5], [6.0, 0.0]],
    "label": [1, 0, 1, 0, 0, 0],
}


def moved(values, place=None):
    shuffled = [values[index] for index in importance._derangement(SIZE)]
    if place is None:
        return shuffled
    return [
        [*own[:place], other[place], *own[place + 1 :]] for own, other in zip(values, shuffled, strict=True)
    ]


@pytest.mark.parametrize(
    ("most_numbers", "title", "changes"),
    [
        (2000, "doc_text", {"doc_text": moved(ROW["doc_text"])}),
        (2000, "year", {"year": moved(ROW["year"])}),
        (2000, "shape[1]", {"shape": moved(ROW["shape"], 1)}),
        (3, "shape", {"shape": moved(ROW["shape"])}),
        (2, "price to shape", {"price": moved(ROW["price"]), "shape": moved(ROW["shape"])}),
    ],
)
def test_a_shuffle_gives_the_inputs_of_shuffled_rows(most_numbers, title, changes, tmp_path, monkeypatch):
    monkeypatch.setattr(importance, "_MOST_NUMBERS", most_numbers)
    built = Built(tmp_path, [ROW])
    schema, lists = built.spec.schema, built.lists([ROW])
    feature = dict(importance._features(schema, most=100))[title]

    def inputs(lists):
        features = built.scorer.features(lists)
        return np.hstack([features.signals, features.wide.dense])

    shuffled = inputs(importance._shuffled(lists, built.featurizer.dense(lists), feature, schema))
    np.testing.assert_array_equal(shuffled, inputs(built.lists([ROW | changes])))
    assert (shuffled != inputs(lists)).any()
