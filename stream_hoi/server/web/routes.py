"""The HTTP side of a server: the page, its JSON calls, and who may make them."""

import asyncio
import json
from base64 import b64encode
from dataclasses import asdict
from pathlib import Path
from typing import Any
from uuid import uuid4

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from stream_hoi.errors import InputError, StreamHoiError
from stream_hoi.server.access import Access, is_loopback
from stream_hoi.server.app import App
from stream_hoi.server.cameras.camera import Camera
from stream_hoi.server.config import CameraSettings
from stream_hoi.server.errors import LimitExceeded, NotFound
from stream_hoi.server.web import metrics
from stream_hoi.video.location import without_secrets

MAX_UPLOAD_BYTES = 2 << 30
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
    handlers = _Handlers(app)
    site.add_routes(
        [
            web.get("/", handlers.page),
            web.static("/page", _PAGE),
            web.get("/healthz", handlers.alive),
            web.get("/readyz", handlers.ready),
            web.get("/metrics", handlers.metrics),
            web.get("/api/state", handlers.state),
            web.get("/api/picture", handlers.picture),
            web.put("/api/camera", handlers.set_camera),
            web.delete("/api/camera", handlers.remove_camera),
            web.put("/api/video", handlers.add_video),
            web.get("/api/events", handlers.events),
            web.get(r"/api/snapshots/{id:\d{1,15}}", handlers.snapshot),
        ]
    )

    async def secure(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_SECURITY_HEADERS)

    site.on_response_prepare.append(secure)
    return site


def _guard(access: Access, host: str) -> Middleware:
    """Middleware that keeps out strangers, and other pages in the operator's browser."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _OPEN_TO_ALL:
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


class _Handlers:
    """The request handlers. A camera is named in the query string, where any text is only text."""

    def __init__(self, app: App) -> None:
        self._app, self._registry = app, metrics.registry(app)

    async def page(self, _: web.Request) -> web.StreamResponse:
        return web.FileResponse(_PAGE / "index.html")

    async def alive(self, _: web.Request) -> web.Response:
        return web.Response(text="alive")

    async def ready(self, _: web.Request) -> web.Response:
        failing = not self._app.backend.ready
        return web.Response(status=503 if failing else 200, text="failing" if failing else "ready")

    async def metrics(self, _: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest, self._registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def state(self, _: web.Request) -> web.Response:
        app = self._app
        return web.json_response(
            {
                "engine": app.backend.engine.description,
                "problems": await asyncio.to_thread(app.problems),
                "cameras": list(map(_described, app.cameras.by_name.values())),
            }
        )

    async def picture(self, request: web.Request) -> web.Response:
        """The latest frame with its result, unless that is the frame which the page already has."""
        camera = self._app.cameras[request.query.get("name", "")]
        is_new = camera.latest and str(camera.latest.result.frame) != request.query.get("has")
        if not is_new or not (preview := await asyncio.to_thread(camera.job.preview)):
            return web.Response(status=204)
        return web.json_response(
            {"jpeg": b64encode(preview.jpeg).decode(), **asdict(preview.result)}
        )

    async def set_camera(self, request: web.Request) -> web.Response:
        try:
            settings = CameraSettings.checked(
                json.loads(await request.read()), "Cannot set the camera"
            )
        except (ValueError, RecursionError) as error:
            raise InputError(f"The camera's settings are not JSON: {error}.") from None
        camera = await asyncio.to_thread(
            self._app.cameras.set, request.query.get("name", ""), settings
        )
        return web.json_response(_described(camera))

    async def remove_camera(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._app.cameras.remove, request.query.get("name", ""))
        return web.Response(status=204)

    async def add_video(self, request: web.Request) -> web.Response:
        """Store an uploaded video, as a camera that plays in a loop."""
        cameras, name = self._app.cameras, request.query.get("name", "")
        if not 0 < (request.content_length or 0) <= MAX_UPLOAD_BYTES:
            raise InputError(
                f"A video must state its length, of 1 byte to {MAX_UPLOAD_BYTES >> 30} GiB."
            )
        cameras.check_new(name)
        cameras.uploads.mkdir(mode=0o700, exist_ok=True)
        file = cameras.uploads / uuid4().hex
        try:
            with file.open("wb") as sink:
                async for chunk in request.content.iter_chunked(1 << 20):
                    await asyncio.to_thread(sink.write, chunk)
            camera = await asyncio.to_thread(cameras.add_upload, name, file)
        except BaseException:
            file.unlink(missing_ok=True)
            raise
        return web.json_response(_described(camera))

    async def events(self, request: web.Request) -> web.Response:
        camera, phrase = (request.query.get(key, "")[:200] for key in ("camera", "phrase"))
        found = await asyncio.to_thread(self._app.event_log.search, camera, phrase, limit=48)
        return web.json_response(list(map(asdict, found)))

    async def snapshot(self, request: web.Request) -> web.Response:
        jpeg = await asyncio.to_thread(self._app.event_log.snapshot, int(request.match_info["id"]))
        if jpeg is None:
            raise NotFound("That event has no snapshot.")
        return web.Response(body=jpeg, content_type="image/jpeg")


def _described(camera: Camera) -> dict[str, Any]:
    return {
        "name": camera.name,
        "address": without_secrets(camera.settings.url),
        "settings": camera.settings.model_dump(exclude={"url"}, exclude_defaults=True),
        "phrases": len(camera.queries),
        "meanings": {each.query: each.meaning for each in camera.explanations},
        **asdict(camera.health),
    }
