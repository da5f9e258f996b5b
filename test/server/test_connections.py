"""No caller can hold the server up: not by silence, by numbers, by a costly request, or at its end."""

import contextlib
import json
import logging
import signal
import socket

import pytest

from detext.server import log_rate, process
from test.server.servers import QUERY, TEXTS, reply_on, serving, until

pytestmark = pytest.mark.xdist_group("server")

BODY = {"query": QUERY, "documents": TEXTS}
HEALTH = b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n"


@pytest.fixture
def model(exported):
    return exported("format-1-kinds/bert_mean")


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:

        def connected(server, sent=b""):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", int(server.port)), 60))
            connection.sendall(sent)
            return connection

        yield connected


def is_dropped(connection):
    """Sends one more byte of a request that never ends."""
    try:
        connection.send(b"a")
    except ConnectionError:
        return True
    return False


@pytest.mark.slow
def test_connections_that_keep_the_server_waiting_are_closed(tmp_path, model, connect):
    impatient = "from detext.server import connections as c; c.IDLE_SECONDS = c._FIRST_REQUEST_SECONDS = 1"
    body = json.dumps(BODY).encode()
    with serving(tmp_path, model, prelude=impatient) as server:
        uploading = server.begun("/rank", len(body), body[:10])
        silent, dripping = connect(server), [connect(server, b"GET /"), connect(server, HEALTH + b"GET /")]
        echoed = json.dumps({"query": "", "texts": ["é" * 600_000], "return_text": True}, ensure_ascii=False)
        head = f"POST /rerank HTTP/1.1\r\nHost: a\r\nContent-Length: {len(echoed.encode())}\r\n\r\n"
        deaf = connect(server)  # It reads no reply.
        with pytest.raises(ConnectionError):
            while True:
                deaf.sendall((head + echoed).encode())
        assert silent.recv(1) == b""
        until(lambda: sum(map(is_dropped, dripping)) == 2)
        uploading.send(body[10:])  # A body has its own time.
        assert reply_on(uploading)[0] == 200


@pytest.mark.slow
def test_more_connections_than_files_neither_stop_it_nor_fill_its_log(tmp_path, model, connect):
    few_files = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))"
    unfinished = b"POST /rank HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"
    with serving(tmp_path, model, prelude=few_files) as server:
        with server.paused():
            crowd = [connect(server, sent) for sent in [b"", b"GET", HEALTH, unfinished] * 100]
        assert reply_on(server.sent("/rank", BODY))[0] == 200
        server.process.send_signal(signal.SIGHUP)
        until(lambda: "Now serving" in server.log)
        assert len(server.log.splitlines()) == 2, server.log
        for connection in crowd:
            connection.close()


def test_a_flood_of_one_error_is_cut_short_and_hides_no_other(caplog, monkeypatch):
    logger, now = logging.getLogger("asyncio"), [0]
    monkeypatch.setattr(log_rate, "monotonic", lambda: now[0])
    with log_rate.limited():
        for now[0] in (0, 60):
            for _ in range(1000):
                logger.error("No file is left.")
        logger.error("Another.")
    flood = [*["No file is left."] * 9, "No file is left. (More of these are left out, for up to a minute.)"]
    assert caplog.messages == [*flood, *flood, "Another."]


ENDLESS = """
import threading
from detext.inference.predictor import Predictor
from detext.server import process
process._DRAIN_SECONDS, process._EXIT_SECONDS, score = 1, 5, Predictor.score
Predictor.score = lambda self, keyed: threading.Event().wait() if keyed.lists.size > 9 else score(self, keyed)
"""


@pytest.mark.slow
def test_a_costly_request_holds_up_neither_the_others_nor_the_exit(tmp_path, model):
    assert process._DRAIN_SECONDS < process._EXIT_SECONDS < 30  # Kubernetes waits no longer.
    with serving(tmp_path, model, prelude=ENDLESS) as server:
        costly = [{"query": "a" * 50_000, "documents": ["a"] * 20}, {"query": "a", "documents": ["a"] * 1000}]
        unanswered = [*(server.sent("/rank", one) for one in costly), server.begun("/rank", 9)]
        until(lambda: server.metric("queued_requests") == 2)
        server.post("/rank", BODY)
        server.process.terminate()
        assert [reply_on(one)[0] for one in unanswered] == [503] * 3
        assert server.process.wait(60) == 0


PROBE = """
import socket
from detext.server.reloading import Reloader
def load_and_probe(self, load=Reloader.load_first):
    load(self)
    print("Refused:", bool(socket.socket().connect_ex(("127.0.0.1", {port}))), flush=True)
Reloader.load_first = load_and_probe
"""


@pytest.mark.slow
def test_the_port_is_closed_until_the_model_can_answer(tmp_path, model):
    with socket.socket() as holder:  # It keeps others from being given the port.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        with serving(tmp_path, model, "--port", port, prelude=PROBE.format(port=port)) as server:
            assert "Refused: True" in server.log and server.health()["status"] == "ok"
