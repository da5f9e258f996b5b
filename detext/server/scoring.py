"""Takes a request to score from its body to its reply, with the work off the event loop."""

import asyncio
import json
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from starlette.requests import ClientDisconnect, Request

from detext.console import log
from detext.server import fields
from detext.server.batching import Batcher
from detext.server.limits import Gate, Limits
from detext.server.loaded_model import Job, LoadedModel
from detext.server.metrics import Metrics
from detext.server.reloading import Reloader

Parser = Callable[[LoadedModel, fields.Fields, Mapping[str, str]], Job]  # Of a body and a URL's options.

_LARGE_BYTES = 1 << 19
_SMALL_BYTES = 1 << 12  # Such a body is checked in about the time that it takes to hand it to a thread.


def encoded(reply: Any) -> bytes:
    # As ASCII, because a message may quote a field's name that has no form in UTF-8.
    return json.dumps(reply, separators=(",", ":"), allow_nan=False).encode()


class Scoring:
    """The queue, and four threads: one checks all but small requests, and the others score them.

    Explanations and large requests take long, so each has a thread, for which the usual ones do not wait.
    """

    def __init__(self, models: Reloader, limits: Limits, metrics: Metrics, logs_requests: bool) -> None:
        self._models, self._gate, self._logs_requests = models, Gate(limits), logs_requests
        self._reader = ThreadPoolExecutor(1, "reader")
        self._scorers = {name: Batcher(name, encoded, metrics) for name in ("usual", "large", "explainer")}
        self._turn = asyncio.Lock()
        metrics.queued.set_function(lambda: self._gate.queued)
        metrics.held_bytes.set_function(lambda: self._gate.held_bytes)

    async def reply(self, request: Request, parser: Parser) -> bytes:
        """Returns the reply's JSON. If the client leaves first, the work that has not begun is dropped."""
        async with self._gate.admitted(request) as body:
            work = asyncio.create_task(self._work(request, parser, body))
            leaving = asyncio.ensure_future(request.receive())  # After the body, only a disconnect can come.
            try:
                await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
                if not work.done():
                    raise ClientDisconnect
                return work.result()
            finally:
                work.cancel()
                leaving.cancel()

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)
        for scorer in self._scorers.values():
            scorer.close()

    async def _work(self, request: Request, parser: Parser, body: bytearray) -> bytes:
        if len(body) <= _SMALL_BYTES:
            job = self._job_of(request, parser, body)
        else:
            async with self._turn:  # In the thread's own queue, a dropped request would keep its body.
                job = await asyncio.wrap_future(self._reader.submit(self._job_of, request, parser, body))
        lane = "explainer" if job.explains else "large" if _is_large(job) else "usual"
        return await self._scorers[lane].reply(job)

    def _job_of(self, request: Request, parser: Parser, body: bytearray) -> Job:
        if self._logs_requests:
            log.info(f"POST {request.scope['path']} {' '.join(body.decode(errors='replace').splitlines())}")
        return parser(self._models.current, fields.parse(body), request.query_params)


def _is_large(job: Job) -> bool:
    """Whether the job is more than a batch, or has much text. A query counts once for each document."""
    size = int(job.keyed.lists.text_bytes().sum()) if job.keyed else 0
    return size > _LARGE_BYTES or job.documents > job.model.batch_documents
