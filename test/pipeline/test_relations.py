"""The signals that follow the match signals: mentions, history, common categories, ages and cosines."""

import math

import numpy as np
import pytest

from detext.spec.signals import signal_names
from test.model.building import Built

NUMBERS = {name: [1, 2] for name in "abcd"}  # Only documents with many columns have a history.


def after_matches(built, rows, fields=1):
    return built.features(rows).signals.numpy()[:, fields * len(signal_names(built.spec.feature_version)) :]


def judged(query, labels=(0, 0), titles=("Panda", "Rocky"), **more):
    return {"query": query, "title": list(titles), "label": list(labels), **more}


def listed(*arguments, **more):
    return judged(*arguments, **more, **NUMBERS)


@pytest.fixture
def with_history(tmp_path):
    rows = [listed("kung fu", [2, 0]), listed("fu kung", [2, 0]), listed("kung bear", [1, 2])]
    rows += [listed("boxing", [0, 1]), listed("kung", [0, 1], weight=0)]
    columns = {"doc_text_column_names": ["title"], "dense_ftrs_column_names": list(NUMBERS)}
    return Built(tmp_path, [{"weight": 1} | row for row in rows], **columns)


def test_history_counts_the_other_queries_that_share_a_word(with_history):
    panda, rocky = after_matches(with_history, [listed("Kung?")])
    # "kung fu" counts once in either order, and a list of weight 0 not at all. Panda had 2/2 and 1/2.
    assert panda.tolist() == pytest.approx([1, 1.5 / 2.5, 1.5 / 3, 0.5 / 3])
    assert rocky.tolist() == pytest.approx([1, 1 / 2, 1 / 3, 1 / 3])
    assert not after_matches(with_history, [listed("kung", titles=["Jaws", ""]), listed("")]).any()


def test_history_never_holds_a_querys_own_labels(with_history):
    assert not after_matches(with_history, [listed("boxing")]).any()
    # Of its two words, only "kung" was in another query.
    assert after_matches(with_history, [listed("kung fu")])[0, 2] == pytest.approx(0.5 / 2 / 2)


def test_mentions_categories_ages_and_cosines(tmp_path):
    row = judged("life 1999", [1, 0], year=[1999, None], colour=["Blue Black", "Black Blue"])
    row |= {
        "made": ["2024-03-01", None],
        "asked": "2024-03-11",
        "near": [3, 4, 0],
        "at": [[4, 3, 0], [0, 0, 0]],
    }
    roles = "year=number colour=category made=date asked=query_date near=query_vector at=vector"
    built = Built(tmp_path, [row, row | {"query": "x"}], column_roles=roles.split(), trees=False)
    assert built.spec.vocabularies.categories == {"colour": ["Black\u00a0Blue", "Blue\u00a0Black"]}
    found = after_matches(built, [row, row | {"query": "199", "colour": ["Blue", " Blue  Black "]}], fields=3)
    age = math.asinh(10) / 4
    np.testing.assert_allclose(
        found, [[1, 0, 1, age, 0.96], [0, 1, 0, 0, 0], [0, 0, 0, age, 0.96], [0, 0, 1, 0, 0]], atol=1e-6
    )
