"""The SavedModel is traced before its weights are known, and checked before it is published."""

import numpy as np
import pytest
import tensorflow as tf

from detext import load_model
from detext.export.saved_model.exporter import Exporter
from detext.export.saved_model.featurizer import words
from detext.export.saved_model.featurizer.featurizer import Featurizer
from detext.spec.calibration import Calibration, Curve
from test.export.onnx.test_graphs import KINDS, pair_of, stump
from test.inference.cases import as_row, as_tensors, make_lists

pytestmark = pytest.mark.slow

WORDS_ALONE = KINDS["words alone"]._replace(flags={"emb_sim_func": ["lexical"], "trees": True})
LISTS = [one for one in make_lists(WORDS_ALONE) if len(one[1]) == 3]


def predicted(folder):
    return [row["score"] for row in load_model(folder).predict([as_row(*one, True) for one in LISTS])]


def test_a_model_without_an_encoder_is_traced_first_and_has_every_signature(tmp_path, logged):
    pair, lists = pair_of(WORDS_ALONE, tmp_path)
    exporter, scorer, folder = Exporter(pair.scorer), pair.scorer, str(tmp_path / "export")
    scorer.load({name: -one for name, one in scorer.weights().items()} | stump(scorer.blend, 0.5).named())
    scorer.spec.calibration = Calibration(Curve([0, 1], [0, 2]), {})
    exporter.save(folder, 1, lists)
    assert logged[-1].startswith("In the SavedModel, ")
    assert "probability" in next(
        iter(load_model(folder).predict([as_row(*LISTS[0], True)], probabilities=True))
    )

    saved, tensors = tf.saved_model.load(folder), as_tensors(LISTS, True)
    query = saved.signatures["encode_query"](query=tensors["query"], usr_headline=tensors["usr_headline"])
    documents = saved.signatures["encode_documents"](
        doc_title=tensors["doc_title"], doc_body=tensors["doc_body"]
    )
    assert (query | documents).keys() == tensors.keys()
    for outputs in (
        saved(tensors),
        saved.signatures["serving_default"](**tensors),
        saved.signatures["score_encoded"](**query, **documents),
        saved.generate_scores_given_deep_representations(saved.generate_deep_representations(tensors)),
    ):
        np.testing.assert_allclose(np.ravel(outputs["detext_ranking_scores"]), predicted(folder), atol=1e-5)
    no_lists = {name: one[:0] for name, one in tensors.items()}
    no_documents = {name: one[:, :0] if name.startswith("doc_") else one for name, one in tensors.items()}
    for empty in (no_lists, no_documents):
        assert saved(empty)["detext_ranking_scores"].shape == empty["doc_title"].shape


def exported(tmp_path):
    """The names of the signatures, once it is clear that `load_model` scores rightly."""
    pair, lists = pair_of(WORDS_ALONE, tmp_path)
    Exporter(pair.scorer).save(folder := str(tmp_path / "export"), 1, lists)
    expected = pair.scorer.outputs(lists.take(np.flatnonzero(lists.sizes == 3)))
    np.testing.assert_allclose(predicted(folder), expected.ravel(), atol=1e-6)
    return list(tf.saved_model.load(folder).signatures)


def test_a_graph_that_scores_wrongly_is_withheld_and_the_model_stays(tmp_path, monkeypatch, logged):
    monkeypatch.setattr(words, "fold", lambda spelled: spelled + "s")
    assert exported(tmp_path) == []
    assert any("differs from the trained model" in line and "without signatures" in line for line in logged)


def test_a_difference_on_made_up_input_alone_is_a_warning(tmp_path, monkeypatch, logged):
    def fold(spelled, original=words.fold):
        return tf.strings.regex_replace(original(spelled), "привет", "x")

    monkeypatch.setattr(words, "fold", fold)
    assert "serving_default" in exported(tmp_path)
    assert any("differs from the trained" in line and "without signatures" not in line for line in logged)


def test_a_check_that_cannot_run_costs_no_model(tmp_path, monkeypatch, logged):
    def scaled(featurizer, wide, original=Featurizer.scaled):
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=["No memory."])]):
            return original(featurizer, wide)

    monkeypatch.setattr(Featurizer, "scaled", scaled)
    exported(tmp_path)
    assert any("could not be checked" in line for line in logged)
