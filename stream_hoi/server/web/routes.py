"""The HTTP side of a server: the page, its JSON calls, and who may make them."""

import asyncio
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from stream_hoi.errors import InputError, StreamHoiError
from stream_hoi.server import links
from stream_hoi.server.access import Access, is_loopback
from stream_hoi.server.app import App
from stream_hoi.server.errors import LimitExceeded, NotFound
from stream_hoi.server.web import metrics
from stream_hoi.server.web.cameras import CameraRoutes
from stream_hoi.server.web.events import EventRoutes
from stream_hoi.server.web.marks import MarkRoutes

_PAGE = Path(__file__).with_name("page")
_OPEN_TO_ALL = ("/healthz", "/readyz")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def application(app: App, access: Access) -> web.Application:
    site = web.Application(middlewares=[_guard(access, app.config.host), _statuses])
    site.add_routes([web.get("/", _page), web.static("/page", _PAGE)])
    for part in (_HealthRoutes, CameraRoutes, EventRoutes, MarkRoutes):
        site.add_routes(part(app).routes)

    async def secure(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_SECURITY_HEADERS)
        if _is_shared(request):  # A dashboard or a notification may show it.
            response.headers["Cross-Origin-Resource-Policy"] = "cross-origin"

    site.on_response_prepare.append(secure)
    return site


def _is_shared(request: web.Request) -> bool:
    """Whether it has been routed to a handler of signed links, which does its own check."""
    resource = request.match_info.route.resource
    return resource is not None and resource.canonical.startswith(f"{links.PREFIX}/")


def _guard(access: Access, host: str) -> Middleware:
    """Middleware that keeps out strangers, and other pages in the operator's browser."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _OPEN_TO_ALL or _is_shared(request):
            return await handler(request)
        # A page can point a name of its own at this machine, and would then count as ours.
        if is_loopback(host) and not access.needs_token and not is_loopback(request.url.host or ""):
            raise web.HTTPForbidden(
                text="Without a token, open this server as 127.0.0.1 or localhost."
            )
        origin = request.headers.get("Origin")
        if origin and origin.partition("://")[2] != request.host:
            raise web.HTTPForbidden(text="Another site may not call this server.")
        if not access.admits(request.headers.get("Authorization", "")):
            challenge = {"WWW-Authenticate": 'Basic realm="stream-hoi"'}
            raise web.HTTPUnauthorized(headers=challenge, text="Give the token as the password.")
        return await handler(request)

    return check


@web.middleware
async def _statuses(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (StreamHoiError, OSError) as error:
        statuses: dict[type, int] = {NotFound: 404, InputError: 400, LimitExceeded: 429}
        return web.Response(status=statuses.get(type(error), 500), text=str(error))


async def _page(_: web.Request) -> web.StreamResponse:
    return web.FileResponse(_PAGE / "index.html")


class _HealthRoutes:
    """`/healthz`, `/readyz` and `/metrics`."""

    def __init__(self, app: App) -> None:
        self._app, self._registry = app, metrics.registry(app)
        self.routes = [
            web.get("/healthz", self.alive),
            web.get("/readyz", self.ready),
            web.get("/metrics", self.metrics),
        ]

    async def alive(self, _: web.Request) -> web.Response:
        return web.Response(text="alive")

    async def ready(self, _: web.Request) -> web.Response:
        failing = not self._app.backend.ready
        return web.Response(status=503 if failing else 200, text="failing" if failing else "ready")

    async def metrics(self, _: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest, self._registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})
