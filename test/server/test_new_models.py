"""A server takes a new model from its folder, and keeps the old one if the new one is damaged."""

import contextlib
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from detext import load_model
from test.server.servers import QUERY, TEXTS, scores_of, serving, until

pytestmark = [pytest.mark.xdist_group("server"), pytest.mark.slow]


@contextlib.contextmanager
def traffic(server):
    """Asks without a pause during the block. Yields the scores that each model has given."""
    ended, seen = threading.Event(), {}
    body = {"query": QUERY, "documents": TEXTS[:1], "raw_scores": True}

    def ask():
        while not ended.wait(0.002):
            reply = server.post("/v2/rerank", body)
            seen.setdefault(reply["model"], set()).add(round(reply["results"][0]["relevance_score"], 5))

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(ask) for _ in range(2)]
        try:
            yield seen
        finally:
            ended.set()
    for client in clients:
        client.result()


def point(link, target):
    link.with_suffix(".new").symlink_to(target)
    os.replace(link.with_suffix(".new"), link)


def test_no_request_is_dropped_while_models_come_and_go(tmp_path, exported):
    first, second, link = (
        exported("format-1-kinds/bert_mean"),
        exported("format-5-kinds/catalogue"),
        tmp_path / "current",
    )
    point(link, first)
    with serving(tmp_path, link) as server, traffic(server) as seen:
        old = until(lambda: next(iter(seen), None))
        run = tmp_path / "run"
        shutil.copytree(second, run / "export")
        point(link, run)
        new = until(lambda: next(iter(set(seen) - {old}), None))
        assert server.health() == {"status": "ok", "model": new, "task": "ranking"}
        assert server.metric("model_info", version=new) == server.metric("model_info") == 1

        shutil.rmtree(run / "export")  # As retraining does.
        until(lambda: "note" in server.health())
        shutil.copytree(first, run / "export")
        until(lambda: server.health() == {"status": "ok", "model": old, "task": "ranking"})
        assert server.metric("model_loads_total") == 3
    [of_first] = scores_of(load_model(first), TEXTS[:1])
    [of_second] = scores_of(load_model(second), [{"title": TEXTS[0]}], day=None, taste=None)
    for version, score in ((old, of_first), (new, of_second)):
        assert list(seen[version]) == [pytest.approx(score, abs=2e-5)] * len(seen[version])


def test_a_damaged_model_is_reported_once_and_taken_when_it_is_mended(tmp_path, exported):
    link, copy = (
        tmp_path / "current",
        shutil.copytree(exported("format-5-kinds/catalogue"), tmp_path / "copy"),
    )
    largest = max(copy.iterdir(), key=lambda file: file.stat().st_size)
    content = largest.read_bytes()
    largest.write_bytes(bytes(len(content)))
    point(link, exported("format-1-kinds/bert_mean"))
    with serving(tmp_path, link) as server, traffic(server):
        old = server.health()["model"]
        point(link, copy)
        until(lambda: "cannot be loaded" in server.health().get("note", ""))
        server.process.send_signal(signal.SIGHUP)
        until(lambda: server.metric("model_load_failures_total") == 2)
        assert (server.health()["model"], server.metric("model_stale")) == (old, 1)
        assert server.log.count(f"{largest.name} is missing or changed") == 1
        largest.write_bytes(content)
        until(lambda: server.health()["model"] != old)
        assert "note" not in server.health() and server.metric("model_stale") == 0


def test_sighup_reads_the_catalogue_again(tmp_path, exported):
    corpus = tmp_path / "products.csv"
    corpus.write_bytes("id;title;price\n1;Café;2,5\nbad;rug;dear\n".encode("cp1252"))
    flags = ["--corpus_file", corpus, "--encoding=cp1252", "--max_bad_rows=1"]
    with serving(tmp_path, exported("format-5-kinds/catalogue"), *flags) as server:
        assert server.scores([{"id": 1.0}]) == server.scores([{"title": "Café", "price": 2.5}])
        assert "1 bad rows are left out" in server.log
        corpus.write_text("id,title,price\n1,rug,7\n")
        server.process.send_signal(signal.SIGHUP)
        until(lambda: server.metric("model_loads_total") == 2)
        assert server.scores(["1"]) == server.scores([{"title": "rug", "price": 7}])
