"""A source's compressed video as container bytes, for sending without decoding it."""

import io
from collections.abc import Iterator

import av
from av.container import OutputContainer

from stream_hoi.errors import InputError
from stream_hoi.video.feed import Chunk
from stream_hoi.video.source import Container

_CHUNK_BYTES = 256 << 10


def chunks(source: Container) -> Iterator[Chunk]:
    """The source as container bytes: a self-contained file as it is, anything else remuxed."""
    if source.file is None or not source.is_self_contained:
        yield from _remuxed(source)
        return
    source.demuxer.close()
    with source.file.open("rb") as file:
        while data := file.read(_CHUNK_BYTES):
            yield Chunk(data)


class _Sink(io.BytesIO):
    """A pipe for a muxer to write to, which is emptied after each packet."""

    def seekable(self) -> bool:
        return False

    def drain(self) -> Chunk:
        chunk = Chunk(self.getvalue())
        self.seek(0)
        self.truncate()
        return chunk


def _muxer(source: Container, sink: _Sink) -> OutputContainer:
    """NUT takes any codec, but only MP4 keeps the orientation that a phone's video has."""
    is_phone_codec = source.stream.codec_context.name in ("h264", "hevc")
    if is_phone_codec and source.demuxer.format.name.startswith(("mov", "matroska")):
        flags = "frag_every_frame+delay_moov+skip_trailer"
        return av.open(sink, "w", "mp4", options={"flush_packets": "1", "movflags": flags})
    return av.open(sink, "w", "nut", options={"flush_packets": "1", "write_index": "0"})


def _remuxed(source: Container) -> Iterator[Chunk]:
    """The source in a container that can be piped, and that keeps timestamps exactly."""
    sink, last = _Sink(), None
    try:
        with _muxer(source, sink) as muxer:
            copy = muxer.add_stream_from_template(source.stream, opaque=True)
            for packet in source.packets():
                if packet.size:
                    # A muxer refuses stamps that are missing or go back, and cameras send both.
                    if last is None:
                        last = packet.dts if packet.dts is not None else packet.pts or 0
                    else:
                        last = last + 1 if packet.dts is None else max(packet.dts, last + 1)
                    packet.pts = last if packet.pts is None else max(packet.pts, last)
                    packet.dts = last
                    packet.stream = copy
                    muxer.mux(packet)
                    yield sink.drain()
    except av.FFmpegError as error:
        raise InputError(f"Cannot send {source.name}: {error.strerror}.") from None
    yield sink.drain()
