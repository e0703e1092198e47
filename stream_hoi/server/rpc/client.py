"""Detection on a running server."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc

from stream_hoi.errors import InputError, ServerError
from stream_hoi.pipeline.base import RemoteDetector, Results
from stream_hoi.pipeline.options import Options
from stream_hoi.results import Box, Clip, LoggedEvent, Mark, Verdict
from stream_hoi.server.access import TOKEN_VARIABLE
from stream_hoi.server.config import DEFAULT_HOST, DEFAULT_PORT, CameraSettings
from stream_hoi.server.events.history import EventFilter, Page
from stream_hoi.server.rpc import messages
from stream_hoi.v1 import detection_pb2 as pb
from stream_hoi.v1.detection_pb2_grpc import DetectionStub
from stream_hoi.video.feed import Piece

CA_VARIABLE = "STREAM_HOI_CA"
_TLS = "tls://"
_SETTINGS = {
    "grpc.keepalive_time_ms": 20_000,
    "grpc.enable_http_proxy": 0,
    "grpc.max_receive_message_length": messages.MAX_MESSAGE_BYTES,
}


class Client(RemoteDetector):
    """A connection to a running server, with the methods and the results of `Detector`.

    Video is sent still compressed. An address that begins with `tls://` is reached by TLS, and `ca`
    is then the certificate to trust, if not one of the system's. `token` and `ca` default to
    STREAM_HOI_TOKEN and STREAM_HOI_CA.
    """

    def __init__(
        self,
        address: str = f"{DEFAULT_HOST}:{DEFAULT_PORT}",
        *,
        token: str | None = None,
        ca: str | os.PathLike[str] | None = None,
    ) -> None:
        self._address, settings = address, list(_SETTINGS.items())
        if address.startswith(_TLS):
            ca = ca or os.environ.get(CA_VARIABLE)
            trusted = grpc.ssl_channel_credentials(Path(ca).read_bytes() if ca else None)
            self._channel = grpc.secure_channel(address.removeprefix(_TLS), trusted, settings)
        else:
            self._channel = grpc.insecure_channel(address, settings)
        token = token or os.environ.get(TOKEN_VARIABLE)
        if token and not (token.isascii() and token.isprintable()):
            raise InputError(
                f"The token ({TOKEN_VARIABLE}) holds a line break or another character that gRPC "
                "cannot send. Use printable ASCII."
            )
        self._metadata = [("authorization", f"Bearer {token}")] if token else []
        self._stub = DetectionStub(self._channel)

    def push(
        self,
        pieces: Iterable[Piece],
        options: Options,
        name: str = "frames",
        live: bool = False,
        record: bool = False,
    ) -> Results:
        """Analyse a feed. With `record`, its events are stored and announced like a camera's."""
        failures: list[Exception] = []

        def requests() -> Iterator[pb.DetectRequest]:
            yield messages.config_message(options, name, live, record)
            try:
                yield from map(messages.piece_message, pieces)
            except Exception as error:  # gRPC would swallow it, on a thread of its own.
                failures.append(error)

        try:
            yield from self._stream(self._stub.Detect, requests(), messages.read_result)
        except InputError:
            if not failures:
                raise
        if failures:
            raise failures[0]

    def subscribe(self, camera: str) -> Results:
        """The results of a camera that the server pulls, from now on."""
        return self._stream(
            self._stub.Subscribe, pb.CameraName(camera=camera), messages.read_result
        )

    def describe(self) -> pb.Description:
        """The server's engine, default queries, cameras and problems."""
        return self._call(self._stub.Describe, pb.DescribeRequest())

    def set_camera(self, name: str, **settings: Any) -> pb.Camera:
        """Add a camera or replace its settings, which are those of the configuration file."""
        checked = CameraSettings.checked(settings, "Cannot set the camera")
        return self._call(self._stub.SetCamera, messages.settings_message(name, checked))

    def remove_camera(self, name: str) -> None:
        self._call(self._stub.RemoveCamera, pb.CameraName(camera=name))

    def reset_camera(self, name: str) -> pb.Camera:
        """Undo every change to a camera of the configuration or of `--camera`, or its removal."""
        return self._call(self._stub.ResetCamera, pb.CameraName(camera=name))

    def watch(self, after: int | None = None) -> Generator[LoggedEvent, None, None]:
        """Every camera's events as they come, beginning with the stored ones `after` an id."""
        return self._stream(
            self._stub.WatchEvents, pb.WatchRequest(after=after), messages.read_event
        )

    def search(
        self,
        camera: str = "",
        phrase: str = "",
        since: float | None = None,
        until: float | None = None,
        limit: int = 100,
        query: str = "",
    ) -> list[LoggedEvent]:
        """The newest events that were going on in that time: each one's end, or else its start.

        `phrase` is words that an event must all hold, and `query` is its query's exact text.
        """
        request = pb.SearchRequest(
            camera=camera, phrase=phrase, since=since, until=until, limit=limit, query=query
        )
        return list(self._stream(self._stub.SearchEvents, request, messages.read_event))

    def page(self, wanted: EventFilter, limit: int = 100, cursor: str = "") -> Page:
        """Up to 1,000 of the events that pass a filter, their count, and the next page's cursor."""
        request = pb.SearchRequest(**vars(wanted), limit=limit, cursor=cursor)
        page = self._call(self._stub.PageEvents, request)
        return Page(list(map(messages.read_event, page.events)), page.total, page.next)

    def snapshot(self, start_id: int) -> bytes:
        """An event's JPEG."""
        return self._call(self._stub.GetSnapshot, pb.SnapshotRequest(start_id=start_id)).jpeg

    def clip(self, start_id: int) -> Clip:
        """An event's MP4 and its boxes. Its `start` is in seconds since 1970."""
        request = pb.SnapshotRequest(start_id=start_id)
        return messages.read_clip(list(self._stream(self._stub.GetClip, request, lambda m: m)))

    def mark_event(self, event: int, verdict: Verdict) -> Mark:
        """Say that an event, named by its start's id or its end's, was "right" or "wrong"."""
        return self._add_mark(verdict, event=event)

    def mark_missed(
        self, camera: str, query: str, time: float | None = None, box: Box | None = None
    ) -> Mark:
        """Say that a phrase was true on a camera, now or at a time in the last two minutes.

        It is about whoever scores best, unless a `box` in fractions of the frame is given.
        """
        return self._add_mark("missed", camera=camera, query=query, time=time, box=box)

    def mark_picture(
        self, picture: bytes, query: str, verdict: Verdict, box: Box | None = None
    ) -> Mark:
        """Say that a phrase is "right" or "wrong" of someone in an image file's bytes."""
        return self._add_mark(verdict, picture=picture, query=query, box=box)

    def marks(self, query: str = "", camera: str = "") -> list[Mark]:
        """The newest first: of a phrase and its paraphrases, or of all."""
        request = pb.ListMarksRequest(query=query, camera=camera)
        return list(self._stream(self._stub.ListMarks, request, messages.read_mark))

    def picture_of_mark(self, mark: int) -> bytes:
        """A JPEG."""
        return self._call(self._stub.GetMarkPicture, pb.MarkId(id=mark)).jpeg

    def undo_mark(self, mark: int) -> None:
        self._call(self._stub.UndoMark, pb.MarkId(id=mark))

    def reload(self) -> pb.Description:
        """Have the server load its model again, which may take the minute of a build."""
        return self._call(self._stub.Reload, pb.ReloadRequest(), timeout=None)

    def close(self) -> None:
        self._channel.close()

    def _add_mark(self, verdict: Verdict, **about: Any) -> Mark:
        request = messages.mark_request(verdict, **about)
        return messages.read_mark(self._call(self._stub.AddMark, request))

    def _call(self, method: Any, request: object, timeout: float | None = 60) -> Any:
        with self._statuses():
            return method(request, timeout=timeout, metadata=self._metadata)

    def _stream[T](
        self, method: Any, request: object, read: Callable[[Any], T]
    ) -> Generator[T, None, None]:
        """Make a streaming call at once. It is cancelled when its reader is closed."""
        call = method(request, metadata=self._metadata)

        def received() -> Generator[T, None, None]:
            try:
                with self._statuses():
                    yield from map(read, call)
            finally:
                call.cancel()

        return received()

    @contextmanager
    def _statuses(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, details = error.code(), error.details()
            if code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND):
                raise InputError(details) from None
            if code == grpc.StatusCode.UNAVAILABLE:
                hint = "Is 'stream-hoi serve' running there? With TLS, write tls://HOST:PORT."
                if self._address.startswith(_TLS):
                    hint = f"Is it running, and does {CA_VARIABLE} name its certificate?"
                details = f"{hint} {details}"
            raise ServerError(f"{self._address} answered {code.name}. {details}") from None
