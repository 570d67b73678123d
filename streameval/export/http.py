"""The read-only HTTP server. It runs on an event loop of its own, so a slow client holds nothing but its socket."""

import asyncio
import base64
import hmac
import ssl
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from importlib.resources.abc import Traversable
from typing import Any, Literal, Protocol

import msgspec
from aiohttp import web

from streameval.core import metrics as m
from streameval.core.config import Address, HttpConfig, SparkConfig
from streameval.core.errors import ConfigError, Failure, StateError
from streameval.core.metrics import Sample
from streameval.core.snapshot import Snapshot
from streameval.export.as_json import (
    details_json,
    examples_json,
    findings_json,
    monitor_json,
    parts_json,
    sample_json,
    stopped_json,
)
from streameval.export.board import Board
from streameval.export.history import history_json, history_query, trends_json
from streameval.export.page_files import page_files
from streameval.export.period import MOST_AT_ONCE, PeriodQueries, Route
from streameval.export.prometheus import CONTENT_TYPE
from streameval.export.sending import Sender

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_PAGE_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_PROBES = ("/-/healthy", "/-/ready")
# Two headers, because Chromium reads only the first challenge of each.
_CHALLENGES = [("WWW-Authenticate", "Bearer"), ("WWW-Authenticate", 'Basic realm="streameval"')]
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class DaemonStatus(Protocol):
    """What the process says of itself, apart from its monitors' figures."""

    def samples(self) -> list[Sample]: ...

    def why_unhealthy(self) -> str | None: ...

    def why_not_ready(self) -> str | None: ...


class Server:
    def __init__(
        self,
        board: Board,
        status: DaemonStatus,
        listen: Address,
        config: HttpConfig,
        state_dir: str,
        spark: SparkConfig | None = None,
    ) -> None:
        self._board, self._status = board, status
        self._token = config.bearer_token
        self._sender, self._periods = Sender(), PeriodQueries(state_dir, spark)
        # Queries on the ledger have threads of their own, so no scrape waits for one. A spare one refuses the excess.
        self._threads, self._for_examples, self._for_periods = map(ThreadPoolExecutor, (2, 1, MOST_AT_ONCE + 1))
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(self._application(), access_log=None, shutdown_timeout=0.1)
        tls = _tls(config)
        try:
            self._loop.run_until_complete(self._runner.setup())
            self._loop.run_until_complete(web.TCPSite(self._runner, *listen, ssl_context=tls).start())
        except OSError as error:
            self._loop.close()
            raise Failure(f"cannot listen on {listen.host}:{listen.port}: {error.strerror}") from None
        host = f"[{listen.host}]" if ":" in listen.host else listen.host
        self.url = f"http{'s' if tls else ''}://{host}:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, name="http", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._periods.stop()
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        for threads in (self._threads, self._for_examples, self._for_periods):
            threads.shutdown(wait=False, cancel_futures=True)
        self._loop.close()

    def _application(self) -> web.Application:
        board, status = self._board, self._status

        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            if request.path not in _PROBES and not self._is_authorised(request):
                raise web.HTTPUnauthorized(headers=_CHALLENGES)
            try:
                return await handler(request)
            except StateError as error:  # some answers are read from the state's files
                raise web.HTTPServiceUnavailable(text=f"{error.naming(request.match_info['name'])}\n") from None

        app = web.Application(middlewares=[guard])
        app.router.add_get(
            "/metrics", self._computed(lambda request: board.metrics_page(status.samples()), CONTENT_TYPE)
        )
        app.router.add_get("/-/healthy", _probe(status.why_unhealthy))
        app.router.add_get("/-/ready", _probe(status.why_not_ready))
        app.router.add_get("/api/v1/monitors", self._json(self._monitors))
        app.router.add_get("/api/v1/monitors/{name}", self._json(self._monitor))
        app.router.add_get("/api/v1/monitors/{name}/details", self._json(self._details))
        app.router.add_get("/api/v1/monitors/{name}/trends", self._json(self._trends))
        app.router.add_get("/api/v1/monitors/{name}/history", self._any_history)
        app.router.add_get("/api/v1/monitors/{name}/examples", self._json(self._examples, self._for_examples))
        app.router.add_get("/api/v1/monitors/{name}/period", self._of_ledger("period"))
        app.router.add_get("/api/v1/monitors/{name}/explain", self._of_ledger("explain"))
        app.router.add_get("/api/v1/monitors/{name}/slices", self._json(partial(self._parts, "slices")))
        app.router.add_get("/api/v1/monitors/{name}/features", self._json(partial(self._parts, "features")))
        app.router.add_get("/api/v1/findings", self._json(self._findings))
        for name, path in page_files().items():
            app.router.add_get(f"/{name}".removesuffix("index.html"), self._static(path))
        return app

    def _computed(
        self, make: Callable[[web.Request], list[bytes]], content_type: str, threads: Executor | None = None
    ) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            return await self._sender.answer(
                request, make, _HEADERS | {"Content-Type": content_type}, threads or self._threads
            )

        return handle

    def _json(self, make: Callable[[web.Request], Any], threads: Executor | None = None) -> Handler:
        return self._computed(lambda request: [msgspec.json.encode(make(request))], "application/json", threads)

    def _of_ledger(self, route: Route) -> Handler:
        def make(request: web.Request) -> list[bytes]:
            return [self._periods.answer(route, self._snapshot(request).config, request)]

        return self._computed(make, "application/json", self._for_periods)

    async def _any_history(self, request: web.Request) -> web.StreamResponse:
        """The timeline has that of models and slices. Only the ledger has a segment's."""
        return await (self._of_ledger("history") if "where" in request.query else self._json(self._history))(request)

    def _static(self, path: Traversable) -> Handler:
        content_type = _PAGE_TYPES.get(path.name.rpartition(".")[2], "text/plain")
        return self._computed(lambda _: [path.read_bytes()], f"{content_type}; charset=utf-8")

    def _is_authorised(self, request: web.Request) -> bool:
        """A browser cannot send a bearer token, so the token also works as the password of basic authentication."""
        if self._token is None:
            return True
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        credential = offered.encode(errors="replace")
        if scheme.lower() == "basic":
            try:
                credential = base64.b64decode(credential).partition(b":")[2]
            except ValueError:
                return False
        return scheme.lower() in ("basic", "bearer") and hmac.compare_digest(credential, self._token.value.encode())

    def _snapshot(self, request: web.Request) -> Snapshot:
        snapshot = self._board.snapshots.get(request.match_info["name"])
        if cause := self._board.stopped.get(request.match_info["name"]):
            raise web.HTTPServiceUnavailable(text=f"this monitor has stopped: {cause}\n")
        if snapshot is None:
            raise web.HTTPNotFound(text="no such monitor; see /api/v1/monitors\n")
        return snapshot

    def _monitor(self, request: web.Request) -> Any:
        cause = self._board.stopped.get(name := request.match_info["name"])
        return stopped_json(name, cause) if cause else monitor_json(self._snapshot(request))

    def _monitors(self, request: web.Request) -> Any:
        why_not_ready = self._status.why_not_ready()
        return {
            "monitors": [
                {"name": name, "task": one.config.task, "latest_record": _latest_record(one)}
                for name, one in self._board.snapshots.items()
            ],
            "stopped": self._board.stopped,
            "alert_labels": self._board.alert_labels,
            "ready": why_not_ready is None,
            "why_not_ready": why_not_ready,
            "why_unhealthy": self._status.why_unhealthy(),
            "now": time.time(),
            "samples": [sample_json(sample) for sample in self._status.samples()],
        }

    def _details(self, request: web.Request) -> Any:
        details = details_json(self._snapshot(request), request.query.get("window"), request.query.get("model"))
        if request.query.get("class_curves") == "false":
            details = [detail | {"class_curves": {}} if "class_curves" in detail else detail for detail in details]
        return {"details": details}

    def _parts(self, parts: Literal["slices", "features"], request: web.Request) -> Any:
        query = request.query
        return {parts: parts_json(self._snapshot(request), parts, query.get("window"), query.get("model"))}

    def _examples(self, request: web.Request) -> Any:
        return {"examples": examples_json(self._snapshot(request), request.query, is_bounded=True)}

    def _history(self, request: web.Request) -> Any:
        snapshot = self._snapshot(request)
        try:
            return {"history": history_json(snapshot.history(history_query(snapshot, request.query)))}
        except ConfigError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None

    def _findings(self, request: web.Request) -> Any:
        snapshots = self._board.snapshots
        return {
            "findings": [{"monitor": name} | one for name, own in snapshots.items() for one in findings_json(own)],
            "learning": {name: own.caveats for name, own in snapshots.items()},
        }

    def _trends(self, request: web.Request) -> Any:
        return {"trends": trends_json(self._snapshot(request))}


def _latest_record(snapshot: Snapshot) -> float | None:
    return max(
        (one.value or 0 for one in snapshot.stream_samples if one.metric is m.LAST_RECORD_TIMESTAMP), default=None
    )


def _probe(why_not: Callable[[], str | None]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        reason = why_not()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n", headers=_HEADERS)

    return handle


def _tls(config: HttpConfig) -> ssl.SSLContext | None:
    if not config.tls_certfile:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(config.tls_certfile, config.tls_keyfile, password="")
    except OSError as error:
        raise ConfigError(f"http.tls_certfile: cannot load {config.tls_certfile} and its key: {error}") from None
    return context
