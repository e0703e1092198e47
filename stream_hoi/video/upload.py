"""A source's compressed video as container bytes, for sending without decoding it."""

import io
from collections.abc import Iterator

import av

from stream_hoi.errors import InputError
from stream_hoi.video.feed import Chunk
from stream_hoi.video.source import Container

_CHUNK_BYTES = 256 << 10


def chunks(source: Container) -> Iterator[Chunk]:
    """A file that holds its own video goes as it is. Anything else is put in a new container."""
    if source.file is None or not source.is_self_contained:
        yield from _remuxed(source)
        return
    source.demuxer.close()
    with source.file.open("rb") as file:
        while data := file.read(_CHUNK_BYTES):
            yield Chunk(data)


class _Sink(io.BytesIO):
    def seekable(self) -> bool:
        return False

    def drain(self) -> Chunk:
        chunk = Chunk(self.getvalue())
        self.seek(0)
        self.truncate()
        return chunk


def _remuxed(source: Container) -> Iterator[Chunk]:
    """NUT takes any codec, and keeps timestamps exactly."""
    sink, last = _Sink(), None
    try:
        with av.open(sink, "w", "nut", options={"flush_packets": "1", "write_index": "0"}) as muxer:
            copy = muxer.add_stream_from_template(source.stream, opaque=True)
            for packet in source.packets():
                if packet.size:
                    # A muxer refuses stamps that are missing or go back, and cameras send both.
                    stamp = packet.dts if packet.dts is not None else packet.pts or 0
                    last = stamp if last is None else max(stamp, last + 1)
                    packet.pts = last if packet.pts is None else max(packet.pts, last)
                    packet.dts = last
                    packet.stream = copy
                    muxer.mux(packet)
                    yield sink.drain()
    except av.FFmpegError as error:
        raise InputError(f"Cannot send {source.name}: {error.strerror}.") from None
    yield sink.drain()
