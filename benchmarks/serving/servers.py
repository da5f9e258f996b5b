"""Starts a rerank server on loopback, and sends it requests."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import DETEXT, free_addresses
from benchmarks.serving.texts import Row

CLIENTS, LONGEST_WAIT = 8, 900
_OFFLINE = {"DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


class Command(NamedTuple):
    """Starts a server, given --host and --port. It runs in its model's folder."""

    argv: Sequence[str]
    model_dir: Path


class Answer(NamedTuple):
    """`status` is the HTTP status or, if none came, the name of the error."""

    status: int | str
    seconds: float
    body: bytes


class Server:
    """A server's process, and a client of its /rerank and its /rank."""

    def __init__(self, process: subprocess.Popen[bytes], address: str) -> None:
        self.process, self._address = process, address

    def ask(self, request: Row) -> Answer:
        start = time.perf_counter()
        with contextlib.closing(
            http.client.HTTPConnection(self._address, timeout=LONGEST_WAIT)
        ) as connection:
            try:
                connection.request(
                    "POST", "/rerank", json.dumps(request), {"Content-Type": "application/json"}
                )
                response = connection.getresponse()
                body = response.read()
            except (OSError, http.client.HTTPException) as error:
                return Answer(type(error).__name__, time.perf_counter() - start, b"")
        return Answer(response.status, time.perf_counter() - start, body)

    def await_answer(self, request: Row) -> None:
        """Repeats the request until the server is up and answers it."""
        deadline = time.monotonic() + LONGEST_WAIT
        while (answer := self.ask(request)).status == "ConnectionRefusedError":
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("The server did not start.")
            time.sleep(0.01)
        scores_in(answer, request)

    def seconds_to_rank(self, requests: Sequence[Row]) -> list[float]:
        """Sends one request after another to /rank, on one connection. Every key must be known."""
        seconds = []
        with contextlib.closing(
            http.client.HTTPConnection(self._address, timeout=LONGEST_WAIT)
        ) as connection:
            connection.connect()
            for request in requests:
                body, start = json.dumps(request).encode(), time.perf_counter()
                connection.request("POST", "/rank", body)
                reply = connection.getresponse().read()
                seconds.append(time.perf_counter() - start)
                if (
                    len(json.loads(reply).get("results", ())) != len(request["documents"])
                    or b"unknown" in reply
                ):
                    raise RuntimeError(f"The server answered {reply[:500]!r}")
        return seconds

    def closed_loop(self, requests: Sequence[Row]) -> tuple[float, list[Answer]]:
        """Each client asks again once it has an answer. Returns the requests a second, and the answers."""
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            answers = list(clients.map(self.ask, requests))
        rate = len(answers) / (time.perf_counter() - start)
        for answer, request in zip(answers, requests, strict=True):
            scores_in(answer, request)
        return rate, answers


def scores_in(answer: Answer, request: Row) -> list[float]:
    """Returns the scores in the order of the documents, and raises unless each has one."""
    results = json.loads(answer.body)["results"] if answer.status == 200 else []
    if len(results) != len(request["documents"]):
        raise RuntimeError(f"The server answered {answer.status}: {answer.body[:500]!r}")
    return [one["relevance_score"] for one in sorted(results, key=lambda one: one["index"])]


def detext_serve(model_dir: Path, program: Sequence[str] = DETEXT, *flags: str) -> Command:
    return Command([*program, "serve", f"--model_dir={model_dir}", *flags], model_dir)


@contextlib.contextmanager
def serving(command: Command) -> Iterator[Server]:
    """Runs a server within the block. A RuntimeError there ends the benchmark with the server's output."""
    [address] = free_addresses(1)
    host, port = address.split(":")
    argv, environment = [*command.argv, f"--host={host}", f"--port={port}"], os.environ | _OFFLINE
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(argv, cwd=command.model_dir, env=environment, stdout=log, stderr=log)
        try:
            yield Server(process, address)
        except RuntimeError as error:
            sys.exit(f"{error}\n{Path(log.name).read_text()[-5000:]}")
        finally:
            process.kill()
            process.wait()
