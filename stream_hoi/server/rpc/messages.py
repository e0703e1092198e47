"""Our records to and from the messages of the contract."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, get_args

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict

from stream_hoi import results
from stream_hoi.errors import InputError
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import MAX_QUERY_LENGTH, parse_actions, parse_queries
from stream_hoi.results import Box, Clip, Explanation, FrameResult, LoggedEvent, Mark, Verdict
from stream_hoi.server.config import CameraSettings
from stream_hoi.server.events.history import EventFilter
from stream_hoi.v1 import detection_pb2 as pb
from stream_hoi.video.feed import Chunk, Coded, Piece, Raw
from stream_hoi.video.location import without_secrets

if TYPE_CHECKING:
    from stream_hoi.server.cameras.camera import Camera

MAX_MESSAGE_BYTES = 64 << 20
"""Room for one raw 4K frame, twice over."""

_MAX_TIME = 1e20  # Above any 64-bit clock, and far from overflowing when multiplied by `fps`.
_CLIP_PART = 1 << 20
_CORNERS = ("x1", "y1", "x2", "y2")
_CODECS: dict[int, Literal["h264", "hevc", "mjpeg"]] = {
    pb.Packet.H264: "h264",
    pb.Packet.H265: "hevc",
    pb.Packet.JPEG: "mjpeg",
}


def config_message(options: Options, name: str, live: bool, record: bool) -> pb.DetectRequest:
    unsent = "rules", "usual_rule", "marks"
    settings = {key: value for key, value in vars(options).items() if key not in unsent}
    settings["queries"] = [query.text for query in options.queries]
    settings["actions"] = [query.text for query in options.actions]
    return pb.DetectRequest(config=pb.StreamConfig(name=name, live=live, record=record, **settings))


def read_options(config: pb.StreamConfig) -> Options:
    fps, threshold = optional(config, "fps"), optional(config, "threshold")
    return Options(
        parse_queries(config.queries),
        fps,
        threshold,
        config.exact,
        parse_actions(config.actions),
        config.masks,
        config.relationships,
    )


def piece_message(piece: Piece) -> pb.DetectRequest:
    match piece:
        case Chunk(data):
            return pb.DetectRequest(chunk=data)
        case Coded(codec, data, time):
            number: Any = next(number for number, name in _CODECS.items() if name == codec)
            return pb.DetectRequest(packet=pb.Packet(codec=number, data=data, time=time))
        case Raw():
            layout, width, height = piece.format.upper(), piece.width, piece.height
            frame = pb.RawFrame(format=layout, width=width, height=height, time=piece.time)
            request = pb.DetectRequest(frame=frame)
            request.frame.data = piece.data  # Given to the constructors, it would be copied twice.
            return request


def read_piece(request: pb.DetectRequest) -> Piece:
    match request.WhichOneof("content"):
        case "chunk":
            return Chunk(request.chunk)
        case "packet":
            packet = request.packet
            if packet.codec not in _CODECS:
                raise InputError("A packet must name its codec: H264, H265 or JPEG.")
            return Coded(_CODECS[packet.codec], packet.data, optional(packet, "time"))
        case "frame":
            frame = request.frame
            if frame.format not in pb.RawFrame.Format.values():
                raise InputError(f"A frame's format is one of {pb.RawFrame.Format.keys()}.")
            name = pb.RawFrame.Format.Name(frame.format).lower()
            return Raw(name, frame.width, frame.height, frame.data, _time(frame))
        case "config":
            raise InputError("Only the first message may be a config. Send queries to change them.")
        case _:
            raise InputError("A message must hold a config, queries, a chunk, a packet or a frame.")


def _time(frame: pb.RawFrame) -> float | None:
    if _MAX_TIME < abs(frame.time) < math.inf:
        raise InputError(f"A frame's time is in seconds, and cannot be {frame.time:g}.")
    return optional(frame, "time")


def result_message(result: FrameResult) -> pb.FrameResult:
    return pb.FrameResult(**_sent(result))


def read_result(message: pb.FrameResult) -> FrameResult:
    result: FrameResult = _received(message)
    return result


def explanation_messages(options: Options) -> list[pb.Explanation]:
    asked = (*options.queries, *options.actions)
    return [pb.Explanation(**_sent(Explanation.of(query))) for query in asked]


def event_message(event: LoggedEvent) -> pb.LoggedEvent:
    return pb.LoggedEvent(**_sent(event))


def read_event(message: pb.LoggedEvent) -> LoggedEvent:
    event: LoggedEvent = _received(message)
    return event


def read_filter(request: pb.SearchRequest) -> EventFilter:
    since, until = (optional(request, name) for name in ("since", "until"))
    return EventFilter(
        request.camera, request.phrase[:MAX_QUERY_LENGTH], since, until, request.query
    )


def clip_messages(clip: Clip) -> Iterator[pb.Clip]:
    """In parts, since gRPC's clients refuse a message of over 4 MB by default."""
    yield pb.Clip(**_sent(replace(clip, video=clip.video[:_CLIP_PART])))
    for first in range(_CLIP_PART, len(clip.video), _CLIP_PART):
        yield pb.Clip(video=clip.video[first : first + _CLIP_PART])


def read_clip(parts: Sequence[pb.Clip]) -> Clip:
    clip: Clip = _received(parts[0])
    return replace(clip, video=b"".join(part.video for part in parts))


def mark_message(mark: Mark) -> pb.Mark:
    return pb.Mark(**_sent(mark))


def read_mark(message: pb.Mark) -> Mark:
    mark: Mark = _received(message)
    return mark


def mark_request(verdict: str, box: Box | None = None, **about: Any) -> pb.MarkRequest:
    if verdict not in get_args(Verdict):
        raise InputError(f"A mark is right, wrong or missed, not {verdict!r}.")
    corners = box and pb.Box(**dict(zip(_CORNERS, box, strict=True)))
    return pb.MarkRequest(verdict=verdict.upper(), box=corners, **about)


def read_verdict(request: pb.MarkRequest) -> Verdict:
    for verdict in get_args(Verdict):
        if pb.Mark.Verdict.Value(verdict.upper()) == request.verdict:
            return verdict
    raise InputError("A mark needs a verdict: RIGHT, WRONG or MISSED.")


def read_box(request: pb.MarkRequest) -> Box | None:
    return _received(request.box) if request.HasField("box") else None


def settings_message(name: str, settings: CameraSettings) -> pb.CameraSettings:
    given = settings.model_dump(exclude_defaults=True)
    given["zones"] = {zone: {"points": chain(*polygon)} for zone, polygon in settings.zones.items()}
    return pb.CameraSettings(name=name, **given)


def read_settings(message: pb.CameraSettings) -> CameraSettings:
    given = MessageToDict(message, preserving_proto_field_name=True)
    given.pop("name", None)
    given["zones"] = {
        name: [zone.points[i : i + 2] for i in range(0, len(zone.points), 2)]
        for name, zone in message.zones.items()
    }
    return CameraSettings.checked(given, "Cannot set the camera")


def camera_message(camera: "Camera") -> pb.Camera:
    public = camera.settings.model_copy(update={"url": without_secrets(camera.settings.url)})
    return pb.Camera(
        settings=settings_message(camera.name, public),
        explanations=map(_sent, camera.explanations),
        **vars(camera.health),
    )


def _sent(record: Any) -> dict[str, Any]:
    def value(name: str, content: Any) -> Any:
        if name.endswith("box") and content:
            return dict(zip(_CORNERS, content, strict=True))
        if isinstance(content, tuple):
            return [value(name, item) for item in content]
        if is_dataclass(content):
            return _sent(content)
        return content.upper() if name in ("type", "verdict") else content

    return {name: value(name, content) for name, content in vars(record).items()}


def _received(message: Any) -> Any:
    """The record of the same name as a message. A result's explanations are not part of it."""

    def value(field: FieldDescriptor) -> Any:
        content = getattr(message, field.name)
        if field.is_repeated:
            return tuple(map(_received, content) if field.message_type else content)
        if field.has_presence and not message.HasField(field.name):
            return None
        if field.message_type:
            return _received(content)
        return (
            field.enum_type.values_by_number[content].name.lower() if field.enum_type else content
        )

    fields = (field for field in message.DESCRIPTOR.fields if field.name != "explanations")
    values = {field.name: value(field) for field in fields}
    name = message.DESCRIPTOR.name
    return tuple(values.values()) if name == "Box" else getattr(results, name)(**values)


def optional(message: Any, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None
