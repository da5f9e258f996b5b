"""we_file in each of its formats."""

import pickle

import numpy as np
import pytest
import tensorflow as tf

from detext import DetextError
from detext.export.stored import load_scorer
from detext.model import weights
from detext.pretrained.hub import HubModel
from test.model.building import Built, all_pairs
from test.support import train, write_jsonl

ROWS = all_pairs(["red lamp", "blue lamp", "red rug"])
TOKENS = ["lamp", "red", "sofa"]
VECTORS = np.arange(12, dtype=np.float32).reshape(3, 4) / 8
GLOVE = "".join(f"{token} {' '.join(map(str, row))}\n" for token, row in zip(TOKENS, VECTORS, strict=True))
WRITERS = {
    "we.pkl": lambda path: path.write_bytes(pickle.dumps(VECTORS.astype(np.float64))),
    "we.npy": lambda path: np.save(path, VECTORS),
    "glove.txt": lambda path: path.write_text(GLOVE),
    "word2vec.vec": lambda path: path.write_text("3 4\n" + GLOVE),
}


@pytest.fixture
def folder(tmp_path):
    for name, write in WRITERS.items():
        write(tmp_path / name)
    (tmp_path / "vocab.txt").write_text("\n".join(TOKENS))
    return tmp_path


def table(model, name=weights.WORD_TABLE):
    return weights.read(model.variables)[name]


@pytest.mark.parametrize("name", WRITERS)
def test_with_a_given_vocabulary(name, folder):
    built = Built(folder, ROWS, we_file=folder / name, vocab_file=folder / "vocab.txt")
    assert built.spec.args.num_units == 4
    np.testing.assert_array_equal(table(built)[:3], VECTORS)
    assert table(built)[3:].std() == pytest.approx(VECTORS.std(), rel=0.05)


def test_a_built_vocabulary_gains_the_files_words(folder):
    built = Built(folder, ROWS, we_file=folder / "glove.txt")
    tokens = built.spec.vocabularies.tokens
    assert set(tokens) == {*TOKENS, "blue", "rug", "[CLS]", "[SEP]"}
    np.testing.assert_array_equal(table(built)[[tokens.index(token) for token in TOKENS]], VECTORS)
    assert np.isfinite(table(built)).all()


def test_a_limited_vocabulary_keeps_the_commonest_words(tmp_path):
    rows = all_pairs(["red lamp", "red lamp shade", "red rug"])
    tokens = Built(tmp_path, rows, max_vocab_size=2).spec.vocabularies.tokens
    assert set(tokens) == {"red", "lamp", "[CLS]", "[SEP]"}


def test_a_hugging_face_model_brings_its_word_pieces(tmp_path):
    name = "google/bert_uncased_L-2_H-128_A-2"
    built = Built(tmp_path, ROWS, we_file=name)
    expected = HubModel(name, "we_file").tensor("embeddings.word_embeddings.weight")
    np.testing.assert_array_equal(table(built), expected)
    ids = built.tokens(all_pairs(["Lampshades"]))["query"].values.numpy()[2:-2]
    assert [built.spec.vocabularies.tokens[index] for index in ids] == ["lamps", "##had", "##es"]
    assert np.ptp(built.scores(ROWS)) > 0


@pytest.mark.parametrize("trains_words", [True, False])
def test_frozen_and_trained(trains_words, folder):
    data = write_jsonl(folder / "data.jsonl", [row | {"docId_kind": TOKENS} for row in ROWS])
    files = {"we_file": folder / "we.npy", "vocab_file": folder / "vocab.txt"}
    files |= {f"{flag}_for_id_ftr": path for flag, path in files.items()}
    flags = {"we_trainable": trains_words, "we_trainable_for_id_ftr": not trains_words, "num_units": None}
    run = train(folder / "run", train_file=data, dev_file=data, emb_sim_func=["inner"], **files, **flags)
    scorer = load_scorer(run.out_dir)
    assert np.array_equal(table(scorer)[:3], VECTORS) != trains_words
    assert np.array_equal(table(scorer, weights.ID_TABLE)[:3], VECTORS) == trains_words


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("we.npy", {}, "Give a --vocab_file of as many lines"),
        ("glove.txt", {"num_units": 5}, "embeddings are 4 wide"),
        ("absent.txt", {}, "absent.txt"),
    ],
)
def test_mistakes_are_explained(name, flags, message, folder):
    with pytest.raises(DetextError, match=message):
        Built(folder, ROWS, we_file=folder / name, **flags)


def test_weights_that_were_read_do_not_follow_their_variables():
    dense, rows = tf.Variable([1.0, 2.0]), tf.Variable([[1.0], [2.0]])
    before = weights.read({"dense": [dense], "rows": [rows]})
    dense.assign_add([1.0, 1.0])
    rows.scatter_add(tf.IndexedSlices([[5.0]], [1]))
    assert (before["dense"].tolist(), before["rows"].tolist()) == ([1, 2], [[1], [2]])
