"""A document's vectors are computed once, within a bound on memory."""

import pyarrow.parquet as pq
import pytest

from detext import load_model
from detext.cli.main import main
from detext.data.table import Table
from detext.inference import vector_files
from detext.inference.document_vectors import DocumentVectors
from detext.inference.loading import BackendConfig, load_split_backend
from detext.inference.predictor import Predictor
from detext.trained_model import Model
from test.export.onnx.exporting import export
from test.support import ROOT, read_jsonl, train

STORED = ROOT / "test/fixtures/format-1"


@pytest.fixture(scope="module")
def backend():
    return load_split_backend(STORED / "lstm", BackendConfig())


@pytest.fixture
def encoded(backend, monkeypatch):
    """The titles that the back end has encoded."""
    titles, encode = [], backend.encode

    def noting(documents, rows):
        titles.extend(documents.take(rows).strings["doc_title"].to_pylist())
        return encode(documents, rows)

    monkeypatch.setattr(backend, "encode", noting)
    return titles


def scores(backend, texts):
    rows = Model(Predictor(backend)).rank("rug", texts)
    return [row["score"] for row in sorted(rows, key=lambda row: row["doc_id"])]


def test_the_documents_last_used_are_kept_within_their_bytes(backend, encoded):
    vectors = DocumentVectors(backend, most_bytes=50_000)  # Two letters fit.
    for letters in ("a b", "a", "c", "a b", "long a", "long"):
        texts = [one * 20_000 for one in letters.split()]
        assert scores(vectors, texts) == pytest.approx(scores(backend, texts), abs=1e-5)
    assert [title[:1] for title in encoded] == [b"a", b"b", b"c", b"b", b"l", b"l"]


def test_a_catalogue_is_encoded_ahead_only_as_far_as_it_fits(backend, encoded):
    titles = [b"rug %d" % number for number in range(2000)]
    vectors = DocumentVectors(backend, most_bytes=400_000)
    vectors.prepare(Table.of_distinct({"doc_title": titles}, len(titles))[0])
    ahead = list(encoded)
    assert 100 < len(ahead) < 1000 and ahead == titles[: len(ahead)]
    scores(vectors, [*titles[:100], titles[-1]])
    assert encoded == [*ahead, titles[-1]]


def test_a_file_with_vectors_opens_for_a_network_that_has_no_share():
    backend = load_split_backend(STORED / "cnn", BackendConfig())
    file = (
        str(STORED / "vectors.parquet"),
        backend.fingerprint,
        vector_files.text_columns(backend.spec.schema),
    )
    assert vector_files.read(*file, {}).equals(vector_files.read(*file, backend.widths))


@pytest.mark.slow
def test_a_model_without_an_encoder_stores_only_the_columns(tmp_path):
    data, vectors = STORED / "data.jsonl", tmp_path / "vectors.parquet"
    flags = {"emb_sim_func": ["lexical"], "feature_names": ["label", "query", "doc_title"]}
    run = train(tmp_path / "run", train_file=data, dev_file=data, **flags).out_dir
    main(["embed", f"--model_dir={run}", f"--input_file={data}", f"--output_file={vectors}"])
    assert pq.read_schema(vectors).names == ["doc_id", "doc_title", "detext_checksum"]
    by_key = [{name: row[name] for name in ("uid", "query", "doc_id")} for row in read_jsonl(data)]
    expected = [pytest.approx(row, abs=1e-5) for row in load_model(run).predict(data)]
    for folder in (run, export(run, tmp_path / "onnx")):
        assert list(load_model(folder, document_vectors_file=vectors).predict(by_key)) == expected
        passes = load_model(run, first_pass_model_dir=folder, document_vectors_file=vectors, rerank_top=2)
        assert [row["rank"] for row in passes.predict(by_key)] == [row.expected["rank"] for row in expected]
