"""The routes of the event log."""

import asyncio
from dataclasses import asdict
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import Field

from stream_hoi.errors import InputError
from stream_hoi.queries import MAX_QUERY_LENGTH
from stream_hoi.results import LoggedEvent
from stream_hoi.server import links
from stream_hoi.server.app import App
from stream_hoi.server.errors import NotFound
from stream_hoi.server.events.history import EventFilter, Page
from stream_hoi.server.web.requests import ID, read_id, read_query
from stream_hoi.settings import Settings

_CLIP_WAIT, _POLL = 45.0, 0.25  # Seconds. A clip is cut within 30 of its event's start.
_NO_CLIP = "That event has no clip. It may not be cut yet, or may have been pruned."


class _Search(Settings):
    """The parameters of a search. See `EventFilter`."""

    camera: str = ""
    phrase: str = ""
    query: str = ""
    since: float | None = None
    until: float | None = None
    cursor: str = ""
    limit: int = Field(default=48, ge=1, le=500)


class EventRoutes:
    """`/api/history`, `/api/events` and each event's snapshot and clip."""

    def __init__(self, app: App) -> None:
        self._app, self._log = app, app.event_log
        shared = f"{links.PREFIX}/{ID}/{{signature}}"
        self.routes = [
            web.get("/api/history", self.history),
            web.get("/api/events", self.latest),
            web.get(f"/api/events/{ID}", self.event),
            web.get(f"/api/snapshots/{ID}", self.snapshot),
            web.get(f"/api/clips/{ID}", self.clip),
            web.get(f"/api/clips/{ID}/boxes", self.clip_boxes),
            web.get(f"{shared}/snapshot.jpg", self._signed(self.snapshot)),
            web.get(f"{shared}/clip.mp4", self._signed(self.awaited_clip)),
        ]

    async def history(self, request: web.Request) -> web.Response:
        """One page of a search, and the cameras that have events, removed ones too."""
        page = await self._search(request)
        return web.json_response(
            {
                "events": await asyncio.to_thread(self._described, page.events),
                "total": page.total,
                "next": page.next,
                "cameras": await asyncio.to_thread(self._log.cameras),
            }
        )

    async def latest(self, request: web.Request) -> web.Response:
        return web.json_response(list(map(asdict, (await self._search(request)).events)))

    async def event(self, request: web.Request) -> web.Response:
        event = await asyncio.to_thread(self._log.event, read_id(request))
        (described,) = await asyncio.to_thread(self._described, [event])
        return web.json_response(described)

    async def snapshot(self, request: web.Request) -> web.Response:
        if (jpeg := await asyncio.to_thread(self._log.snapshot, read_id(request))) is None:
            raise NotFound("That event has no snapshot.")
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def clip(self, request: web.Request) -> web.Response:
        if (clip := await asyncio.to_thread(self._log.clip, read_id(request))) is None:
            raise NotFound(_NO_CLIP)
        return _ranged(request, clip.video, "video/mp4")

    async def awaited_clip(self, request: web.Request) -> web.Response:
        """An output sends a clip's link while the clip is still being recorded."""
        for _ in range(round(_CLIP_WAIT / _POLL)):
            if not await asyncio.to_thread(self._app.dispatcher.awaits_clip, read_id(request)):
                break
            await asyncio.sleep(_POLL)
        return await self.clip(request)

    async def clip_boxes(self, request: web.Request) -> web.Response:
        if (clip := await asyncio.to_thread(self._log.clip_overlay, read_id(request))) is None:
            raise NotFound(_NO_CLIP)
        return web.json_response(text=clip.overlay_json())

    def _signed(self, handler: Handler) -> Handler:
        """For the links that outputs send, whose signature stands in for the token."""

        async def checked(request: web.Request) -> web.StreamResponse:
            try:
                event = await asyncio.to_thread(self._log.event, read_id(request))
            except NotFound:
                event = None
            if not event or not self._app.links.admits(event, request.match_info["signature"]):
                raise NotFound("That link is mistyped, or its event has been pruned.")
            return await handler(request)

        return checked

    async def _search(self, request: web.Request) -> Page:
        asked = read_query(request, _Search, "Cannot search")
        if len(asked.phrase) > MAX_QUERY_LENGTH:
            raise InputError(f"A search takes up to {MAX_QUERY_LENGTH} characters. Shorten it.")
        wanted = EventFilter(**asked.model_dump(exclude={"cursor", "limit"}))
        return await asyncio.to_thread(self._log.page, wanted, asked.limit, asked.cursor)

    def _described(self, events: list[LoggedEvent]) -> list[dict[str, Any]]:
        marks = self._app.marks.of_events({event.start_id for event in events})
        described = {start_id: asdict(mark) for start_id, mark in marks.items()}
        return [
            asdict(event)
            | {
                "mark": described.get(event.start_id),
                "has_clip": self._log.clip_overlay(event.start_id) is not None,
            }
            for event in events
        ]


def _ranged(request: web.Request, body: bytes, content_type: str) -> web.Response:
    """The bytes that a Range header asks for. A browser cannot seek in a video without that."""
    headers = {"Accept-Ranges": "bytes"}
    try:
        wanted = request.http_range
    except ValueError:  # HTTP lets a server ignore several ranges, and a malformed one.
        wanted = slice(None)
    if wanted.start is None:
        return web.Response(body=body, content_type=content_type, headers=headers)
    start, stop, _ = wanted.indices(len(body))
    if start >= stop:
        raise web.HTTPRequestRangeNotSatisfiable(headers={"Content-Range": f"bytes */{len(body)}"})
    headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(body)}"
    part = body[start:stop]
    return web.Response(status=206, body=part, content_type=content_type, headers=headers)
