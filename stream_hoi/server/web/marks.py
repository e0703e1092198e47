"""The routes of marks."""

import asyncio
import time
from base64 import b64encode
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Literal

from aiohttp import web
from pydantic import Field, FiniteFloat

from stream_hoi.errors import InputError
from stream_hoi.paraphrases import meaning
from stream_hoi.pipeline.samples import PAST
from stream_hoi.results import Box, Mark
from stream_hoi.server.app import App
from stream_hoi.server.cameras.camera import Camera
from stream_hoi.server.errors import NotFound
from stream_hoi.server.marks.records import marked_query
from stream_hoi.server.web.requests import ID, read_body, read_id, read_name, read_query
from stream_hoi.settings import Settings

_REFUSED = "Cannot mark it"


class _Verdict(Settings):
    verdict: Literal["right", "wrong"]


class _Moment(Settings):
    time: FiniteFloat | None = None
    """Seconds since 1970, by the server's clock. By default, now."""


class _Missed(_Moment):
    query: str
    box: Box | None = None


class _Listing(Settings):
    camera: str = ""
    query: str = ""
    limit: int = Field(default=48, ge=1)


class MarkRoutes:
    """`/api/marks`, and marking an event or a camera's moment."""

    def __init__(self, app: App) -> None:
        self._app, self._marks = app, app.marks
        self.routes = [
            web.get("/api/marks", self.find),
            web.delete(f"/api/marks/{ID}", self.undo),
            web.get(f"/api/marks/{ID}/picture", self.picture),
            web.put(f"/api/events/{ID}/mark", self.mark_event),
            web.get("/api/camera/moment", self.moment),
            web.post("/api/camera/missed", self.mark_missed),
            web.get("/api/camera/marks", self.of_camera),
        ]

    async def find(self, request: web.Request) -> web.Response:
        asked = read_query(request, _Listing, "Cannot list the marks")
        marks = await asyncio.to_thread(self._marks.find, asked.query, asked.camera)
        listed = list(map(asdict, marks[: asked.limit]))
        return web.json_response({"marks": listed, "total": len(marks)})

    async def undo(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._marks.undo, read_id(request))
        return web.Response(status=204)

    async def picture(self, request: web.Request) -> web.Response:
        jpeg = await asyncio.to_thread(self._marks.picture, read_id(request))
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def mark_event(self, request: web.Request) -> web.Response:
        given = await read_body(request, _Verdict, _REFUSED)
        mark = await asyncio.to_thread(self._marks.mark_event, read_id(request), given.verdict)
        return web.json_response(asdict(mark))

    async def moment(self, request: web.Request) -> web.Response:
        """What a mark of that time would be about. It has no `jpeg` if nobody was seen."""
        camera, now = self._app.cameras[read_name(request)], time.time()
        when = read_query(request, _Moment, "Cannot show that moment").time or now
        answer: dict[str, Any] = {"time": when, "oldest": now - PAST}
        moment = await asyncio.to_thread(camera.job.moment, max(now - when, 0))
        if moment and when >= now - PAST:
            answer["jpeg"] = b64encode(moment.picture).decode()
            answer["boxes"] = [box for box, _ in moment.actors]
        return web.json_response(answer)

    async def mark_missed(self, request: web.Request) -> web.Response:
        camera = self._app.cameras[read_name(request)]
        given = await read_body(request, _Missed, _REFUSED)
        about = camera, given.query, given.time, given.box
        return web.json_response(asdict(await asyncio.to_thread(self._marks.mark_missed, *about)))

    async def of_camera(self, request: web.Request) -> web.Response:
        camera = self._app.cameras[read_name(request)]
        return web.json_response(await asyncio.to_thread(self._by_phrase, camera))

    def _by_phrase(self, camera: Camera) -> list[tuple[str, list[dict[str, Any]]]]:
        """Each of a camera's phrases, with the marks of it and its paraphrases on that camera."""
        marks = defaultdict(list)
        for mark in self._marks.find(camera=camera.name):
            with suppress(InputError):  # Today's grammar refuses its query.
                described = asdict(mark) | {"duration": self._duration(mark)}
                marks[meaning(marked_query(mark.query))].append(described)
        return [(query.text, marks[meaning(query)]) for query in camera.queries]

    def _duration(self, mark: Mark) -> float | None:
        with suppress(NotFound):
            return self._app.event_log.event(mark.event).duration
        return None
