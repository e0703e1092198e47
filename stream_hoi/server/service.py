"""The calls of the contract."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TypeVar

import grpc
from grpc.aio import ServicerContext

from stream_hoi.channel import Channel
from stream_hoi.errors import InputError, StreamHoiError
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.scheduler import Scheduler
from stream_hoi.pipeline.stream import Stream
from stream_hoi.queries import parse_queries
from stream_hoi.results import FrameResult
from stream_hoi.server import messages
from stream_hoi.server.cameras import Camera
from stream_hoi.v1 import detection_pb2 as pb
from stream_hoi.v1.detection_pb2_grpc import DetectionServicer
from stream_hoi.video.feed import Feed, Piece

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_STREAMS = 256
"""Detect and Subscribe calls that may be open at once."""

_PIECES_AHEAD = 4


class DetectionService(DetectionServicer):
    def __init__(
        self, scheduler: Scheduler, defaults: Options, cameras: Mapping[str, Camera], limit: int
    ) -> None:
        self._scheduler = scheduler
        self._defaults = defaults
        self._cameras = cameras
        self._limit = limit
        self._calls = 0
        self._stopping = False
        self._streams: set[Stream] = set()
        # The pipeline blocks. Each call may wait on it twice: to give video and to take a result.
        self._threads = ThreadPoolExecutor(2 * limit, "call")

    def stop_streams(self) -> None:
        """Have every Detect call end its open events and finish."""
        self._stopping = True
        for stream in self._streams:
            stream.stop()

    async def Detect(
        self, requests: AsyncIterator[pb.DetectRequest], context: ServicerContext
    ) -> AsyncIterator[pb.FrameResult]:
        async with self._call(context):
            if (first := await anext(requests, None)) is None:
                raise InputError("The call ended before any video was sent.")
            config = first.config
            options = messages.read_options(config)
            options = replace(options, queries=options.queries or self._defaults.queries)
            await self._wait(self._scheduler.prepare, options)

            pieces: Channel[Piece] = Channel(_PIECES_AHEAD)
            feed = Feed(config.name or "stream", pieces, config.live)
            stream = self._scheduler.open(feed, options)
            self._streams.add(stream)
            opening = None if first.HasField("config") else first
            receiving = asyncio.create_task(self._receive(opening, requests, pieces, stream))
            try:
                async for message in self._results(analysed.result for analysed in stream):
                    yield message
                if self._stopping:
                    await context.abort(grpc.StatusCode.UNAVAILABLE, "The server is stopping.")
            finally:
                self._streams.discard(stream)
                receiving.cancel()
                stream.abandon()
                pieces.close(discard=True)

    async def Subscribe(
        self, request: pb.SubscribeRequest, context: ServicerContext
    ) -> AsyncIterator[pb.FrameResult]:
        if request.camera not in self._cameras:
            known = ", ".join(self._cameras) or "none"
            problem = f"No camera is named {request.camera[:100]!r}. The server has: {known}."
            await context.abort(grpc.StatusCode.NOT_FOUND, problem)
        async with self._call(context):
            with self._cameras[request.camera].subscription() as results:
                await context.send_initial_metadata(())
                async for message in self._results(results):
                    yield message

    async def Describe(self, request: pb.DescribeRequest, _: ServicerContext) -> pb.Description:
        engine = self._scheduler.engine
        return pb.Description(
            engine=engine.description,
            queries=map(str, self._defaults.queries or engine.manifest.card.vocabulary),
            threshold=engine.manifest.card.threshold,
            cameras=[
                pb.Camera(name=c.name, url=c.address, connected=not c.problem, problem=c.problem)
                for c in self._cameras.values()
            ],
        )

    async def _receive(
        self,
        request: pb.DetectRequest | None,
        requests: AsyncIterator[pb.DetectRequest],
        pieces: Channel[Piece],
        stream: Stream,
    ) -> None:
        """Hand the caller's messages to its stream. A fault surfaces among the stream's results."""
        try:
            request = await anext(requests, None) if request is None else request
            while request is not None:
                if request.HasField("queries"):
                    queries = await self._wait(parse_queries, request.queries.queries)
                    await self._wait(stream.set_queries, queries or self._defaults.queries)
                elif pieces.full:
                    await self._wait(pieces.put, messages.read_piece(request))
                else:
                    pieces.put(messages.read_piece(request))
                request = await anext(requests, None)
        except Exception as error:
            pieces.close(error)
        else:
            pieces.close()

    async def _results(self, results: Iterator[FrameResult]) -> AsyncIterator[pb.FrameResult]:
        converted = map(messages.result_message, results)
        while (message := await self._wait(next, converted, None)) is not None:
            yield message

    async def _wait(self, function: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    @asynccontextmanager
    async def _call(self, context: ServicerContext) -> AsyncIterator[None]:
        """Count a call against the limit, and turn its errors into a status."""
        if self._calls >= self._limit:
            problem = f"The server already has its limit of {self._limit} streams."
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, problem)
        self._calls += 1
        try:
            yield
        except InputError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except StreamHoiError as error:
            log.error("%s", error)
            await context.abort(grpc.StatusCode.INTERNAL, str(error))
        finally:
            self._calls -= 1
