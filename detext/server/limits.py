"""How much a request may ask for, and how many requests the server holds at once."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from starlette.requests import Request

from detext.server.compression import inflated, is_compressed
from detext.server.refusals import Refusal

_BODIES_HELD = 16  # The bodies in memory may be this many times the largest one.
_UPLOAD_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The flags that bound a request and the queue."""

    max_body_mb: float
    max_documents: int
    max_text_length: int
    max_queue: int

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * 2**20)


class Gate:
    """Admits requests while the queue has room, and counts their bytes. Only the event loop uses it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.queued = self.held_bytes = 0

    @contextlib.asynccontextmanager
    async def admitted(self, request: Request) -> AsyncIterator[bytearray]:
        """Yields the plain body. The request has a place in the queue from its last byte to the block's end.

        So a slow upload takes no place from others, and a full queue refuses before anything is parsed.
        """
        self._check_size(int(request.headers.get("content-length", 0)))
        self._check_room()
        body = bytearray()
        try:
            await self._receive_in_time(request, body)
            self._check_room()
            self.queued += 1
            try:
                yield body
            finally:
                self.queued -= 1
        finally:
            self.held_bytes -= len(body)

    async def _receive_in_time(self, request: Request, body: bytearray) -> None:
        try:
            await asyncio.wait_for(self._receive(request, body), _UPLOAD_SECONDS)
        except asyncio.TimeoutError:
            raise Refusal(f"The body did not arrive within {_UPLOAD_SECONDS} seconds.", 408) from None

    async def _receive(self, request: Request, body: bytearray) -> None:
        async for chunk in request.stream():
            self._add(body, chunk)
        if is_compressed(request.headers.get("content-encoding", ""), body):
            plain = inflated(body, self._limits.max_body_bytes)
            self.held_bytes -= len(body)
            body.clear()
            self._add(body, plain)

    def _add(self, body: bytearray, chunk: bytes) -> None:
        self._check_size(len(body) + len(chunk))
        if self.held_bytes + len(chunk) > _BODIES_HELD * self._limits.max_body_bytes:
            raise _busy()
        body += chunk
        self.held_bytes += len(chunk)

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.max_body_bytes):
            raise Refusal(f"The body passes the limit of {most:,} bytes. Split the request.", 413)

    def _check_room(self) -> None:
        if self.queued >= self._limits.max_queue:
            raise _busy()


def _busy() -> Refusal:
    return Refusal("The server's queue is full. Try again shortly.", 429)
