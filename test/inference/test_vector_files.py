"""A file of vectors is read as it was written, or refused."""

import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from detext import DetextError
from detext.inference import embedding, vector_files
from detext.inference.loading import BackendConfig, load_split_backend
from detext.inference.model_input import model_input
from detext.inference.stored_vectors import StoredVectors
from test.support import ROOT, read_jsonl

FIXTURES = ROOT / "test/fixtures/format-1"
LAYOUT = vector_files.layout_of(["doc_id", "text"], ["doc_ftrs", "doc_token_ftrs"])
TABLE = pa.table(
    [["a", "b", "c"], ["red", "", "red"], [[1, 2], [3, 4], [5, 6]], [[7, 8, 9, 1], [], [2, 3]]], schema=LAYOUT
)


@pytest.fixture
def path(tmp_path):
    path = str(tmp_path / "vectors.parquet")
    vector_files.write(path, "model", LAYOUT, [TABLE[:2], TABLE[2:]])
    return path


def read(path):
    return vector_files.read(path, "model", ["doc_id", "text"], {"doc_ftrs": 2, "doc_token_ftrs": 2})


def rewrite(path, name, values, has_checksums):
    table = pq.read_table(path).drop_columns([name, *["detext_checksum"] * (not has_checksums)])
    pq.write_table(table if values is None else table.append_column(name, pa.array(values)), path)


def test_a_flipped_bit_is_refused_or_harmless(path):
    content, rng, refused = Path(path).read_bytes(), random.Random(0), 0
    for index in rng.sample(range(len(content)), 1000):
        damaged = bytearray(content)
        damaged[index] ^= 1 << rng.randrange(8)
        Path(path).write_bytes(damaged)
        try:
            assert read(path).equals(TABLE), index
        except DetextError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize(
    ("name", "values", "problem"),
    [
        ("text", None, "is missing"),
        ("doc_ftrs", None, "is missing"),
        ("doc_id", [1, 2, 3], "has the type int64"),
        ("doc_ftrs", ["1", "2", "3"], "has the type string"),
        ("doc_ftrs", [[1, 2]] * 3, "has the type list"),
        ("text", ["red", None, "red"], "has nulls"),
        ("doc_ftrs", [[1.0, 2.0], None, [5.0, 6.0]], "has nulls"),
        ("doc_ftrs", [[1.0, 2.0], [3.0, None], [5.0, 6.0]], "has nulls"),
        ("doc_ftrs", [[1.0, 2.0], [], [5.0, 6.0]], "has vectors of the wrong length"),
        ("doc_token_ftrs", [[1.0]] * 3, "has vectors of the wrong length"),
    ],
)
def test_a_bad_column_is_named(path, name, values, problem, has_checksums):
    rewrite(path, name, values, has_checksums)
    with pytest.raises(DetextError, match=f"vectors.parquet is damaged.*'{name}' {problem}"):
        read(path)


def test_vectors_that_changed_rows_are_refused(path):
    rewrite(path, "doc_ftrs", [[3.0, 4.0], [1.0, 2.0], [5.0, 6.0]], has_checksums=True)
    with pytest.raises(DetextError, match="checksums"):
        read(path)


def test_a_file_may_be_filtered_and_stored_in_wider_types(path):
    rewrite(path, "doc_ftrs", TABLE["doc_ftrs"].to_pylist(), has_checksums=True)
    pq.write_table(pq.read_table(path).take([2, 0]), path)
    assert read(path).equals(TABLE.take([2, 0]))


def test_a_key_matches_however_it_is_typed(tmp_path):
    backend, path = load_split_backend(FIXTURES / "cnn", BackendConfig()), str(tmp_path / "vectors.parquet")
    columns = dict.fromkeys(backend.spec.schema.doc_strings, read_jsonl(FIXTURES / "data.jsonl")[0]["query"])

    def embed(*keys):
        rows = [columns | {"doc_id": key, "doc_title": f"title {n}"} for n, key in enumerate(keys)]
        embedding.embed(backend, model_input(rows, backend.spec.args, {}), path)
        return StoredVectors.read(backend, path)

    vectors = embed(13, "14.0", 15.0, "007", "1.10", 10**16)

    def title_of(key):
        return vectors.table.strings["doc_title"][vectors.rows_of([key])[0]].as_py()

    for n, number in enumerate([13, 14, 15]):
        for kind in (int, float, str, "{}.0".format, b"%d".__mod__, np.int64, np.float32, np.str_):
            assert title_of(kind(number)) == b"title %d" % n
    assert list(map(title_of, ["007", "1.10", 1e16])) == [b"title 3", b"title 4", b"title 5"]
    assert vectors.rows_of([7, "7", 1.1, "1.1"]).tolist() == [-1] * 4
    with pytest.raises(DetextError, match="named another document"):
        embed(13, "13.0")
