"""Bounds how many connections are open, and for how long one may keep the server waiting."""

import asyncio
import os
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

IDLE_SECONDS = 75  # Longer than a load balancer's usual 60, so that it never reuses a closed connection.
_FIRST_REQUEST_SECONDS = 20
_MOST = 4096


def most_connections() -> int:
    """Returns how many may be open. Half of the process's files stay free, as for loading a new model."""
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return min(_MOST, files // 2) if files > 0 else _MOST


class Connection(H11Protocol):
    """uvicorn's own clock starts only after a first reply, and any byte stops it. This one is a deadline.

    h11 bounds the size of the headers, and `limits.Gate` the size of the body and its time.
    """

    def __init__(self, *arguments: Any, deadlines: "dict[Connection, asyncio.TimerHandle]", **more: Any):
        """All of a server's connections share `deadlines`, in which the longest unused comes first."""
        super().__init__(*arguments, **more)
        self._deadlines = deadlines

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._allow(_FIRST_REQUEST_SECONDS)
        # To refuse the new one would let silent connections shut every caller out.
        if len(self._deadlines) > most_connections():
            next(one for one in self._deadlines if not one._is_being_scored)._drop()

    def on_response_complete(self) -> None:
        if self in self._deadlines:
            self._allow(IDLE_SECONDS)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    @property
    def _has_request(self) -> bool:
        """Whether a request's headers have come and its reply is due, and the client reads its replies."""
        return bool(self.cycle) and not (self.cycle.response_complete or self.flow.write_paused)

    @property
    def _is_being_scored(self) -> bool:
        return self._has_request and not self.cycle.more_body

    def _allow(self, seconds: float) -> None:
        self._forget()
        self._deadlines[self] = self.loop.call_later(seconds, self._expire)

    def _expire(self) -> None:
        if self._has_request:
            self._allow(_FIRST_REQUEST_SECONDS)
        else:
            self._drop()

    def _drop(self) -> None:
        self._forget()
        self.transport.abort()  # To close it would wait for the client to read what is buffered.

    def _forget(self) -> None:
        if timer := self._deadlines.pop(self, None):
            timer.cancel()
