"""Sources whose data is pushed to us piece by piece."""

import io
import itertools
import struct
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

import av
import numpy as np

from stream_hoi.errors import InputError
from stream_hoi.video.decoder import MAX_PIXELS, Decoder
from stream_hoi.video.frame import Frame
from stream_hoi.video.hardware import nvdec
from stream_hoi.video.source import Container, open_bytes

MAX_SPOOLED_BYTES = 8 << 30
_LONGEST_PREAMBLE = 1 << 20
_JPEG_START = b"\xff\xd8\xff"
_TICK = Fraction(1, 1_000_000)
_BYTES_PER_PIXEL = {"rgb24": 3, "bgr24": 3, "gray": 1, "yuv420p": 1.5, "nv12": 1.5}


@dataclass(frozen=True)
class Chunk:
    """Any run of a container's bytes, or of raw H.264 or H.265."""

    data: bytes


@dataclass(frozen=True)
class Coded:
    """One whole compressed picture."""

    codec: Literal["h264", "hevc", "mjpeg"]
    data: bytes
    time: float | None = None


@dataclass(frozen=True)
class Raw:
    """One uncompressed picture, its rows packed without padding."""

    format: str
    width: int
    height: int
    data: bytes
    time: float | None = None

    def picture(self) -> av.VideoFrame:
        described = f"a {self.width}x{self.height} {self.format} frame"
        if (depth := _BYTES_PER_PIXEL.get(self.format)) is None:
            raise InputError(f"Cannot take {described}: use {', '.join(_BYTES_PER_PIXEL)}.")
        if not 0 < self.width * self.height <= MAX_PIXELS:
            raise InputError(f"Cannot take {described}: the limit is 1 to {MAX_PIXELS:,} pixels.")
        if depth == 1.5 and (self.width % 2 or self.height % 2):
            raise InputError(f"Cannot take {described}: this format needs even sides.")
        if len(self.data) != (expected := int(self.width * self.height * depth)):
            raise InputError(f"Got {len(self.data):,} bytes for {described}, not {expected:,}.")
        shape = (-1, self.width, 3) if depth == 3 else (-1, self.width)
        pixels = np.frombuffer(self.data, np.uint8).reshape(shape)
        return av.VideoFrame.from_numpy_buffer(pixels, self.format)


Piece = Chunk | Coded | Raw


class Feed:
    """A source made of pushed pieces, which are all of the first one's form.

    A picture without a time is timed by its arrival if the feed is `live`.
    """

    def __init__(self, name: str, pieces: Iterable[Piece], live: bool) -> None:
        self.name = name
        self.live = live
        self._pieces = pieces
        self._counter: Decoder | Container = Decoder()

    @property
    def damaged(self) -> int:
        return self._counter.damaged

    def hurry(self, on: bool) -> None:
        self._counter.hurry(on)

    def request_rate(self, fps: float | None) -> None:
        pass

    def __iter__(self) -> Iterator[Frame]:
        pieces = _timed_by_arrival(self._pieces) if self.live else self._pieces
        forms = itertools.groupby(pieces, _form)
        if (first := next(forms, None)) is None:
            raise InputError("The feed ended before any video was sent.")
        yield from self._decode(first[1])
        if changed := next(forms, None):
            raise InputError(f"The feed changed to {changed[0]}. Open a new stream for that.")

    def _decode(self, pieces: Iterator[Piece]) -> Iterator[Frame]:
        first = next(pieces)
        pieces = itertools.chain([first], pieces)
        self._counter = decoder = Decoder()
        if isinstance(first, Chunk):
            pipe = _Reader(piece.data for piece in pieces)
            # FFmpeg would read a megabyte of a slow camera's JPEGs before it was sure of them.
            form = "mjpeg" if self.live and pipe.peek(3) == _JPEG_START else None
            with _readable(pipe) as reader:
                self._counter = open_bytes(self.name, reader, self.live, form)
                yield from self._counter
        elif isinstance(first, Coded):
            codec = av.CodecContext.create(first.codec, "r", nvdec() if self.live else None)
            assert isinstance(codec, av.VideoCodecContext)
            yield from decoder.frames(codec, (_packet(p) for p in pieces if isinstance(p, Coded)))
        else:
            yield from (decoder.frame(p.picture(), p.time) for p in pieces if isinstance(p, Raw))


def _timed_by_arrival(pieces: Iterable[Piece]) -> Iterator[Piece]:
    has_times = False
    for piece in pieces:
        if not isinstance(piece, Chunk):
            has_times = has_times or piece.time is not None
            if not has_times:
                piece = replace(piece, time=time.monotonic())
        yield piece


def _form(piece: Piece) -> str:
    if isinstance(piece, Coded):
        return f"{piece.codec} packets"
    return "container bytes" if isinstance(piece, Chunk) else "raw frames"


def _packet(piece: Coded) -> av.Packet:
    packet = av.Packet(piece.data)
    if piece.time is not None and abs(piece.time) < 1e12:
        packet.pts, packet.time_base = round(piece.time / _TICK), _TICK
    return packet


class _Reader(io.RawIOBase):
    """A file that reads from an iterator of byte strings."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._pending = memoryview(b"")

    def peek(self, size: int) -> bytes:
        """Up to `size` bytes, which are left to be read."""
        while len(self._pending) < size and (chunk := next(self._chunks, None)):
            self._pending = memoryview(bytes(self._pending) + chunk)
        return bytes(self._pending[:size])

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        self._pending = self._pending or memoryview(next(self._chunks, b""))
        data, self._pending = self._pending[:size], self._pending[size:]
        return bytes(data)


def _readable(reader: _Reader) -> io.IOBase:
    """The bytes as a pipe or, for an MP4 that keeps its index at the end, as a temporary file."""
    if not _index_comes_last(reader):
        return reader
    spool = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
    while data := reader.read(1 << 20):
        if spool.write(data) and spool.tell() > MAX_SPOOLED_BYTES:
            spool.close()
            raise InputError(
                f"An MP4 with its index at the end is limited to {MAX_SPOOLED_BYTES >> 30} GiB. "
                "Move the index with 'ffmpeg -i IN -c copy -movflags faststart OUT'."
            )
    spool.seek(0)
    return spool


def _index_comes_last(reader: _Reader) -> bool:
    """Whether this is an MP4 whose media comes before its index, whatever boxes precede both."""
    offset = 0
    while offset < _LONGEST_PREAMBLE and len(header := reader.peek(offset + 8)[offset:]) == 8:
        size, kind = struct.unpack(">I4s", header)
        is_mp4 = offset > 0 or kind in (b"ftyp", b"free", b"skip", b"wide", b"pnot")
        if kind in (b"mdat", b"moov", b"moof") or not is_mp4 or size < 8:
            return bool(kind == b"mdat")
        offset += size
    return offset >= _LONGEST_PREAMBLE  # A file can be read whichever comes first.
