"""The routes of the live view and of cameras' settings."""

import asyncio
from base64 import b64encode
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from aiohttp import web

from stream_hoi.errors import InputError
from stream_hoi.server.app import App
from stream_hoi.server.cameras.camera import Camera
from stream_hoi.server.cameras.edit import CameraEdit
from stream_hoi.server.config import CameraSettings, QuerySettings
from stream_hoi.server.web.requests import read_body, read_name
from stream_hoi.video.location import Url, is_url, without_secrets

MAX_UPLOAD_BYTES = 2 << 30
_REFUSED = "Cannot set the camera"
_ON_A_CARD = 4  # Phrases.


class CameraRoutes:
    """`/api/state`, `/api/camera`, `/api/picture` and `/api/video`."""

    def __init__(self, app: App) -> None:
        self._app, self._cameras = app, app.cameras
        self.routes = [
            web.get("/api/state", self.state),
            web.get("/api/picture", self.picture),
            web.get("/api/camera", self.get),
            web.post("/api/camera", self.add),
            web.put("/api/camera", self.set),
            web.patch("/api/camera", self.edit),
            web.delete("/api/camera", self.remove),
            web.post("/api/camera/reset", self.reset),
            web.put("/api/video", self.add_video),
        ]

    async def state(self, _: web.Request) -> web.Response:
        return web.json_response(
            {
                "engine": self._app.backend.engine.description,
                "problems": await asyncio.to_thread(self._app.problems),
                "cameras": list(map(_summary, self._cameras.by_name.values())),
                "removed": self._cameras.removed,
                "max_upload_bytes": MAX_UPLOAD_BYTES,
            }
        )

    async def picture(self, request: web.Request) -> web.Response:
        """The latest frame with its result, unless that is the frame which the page already has."""
        camera = self._cameras[read_name(request)]
        is_new = camera.latest and str(camera.latest.result.frame) != request.query.get("has")
        if not is_new or not (preview := await asyncio.to_thread(camera.job.preview)):
            return web.Response(status=204)
        readings = [{"query": text, **vars(each)} for text, each in preview.readings.items()]
        jpeg = b64encode(preview.jpeg).decode()
        return web.json_response({"jpeg": jpeg, "readings": readings, **asdict(preview.result)})

    async def get(self, request: web.Request) -> web.Response:
        return await self._details(self._cameras[read_name(request)])

    async def add(self, request: web.Request) -> web.Response:
        settings = await read_body(request, CameraSettings, _REFUSED)
        camera = await asyncio.to_thread(self._cameras.add, read_name(request), settings)
        return await self._details(camera)

    async def set(self, request: web.Request) -> web.Response:
        settings = await read_body(request, CameraSettings, _REFUSED)
        camera = await asyncio.to_thread(self._cameras.set, read_name(request), settings)
        return await self._details(camera)

    async def edit(self, request: web.Request) -> web.Response:
        edit = await read_body(request, CameraEdit, _REFUSED)
        camera = await asyncio.to_thread(self._cameras.edit, read_name(request), edit)
        return await self._details(camera)

    async def reset(self, request: web.Request) -> web.Response:
        return await self._details(await asyncio.to_thread(self._cameras.reset, read_name(request)))

    async def remove(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._cameras.remove, read_name(request))
        return web.Response(status=204)

    async def add_video(self, request: web.Request) -> web.Response:
        """Store an uploaded video, as a camera that plays in a loop."""
        cameras, name = self._cameras, read_name(request)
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
        return await self._details(camera)

    async def _details(self, camera: Camera) -> web.Response:
        """The summary, and all that the camera's own view needs."""
        settings, configured = camera.settings, self._cameras.configured.get(camera.name)
        listed = settings.with_defaults(self._app.defaults)
        phrases = await asyncio.to_thread(_phrases, camera)
        details = {
            "list": phrases,
            "uses_vocabulary": listed.uses_vocabulary,
            "is_configured": configured is not None,
            "is_changed": configured not in (None, settings),
            "has_login": is_url(settings.url) and bool(Url.parse(settings.url).login),
            "is_address_whole": _is_shown_whole(settings.url),
        }
        return web.json_response(_summary(camera) | details)


def _summary(camera: Camera) -> dict[str, Any]:
    queries = camera.queries
    return {
        "name": camera.name,
        "address": without_secrets(camera.settings.url),
        "is_upload": camera.is_upload,
        "settings": camera.settings.model_dump(exclude={"url"}, exclude_defaults=True),
        "phrases": len(queries),
        "first_phrases": [query.text for query in queries[:_ON_A_CARD]],
        "meanings": {each.query: each.meaning for each in camera.explanations},
        "fault": camera.fault,
        "notice": f"{camera.pace.problem} {camera.notice}".strip(),
        "refused": len(camera.watchlist.refusals),
        **asdict(camera.health),
    }


def _phrases(camera: Camera) -> list[dict[str, Any]]:
    """All that it looks for, and what it cannot, each with its rule and how it was understood."""
    refusals = camera.watchlist.refusals
    meanings = {query.text: query.explain() for query in camera.queries}
    own = {each.text: each for each in camera.settings.queries}
    inherited = {text: QuerySettings(query=text) for text in meanings if text not in own}
    return [
        {"text": text, "meaning": meanings.get(text, ""), "refusal": refusals.get(text, "")}
        | rule.model_dump(exclude={"query", "action"})
        for text, rule in (inherited | own).items()
    ]


def _is_shown_whole(url: str) -> bool:
    """Whether nothing but its login is hidden, so that what is shown can be edited."""
    if not is_url(url):
        return False
    parsed = Url.parse(url)
    return parsed.verify and parsed.without_login == without_secrets(url)
