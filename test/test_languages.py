"""Matching in languages with marks, without spaces, and with endings."""

import unicodedata

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from detext import DetextArg, load_model, run_detext
from detext.export.saved_model.featurizer.wordpiece import WordPiece
from detext.export.saved_model.featurizer.words import split_words
from detext.features.queries import plain_texts
from detext.spec.model_spec import Analyzer
from detext.spec.signals import signal_names, trigram_of
from detext.spec.tokenizer import wordpiece_spec
from test.features.ranked import bm25_of
from test.ingest.reading import records_of
from test.model.building import Built

# A query, a document that has it, and one that does not.
CASES = {
    "Thai": ("รองเท้า", "ขายรองเท้าวิ่งสีแดง", "ขายหมวกกันแดดสีแดง"),
    "Lao": ("ເກີບ", "ຂາຍເກີບສີແດງ", "ຂາຍໝວກສີແດງ"),
    "Khmer": ("ស្បែកជើង", "លក់ស្បែកជើងក្រហម", "លក់មួកពណ៌ក្រហម"),
    "Burmese": ("ဖိနပ်", "အနီရောင်ဖိနပ်ရောင်းသည်", "အနီရောင်ဦးထုပ်ရောင်းသည်"),
    "Japanese": ("スカート", "赤いスカートを売る", "赤いカーストを売る"),
    "Korean": ("집", "집에서 일하기", "방에서 일하기"),
    "Turkish": ("ev", "evlerde satılık", "okullarda satılık"),
    "Finnish": ("talo", "isossa talossa", "isossa autossa"),
    "Arabic": ("كتاب", "اشتريت الكِتَاب", "اشتريت القلم"),
    "Tamil": ("வீடு", "பெரிய வீடுகள்", "பெரிய கடைகள்"),
    "Vietnamese": ("bàn", "cái bàn", "cái bán"),
    "Vietnamese, typed plainly": ("do", "màu đỏ", "màu xanh"),
    "French, typed plainly": ("cafe", "un café", "un thé"),
}
ROWS = [{"query": query, "doc_text": docs, "label": [1, 0]} for query, *docs in CASES.values()]
LETTERS = "ab é\u0301đİß한글 ร้ำเ東カ゛كِ-_.1\u200b"


@pytest.mark.parametrize("language", CASES)
def test_bm25_finds_the_query(language):
    query, *docs = CASES[language]
    has_it, lacks_it = bm25_of((query, docs))
    assert has_it > lacks_it


def test_the_models_signals_find_the_query(tmp_path):
    built = Built(tmp_path, ROWS)
    signals = dict(
        zip(signal_names(built.spec.feature_version), built.features(ROWS).signals.numpy().T, strict=True)
    )
    leads = {
        name: dict(zip(CASES, values[::2] - values[1::2], strict=True)) for name, values in signals.items()
    }
    assert [language for language, lead in leads["trigram_overlap"].items() if lead <= 0] == ["Vietnamese"]
    assert (leads["exact_overlap"]["Vietnamese"], leads["overlap"]["Vietnamese"]) == (1, 0)
    assert leads["overlap"]["French, typed plainly"] == leads["overlap"]["Vietnamese, typed plainly"] == 1


@pytest.mark.parametrize("language", ["Thai", "Khmer", "Korean", "Turkish", "Arabic"])
def test_mining_finds_the_hard_negative(language):
    query, has_it, _ = CASES[language]
    others = [{"query": "other", "positive": doc} for _, *docs in CASES.values() for doc in docs]
    mined = records_of([{"query": query, "positive": "its own"}, *others], num_negatives=1)[0]
    assert mined.columns["doc_text"] == [b"its own", has_it.encode()]


@given(st.lists(st.text(LETTERS, max_size=8), min_size=1, max_size=3))
@example(["", "a", ""])
@example([text for case in CASES.values() for text in case])
def test_the_graph_has_the_trigrams_that_python_has(texts):
    found = split_words(tf.constant(texts), Analyzer()).trigrams().ragged().to_list()
    lines = (" ".join(["", *words, ""]) for words in plain_texts(list(map(str.encode, texts))))
    expected = [
        list(map("".join, zip(line, line[1:], line[2:], strict=False)))
        for line in (unicodedata.normalize("NFD", one) for one in lines)
    ]
    assert [list(map(trigram_of, one)) for one in found] == expected


def test_spellings_that_training_tells_apart_get_their_own_embeddings(tmp_path):
    texts = ["bàn", "bàn", "bàn", "bán", "bán", "café", "café"]
    built = Built(
        tmp_path, [{"text": text, "label": str(text == "bán")} for text in texts], task_type="classification"
    )
    asked = ["bàn", "bán", "ban", "café", "cafe"]
    tokens = built.tokens([{"text": text} for text in asked])["text"].ragged().to_list()
    table, sell, plain, marked, unmarked = tokens
    assert table == plain != sell and marked == unmarked


def test_a_run_of_marks_is_dropped_before_it_is_normalised():
    """Normalising this one would take hours."""
    text = "x" + "\u0301\u200d\u0323" * 2_000_000 + " sofa"
    for analyzer in (Analyzer(), Analyzer(keeps_marks=False)):
        assert split_words(tf.constant([text]), analyzer).folded.numpy().tolist() == [b"x", b"sofa"]
    assert WordPiece(["[UNK]", "x", "sofa"], wordpiece_spec().options)(tf.constant([text])).to_list() == [
        [1, 2]
    ]
    assert plain_texts([text.encode()]) == [["x", "sofa"]]


def test_one_endless_word_costs_no_memory_for_each_of_the_others():
    """Padded to the longest, these words would take 100 GB."""
    texts = tf.constant(["a b " * 500] * 100 + ["x" * 1_000_000])
    assert split_words(texts, Analyzer()).trigrams().lengths.numpy().tolist() == [1999] * 100 + [1_000_000]


@pytest.mark.slow
def test_a_model_learns_to_prefer_the_exact_spelling_and_a_word_within_a_run(tmp_path):
    rng = np.random.default_rng(0)

    def word(letters, size):
        return "".join(rng.choice(list(letters), size))

    def lists(count):
        for _ in range(count):
            start, end, marks = word("bcdghklmnpst", 2), word("cmnpt", 2), rng.permutation(list("aàáảãạ"))
            spellings = [f"{start}{mark}{end}" for mark in marks[:4]]
            yield {"query": spellings[0], "doc_text": spellings, "label": [1, 0, 0, 0]}
            thai = [word("กขคงจชดตนบปมยรลวสห", 16) for _ in range(4)]
            yield {"query": thai[0][6:11], "doc_text": thai, "label": [1, 0, 0, 0]}

    data = {"train_file": [*lists(200)], "dev_file": [*lists(30)], "test_file": [*lists(50)]}
    assert run_detext(DetextArg(**data, out_dir=tmp_path, report=False)).test["mrr"] > 0.98
    for query, *docs in (CASES["Thai"], ("bàn", "bàn", "bán")):
        assert load_model(tmp_path).rank(query, docs[::-1])[0]["doc_id"] == 1
