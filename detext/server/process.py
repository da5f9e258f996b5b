"""A server from start to end: its socket, its first model, its signals, and the draining of its queue."""

import asyncio
import contextlib
import functools
import gc
import ipaddress
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import uvicorn

from detext import cores
from detext.console import log
from detext.errors import DetextError
from detext.runtime import owns_process
from detext.server import log_rate
from detext.server.app import Routes
from detext.server.connections import IDLE_SECONDS, Connection
from detext.server.limits import Limits
from detext.server.loaded_model import Source
from detext.server.metrics import Metrics
from detext.server.reloading import Reloader
from detext.server.scoring import Scoring

# Kubernetes kills a process 30 seconds after SIGTERM. Requests get the first span, and the exit both.
_DRAIN_SECONDS, _EXIT_SECONDS = 20, 25
_BACKLOG = 2048
# A connection takes a file some turns of the event loop before it is counted, so few are accepted in one.
_ACCEPTED_AT_ONCE = 2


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
    # A taken port is reported before a slow load. It opens only afterwards, since probes take that as ready.
    with _bound(config) as listener, _handled("SIGHUP", models.reload_soon):
        models.load_first()
        if owns_process():
            gc.set_threshold(2000)  # A command's larger one would keep too many requests' remains.
        scoring = Scoring(models, limits, metrics, config.log_requests)

        def open_port() -> None:
            listener.listen(_BACKLOG)
            _announce(listener, models.current.version, config)

        server = _Server(Routes(models, scoring, metrics, config.key), config, open_port)
        # uvicorn handles these itself while it runs, and raises them again once it has drained.
        with _handled("SIGTERM", server.stop), _handled("SIGINT", server.stop):
            with log_rate.limited(), models.watching(), contextlib.closing(scoring):
                server.run([listener])
            log.info("Stopped.")


class _Server(uvicorn.Server):
    """uvicorn's server, with bounds on its connections and on the time that it takes to end."""

    def __init__(self, routes: Routes, config: ServerConfig, on_start: Callable[[], None]) -> None:
        settings = uvicorn.Config(
            routes.app(),
            http=functools.partial(Connection, deadlines={}),  # type: ignore[arg-type]
            backlog=_ACCEPTED_AT_ONCE,  # asyncio has one number for both, so `on_start` sets the real one.
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(settings)
        self._own_config, self._on_start = config, on_start

    def stop(self) -> None:
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(cores.usable()))
        with _port_errors(self._own_config):  # Another server may have taken the port during the load.
            await super().startup(sockets)
        self._on_start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if owns_process():  # A thread that scores a batch or loads a model cannot be stopped.
            timer = threading.Timer(_EXIT_SECONDS, os._exit, [0])
            timer.daemon = True
            timer.start()
        await super().shutdown(sockets)


def _bound(config: ServerConfig) -> socket.socket:
    """Returns a socket that has the port, and still refuses connections."""
    with _port_errors(config), contextlib.ExitStack() as on_error:
        addresses = socket.getaddrinfo(config.host, config.port, type=socket.SOCK_STREAM)
        family, *_, address = min(addresses, key=lambda one: one[0] != socket.AF_INET)
        listener = on_error.enter_context(socket.socket(family))
        # For a restart at once. On Windows it would mean that two servers may share the port.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        if family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        # Connections inherit it. Otherwise a reply's body would wait until its headers are acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.bind(address)
        on_error.pop_all()
    return listener


@contextlib.contextmanager
def _port_errors(config: ServerConfig) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "the host is unknown"
        raise DetextError(
            f"Cannot listen on {config.host!r}, port {config.port}: {reason}. "
            "Choose another --host or --port; --port 0 picks a free one."
        ) from error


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
def _handled(name: str, action: Callable[[], None]) -> Iterator[None]:
    """Runs `action` on a signal, within the block. Only the main thread can, and Windows has no SIGHUP."""
    number = getattr(signal, name, None)
    if number is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(number, lambda *_: action())
    try:
        yield
    finally:
        signal.signal(number, earlier)
