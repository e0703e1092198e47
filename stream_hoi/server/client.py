"""Detection on a running server."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from stream_hoi.errors import InputError, ServerError
from stream_hoi.pipeline.interface import Detects, Results, Watcher
from stream_hoi.pipeline.options import Options
from stream_hoi.server import messages
from stream_hoi.v1 import detection_pb2 as pb
from stream_hoi.v1.detection_pb2_grpc import DetectionStub
from stream_hoi.video.feed import Piece
from stream_hoi.video.source import Container, open_source
from stream_hoi.video.upload import chunks

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 50051


class Client(Detects):
    """Has the methods of `Detector` and gives the same results. Video is sent still compressed."""

    def __init__(self, address: str = f"{DEFAULT_HOST}:{DEFAULT_PORT}") -> None:
        self._address = address
        settings = {"grpc.keepalive_time_ms": 20_000, "grpc.enable_http_proxy": 0}
        self._channel = grpc.insecure_channel(address, list(settings.items()))
        self._stub = DetectionStub(self._channel)

    def push(
        self, pieces: Iterable[Piece], options: Options, name: str = "frames", live: bool = False
    ) -> Results:
        failures: list[Exception] = []

        def requests() -> Iterator[pb.DetectRequest]:
            yield messages.config_message(options, name, live)
            try:
                yield from map(messages.piece_message, pieces)
            except Exception as error:  # gRPC would swallow it, on a thread of its own.
                failures.append(error)

        try:
            yield from self._results(self._stub.Detect(requests()))
        except InputError:
            if not failures:
                raise
        if failures:
            raise failures[0]

    def subscribe(self, camera: str) -> Results:
        """The results of a camera that the server pulls, from now on."""
        return self._results(self._stub.Subscribe(pb.SubscribeRequest(camera=camera)))

    def describe(self) -> pb.Description:
        """The server's engine, default queries and cameras."""
        with self._statuses():
            description: pb.Description = self._stub.Describe(pb.DescribeRequest(), timeout=10)
        return description

    def close(self) -> None:
        self._channel.close()

    def _analyse(self, source: Container, options: Options, watch: Watcher | None) -> Results:
        if watch and source.file is None:
            raise InputError(f"Through a server only files can be rendered, not {source.name}.")
        frames = iter(open_source(source.file)) if watch and source.file else iter(())
        for result in self.push(chunks(source), options, source.name, source.live):
            if watch and not result.closing:
                watch(next(frame for frame in frames if frame.index == result.frame), result)
            yield result

    def _results(self, call: Any) -> Results:
        try:
            with self._statuses():
                yield from map(messages.read_result, call)
        finally:
            call.cancel()

    @contextmanager
    def _statuses(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, details = error.code(), error.details()
            if code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND):
                raise InputError(details) from None
            if code == grpc.StatusCode.UNAVAILABLE:
                details = f"Is 'stream-hoi serve' running there? {details}"
            raise ServerError(f"{self._address} answered {code.name}. {details}") from None
