"""Our WordPiece ids against those of Hugging Face's `tokenizers`."""

import functools
import sys
import unicodedata

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, normalizers

from detext.export.saved_model.featurizer.wordpiece import WordPiece
from detext.features.fields import PAIR, PAIR_SIDES
from detext.features.subwords import Subwords
from detext.pretrained.hub import HubModel
from detext.pretrained.tokenizer_files import tokenizer_of
from detext.spec.characters import packaged_characters
from detext.spec.tokenizer import LIBRARY, WORDPIECE, wordpiece_spec
from test.model.building import Built, all_pairs
from test.support import public_data, read_jsonl

MODEL = "cross-encoder/ms-marco-TinyBERT-L2-v2"
HARD = [
    *("", " ", "\t\n", "a", "ΟΔΟΣ Σ οδός ΆΣ.", "İstanbul ıI ǅ ß ẞ ﬁne Ⅷ", "Café cafe\u0301 \u0301 Ångström"),
    *("東京タワーはｶﾀｶﾅ、한국어 𠀀", "हिन्दी ภาษาไทย العَرَبِيَّة", "😀 a😀b 👩\u200d👩\u200d👧 🇫🇷 ❤\ufe0f"),
    *(
        "wait… “so” — it's $5+3^2 ¿no?",
        "a\x00b\x01c\x02d\x0be\x1cf\x7fg\x85h\ufffdi",
        "a\xa0b\u2028c\u3000d\u200be",
    ),
    *("[CLS]a[SEP][SEP] [MASK]. [PAD]x[UNK]", "[sep] [ SEP ] [SE\x01P] [unused0] ##ing ##", "\x01[SEP]\x01"),
    *("a" * 100, "a" * 101, "é" * 100, "я" * 100, "я" * 101, "x " + "ab" * 5000 + " y"),
]


@functools.cache
def tokenizers(lower_case, strip_accents):
    """Ours and theirs. The vocabulary gets capitals and accents, so that a cased text is not all unknown."""
    vocabulary, _ = tokenizer_of(HubModel(MODEL, "bert_hub_url"))
    described = Tokenizer.from_pretrained(MODEL).to_str()
    for index, letter in enumerate("ABCDEFGHIJKLMNOPQRSTUVWXYZΟΔΣéό"):
        for slot, token in ((200 + index, letter), (300 + index, f"##{letter}")):
            described = described.replace(f'"{vocabulary[slot]}"', f'"{token}"')
            vocabulary[slot] = token
    theirs = Tokenizer.from_str(described)
    theirs.normalizer = normalizers.BertNormalizer(lowercase=lower_case, strip_accents=strip_accents)
    return WordPiece(vocabulary, wordpiece_spec(lower_case, strip_accents).options), theirs


def differing(texts, lower_case, strip_accents):
    return differing_between(*tokenizers(lower_case, strip_accents), texts)


def differing_between(ours, theirs, texts):
    found = ours(tf.constant(texts, tf.string))
    values, splits = found.values.numpy().tolist(), found.row_splits.numpy()
    expected = theirs.encode_batch_fast(texts, add_special_tokens=False)
    return [
        text for i, text in enumerate(texts) if values[splits[i] : splits[i + 1]] != list(expected[i].ids)
    ]


@pytest.mark.parametrize("lower_case", [True, False])
@pytest.mark.parametrize("strip_accents", [True, False])
def test_hard_texts(lower_case, strip_accents):
    assert differing(HARD, lower_case, strip_accents) == []


@pytest.mark.parametrize("texts", [[], [""], ["", ""]])
def test_batches_without_a_token(texts):
    assert tokenizers(True, True)[0](tf.constant(texts, tf.string)).to_list() == [[] for _ in texts]


@pytest.mark.parametrize("uncased", [True, False])
def test_each_assigned_character(uncased):
    """It fails when either library moves to another release of Unicode: mend wordpiece._NEWER then."""
    characters = (
        c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c) not in ("Cn", "Cs", "Co")
    )
    assert differing([f"a{character}b" for character in characters], uncased, uncased) == []


def read_back(theirs, folder):
    """The tokens and the tokenizer of a model that has this tokenizer.json."""
    (folder / "config.json").write_text('{"model_type": "bert"}')
    theirs.save(str(folder / "tokenizer.json"))
    return tokenizer_of(HubModel(str(folder), "bert_hub_url"))


ADDED = [
    "covid",
    "Covid-19",
    "c++",
    "ing",
    "<unk>",
    AddedToken("[MASK]", normalized=True),
    AddedToken("東", special=True),
    AddedToken("[E1]", special=True, lstrip=True),
]
PARTS = [*map(str, ADDED), "COVID", "<UNK>", "[e1]", "[mask]", "[SEP]", "##", *"ab -+1\u0301\u200dÉΣ東\x00\n"]
KNOWN = st.characters(exclude_categories=["Cn", "Cs"])
MIXED = st.lists(st.lists(st.sampled_from(PARTS) | KNOWN, max_size=8).map("".join), max_size=20)


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    theirs = Tokenizer.from_pretrained(MODEL)
    theirs.add_tokens(ADDED)
    tokens, spec = read_back(theirs, tmp_path_factory.mktemp("extended"))
    assert spec.name == WORDPIECE
    return WordPiece(tokens, spec.options), theirs


@given(texts=MIXED)
def test_any_text_with_added_tokens_is_tokenized_exactly_in_the_graph(extended, texts):
    assert differing_between(*extended, texts) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda theirs: theirs.add_tokens(["new york"]),
        lambda theirs: theirs.add_tokens(["Ice"]),
        lambda theirs: theirs.add_tokens([AddedToken("covid", normalized=False)]),
        lambda theirs: theirs.add_tokens([AddedToken("covid", single_word=True)]),
        lambda theirs: setattr(theirs, "normalizer", normalizers.NFKC()),
    ],
)
def test_what_the_graph_cannot_reproduce_is_left_to_the_library(change, tmp_path):
    change(theirs := Tokenizer.from_pretrained(MODEL))
    (tokens, spec), texts = read_back(theirs, tmp_path), [*HARD, "New York, COVID covids ice"]
    ours = Subwords(tokens, spec, packaged_characters())
    expected = [one.ids for one in theirs.encode_batch_fast(texts, add_special_tokens=False)]
    assert spec.name == LIBRARY and [ours([text]).values.tolist() for text in texts] == expected
    assert not len(ours([]))


@pytest.fixture(scope="module")
def public_texts():
    texts = set()
    for path in public_data().rglob("*.jsonl"):
        for value in (value for row in read_jsonl(path) for value in row.values()):
            texts.update(
                text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)
            )
    return sorted(texts)


@pytest.mark.slow
@pytest.mark.parametrize("uncased", [True, False])
def test_all_public_text(uncased, public_texts):
    assert len(public_texts) > 50_000
    assert differing(public_texts, uncased, uncased) == []


@pytest.mark.parametrize("max_len", [4, 11, 12])
def test_a_pair_is_cut_longest_first(max_len, tmp_path):
    texts = [" ".join("abcdefghijklmn"[:length]) for length in range(15)]
    built = Built(tmp_path, all_pairs(texts), ftr_ext="bert", bert_hub_url=MODEL, max_len=max_len)
    tokens = built.tokens(all_pairs(texts))
    pairs = [(query, doc) for query in texts for doc in texts]
    theirs = Tokenizer.from_pretrained(MODEL)
    theirs.enable_truncation(max_len)
    expected = theirs.encode_batch(pairs)
    for key, attribute in ((PAIR, "ids"), (PAIR_SIDES, "type_ids")):
        found = tf.RaggedTensor.from_row_splits(tokens[key].values, tokens[key].splits).to_list()
        assert found == [list(getattr(encoding, attribute)) for encoding in expected]
