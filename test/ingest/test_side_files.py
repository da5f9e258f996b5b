import gzip
import os
import pickle

import numpy as np
import pytest

from detext.ingest.side_files import (
    holds_array,
    read_dense_scale,
    read_matrix,
    read_vocabulary,
    read_word_vectors,
)
from detext.spec.dense_scale import StandardScale
from test.ingest.reading import refusal
from test.support import public_data

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)
MATRIX = np.arange(6).reshape(2, 3) / 4


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "side").write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / "side")

    return save


@pytest.mark.parametrize(
    "content",
    [
        "[PAD]\ncafé\na\xa0b\n",
        "\ufeff[PAD] 9\r\ncafé\t7\r\na\xa0b \r\n\r\n",
        "[PAD]\ncafé\na\xa0b".encode("utf-16"),
        gzip.compress("[PAD]\ncafé\na\xa0b\n".encode(), mtime=0),
    ],
)
def test_a_token_is_the_first_field_of_its_line(saved, content):
    assert read_vocabulary(saved(content)) == ["[PAD]", "café", "a\xa0b"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", " is empty"),
        ("a\n\nb\n", ", line 2 is blank"),
        ("a\nb\na\n", ", line 3 repeats 'a' of line 1"),
        (b"a\ncaf\xe9\n", ", line 2 is not UTF-8"),
        (gzip.compress(b"a\nb\n", mtime=0)[:-6], " is cut short"),
    ],
)
def test_a_bad_vocabulary_is_named(saved, content, problem):
    path = saved(content)
    assert refusal(read_vocabulary, path).startswith(path + problem)


def test_side_files_written_for_detext():
    folder = public_data("formats", "detext")
    assert read_vocabulary(str(folder / "vocab.txt"))[:4] == ["[UNK]", "[CLS]", "[SEP]", "[PAD]"]
    lines = gzip.decompress((folder / "multilingual_vocab.txt.gz").read_bytes()).splitlines()
    tokens = read_vocabulary(str(folder / "multilingual_vocab.txt.gz"))
    assert tokens == [line.split()[0].decode() for line in lines]
    assert holds_array(str(folder / "we.pkl"))
    assert read_matrix(str(folder / "we.pkl")).shape == (9, 6)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_matrix_is_read_from_every_pickle_protocol(saved, protocol):
    scalars = [list(row) for row in MATRIX]
    for matrix in (MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(">f4"), MATRIX.tolist(), scalars):
        path = saved(pickle.dumps(matrix, protocol))
        assert holds_array(path)
        np.testing.assert_array_equal(read_matrix(path), MATRIX)


def test_a_matrix_is_read_from_npy(tmp_path):
    np.save(tmp_path / "a.npy", MATRIX)
    assert holds_array(str(tmp_path / "a.npy"))
    np.testing.assert_array_equal(read_matrix(str(tmp_path / "a.npy")), MATRIX)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_pickle_cannot_call_a_function(saved, tmp_path, protocol):
    path = saved(pickle.dumps(MakesFolder(tmp_path / "made"), protocol))
    assert "mkdir, and only arrays are admitted" in refusal(read_matrix, path)
    assert "only arrays are admitted" in refusal(read_dense_scale, path, 3)
    assert not (tmp_path / "made").exists()


def test_an_npy_file_cannot_call_a_function(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[MakesFolder(tmp_path / "made")]]))
    assert "not an array of numbers" in refusal(read_matrix, str(tmp_path / "a.npy"))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("value", [np.ones(3), [[np.nan]], [[1e300]], MATRIX.astype(object), {"a": 1}])
def test_anything_but_a_finite_matrix_is_refused(saved, value):
    path = saved(pickle.dumps(value))
    assert refusal(read_matrix, path).startswith(path)


@pytest.mark.parametrize("header", ["", "4 2\n"], ids=["GloVe", "word2vec"])
def test_word_vectors_are_the_wanted_and_the_first(saved, header):
    path = saved(header + "the 0.5 -1 \n. . . 9 9\nhat 3 4\ncafé 1e-1 2\n")
    assert not holds_array(path)
    vectors = read_word_vectors(path, {"café", "."}, also_first=1)
    assert {word: list(vector) for word, vector in vectors.items()} == {
        "the": [0.5, -1],
        "café": pytest.approx([0.1, 2]),
    }


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("a 1 2\nb 1\n", ", line 2 needs a word and then 2 numbers"),
        ("a 1 2\nb 1 2 3\n", ", line 2 needs a word and then 2 numbers"),
        ("a 1,5 2,5\n", ", line 1 needs finite numbers"),
        ("a 1 nan\n", ", line 1 needs finite numbers"),
        ("z 1 2\n", " has a vector for no word"),
        ("", " is empty"),
    ],
)
def test_bad_word_vectors_are_named(saved, content, problem):
    path = saved(content)
    assert refusal(read_word_vectors, path, {"a"}, 0).startswith(path + problem)


SCALE = StandardScale([0, 0], [1.5, -3], [0.5, 1], [])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("kind", [list, np.array])
def test_std_file_as_a_pickled_pair(saved, protocol, kind):
    pair = (kind([1.5, -3]), kind([0.5, 0]))
    assert read_dense_scale(saved(pickle.dumps(pair, protocol)), 2) == SCALE


@pytest.mark.parametrize("text", ["# stats\n1.5,-3\n0.5,0\n", 'a,b,\r\n"1.5", "-3",\r\n,,\r\n5e-1,0,'])
def test_std_file_as_text(saved, text):
    assert read_dense_scale(saved(text), 2) == SCALE


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("#\n1,2,3\n1,1,1\n", "2 means and 2 deviations"),
        ("#\n1,2\n1,-1\n", "deviations of 0 or more"),
        ("1,2\n1,1\n", "after a line of headings"),
        ("#\n1,5;2,5\n1;1\n", "line 2 needs finite numbers between commas"),
    ],
)
def test_a_bad_std_file_is_named(saved, text, problem):
    assert problem in refusal(read_dense_scale, saved(text), 2)
