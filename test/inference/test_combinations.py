"""Each kind of model trains, resumes, exports and predicts, and every way to score it agrees."""

import numpy as np
import pytest
import tensorflow as tf

from detext import DetextError
from detext.train.results.stored_evidence import evidence_of
from test.inference.cases import FEATURES, OUTPUTS, as_tensors, keywords
from test.inference.saved import signature_def

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cases")]  # Each model is trained once.


def test_it_resumes(trained):
    assert "Resuming from step 2" in trained.log
    assert trained.run.steps == 4


def test_its_report_weighs_every_column(trained):
    evidence = evidence_of(trained.run.out_dir)
    assert {row["name"].partition("[")[0] for row in evidence.importance} == set(
        trained.case.columns.split()
    ) - {"task_id"}
    metric = trained.run.comparison["metric"]
    expected = trained.model.evaluate(trained.rows, metric).metrics[metric]
    assert next(iter(trained.run.comparison["baselines"].values()))["model"] == pytest.approx(expected)


def test_the_signature_has_detexts_inputs_and_outputs(trained):
    given = keywords(as_tensors(trained.lists, trained.ranks))
    inputs = trained.signature.structured_input_signature[1]
    assert inputs.keys() == given.keys() == signature_def(trained.run.export_dir).inputs.keys()
    assert all(spec.is_compatible_with(given[name]) for name, spec in inputs.items())
    outputs = {
        name: (one.dtype, one.shape.as_list()) for name, one in trained.signature.structured_outputs.items()
    }
    assert outputs == OUTPUTS[trained.case.task]


def test_the_loaded_object_takes_the_columns_as_a_dict(trained):
    tensors = as_tensors(trained.lists, trained.ranks)
    np.testing.assert_equal(
        *(
            tf.nest.map_structure(np.array, one)
            for one in (trained.saved(tensors), trained.signature(**keywords(tensors)))
        )
    )


def test_the_export_and_load_model_agree_whatever_the_neighbours(trained):
    together = trained.predicted(trained.file)
    assert np.ptp(together, axis=0).min() > 1e-4
    alone = [(shared, [doc], label) for shared, docs, label in trained.lists for doc in docs]
    np.testing.assert_allclose(trained.served(trained.lists), together, atol=1e-5)
    np.testing.assert_allclose(np.concatenate([trained.served([one]) for one in alone]), together, atol=1e-5)
    one_by_one = [trained.predicted([row]) for row in trained.rows]
    np.testing.assert_allclose(np.concatenate(one_by_one), together, atol=1e-5)


def test_evaluate_gives_the_trainers_metrics(trained):
    evaluation = trained.model.evaluate(trained.rows)
    assert evaluation.lists == 12
    assert evaluation.metrics == pytest.approx(trained.run.dev, abs=1e-5)


def test_rank_or_the_predicted_labels_follow_the_scores(trained):
    if trained.ranks:
        for (shared, docs, _), row in zip(trained.lists, trained.rows, strict=True):
            ranking = trained.model.rank(documents=docs, **shared)
            scores = trained.predicted([row])
            assert [one["rank"] for one in ranking] == list(range(1, len(docs) + 1))
            assert [one["score"] for one in ranking] == pytest.approx(sorted(scores, reverse=True), abs=1e-5)
            assert [one["score"] for one in ranking] == pytest.approx(
                [scores[one["doc_id"]] for one in ranking]
            )
        return
    labels = {
        "classification": lambda shares: "xyz"[shares.argmax()],
        "binary_classification": lambda share: int(share > 0.5),
        "multilabel_classification": lambda shares: ["xyz"[index] for index in np.flatnonzero(shares > 0.5)],
    }
    expected = [labels[trained.case.task](shares) for shares in trained.served(trained.lists)]
    assert [row["label"] for row in trained.model.predict(trained.rows)] == expected
    with pytest.raises(DetextError, match="is a classifier"):
        trained.model.rank("lamp", ["lamp"])


def test_the_signature_takes_an_empty_request_and_broken_text(trained):
    given = keywords(as_tensors(trained.lists, trained.ranks))
    nothing = {name: tensor if name.endswith("dense_shape") else tensor[:0] for name, tensor in given.items()}
    assert all(len(output) == 0 for output in trained.signature(**nothing).values())
    broken = {name: one + b"\xff\xc3 \xe6" for name, one in given.items() if one.dtype == tf.string}
    assert all(np.isfinite(output).all() for output in trained.signature(**given | broken).values())


@pytest.mark.parametrize("trained", ["cnn with everything"], indirect=True)
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("docId_brand", tf.transpose),
        ("task_id", lambda tasks: tasks[:1]),
        ("Clicks_indices", lambda indices: indices + np.array([0, 1, 0])),
        ("Clicks_indices", lambda indices: indices + np.array([0, 0, FEATURES])),
    ],
)
def test_the_signature_refuses_a_column_that_does_not_fit(trained, name, change):
    given = keywords(as_tensors(trained.lists, True))
    with pytest.raises(tf.errors.InvalidArgumentError, match=name.removesuffix("_indices") + " do not fit"):
        trained.signature(**given | {name: change(given[name])})


@pytest.mark.parametrize("trained", ["cnn with everything"], indirect=True)
def test_rank_explains_mistakes(trained):
    shared, docs, _ = trained.lists[1]
    mistakes = {
        "Did you mean usr_headline": {"usr_headlin": "x"},
        "document 0 lacks": {"documents": ["lamp"]},
        "got a single one": {"documents": docs[0]},
        "dict of feature numbers": {"documents": [docs[0] | {"Clicks": [1]}]},
        "feature 9 is outside": {"documents": [docs[0] | {"Clicks": {9: 1.0}}]},
        "task .* is not one of": {"task_id": 1},
    }
    for message, mistake in mistakes.items():
        with pytest.raises(DetextError, match=message):
            trained.model.rank(**{**shared, "documents": docs, **mistake})
    assert trained.model.rank(documents=[], **shared) == []
