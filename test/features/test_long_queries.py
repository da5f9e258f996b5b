"""A long query costs what its documents do, and gets the signals that looking up all its terms gives."""

import base64

import numpy as np
import pytest
import tensorflow as tf

from detext.export.saved_model.featurizer import matching as in_graph
from detext.features import kernel, matching
from test.export.onnx.exporting import lists_from
from test.export.onnx.test_graphs import KINDS, pair_of

pytestmark = pytest.mark.slow

CODE = base64.b32encode(np.random.default_rng(0).bytes(31_250)).decode()
WORDS = [CODE[start : start + 3] for start in range(0, 3000, 3)]


def listed(query, count):
    """Its documents' fields have some terms of the query, and some in common."""
    titles = [" ".join(["red", *WORDS[n : n + n % 4]]) for n in range(count)]
    bodies = [" ".join(WORDS[n : n + 50 * (n % 9)]) for n in range(count)]
    return {"query": query, "usr_headline": "red", "doc_title": titles, "doc_body": bodies}


def test_the_signals_are_those_of_a_look_up_for_every_term(tmp_path, monkeypatch):
    pair, _ = pair_of(KINDS["words alone"], tmp_path)
    queries = [CODE, "red lamp", " ".join(WORDS[:300] * 2), "", " ".join(["red", *WORDS])]
    lists = lists_from([listed(query, 12) for query in queries], pair.spec)
    pair.assert_equal_on(lists)
    found = pair.scorer.featurizer.signals(lists)
    monkeypatch.setattr(matching, "match", kernel.match.__wrapped__)
    monkeypatch.setattr(kernel, "_FEW_TERMS", 10**9)
    np.testing.assert_array_equal(pair.scorer.featurizer.signals(lists), found)


def test_the_kernels_look_ups_do_not_grow_with_query_times_documents(tmp_path, monkeypatch):
    def counted(term, *table, original=kernel._slot_of):
        looked_up.append(term)
        return original(term, *table)

    looked_up, (pair, _) = [], pair_of(KINDS["words alone"], tmp_path)
    lists = lists_from([listed(CODE, 200) | {"doc_body": ["a lamp"] * 200}], pair.spec)
    expected = pair.scorer.featurizer.signals(lists)
    monkeypatch.setattr(matching, "match", kernel.match.__wrapped__)
    monkeypatch.setattr(kernel, "_slot_of", counted)
    np.testing.assert_array_equal(pair.scorer.featurizer.signals(lists), expected)
    assert 0 < len(looked_up) < len(CODE)  # All the trigrams for each document would be 5 million.


def test_the_graph_looks_up_only_the_documents_terms():
    hashes, bags = np.r_[:30_000, 7:10], np.int32([0, 1]).repeat([30_000, 3])
    terms = in_graph.Terms(*map(tf.constant, (bags, hashes, 0 * bags, 0 * bags)))
    index = in_graph.Index(terms, tf.constant([-1, 0]), tf.ones((1, 1)))
    probes = in_graph._probes(index, tf.zeros(1000, tf.int32), tf.ones((1000, 1), tf.int32))[1]
    assert probes.numpy().tolist() == [7, 8, 9] * 1000
