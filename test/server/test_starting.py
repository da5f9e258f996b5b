"""What keeps a server from starting, and what it warns of."""

import socket

import pytest

from detext.server.process import exposure
from test.server.servers import environment, serving
from test.support import command, write_jsonl

pytestmark = pytest.mark.xdist_group("server")


def refusal(*flags, key=None):
    return command("serve", "--port=0", *flags, status=2, env=environment(key)).stderr


@pytest.mark.parametrize(
    ("flags", "key", "message"),
    [
        ([], " \n", "DETEXT_API_KEY is empty."),
        (["--rerank_top=5"], None, "--rerank_top needs --first_pass_model_dir"),
        (["--encoding=cp1252"], None, "--encoding says how to read --corpus_file."),
        ([], None, "holds no export"),
    ],
)
def test_a_mistake_ends_the_command(tmp_path, flags, key, message):
    assert message in refusal("--model_dir", tmp_path, *flags, key=key)


def test_a_taken_port_is_reported(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use. Choose" in refusal(
            "--model_dir", tmp_path, "--port", port
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"id": 1, "price": 1}, {"id": 2, "price": "dear"}], "line 2, column 'price': it needs numbers"),
        ([{"id": 1, "price": 1}, {"id": "1", "price": 2}], "line 1 has the key '1' too, with other values"),
        ([{"id": 1, "name": "rug"}], "has none of the columns"),
    ],
)
def test_a_bad_catalogue_is_the_operators_error(tmp_path, exported, rows, message):
    corpus = write_jsonl(tmp_path / "products.jsonl", rows)
    assert message in refusal("--model_dir", exported("format-5-kinds/catalogue"), "--corpus_file", corpus)


@pytest.mark.slow
def test_a_catalogue_of_bad_rows_alone_is_refused(tmp_path, exported):
    corpus = write_jsonl(tmp_path / "products.jsonl", [{"id": 1, "title": "rug", "price": "dear"}])
    flags = ["--model_dir", exported("format-5-kinds/catalogue"), "--corpus_file", corpus]
    assert "has no good row" in refusal(*flags, "--max_bad_rows=1")


@pytest.mark.slow
def test_a_test_collections_corpus_serves_as_the_catalogue(tmp_path, exported):
    corpus = write_jsonl(tmp_path / "corpus.jsonl", [{"_id": "a", "title": "", "text": "blue rug"}])
    with serving(tmp_path, exported("format-1-kinds/bert_mean"), "--corpus_file", corpus) as server:
        assert server.scores(["a"]) == server.scores(["blue rug"]) != server.scores([""])


def test_only_an_open_server_beyond_loopback_is_warned_of():
    assert "Set DETEXT_API_KEY" in exposure("0.0.0.0", b"")
    assert exposure("0.0.0.0", b"key") == exposure("127.0.0.1", b"") == exposure("::1", b"") == ""
