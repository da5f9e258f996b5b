"""A server from start to end: its socket, its first model, its signals, and the draining of its queue."""

import contextlib
import gc
import ipaddress
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import uvicorn

from detext.console import log
from detext.errors import DetextError
from detext.runtime import owns_process
from detext.server.app import Routes
from detext.server.limits import Limits
from detext.server.metrics import Metrics
from detext.server.reloading import Reloader
from detext.server.scoring import Scoring
from detext.server.served import Source

_IDLE_SECONDS = 75  # Longer than a load balancer's usual 60, so that it never reuses a closed connection.
_DRAIN_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    """Where a server listens, the key that it asks for if that is not empty, and what it logs."""

    host: str
    port: int
    key: bytes = field(repr=False)
    log_requests: bool


def serve(source: Source, limits: Limits, config: ServerConfig) -> None:
    """Serves until SIGTERM or Ctrl-C, and returns once the requests that had begun are answered."""
    metrics = Metrics()
    models = Reloader(source, limits, metrics)
    # The socket comes first, so that a taken port is reported before a slow load.
    with _listening(config) as listener, _handled(signal.SIGHUP, models.ask):
        models.load_first()
        if owns_process():
            gc.set_threshold(2000)  # A command's larger one would keep too many requests' remains.
        scoring = Scoring(models, limits, metrics, config.log_requests)
        server = _uvicorn(Routes(models, scoring, metrics, config.key))

        def stop() -> None:
            server.should_exit = True

        # uvicorn handles these itself while it runs, and raises them again once it has drained.
        with _handled(signal.SIGTERM, stop), _handled(signal.SIGINT, stop):
            with models.watching(), contextlib.closing(scoring):
                _announce(listener, models.current.version, config)
                server.run([listener])
            log.info("Stopped.")


def _uvicorn(routes: Routes) -> uvicorn.Server:
    config = uvicorn.Config(
        routes.app(),
        http="h11",  # It bounds the size of the headers.
        loop="asyncio",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    return uvicorn.Server(config)


def _listening(config: ServerConfig) -> socket.socket:
    try:
        found = socket.getaddrinfo(config.host, config.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda one: one[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "the host is unknown"
        raise DetextError(
            f"Cannot listen on {config.host!r}, port {config.port}: {reason}. "
            "Choose another --host or --port; --port 0 picks a free one."
        ) from error
    # Connections inherit it. Otherwise a reply's body would wait for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(listener: socket.socket, version: str, config: ServerConfig) -> None:
    host, port = listener.getsockname()[:2]
    if warning := exposure(host, config.key):
        log.warning(warning)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log.info(f"Serving model {version} on {url} (see {url}/docs)")


def exposure(address: str, key: bytes) -> str:
    """Returns the warning for a server that other machines can use without a key, or else ""."""
    if key or ipaddress.ip_address(address).is_loopback:
        return ""
    return f"Anyone who can reach {address} can use the model. Set DETEXT_API_KEY to ask for a key."


@contextlib.contextmanager
def _handled(number: signal.Signals, action: Callable[[], None]) -> Iterator[None]:
    """Runs `action` on a signal, within the block. Only the main thread can."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(number, lambda *_: action())
    try:
        yield
    finally:
        signal.signal(number, earlier)
