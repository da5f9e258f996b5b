"""The match signals read the whole of a text, in TensorFlow and in ONNX."""

import dataclasses

import numpy as np
import pytest

from detext import DetextArg, run_detext
from detext.features import term_counts
from detext.spec.signals import signal_names
from test.export.onnx.exporting import Pair, lists_from
from test.features.ranked import bm25_of
from test.model.building import Built

PADDING = "so " * 1100
# A short word far into the text, and one beyond its first megabyte.
LATE = [f"{PADDING}walnut", f"{' ' * 2**20}walnut"]
ROWS = [{"query": "walnut", "doc_text": [*LATE, f"{PADDING}pine"], "label": [1, 1, 0]}]


def signals_of(built, rows):
    """The graph's signals, which must be those of the ONNX export too."""
    pair = Pair(built)
    lists = lists_from(rows, built.spec)
    pair.assert_equal_on(lists)
    return pair.exported.scorer_inputs(lists)["signals"]


@pytest.mark.parametrize(("version", "found"), [(4, [1, 1, 0]), (3, [0, 0, 0])])
def test_a_late_match_is_found_except_by_a_model_that_was_trained_without(version, found, tmp_path):
    built = Built(tmp_path, ROWS, emb_sim_func=["lexical"])
    built.spec = dataclasses.replace(built.spec, feature_version=version)
    late_query = {"query": f"{PADDING}pine", "doc_text": ["pine"]}
    named = dict(zip(signal_names(version), signals_of(built, [*ROWS, late_query]).T, strict=True))
    assert named["overlap"][:3].tolist() == named["trigram_overlap"][:3].tolist() == found
    assert named["coverage"][3] == found[0]


@pytest.mark.parametrize(("version", "found"), [(4, [1, 0]), (3, [0, 0])])
def test_a_number_late_in_a_query_is_found(version, found, tmp_path):
    rows = [{"query": "so " * 40 + "1999", "title": ["a", "b"], "year": [1999, 2005], "label": [1, 0]}]
    built = Built(tmp_path, rows, emb_sim_func=["lexical"], column_roles=["title=text", "year=number"])
    built.spec = dataclasses.replace(built.spec, feature_version=version)
    assert signals_of(built, rows)[:, -1].tolist() == found


@pytest.mark.parametrize("words_in_part", [term_counts._WORDS_IN_PART, 100])
def test_the_statistics_count_every_word(words_in_part, tmp_path, monkeypatch):
    monkeypatch.setattr(term_counts, "_WORDS_IN_PART", words_in_part)
    known = Built(tmp_path, ROWS, emb_sim_func=["lexical"]).spec.vocabularies
    assert known.corpus.frequencies == {"so": 2, "walnut": 2, "pine": 1}
    assert known.corpus.mean_lengths == {"doc_text": pytest.approx(2203 / 3)}
    assert known.trigrams.frequencies["nut"] == 2


def test_the_baseline_finds_a_late_match():
    assert (bm25_of(("walnut", ROWS[0]["doc_text"])) > 0).tolist() == [1, 1, 0]


@pytest.mark.slow
def test_a_default_model_ranks_by_a_match_after_2000_words(tmp_path):
    rng = np.random.default_rng(0)

    def words(count, letters):
        return ["".join(one) for one in rng.choice(list(letters), (count, 6))]

    def lists(count):
        for _ in range(count):
            own, best = words(4, "klmnopqrstuvw"), rng.integers(4)
            texts = [" ".join([*words(2000, "ab"), word]) for word in own]
            yield {"query": own[best], "doc_text": texts, "label": np.eye(4, dtype=int)[best].tolist()}

    data = {"train_file": [*lists(60)], "dev_file": [*lists(20)], "test_file": [*lists(20)]}
    assert run_detext(DetextArg(**data, out_dir=tmp_path, report=False)).test["mrr"] == 1
