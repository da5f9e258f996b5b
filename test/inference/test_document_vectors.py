"""A document's vectors are computed once, within a bound on memory."""

import pytest

from detext.data.table import Table
from detext.inference.document_vectors import DocumentVectors
from detext.inference.loading import BackendConfig, load_split_backend
from detext.inference.predictor import Predictor
from detext.trained_model import Model
from test.support import ROOT


@pytest.fixture(scope="module")
def backend():
    return load_split_backend(ROOT / "test/fixtures/format-1/lstm", BackendConfig())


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
