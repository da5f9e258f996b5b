"""The routes, the check of the key, and the replies to requests that fail."""

import asyncio
import functools
import hmac
import time
import traceback
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from detext.console import log
from detext.errors import DetextError
from detext.server import openapi, own_api, page, rerank_api
from detext.server.metrics import Metrics
from detext.server.refusals import Refusal
from detext.server.reloading import Reloader
from detext.server.scoring import Parser, Scoring, encoded

SCORING_ROUTES: dict[str, Parser] = {
    "/rank": own_api.rank,
    "/predict": own_api.predict,
    "/rerank": rerank_api.either,
    "/v1/rerank": rerank_api.cohere,
    "/v2/rerank": rerank_api.cohere,
}
_CLIENT_LEFT = 499  # As nginx counts it.
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 429: {"Retry-After": "1"}}
_STALE = "A new model cannot be loaded, so the earlier one is served. The log says why."


class Routes:
    """The handlers. With a `key`, the routes that score and /metrics need it."""

    def __init__(self, models: Reloader, scoring: Scoring, metrics: Metrics, key: bytes) -> None:
        self._models, self._scoring, self._metrics, self._key = models, scoring, metrics, key

    def app(self) -> Starlette:
        pages = {
            "/health": self._health,
            "/info": self._info,
            "/metrics": self._prometheus,
            "/openapi.json": self._openapi,
            "/docs": self._docs,
        }
        routes = [
            Route(path, functools.partial(self._score, path), methods=["POST"]) for path in SCORING_ROUTES
        ]
        routes += [Route(path, handler) for path, handler in pages.items()]
        return Starlette(routes=routes, exception_handlers={HTTPException: _no_route, Refusal: _on_refusal})

    async def _score(self, path: str, request: Request) -> Response:
        start = time.perf_counter()
        try:
            self._check_key(request)
            response = _json(await self._scoring.reply(request, SCORING_ROUTES[path]))
            self._metrics.seconds.labels(path).observe(time.perf_counter() - start)
        except (Exception, asyncio.CancelledError) as error:
            response = _refused(_as_refusal(error), path=path)
            # Its frames hold the body, and the futures that hold it: a cycle, which would be freed late.
            error.__traceback__ = error.__context__ = error.__cause__ = None
        self._metrics.requests.labels(path, response.status_code).inc()
        return response

    async def _health(self, request: Request) -> Response:
        model = self._models.current
        note = {"note": _STALE} if self._models.problem else {}
        return _json(encoded({"status": "ok", "model": model.version, "task": model.schema.task, **note}))

    async def _info(self, request: Request) -> Response:
        return _json(encoded(rerank_api.info(self._models.current)))

    async def _prometheus(self, request: Request) -> Response:
        self._check_key(request)
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def _openapi(self, request: Request) -> Response:
        return _json(encoded(await self._description()))

    async def _docs(self, request: Request) -> Response:
        html = page.render(await self._description())
        return Response(html, headers={"Content-Security-Policy": page.POLICY}, media_type="text/html")

    async def _description(self) -> dict[str, Any]:
        return await asyncio.to_thread(openapi.description, self._models.current, bool(self._key))

    def _check_key(self, request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
        if self._key and not (hmac.compare_digest(given.strip(), self._key) and scheme.lower() == b"bearer"):
            raise Refusal("The key is missing or wrong. Send it as Authorization: Bearer KEY.", 401)


def _as_refusal(error: BaseException) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, DetextError):
        return Refusal.of(error)
    if isinstance(error, ClientDisconnect):
        return Refusal("The client has left.", _CLIENT_LEFT)
    if isinstance(error, asyncio.CancelledError):
        return Refusal("The server is stopping. Send the request again.", 503)
    # Without the error's message, which may quote the request.
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    log.error(f"A request failed with {type(error).__name__}, which is a bug in DeText:\n{frames}")
    return Refusal("The server failed on this request. Its log says where.", 500)


async def _no_route(request: Request, error: Any) -> Response:
    if error.status_code == 405:
        refusal = Refusal(f"This route takes {error.headers['Allow']}.", 405)
    else:
        refusal = Refusal("There is no such route. /docs lists them.", error.status_code)
    return _refused(refusal, error.headers)


async def _on_refusal(request: Request, error: Any) -> Response:
    return _refused(error)


def _refused(refusal: Refusal, headers: dict[str, str] | None = None, path: str = "") -> Response:
    """Cohere's clients read `message`, and Jina's `detail`. Infinity's need a 422's detail as a list."""
    message, is_listed = str(refusal), (path, refusal.status) == ("/rerank", 422)
    detail = [{"loc": ["body"], "msg": message, "type": "value_error"}] if is_listed else message
    body = encoded({"message": message, "detail": detail})
    return _json(body, refusal.status, headers or _HEADERS.get(refusal.status))


def _json(body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(body, status, headers, "application/json")
