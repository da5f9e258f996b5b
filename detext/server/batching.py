"""Scores the requests that are waiting as one batch, on a thread of its own."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from detext.inference.keyed_lists import ScoredLists
from detext.server.loaded_model import Job, scored_together
from detext.server.metrics import Metrics

Batch = list[tuple[Future[bytes], Job]]


class Batcher:
    """Never waits for a batch to fill: what has come while one batch was scored is the next."""

    def __init__(self, name: str, encode: Callable[[Any], bytes], metrics: Metrics) -> None:
        self._encode, self._metrics = encode, metrics
        self._thread = ThreadPoolExecutor(1, name)
        self._waiting: dict[Future[bytes], Job] = {}  # The oldest comes first.
        self._lock, self._is_working = threading.Lock(), False

    async def reply(self, job: Job) -> bytes:
        """Returns the job's encoded reply. If this is cancelled while the job waits, it is never scored."""
        future = Future[bytes]()
        with self._lock:
            self._waiting[future] = job
            if not self._is_working:  # A task for each job would pile up, since a batch takes several.
                self._is_working = True
                self._thread.submit(self._work)
        try:
            return await asyncio.wrap_future(future)
        finally:
            with self._lock:
                self._waiting.pop(future, None)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _work(self) -> None:
        while taken := self._next_batch():
            if batch := [one for one in taken if one[0].set_running_or_notify_cancel()]:
                self._metrics.batches.observe(len(batch))
                self._run(batch)

    def _next_batch(self) -> Batch:
        """Takes the oldest jobs of one model that fit a batch. One that is larger, or explains, is alone."""
        batch: Batch = []
        documents = 0
        with self._lock:
            for future, job in self._waiting.items():
                documents += job.documents
                fits = documents <= job.model.batch_documents and not job.explains
                if batch and not (fits and job.model is batch[0][1].model):
                    break
                batch.append((future, job))
            for future, _ in batch:
                del self._waiting[future]
            self._is_working = bool(batch)
        return batch

    def _run(self, batch: Batch) -> None:
        try:
            scored = scored_together([job for _, job in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0][0].set_exception(error)
            else:
                for one in batch:  # Only the request that is at fault fails again.
                    self._run([one])
        else:
            for (future, job), own in zip(batch, scored, strict=True):
                self._answer(future, job, own)

    def _answer(self, future: Future[bytes], job: Job, scored: ScoredLists | None) -> None:
        self._metrics.documents.inc(job.documents)
        self._metrics.unknown_keys.inc(int(job.keyed.is_unknown.sum()) if job.keyed else 0)
        try:
            future.set_result(self._encode(job.reply(scored)))
        except Exception as error:
            future.set_exception(error)
