"""Our records to and from the messages of the contract."""

from dataclasses import fields, is_dataclass
from typing import Any, Literal

from google.protobuf.descriptor import FieldDescriptor

from stream_hoi import results
from stream_hoi.errors import InputError
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import parse_actions, parse_queries
from stream_hoi.results import FrameResult
from stream_hoi.v1 import detection_pb2 as pb
from stream_hoi.video.feed import Chunk, Coded, Piece, Raw

MAX_MESSAGE_BYTES = 64 << 20
"""Room for one raw 4K frame, twice over."""

_CORNERS = ("x1", "y1", "x2", "y2")
_CODECS: dict[int, Literal["h264", "hevc", "mjpeg"]] = {
    pb.Packet.H264: "h264",
    pb.Packet.H265: "hevc",
    pb.Packet.JPEG: "mjpeg",
}


def config_message(options: Options, name: str, live: bool) -> pb.DetectRequest:
    settings = _fields(
        Options, options, queries=map(str, options.queries), actions=map(str, options.actions)
    )
    return pb.DetectRequest(config=pb.StreamConfig(name=name, live=live, **settings))


def read_options(config: pb.StreamConfig) -> Options:
    fps, threshold = _optional(config, "fps"), _optional(config, "threshold")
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
            settings = _fields(Raw, piece, format=piece.format.upper())
            return pb.DetectRequest(frame=pb.RawFrame(**settings))


def read_piece(request: pb.DetectRequest) -> Piece:
    match request.WhichOneof("content"):
        case "chunk":
            return Chunk(request.chunk)
        case "packet":
            packet = request.packet
            if packet.codec not in _CODECS:
                raise InputError("A packet must name its codec: H264, H265 or JPEG.")
            return Coded(_CODECS[packet.codec], packet.data, _optional(packet, "time"))
        case "frame":
            frame = request.frame
            if frame.format not in pb.RawFrame.Format.values():
                raise InputError(f"A frame's format is one of {pb.RawFrame.Format.keys()}.")
            name = pb.RawFrame.Format.Name(frame.format).lower()
            return Raw(name, frame.width, frame.height, frame.data, _optional(frame, "time"))
        case "config":
            raise InputError("Only the first message may be a config. Send queries to change them.")
        case _:
            raise InputError("A message must hold a config, queries, a chunk, a packet or a frame.")


def result_message(result: FrameResult) -> pb.FrameResult:
    return pb.FrameResult(**_sent(result))


def read_result(message: pb.FrameResult) -> FrameResult:
    result: FrameResult = _received(message)
    return result


def _sent(record: Any) -> dict[str, Any]:
    def value(name: str, content: Any) -> Any:
        if name.endswith("box"):
            return dict(zip(_CORNERS, content, strict=True))
        if isinstance(content, tuple):
            return [value(name, item) for item in content]
        return (
            _sent(content)
            if is_dataclass(content)
            else content.upper()
            if name == "type"
            else content
        )

    return {name: value(name, content) for name, content in vars(record).items()}


def _received(message: Any) -> Any:
    """The record of the same name as a message."""

    def value(field: FieldDescriptor) -> Any:
        content = getattr(message, field.name)
        if field.is_repeated:
            return tuple(map(_received, content) if field.message_type else content)
        if field.message_type:
            return _received(content) if message.HasField(field.name) else None
        return (
            field.enum_type.values_by_number[content].name.lower() if field.enum_type else content
        )

    values = {field.name: value(field) for field in message.DESCRIPTOR.fields}
    name = message.DESCRIPTOR.name
    return tuple(values.values()) if name == "Box" else getattr(results, name)(**values)


def _fields(record: Any, source: object, **changed: object) -> dict[str, Any]:
    """A record's fields have the same names as its message's, so either can be the source."""
    return {field.name: getattr(source, field.name) for field in fields(record)} | changed


def _optional(message: Any, name: str) -> float | None:
    return getattr(message, name) if message.HasField(name) else None
