"""Our WordPiece ids against those of Hugging Face's `tokenizers`."""

import functools
import sys
import unicodedata

import pytest
import tensorflow as tf

from detext.pipeline.batch import PAIR, PAIR_SIDES
from detext.pipeline.tokenizers.wordpiece import WordPiece, wordpiece_options
from detext.pretrained.hub import HubModel
from test.model.building import Built, all_pairs
from test.support import public_data, read_jsonl

if sys.version_info < (3, 11):
    pytest.skip("The oracle, tokenizers 1, needs Python 3.11.", allow_module_level=True)

from tokenizers import Tokenizer, Truncation, normalizers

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
    vocabulary, _ = HubModel(MODEL, "bert_hub_url").tokenizer()
    described = Tokenizer.from_pretrained(MODEL).to_str()
    for index, letter in enumerate("ABCDEFGHIJKLMNOPQRSTUVWXYZΟΔΣéό"):
        for slot, token in ((200 + index, letter), (300 + index, f"##{letter}")):
            described = described.replace(f'"{vocabulary[slot]}"', f'"{token}"')
            vocabulary[slot] = token
    theirs = Tokenizer.from_str(described)
    theirs.normalizer = normalizers.BertNormalizer(lowercase=lower_case, strip_accents=strip_accents)
    return WordPiece(vocabulary, wordpiece_options(lower_case, strip_accents)), theirs.compile()


def differing(texts, lower_case, strip_accents):
    ours, theirs = tokenizers(lower_case, strip_accents)
    found = ours(tf.constant(texts, tf.string))
    values, splits = found.values.numpy().tolist(), found.row_splits.numpy()
    expected = theirs.encode_batch(texts, add_special_tokens=False)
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
    expected = Tokenizer.from_pretrained(MODEL).compile().encode_batch(pairs, truncation=Truncation(max_len))
    for key, attribute in ((PAIR, "ids"), (PAIR_SIDES, "type_ids")):
        found = tf.RaggedTensor.from_row_splits(tokens[key].values, tokens[key].splits).to_list()
        assert found == [list(getattr(encoding, attribute)) for encoding in expected]
