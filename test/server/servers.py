"""Starts real servers on loopback, and talks to them."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

KEY = "a-dummy-key"
TEXTS = ["green red rug", "red blue lamp", "blue green sofa", "sofa rug lamp"]
QUERY = "blue lamp"


def until(condition):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


def close(value):
    """Returns JSON whose floats equal any that differ only by rounding."""
    if isinstance(value, dict):
        return {name: close(one) for name, one in value.items()}
    if isinstance(value, list):
        return list(map(close, value))
    return pytest.approx(value, abs=1e-6, rel=1e-6) if isinstance(value, float) else value


def environment(key=None):
    own = {name: value for name, value in os.environ.items() if name != "DETEXT_API_KEY"}
    return own if key is None else own | {"DETEXT_API_KEY": key}


@contextlib.contextmanager
def serving(folder, model_dir, *flags, key=None, prelude=""):
    """Yields a server. It must end with status 0 on SIGTERM, and with no failure in its log.

    Its process first runs the code in `prelude`.
    """
    program = ["-c", f"{prelude}\nfrom detext.cli.main import main\nmain()"] if prelude else ["-m", "detext"]
    argv = [sys.executable, *program, "serve", "--model_dir", model_dir, "--port", 0, *flags]
    with open(folder / "server.log", "w") as log:
        process = subprocess.Popen(list(map(str, argv)), stdout=log, stderr=log, env=environment(key))
    try:
        server = Server(process, folder / "server.log", key)
        with server.client:
            yield server
        process.terminate()
        assert process.wait(60) == 0, server.log
        assert not re.search("Traceback|error:|Exception", server.log), server.log
    finally:
        process.kill()
        process.wait()


class Server:
    def __init__(self, process, log_file, key):
        self.process, self._log_file = process, log_file
        self.url, self.port = until(self._address).groups()
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.client = httpx.Client(base_url=self.url, headers=self.headers, timeout=120, trust_env=False)

    def _address(self):
        assert self.process.poll() is None, self.log
        return re.search(r"on (http://127\.0\.0\.1:(\d+)) ", self.log)

    @property
    def log(self):
        return self._log_file.read_text()

    def post(self, path, body, status=200):
        """Returns the reply's JSON. The body is bytes, or what Python's json can write."""
        reply = self.client.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
        assert reply.status_code == status, reply.text
        return reply.json()

    def refusal(self, path, body, status=422):
        return self.post(path, body, status)["message"]

    def scores(self, documents, query=QUERY, **more):
        """Returns the raw scores from /v1/rerank, in the order of the documents."""
        reply = self.post("/v1/rerank", {"query": query, "documents": documents, "raw_scores": True, **more})
        return [one["relevance_score"] for one in sorted(reply["results"], key=lambda one: one["index"])]

    def health(self):
        return self.client.get("/health").json()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = (one for family in families for one in family.samples if one.name == f"detext_{name}")
        return sum(one.value for one in samples if labels.items() <= one.labels.items())

    def sent(self, path, body):
        """Sends a request on a connection of its own, and returns that without waiting for the reply."""
        connection = http.client.HTTPConnection("127.0.0.1", int(self.port), timeout=120)
        connection.request("POST", path, json.dumps(body).encode(), self.headers)
        return connection

    def begun(self, path, length, start=b""):
        """Returns a connection that has promised a body of `length` bytes, and sent only its `start`."""
        connection = http.client.HTTPConnection("127.0.0.1", int(self.port), timeout=120)
        connection.request("POST", path, start, self.headers | {"Content-Length": str(length)})
        return connection

    @contextlib.contextmanager
    def paused(self):
        """The requests that are sent within the block reach the server all at once."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


def reply_on(connection):
    """Returns the status, the JSON and the headers of a connection's reply, and closes it."""
    with contextlib.closing(connection):
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read()), reply.headers


def scores_of(model, documents, /, query=QUERY, **columns):
    """Returns the Python API's scores for documents without keys, in their order."""
    rows = model.rank(query, documents, **columns)
    return [row["score"] for row in sorted(rows, key=lambda row: row["doc_id"])]
