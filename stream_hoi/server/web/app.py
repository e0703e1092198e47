"""The calls behind the page."""

import asyncio
import json
from base64 import b64encode
from dataclasses import asdict
from pathlib import Path
from typing import Any
from uuid import uuid4

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from stream_hoi.errors import InputError, StreamHoiError
from stream_hoi.server import metrics
from stream_hoi.server.access import Access
from stream_hoi.server.cameras import Camera
from stream_hoi.server.config import CameraSettings
from stream_hoi.server.fleet import Full, NotFound
from stream_hoi.server.station import Station
from stream_hoi.server.web.guard import HEADERS, guard
from stream_hoi.video.location import without_secrets

MAX_UPLOAD_BYTES = 2 << 30
_PAGE = Path(__file__).with_name("page")


def application(station: Station, access: Access) -> web.Application:
    app = web.Application(middlewares=[guard(access, station.config.host), _statuses])
    calls = _Calls(station)
    app.add_routes(
        [
            web.get("/", calls.page),
            web.static("/page", _PAGE),
            web.get("/healthz", calls.alive),
            web.get("/readyz", calls.ready),
            web.get("/metrics", calls.metrics),
            web.get("/api/state", calls.state),
            web.get("/api/picture", calls.picture),
            web.put("/api/camera", calls.set_camera),
            web.delete("/api/camera", calls.remove_camera),
            web.put("/api/video", calls.add_video),
            web.get("/api/events", calls.events),
            web.get(r"/api/snapshots/{id:\d{1,15}}", calls.snapshot),
        ]
    )

    async def secure(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    app.on_response_prepare.append(secure)
    return app


@web.middleware
async def _statuses(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (StreamHoiError, OSError) as error:
        statuses: dict[type, int] = {NotFound: 404, InputError: 400, Full: 429}
        return web.Response(status=statuses.get(type(error), 500), text=str(error))


class _Calls:
    """A camera is named in the query string, where any text is only text."""

    def __init__(self, station: Station) -> None:
        self._station, self._registry = station, metrics.registry(station)

    async def page(self, _: web.Request) -> web.StreamResponse:
        return web.FileResponse(_PAGE / "index.html")

    async def alive(self, _: web.Request) -> web.Response:
        return web.Response(text="alive")

    async def ready(self, _: web.Request) -> web.Response:
        failing = not self._station.crew.ready
        return web.Response(status=503 if failing else 200, text="failing" if failing else "ready")

    async def metrics(self, _: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest, self._registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def state(self, _: web.Request) -> web.Response:
        station = self._station
        return web.json_response(
            {
                "engine": station.crew.engine.description,
                "problems": station.problems(),
                "cameras": list(map(_described, station.fleet.cameras.values())),
            }
        )

    async def picture(self, request: web.Request) -> web.Response:
        """The latest frame with its result, unless that is the frame which the page already has."""
        camera = self._station.fleet[request.query.get("name", "")]
        is_new = camera.latest and str(camera.latest.result.frame) != request.query.get("has")
        if not is_new or not (pictured := await asyncio.to_thread(camera.job.picture)):
            return web.Response(status=204)
        result, jpeg = pictured
        return web.json_response({"jpeg": b64encode(jpeg).decode(), **asdict(result)})

    async def set_camera(self, request: web.Request) -> web.Response:
        try:
            settings = CameraSettings.checked(
                json.loads(await request.read()), "Cannot set the camera"
            )
        except ValueError as error:
            raise InputError(f"The camera's settings are not JSON: {error}.") from None
        camera = await asyncio.to_thread(
            self._station.fleet.set, request.query.get("name", ""), settings
        )
        return web.json_response(_described(camera))

    async def remove_camera(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._station.fleet.remove, request.query.get("name", ""))
        return web.Response(status=204)

    async def add_video(self, request: web.Request) -> web.Response:
        """The video becomes a camera that plays in a loop."""
        fleet, name = self._station.fleet, request.query.get("name", "")
        if not 0 < (request.content_length or 0) <= MAX_UPLOAD_BYTES:
            raise InputError(
                f"A video must state its length, of 1 byte to {MAX_UPLOAD_BYTES >> 30} GiB."
            )
        if name in fleet.cameras:
            raise InputError(f"There is already a camera named {name}.")
        fleet.uploads.mkdir(mode=0o700, exist_ok=True)
        file = fleet.uploads / uuid4().hex
        try:
            with file.open("wb") as sink:
                async for chunk in request.content.iter_chunked(1 << 20):
                    sink.write(chunk)
            camera = await asyncio.to_thread(fleet.set, name, CameraSettings(), upload=file)
        except BaseException:
            file.unlink(missing_ok=True)
            raise
        return web.json_response(_described(camera))

    async def events(self, request: web.Request) -> web.Response:
        camera, phrase = (request.query.get(key, "")[:200] for key in ("camera", "phrase"))
        found = await asyncio.to_thread(self._station.journal.log.search, camera, phrase, limit=48)
        return web.json_response(list(map(asdict, found)))

    async def snapshot(self, request: web.Request) -> web.Response:
        jpeg = await asyncio.to_thread(
            self._station.journal.log.snapshot, int(request.match_info["id"])
        )
        if jpeg is None:
            raise NotFound("That event has no snapshot.")
        return web.Response(body=jpeg, content_type="image/jpeg")


def _described(camera: Camera) -> dict[str, Any]:
    return {
        "name": camera.name,
        "address": without_secrets(camera.settings.url),
        "settings": camera.settings.model_dump(exclude={"url"}, exclude_defaults=True),
        "phrases": len(camera.phrases),
        **asdict(camera.health),
    }
