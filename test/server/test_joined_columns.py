"""A catalogue must have what training took from it, and need not have what the lists had."""

import pytest

from test.export.onnx.exporting import export
from test.server.servers import serving
from test.server.test_starting import refusal
from test.support import train, write_jsonl

pytestmark = [pytest.mark.xdist_group("server"), pytest.mark.slow]


def test_the_server_knows_which_columns_were_the_catalogues(tmp_path):
    products = [{"id": key, "price": key / 2, "stars": key % 5 + 0.5} for key in range(12)]
    rows = [
        {"query": f"lamp {uid}", "doc_id": key, "title": f"lamp {key}", "label": int(key == uid)}
        for uid in range(12)
        for key in range(12)
    ]
    data, corpus = write_jsonl(tmp_path / "a.jsonl", rows), write_jsonl(tmp_path / "b.jsonl", products)
    train(tmp_path / "run", train_file=data, dev_file=data, corpus_file=corpus, trees=False)
    export(tmp_path / "run", tmp_path / "onnx")
    with serving(tmp_path, tmp_path / "onnx", "--corpus_file", corpus) as server:
        assert server.scores([{"id": 3, "title": "lamp"}]) != server.scores([{"id": 4, "title": "lamp"}])
    write_jsonl(corpus, [{"id": one["id"], "price": one["price"]} for one in products])
    problem = refusal("--model_dir", tmp_path / "onnx", "--corpus_file", corpus)
    assert "column 'stars': it is empty throughout" in problem
