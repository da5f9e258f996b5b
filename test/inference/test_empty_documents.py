"""`detext embed` on documents whose text is empty throughout."""

from detext.inference.embedding import embed
from detext.inference.loading import BackendConfig, load_split_backend
from detext.inference.model_input import model_input
from test.ingest.reading import refusal
from test.support import ROOT


def test_embed_reads_a_corpus_without_titles_and_refuses_empty_ones(tmp_path):
    backend = load_split_backend(str(ROOT / "test/fixtures/format-1/lstm"), BackendConfig())

    def embedded(rows):
        return embed(backend, model_input(rows, backend.spec.args, {}), str(tmp_path / "a.parquet"))

    empty = [{"doc_id": key, "doc_title": ""} for key in "ab"]
    assert "'doc_title': it is empty throughout" in refusal(embedded, empty)
    assert not list(tmp_path.iterdir())
    (tmp_path / "corpus").write_text('{"_id": "a", "text": "hat"}\n{"_id": "b", "text": "rug"}\n')
    assert embedded(str(tmp_path / "corpus")) == 2
