"""The server's side of the gRPC API."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import replace

import grpc
from grpc.aio import ServicerContext

from stream_hoi.channel import Channel
from stream_hoi.cluster.worker import WorkerLost
from stream_hoi.errors import EngineError, InputError, StreamHoiError
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import parse_queries
from stream_hoi.results import Mark
from stream_hoi.server.app import App
from stream_hoi.server.backends.base import Job, JobResult
from stream_hoi.server.config import MAX_NAME_LENGTH, is_name
from stream_hoi.server.errors import LimitExceeded, NotFound
from stream_hoi.server.events.log import MAX_ID
from stream_hoi.server.rpc import messages
from stream_hoi.v1 import detection_pb2 as pb
from stream_hoi.v1.detection_pb2_grpc import DetectionServicer
from stream_hoi.video.feed import Piece

log = logging.getLogger(__name__)

MAX_STREAMS = 256
"""Detect, Subscribe and WatchEvents calls that may be open at once."""

_PIECES_AHEAD = 4
_LARGEST_PAGE = 1000
_STATUSES: dict[type, grpc.StatusCode] = {
    NotFound: grpc.StatusCode.NOT_FOUND,
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    LimitExceeded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    EngineError: grpc.StatusCode.FAILED_PRECONDITION,
    WorkerLost: grpc.StatusCode.ABORTED,
}


class DetectionService(DetectionServicer):
    """The calls of `detection.proto`, on an `App`. Whatever blocks is run on a thread."""

    def __init__(self, app: App, limit: int) -> None:
        self._app = app
        self._limit = limit
        self._calls = 0
        self._stopping = False
        self._jobs: set[Job] = set()
        # The pipeline blocks. A call may wait on it to give video, to store and to take a result.
        self._threads = ThreadPoolExecutor(3 * limit + 8, "call")

    async def stop_streams(self, seconds: float) -> None:
        """Have every Detect call end its open events, and wait a while for them to finish."""
        self._stopping = True
        for job in self._jobs:
            job.stop()
        for _ in range(round(seconds / 0.05)):
            if not self._jobs:
                return
            await asyncio.sleep(0.05)

    async def Detect(
        self, requests: AsyncIterator[pb.DetectRequest], context: ServicerContext
    ) -> AsyncIterator[pb.FrameResult]:
        async with self._streaming(context):
            if (first := await anext(requests, None)) is None:
                raise InputError("The call ended before any video was sent.")
            config, options = first.config, self._with_queries(messages.read_options(first.config))
            if config.record and not is_name(config.name):
                raise InputError(
                    f"To be recorded, a stream needs a name of up to {MAX_NAME_LENGTH} characters."
                )
            with ExitStack() as stack:
                pieces: Channel[Piece] = Channel(_PIECES_AHEAD)
                # Closing them also ends a job that opens too late.
                stack.callback(pieces.close, discard=True)
                name, open_feed = config.name or "stream", self._app.backend.open_feed
                recording = self._app.dispatcher.recording if config.record else None
                job = await self._in_thread(
                    open_feed, name, pieces, config.live, options, recording
                )
                self._jobs.add(job)
                running = stack.enter_context((self._recorded if config.record else self._run)(job))
                opening = None if first.HasField("config") else first
                unsent = await self._in_thread(messages.explanation_messages, options)
                receiving = self._receive(opening, requests, pieces, job, options, unsent)
                stack.callback(asyncio.create_task(receiving).cancel)
                results = (each.result for each in running if each.is_news)
                async for message in self._each(map(messages.result_message, results)):
                    message.explanations.extend(unsent)
                    unsent.clear()
                    yield message
                if self._stopping:
                    await context.abort(grpc.StatusCode.UNAVAILABLE, "The server is stopping.")

    async def Subscribe(
        self, request: pb.CameraName, context: ServicerContext
    ) -> AsyncIterator[pb.FrameResult]:
        async with self._streaming(context):
            with self._app.cameras[request.camera].subscription() as results:
                await context.send_initial_metadata(())
                async for message in self._each(map(messages.result_message, results)):
                    yield message

    async def Describe(self, request: object, _: ServicerContext) -> pb.Description:
        app, engine = self._app, self._app.backend.engine
        return pb.Description(
            engine=engine.description,
            queries=[query.text for query in app.defaults.queries] or engine.model.vocabulary,
            threshold=engine.model.threshold,
            cameras=map(messages.camera_message, app.cameras.by_name.values()),
            problems=await self._in_thread(app.problems),
            explanations=await self._in_thread(messages.explanation_messages, app.defaults),
        )

    async def SetCamera(self, request: pb.CameraSettings, context: ServicerContext) -> pb.Camera:
        async with _statuses(context):
            settings = await self._in_thread(messages.read_settings, request)
            return messages.camera_message(
                await self._in_thread(self._app.cameras.set, request.name, settings)
            )

    async def RemoveCamera(self, request: pb.CameraName, context: ServicerContext) -> pb.Done:
        async with _statuses(context):
            await self._in_thread(self._app.cameras.remove, request.camera)
        return pb.Done()

    async def ResetCamera(self, request: pb.CameraName, context: ServicerContext) -> pb.Camera:
        async with _statuses(context):
            camera = await self._in_thread(self._app.cameras.reset, request.camera)
            return messages.camera_message(camera)

    async def WatchEvents(
        self, request: pb.WatchRequest, context: ServicerContext
    ) -> AsyncIterator[pb.LoggedEvent]:
        async with self._streaming(context):
            after = messages.optional(request, "after")
            with closing(await self._in_thread(self._app.dispatcher.subscribe, after)) as events:
                await context.send_initial_metadata(())
                async for message in self._each(map(messages.event_message, events)):
                    yield message

    async def SearchEvents(
        self, request: pb.SearchRequest, context: ServicerContext
    ) -> AsyncIterator[pb.LoggedEvent]:
        async with _statuses(context):
            wanted, listed = messages.read_filter(request), self._app.event_log.listed
            found = await self._in_thread(listed, wanted, request.limit or 100, request.cursor)
        for event in found:
            yield messages.event_message(event)

    async def PageEvents(self, request: pb.SearchRequest, context: ServicerContext) -> pb.EventPage:
        async with _statuses(context):
            wanted, limit = messages.read_filter(request), min(request.limit or 100, _LARGEST_PAGE)
            page = await self._in_thread(self._app.event_log.page, wanted, limit, request.cursor)
        events = map(messages.event_message, page.events)
        return pb.EventPage(events=events, total=page.total, next=page.next)

    async def GetSnapshot(
        self, request: pb.SnapshotRequest, context: ServicerContext
    ) -> pb.Snapshot:
        start_id = min(request.start_id, MAX_ID)
        async with _statuses(context):
            if not (jpeg := await self._in_thread(self._app.event_log.snapshot, start_id)):
                raise NotFound("That event has no snapshot.")
        return pb.Snapshot(jpeg=jpeg)

    async def GetClip(
        self, request: pb.SnapshotRequest, context: ServicerContext
    ) -> AsyncIterator[pb.Clip]:
        start_id = min(request.start_id, MAX_ID)
        async with _statuses(context):
            if not (clip := await self._in_thread(self._app.event_log.clip, start_id)):
                raise NotFound("That event has no clip, or not yet.")
        for message in messages.clip_messages(clip):
            yield message

    async def AddMark(self, request: pb.MarkRequest, context: ServicerContext) -> pb.Mark:
        async with _statuses(context):
            return messages.mark_message(await self._in_thread(self._add_mark, request))

    async def UndoMark(self, request: pb.MarkId, context: ServicerContext) -> pb.Done:
        async with _statuses(context):
            await self._in_thread(self._app.marks.undo, request.id)
        return pb.Done()

    async def ListMarks(
        self, request: pb.ListMarksRequest, context: ServicerContext
    ) -> AsyncIterator[pb.Mark]:
        async with _statuses(context):
            found = await self._in_thread(self._app.marks.find, request.query, request.camera)
        for mark in found:
            yield messages.mark_message(mark)

    async def GetMarkPicture(self, request: pb.MarkId, context: ServicerContext) -> pb.Snapshot:
        async with _statuses(context):
            return pb.Snapshot(jpeg=await self._in_thread(self._app.marks.picture, request.id))

    async def Reload(self, request: pb.ReloadRequest, context: ServicerContext) -> pb.Description:
        async with _statuses(context):
            await self._in_thread(self._app.backend.reload)
        return await self.Describe(request, context)

    def _add_mark(self, request: pb.MarkRequest) -> Mark:
        marks, verdict, box = (
            self._app.marks,
            messages.read_verdict(request),
            messages.read_box(request),
        )
        match request.WhichOneof("about"):
            case "event":
                return marks.mark_event(request.event, verdict)
            case "picture":
                return marks.mark_picture(request.picture, request.query, verdict, box)
            case "camera" if verdict == "missed":
                camera, time = self._app.cameras[request.camera], messages.optional(request, "time")
                return marks.mark_missed(camera, request.query, time, box)
            case _:
                raise InputError("A mark is about an event, a picture or, if MISSED, a camera.")

    def _with_queries(self, options: Options) -> Options:
        return replace(options, queries=options.queries or self._app.defaults.queries)

    @contextmanager
    def _run(self, job: Job) -> Iterator[Iterable[JobResult]]:
        """Its results. It is given up when the caller leaves."""
        try:
            yield job
        finally:
            self._jobs.discard(job)
            job.cancel()

    @contextmanager
    def _recorded(self, job: Job) -> Iterator[Iterable[JobResult]]:
        """Its results, once they are stored. If the caller leaves, the last clips are still cut."""
        stored: Channel[JobResult] = Channel(1)
        storing = asyncio.wrap_future(self._threads.submit(self._store, job, stored))
        try:
            yield stored
        finally:
            stored.close(discard=True)
            job.stop()
            storing.add_done_callback(lambda _: self._jobs.discard(job))

    def _store(self, job: Job, stored: Channel[JobResult]) -> None:
        try:
            for job_result in job:
                self._app.dispatcher.record(job, job_result)
                stored.put(job_result)
        except Exception as error:
            stored.close(error)
        finally:
            stored.close()
            job.cancel()
            self._app.dispatcher.end_stream(job)

    async def _receive(
        self,
        request: pb.DetectRequest | None,
        requests: AsyncIterator[pb.DetectRequest],
        pieces: Channel[Piece],
        job: Job,
        options: Options,
        unsent: list[pb.Explanation],
    ) -> None:
        """Hand the caller's messages to its stream. A fault surfaces among the stream's results.

        `unsent` is given the explanations of new queries, for the next result to carry.
        """
        try:
            request = await anext(requests, None) if request is None else request
            while request is not None:
                if request.HasField("queries"):
                    queries = await self._in_thread(parse_queries, request.queries.queries)
                    changed = self._with_queries(replace(options, queries=queries))
                    await self._in_thread(job.change, changed)
                    unsent[:] = await self._in_thread(messages.explanation_messages, changed)
                elif pieces.full:
                    await self._in_thread(pieces.put, messages.read_piece(request))
                else:
                    pieces.put(messages.read_piece(request))
                request = await anext(requests, None)
        except Exception as error:
            pieces.close(error)
        else:
            pieces.close()

    async def _each[T](self, items: Iterator[T]) -> AsyncIterator[T]:
        while (item := await self._in_thread(lambda: next(items, None))) is not None:
            yield item

    async def _in_thread[**P, T](
        self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.wrap_future(self._threads.submit(function, *args, **kwargs))

    @asynccontextmanager
    async def _streaming(self, context: ServicerContext) -> AsyncIterator[None]:
        """Count a call against the limit."""
        async with _statuses(context):
            if self._calls >= self._limit:
                raise LimitExceeded(f"The server already has its limit of {self._limit} streams.")
            self._calls += 1
            try:
                yield
            finally:
                self._calls -= 1


@asynccontextmanager
async def _statuses(context: ServicerContext) -> AsyncIterator[None]:
    """End a call with the status that fits the error which its block raises."""
    try:
        yield
    except (StreamHoiError, OSError) as error:
        if not isinstance(error, InputError | LimitExceeded):
            log.error("%s", error)
        await context.abort(_STATUSES.get(type(error), grpc.StatusCode.INTERNAL), str(error)[:2000])
